//! An explanation in plain words, for the job's owner.

use std::io::{self, Write};

use super::phrases;
use super::view::ExplanationView;
use crate::estimate::AmpleLimit;
use crate::explain::advice::Suggestion;
use crate::explain::edit::Edit;
use crate::explain::job::PendingDetails;
use crate::explain::planned_preemptions::PlannedPreemption;
use crate::explain::reason;
use crate::explain::words::{count, length};
use crate::hostlist;
use crate::model::{
    ComponentDiagnosis, Eviction, Job, JobState, NEVER, Obstacle, PreemptAction, Seconds, Slot, Stage, State,
    Time, UNLIMITED_RUN, Wait, noted_message,
};
use crate::report::text::{self, Colour, safe};
use crate::slurm::units::format_duration;

/// A longer list ends with how many more there are. JSON has them all.
const LONGEST_LIST: usize = 20;
/// Only the obstacles that last longest are listed, since they decide the start.
const LONGEST_WAITS: usize = 4;

/// A first line, and items that are indented below it.
type Paragraph = (String, Vec<String>);

impl ExplanationView<'_> {
    pub fn write_prose(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        let mut paragraphs = match (self.explanation.job, &self.explanation.waiting) {
            (Some(job), Some(waiting)) => self.about_waiting(job, waiting),
            (Some(job), None) => self.about_running(job),
            (None, _) => vec![(format!("Job {} has left the queue.", self.explanation.id), Vec::new())],
        };
        paragraphs.extend(self.explanation.eviction.iter().map(|eviction| self.about_eviction(eviction)));
        if self.explanation.eviction.is_none() {
            paragraphs.extend(self.explanation.job.and_then(about_earlier_runs));
        }
        let notes: Vec<String> = self.plan.notes().map(String::from).collect();
        paragraphs.extend((!notes.is_empty()).then(|| ("Notes on this plan:".into(), notes)));
        for (index, (first, items)) in paragraphs.iter().enumerate() {
            let (gap, style) = if index == 0 { ("", text::BOLD) } else { ("\n", text::PLAIN) };
            writeln!(out, "{gap}{}", colour.paint(style, safe(first)))?;
            items.iter().try_for_each(|item| writeln!(out, "  {}", safe(item)))?;
        }
        Ok(())
    }

    /// `now`, or `at 2026-01-01T09:30:00 (in 45 minutes)`.
    fn when(&self, time: Time) -> String {
        let clock = (self.plan.clock)(time);
        match time - self.explanation.plan.now {
            0 => "now".into(),
            ahead if ahead > 0 => format!("at {clock} (in {})", length(ahead)),
            ahead => format!("at {clock} ({} ago)", length(-ahead)),
        }
    }

    fn subject(&self, job: &Job) -> String {
        let kind = if job.is_hetjob() { "Heterogeneous job" } else { "Job" };
        let name = if job.name.is_empty() { String::new() } else { format!("\"{}\", ", job.name) };
        format!("{kind} {} ({name}{})", self.explanation.id, job.user)
    }

    fn about_waiting(&self, job: &Job, waiting: &PendingDetails) -> Vec<Paragraph> {
        let PendingDetails { entry, diagnosis, .. } = waiting;
        let preempts = entry.slot.as_ref().is_some_and(|slot| !slot.victims.is_empty());
        let status = match (entry.state, entry.start()) {
            (State::Start, _) => "can start now".into(),
            (State::Preempting, Some(start)) => {
                format!(
                    "is to start {}, {}",
                    self.when(start),
                    if preempts { "by preempting" } else { "without preempting" }
                )
            }
            (_, Some(start)) => format!("is planned to start {}", self.when(start)),
            (State::Blocked, None) => "cannot start as things stand".into(),
            (_, None) => "has no start time yet".into(),
        };
        let further = |start| format!("With a longer window it would be planned {}.", self.when(start));
        let reasons = self
            .plan
            .likely_sentence(entry)
            .into_iter()
            .chain([self.plan.reason(entry)])
            .chain(waiting.start_past_window.map(further));
        let mut paragraphs = vec![(format!("{} {status}.", self.subject(job)), reasons.collect())];
        if entry.state != State::Start {
            let components = diagnosis.components.iter().enumerate();
            paragraphs.extend(
                components.map(|(offset, diagnosed)| self.about_nodes(job, waiting, offset, diagnosed)),
            );
        }
        if !diagnosis.waits.is_empty() && (entry.state != State::Preempting || !preempts) {
            let waits = diagnosis.waits.iter().map(|wait| self.about_wait(wait));
            paragraphs.push(("What it waits for, the latest first:".into(), abridged(waits, LONGEST_WAITS)));
        }
        if let Some(slot) = &entry.slot {
            paragraphs.extend(self.about_victims(waiting, slot));
            paragraphs.push(self.about_slot(job, slot));
        }
        paragraphs.extend(self.about_advice(job, waiting));
        paragraphs.extend(self.ample_limit.map(|ample| self.about_ample_limit(job, ample)));
        paragraphs
    }

    fn about_nodes(
        &self,
        job: &Job,
        waiting: &PendingDetails,
        offset: usize,
        diagnosed: &ComponentDiagnosis,
    ) -> Paragraph {
        let subject = if job.is_hetjob() { format!("Component {}+{offset}", job.id) } else { "It".into() };
        let (wanted, all, partition) =
            (count(diagnosed.wanted, "node"), diagnosed.partition_nodes, &diagnosed.partition);
        let free = if diagnosed.free_now == 0 { "none".into() } else { diagnosed.free_now.to_string() };
        let first = format!(
            "{subject} needs {wanted}. Partition {partition} has {all}, and {free} could take it now."
        );
        let filtered = diagnosed.filtered.iter();
        let mut items: Vec<String> = filtered
            .map(|(cause, nodes)| format!("{} {}", count(*nodes, "node"), reason::filter_reason(cause)))
            .collect();
        if !diagnosed.set_rules.is_empty() {
            items.push(format!("Together, its nodes must also meet {}.", diagnosed.set_rules.join(" and ")));
        }
        if job.is_hetjob() && waiting.entry.state != State::Preempting {
            let alone =
                diagnosed.earliest_alone.map(|start| format!("Alone, it could start {}.", self.when(start)));
            let blame =
                (waiting.diagnosis.held_up_by == Some(offset)).then(|| "It holds up the others.".into());
            items.extend(alone.into_iter().chain(blame));
        }
        (first, items)
    }

    fn about_wait(&self, Wait { obstacle, until, nodes }: &Wait) -> String {
        let (what, until) = (reason::obstacle(obstacle), self.when(*until));
        let on = if nodes.is_empty() { String::new() } else { format!(" on {}", self.plan.hostlist(nodes)) };
        // A job or a dependency blocks until that time, whereas a begin time or a free quota arrives at it.
        match nodes.is_empty() && !matches!(obstacle, Obstacle::Dependency(_)) {
            true => format!("{what}, {until}"),
            false => format!("{what}{on}, until {}", until.trim_start_matches("at ")),
        }
    }

    fn about_victims(&self, waiting: &PendingDetails, slot: &Slot) -> Option<Paragraph> {
        let victims = self.plan.victims(&waiting.entry).map(|victim| self.about_victim(victim));
        let mut items = abridged(victims, LONGEST_LIST);
        items.push(String::from(match slot.optimal {
            true => "No other choice of victims would do less harm.",
            false => "Each of them is needed, but the search ended before it proved this the least harm.",
        }));
        let first = format!("It preempts {}:", count(slot.victims.len(), "job"));
        (!slot.victims.is_empty()).then_some((first, items))
    }

    fn about_victim(&self, victim: &Eviction) -> String {
        let gpus =
            if victim.gpus > 0 { format!(" and {}", count(victim.gpus, "GPU")) } else { String::new() };
        let (cpus, nodes) =
            (count(victim.cpus, "CPU"), hostlist::fold(victim.nodes.iter().map(String::as_str)));
        let stage = match victim.stage {
            Stage::Chosen => "",
            Stage::InGrace => "; it is in its grace time",
            Stage::Completing => "; it is cleaning up",
            Stage::Gone => "; it is gone",
        };
        let (id, user, lost) = (victim.run.job, &victim.user, self.work_lost(victim));
        format!("job {id} of {user} frees {cpus}{gpus} on {nodes} and loses {lost}{stage}")
    }

    fn work_lost(&self, victim: &Eviction) -> String {
        let hours = self.lost_cpu_seconds(victim) as f64 / 3600.0;
        let in_all = if hours < 0.1 { String::new() } else { format!(" ({hours:.1} CPU-hours)") };
        format!("{} of work{in_all}", length(self.run_time(victim)))
    }

    fn about_slot(&self, job: &Job, slot: &Slot) -> Paragraph {
        let places = slot.placements.iter().enumerate().map(|(offset, placement)| {
            let prefix = if job.is_hetjob() { format!("{}+{offset}: ", job.id) } else { String::new() };
            let partition = &self.plan.cluster.partitions[placement.partition].name;
            format!("{prefix}{} in partition {partition}", self.plan.allocation(&placement.allocation))
        });
        let mut items = abridged(places, LONGEST_LIST);
        let timeout =
            |deadline| format!("If they are not clear {}, the commitment times out.", self.when(deadline));
        items.extend(slot.deadline.map(timeout));
        let leader = job.leader();
        let is_cut = |limit: &Seconds| leader.time_min.is_some() && *limit > slot.duration;
        let cut =
            |limit| format!("That is less than its time limit of {}, as --time-min allows.", length(limit));
        items.extend(leader.time_limit.filter(is_cut).map(cut));
        (format!("Its planned nodes, for up to {}:", length(slot.duration)), items)
    }

    fn about_advice(
        &self,
        job: &Job,
        PendingDetails { entry, advice, .. }: &PendingDetails,
    ) -> Option<Paragraph> {
        let mut items = Vec::new();
        for suggestion in advice.suggestions.iter().take(LONGEST_LIST) {
            items.push(self.about_suggestion(job, suggestion));
            items.extend(commands(&suggestion.edit, job));
        }
        items.extend(advice.cut_short.then(|| "bf_max_time ran out before every change was tried.".into()));
        let first = match (items.is_empty(), entry.state) {
            (_, State::Start | State::Preempting) => return None,
            // Tasks that are not planned one by one have no start to better.
            (true, _) if entry.tasks.is_some() => return None,
            // With jobs hidden, or a limit that would help, the next sentence could mislead.
            (true, _) if self.plan.cluster.partial_view => return None,
            (true, _) if self.ample_limit.is_some_and(|ample| ample.start.is_some()) => return None,
            (true, _) => {
                "It would not start much sooner with half the time or nodes, or in another partition or QOS."
            }
            (false, _) if self.plan.likely(entry).is_some() => {
                "What would help (each one alone; these starts go by time limits, like the planned one):"
            }
            (false, _) => "What would help (each one alone, checked by planning again):",
        };
        Some((first.into(), items))
    }

    fn about_suggestion(&self, job: &Job, suggestion: &Suggestion) -> String {
        let price = match suggestion.victims {
            0 => String::new(),
            victims => format!(", by preempting {}", count(victims, "job")),
        };
        format!("{}, it starts {}{price}.", phrases::edit(&suggestion.edit, job), self.when(suggestion.start))
    }

    fn about_ample_limit(&self, job: &Job, ample: AmpleLimit) -> Paragraph {
        let limit = match ample.limit < UNLIMITED_RUN {
            true => format!("Its time limit is {}", length(ample.limit)),
            false => "It has no time limit".into(),
        };
        let (like_jobs, user, longest) = (ample.like_jobs, &job.user, length(ample.longest));
        let gain = match ample.start {
            Some(start) => format!("have it planned {}", self.when(start)),
            None => "let it fit into smaller gaps".into(),
        };
        let mut items =
            vec![format!("If this one is no longer, --time={} would {gain}.", format_duration(ample.enough))];
        items.extend(commands(&Edit::TimeLimit(ample.enough), job));
        (format!("{limit}, but the last {like_jobs} like jobs of {user} ran for at most {longest}."), items)
    }

    fn about_running(&self, job: &Job) -> Vec<Paragraph> {
        let runs = || job.components.iter().filter_map(|component| component.run.as_ref());
        let (Some(run), Some(end)) = (job.run_id(), runs().map(|run| run.end).max()) else {
            let outcome = match job.components.iter().find_map(|component| component.end_state) {
                None | Some("FAILED") => format!("has {}", self.state_name()),
                Some(word @ ("CANCELLED" | "PREEMPTED" | "REVOKED")) => {
                    format!("was {}", word.to_lowercase())
                }
                Some(word) => format!("has ended as {word}"),
            };
            return vec![(format!("{} {outcome}.", self.subject(job)), Vec::new())];
        };
        let allocations =
            runs().map(|run| format!("It is allocated {}.", self.plan.allocation(&run.allocation)));
        let mut items = abridged(allocations, LONGEST_LIST);
        items.push(format!("It started {}.", self.when(run.start)));
        items.push(match end < NEVER {
            _ if job.all_are(JobState::Completing) => "It has ended, and is cleaning up.".into(),
            true => format!("Its time is up {}.", self.when(end)),
            false => "It has no time limit.".into(),
        });
        let mut paragraphs = vec![(format!("{} is {}.", self.subject(job), self.state_name()), items)];
        let holds_up = &self.explanation.holds_up;
        if !holds_up.is_empty() {
            let jobs = abridged(holds_up.iter().cloned(), LONGEST_LIST).join(", ");
            paragraphs.push((format!("Waiting for it to end: {jobs}."), Vec::new()));
        }
        let outlook = match (&self.explanation.eviction, &self.explanation.planned_preemption) {
            (Some(eviction), _) if eviction.run == run => return paragraphs,
            (_, Some(PlannedPreemption { by, from })) => {
                format!("It may be preempted {} for job {by}.", self.when(*from))
            }
            (_, None) => "Nothing in the plan preempts it.".into(),
        };
        paragraphs.push((outlook, Vec::new()));
        paragraphs
    }

    fn about_eviction(&self, eviction: &Eviction) -> Paragraph {
        let is_present_run = self.explanation.job.and_then(Job::run_id) == Some(eviction.run);
        let cause = match eviction.for_job {
            Some(job) => format!("to free resources for job {job}"),
            None if eviction.message.is_empty() => {
                "by Slurm itself, which does not show for which job".into()
            }
            None => "at an operator's request".into(),
        };
        let since = eviction.signalled_at.map(|at| format!(" It was signalled {}.", self.when(at)));
        let first = match (is_present_run, eviction.stage, since) {
            (true, Stage::Chosen, None) => format!("The plan preempts it {cause}. It has had no signal yet."),
            (true, _, since) => format!("It is being preempted {cause}.{}", since.unwrap_or_default()),
            (false, _, Some(since)) => format!("Its last run was preempted {cause}.{since}"),
            (false, _, None) => format!("Its last run was chosen for preemption {cause}, and is over."),
        };
        let mut items =
            Vec::from_iter((!eviction.message.is_empty()).then(|| format!("\"{}\"", eviction.message)));
        if is_present_run && eviction.stage <= Stage::InGrace {
            let action = if eviction.action == PreemptAction::Requeue { "requeued" } else { "cancelled" };
            let grace = if eviction.grace > 0 { length(eviction.grace) } else { "no time".into() };
            items.push(format!("After the signal it has {grace} to save its work, and is then {action}."));
            items.push(format!("It loses {}, unless that is saved.", self.work_lost(eviction)));
        }
        (first, items)
    }
}

