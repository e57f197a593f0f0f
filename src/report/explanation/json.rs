//! The JSON of `hetplan explain`. Each type here mirrors one object of the documented output.

use serde::Serialize;

use super::phrases;
use super::view::ExplanationView;
use crate::estimate::AmpleLimit;
use crate::explain::advice::Suggestion;
use crate::explain::job::PendingDetails;
use crate::explain::planned_preemptions::PlannedPreemption;
use crate::explain::reason;
use crate::hostlist;
use crate::model::{self, ComponentDiagnosis, Job, Obstacle, Seconds, Time, nodes_of};
use crate::report::plan::JobJson;

#[derive(Serialize)]
struct ExplanationJson<'a> {
    now: Time,
    #[serde(flatten)]
    subject: SubjectJson<'a>,
    eviction: Option<EvictionJson<'a>>,
    notes: Vec<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum SubjectJson<'a> {
    Pending {
        #[serde(flatten)]
        job: Box<JobJson<'a>>,
        held_up_by: Option<usize>,
        needs: Vec<NeedJson<'a>>,
        waits: Vec<WaitJson>,
        start_past_window: Option<Time>,
        evicts: Vec<EvictionJson<'a>>,
        #[serde(rename = "help")]
        suggestions: Vec<SuggestionJson>,
        help_complete: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        ample_limit: Option<AmpleLimit>,
    },
    Other {
        id: String,
        name: Option<&'a str>,
        user: Option<&'a str>,
        state: &'static str,
        start: Option<Time>,
        end: Option<Time>,
        nodes: Vec<String>,
        holds_up: &'a [String],
        #[serde(rename = "threat")]
        planned_preemption: Option<&'a PlannedPreemption>,
    },
}

#[derive(Serialize)]
struct NeedJson<'a> {
    partition: &'a str,
    partition_nodes: u32,
    wanted: u32,
    free_now: u32,
    earliest_alone: Option<Time>,
    set_rules: &'a [&'static str],
    #[serde(rename = "ruled_out")]
    filtered: Vec<FilteredJson>,
}

#[derive(Serialize)]
struct FilteredJson {
    cause: String,
    nodes: u32,
}

#[derive(Serialize)]
struct WaitJson {
    what: String,
    job: Option<String>,
    nodes: String,
    until: Time,
}

#[derive(Serialize)]
struct EvictionJson<'a> {
    job: String,
    user: &'a str,
    for_job: Option<String>,
    message: &'a str,
    action: &'static str,
    stage: &'static str,
    grace_s: Seconds,
    signalled: Option<Time>,
    nodes: String,
    cpus: u64,
    gpus: u64,
    lost_cpu_s: u64,
}

#[derive(Serialize)]
struct SuggestionJson {
    change: String,
    commands: Vec<Vec<String>>,
    state: &'static str,
    start: Time,
    victims: usize,
}

impl<'a> ExplanationView<'a> {
    pub fn json(&self) -> impl Serialize {
        let subject = match (self.explanation.job, &self.explanation.waiting) {
            (Some(job), Some(waiting)) => self.waiting_json(job, waiting),
            (job, _) => self.other_json(job),
        };
        let eviction = self.explanation.eviction.as_ref().map(|eviction| self.eviction_json(eviction));
        ExplanationJson {
            now: self.explanation.plan.now,
            subject,
            eviction,
            notes: self.plan.notes().collect(),
        }
    }

    fn waiting_json(&self, job: &Job, waiting: &'a PendingDetails) -> SubjectJson<'a> {
        let PendingDetails { entry, diagnosis, advice, start_past_window } = waiting;
        SubjectJson::Pending {
            job: Box::new(self.plan.job_json(entry)),
            held_up_by: diagnosis.held_up_by,
            needs: diagnosis.components.iter().map(need_json).collect(),
            waits: diagnosis.waits.iter().map(|wait| self.wait_json(wait)).collect(),
            start_past_window: *start_past_window,
            evicts: self.plan.victims(entry).map(|victim| self.eviction_json(victim)).collect(),
            suggestions: advice.suggestions.iter().map(|each| suggestion_json(each, job)).collect(),
            help_complete: !advice.cut_short,
            ample_limit: self.ample_limit,
        }
    }

    fn other_json(&self, job: Option<&'a Job>) -> SubjectJson<'a> {
        let runs =
            || job.iter().flat_map(|job| &job.components).filter_map(|component| component.run.as_ref());
        SubjectJson::Other {
            id: self.explanation.id.to_string(),
            name: job.map(|job| job.name.as_str()),
            user: job.map(|job| job.user.as_str()),
            state: self.state_name(),
            start: runs().map(|run| run.start).min(),
            end: runs().map(|run| run.end).max().filter(|&end| end < model::NEVER),
            nodes: runs().map(|run| self.plan.hostlist(&nodes_of(&run.allocation))).collect(),
            holds_up: &self.explanation.holds_up,
            planned_preemption: self.explanation.planned_preemption.as_ref(),
        }
    }

    fn wait_json(&self, model::Wait { obstacle, until, nodes }: &model::Wait) -> WaitJson {
        let job = match obstacle {
            Obstacle::Running(job)
            | Obstacle::Planned(job)
            | Obstacle::Fence(job)
            | Obstacle::Dependency(job) => Some(job.to_string()),
            _ => None,
        };
        WaitJson { what: reason::obstacle(obstacle), job, nodes: self.plan.hostlist(nodes), until: *until }
    }

    fn eviction_json(&self, eviction: &'a model::Eviction) -> EvictionJson<'a> {
        EvictionJson {
            job: eviction.run.job.to_string(),
            user: &eviction.user,
            for_job: eviction.for_job.map(|job| job.to_string()),
            message: &eviction.message,
            action: eviction.action.into(),
            stage: eviction.stage.into(),
            grace_s: eviction.grace,
            signalled: eviction.signalled_at,
            nodes: hostlist::fold(eviction.nodes.iter().map(String::as_str)),
            cpus: eviction.cpus,
            gpus: eviction.gpus,
            lost_cpu_s: self.lost_cpu_seconds(eviction),
        }
    }
}

fn need_json(diagnosed: &ComponentDiagnosis) -> NeedJson<'_> {
    let convert =
        |(cause, nodes): &(_, u32)| FilteredJson { cause: reason::filter_reason(cause), nodes: *nodes };
    NeedJson {
        partition: &diagnosed.partition,
        partition_nodes: diagnosed.partition_nodes,
        wanted: diagnosed.wanted,
        free_now: diagnosed.free_now,
        earliest_alone: diagnosed.earliest_alone,
        set_rules: &diagnosed.set_rules,
        filtered: diagnosed.filtered.iter().map(convert).collect(),
    }
}

fn suggestion_json(Suggestion { edit, state, start, victims }: &Suggestion, job: &Job) -> SuggestionJson {
    let (change, commands) = (phrases::edit(edit, job), edit.commands(job));
    SuggestionJson { change, commands, state: state.into(), start: *start, victims: *victims }
}
