//! `explain --json`.

use serde::Serialize;

use super::{ExplanationView, phrases};
use crate::explain::advice::Help;
use crate::explain::job::Waiting;
use crate::explain::reason;
use crate::hostlist;
use crate::model::{self, ComponentDiagnosis, Job, Obstacle, Seconds, Time, nodes_of};
use crate::report::names::{action_name, stage_name, state_name};
use crate::report::plan::JobJson;

#[derive(Serialize)]
struct Document<'a> {
    now: Time,
    #[serde(flatten)]
    subject: Subject<'a>,
    eviction: Option<Eviction<'a>>,
    notes: Vec<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Subject<'a> {
    Waiting {
        #[serde(flatten)]
        job: Box<JobJson<'a>>,
        held_up_by: Option<usize>,
        needs: Vec<Need<'a>>,
        waits: Vec<Wait>,
        start_past_window: Option<Time>,
        evicts: Vec<Eviction<'a>>,
        help: Vec<Suggestion>,
        help_complete: bool,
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
        threat: Option<Threat<'a>>,
    },
}

#[derive(Serialize)]
struct Need<'a> {
    partition: &'a str,
    partition_nodes: u32,
    wanted: u32,
    free_now: u32,
    earliest_alone: Option<Time>,
    set_rules: &'a [&'static str],
    #[serde(rename = "ruled_out")]
    filtered: Vec<RuledOut>,
}

#[derive(Serialize)]
struct RuledOut {
    cause: String,
    nodes: u32,
}

#[derive(Serialize)]
struct Wait {
    what: String,
    job: Option<String>,
    nodes: String,
    until: Time,
}

#[derive(Serialize)]
struct Eviction<'a> {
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
struct Suggestion {
    change: String,
    commands: Vec<Vec<String>>,
    state: &'static str,
    start: Time,
    victims: usize,
}

#[derive(Serialize)]
struct Threat<'a> {
    job: &'a str,
    from: Time,
}

impl<'a> ExplanationView<'a> {
    pub fn json(&self) -> impl Serialize {
        let subject = match (self.explanation.job, &self.explanation.waiting) {
            (Some(job), Some(waiting)) => self.waiting_json(job, waiting),
            (job, _) => self.other_json(job),
        };
        let eviction = self.explanation.eviction.as_ref().map(|eviction| self.eviction_json(eviction));
        Document { now: self.now, subject, eviction, notes: self.plan.notes().collect() }
    }

    fn waiting_json(&self, job: &Job, waiting: &'a Waiting) -> Subject<'a> {
        let Waiting { entry, diagnosis, advice, start_past_window } = waiting;
        Subject::Waiting {
            job: Box::new(self.plan.job_json(entry)),
            held_up_by: diagnosis.held_up_by,
            needs: diagnosis.components.iter().map(need_json).collect(),
            waits: diagnosis.waits.iter().map(|wait| self.wait_json(wait)).collect(),
            start_past_window: *start_past_window,
            evicts: self.plan.victims(entry).map(|victim| self.eviction_json(victim)).collect(),
            help: advice.helps.iter().map(|help| suggestion_json(help, job)).collect(),
            help_complete: !advice.cut_short,
        }
    }

    fn other_json(&self, job: Option<&'a Job>) -> Subject<'a> {
        let runs = || job.iter().flat_map(|job| &job.components).filter_map(|part| part.run.as_ref());
        Subject::Other {
            id: self.explanation.id.to_string(),
            name: job.map(|job| job.name.as_str()),
            user: job.map(|job| job.user.as_str()),
            state: self.state_name(),
            start: runs().map(|run| run.start).min(),
            end: runs().map(|run| run.end).max().filter(|&end| end < model::NEVER),
            nodes: runs().map(|run| self.plan.hostlist(&nodes_of(&run.allocation))).collect(),
            holds_up: &self.explanation.holds_up,
            threat: self.explanation.threat.as_ref().map(|(job, from)| Threat { job, from: *from }),
        }
    }

    fn wait_json(&self, model::Wait { obstacle, until, nodes }: &model::Wait) -> Wait {
        let job = match obstacle {
            Obstacle::Running(job)
            | Obstacle::Planned(job)
            | Obstacle::Fence(job)
            | Obstacle::Dependency(job) => Some(job.to_string()),
            _ => None,
        };
        Wait { what: reason::obstacle(obstacle), job, nodes: self.plan.hostlist(nodes), until: *until }
    }

    fn eviction_json(&self, eviction: &'a model::Eviction) -> Eviction<'a> {
        Eviction {
            job: eviction.run.job.to_string(),
            user: &eviction.user,
            for_job: eviction.for_job.map(|job| job.to_string()),
            message: &eviction.message,
            action: action_name(eviction.action),
            stage: stage_name(eviction.stage),
            grace_s: eviction.grace,
            signalled: eviction.signalled_at,
            nodes: hostlist::fold(eviction.nodes.iter().map(String::as_str)),
            cpus: eviction.cpus,
            gpus: eviction.gpus,
            lost_cpu_s: self.lost_cpu_seconds(eviction),
        }
    }
}

fn need_json(seen: &ComponentDiagnosis) -> Need<'_> {
    let filtered = seen
        .filtered
        .iter()
        .map(|(cause, nodes)| RuledOut { cause: reason::condition(cause), nodes: *nodes });
    Need {
        partition: &seen.partition,
        partition_nodes: seen.partition_nodes,
        wanted: seen.wanted,
        free_now: seen.free_now,
        earliest_alone: seen.earliest_alone,
        set_rules: &seen.set_rules,
        filtered: filtered.collect(),
    }
}

fn suggestion_json(Help { edit, state, start, victims }: &Help, job: &Job) -> Suggestion {
    let (change, commands) = (phrases::edit(edit, job), edit.commands(job));
    Suggestion { change, commands, state: state_name(*state), start: *start, victims: *victims }
}