/// What a job's own record tells of a preemption that is over.
fn about_earlier_runs(job: &Job) -> Option<Paragraph> {
    let leader = job.leader();
    let was_preempted = job.components.iter().any(|component| component.end_state == Some("PREEMPTED"));
    let history = format!("`sacct -D -j {}` lists its runs, and shows which were PREEMPTED.", job.id);
    match noted_message(&leader.admin_comment) {
        Some(message) if leader.restarts > 0 || job.run_id().is_none() => {
            Some(("hetplan has preempted a run of it.".into(), vec![format!("\"{message}\""), history]))
        }
        _ if was_preempted => {
            Some(("Slurm itself preempted it, and does not show for which job.".into(), Vec::new()))
        }
        _ if leader.restarts > 0 => {
            let times = count(leader.restarts, "time");
            Some((
                format!("It has been requeued {times}, perhaps because Slurm itself preempted it."),
                vec![history],
            ))
        }
        _ => None,
    }
}

fn abridged(items: impl Iterator<Item = String>, longest: usize) -> Vec<String> {
    let mut items: Vec<String> = items.collect();
    if items.len() > longest + 1 {
        let more = items.split_off(longest).len();
        items.push(format!("and {more} more"));
    }
    items
}

fn commands(edit: &Edit, job: &Job) -> Vec<String> {
    match &edit.commands(job)[..] {
        [] => vec!["    (scontrol cannot change that; submit it anew)".into()],
        commands => {
            commands.iter().map(|command| format!("    {}", phrases::command_line(command))).collect()
        }
    }
}
