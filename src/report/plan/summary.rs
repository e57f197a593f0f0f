//! The sentences that a plan's table, JSON and HTML report share.

use rustc_hash::FxHashSet;

use super::view::PlanView;
use crate::explain::reason;
use crate::explain::words::count;
use crate::hostlist;
use crate::model::{Change, Entry, State, Stop};

const STATES: [State; 5] = [State::Start, State::Preempting, State::Planned, State::Blocked, State::Deferred];

/// A hetjob is one job, and so is each task of an array.
fn jobs_in<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> usize {
    entries.into_iter().map(|entry| entry.tasks.as_ref().map_or(1, |tasks| tasks.iter().count())).sum()
}

/// What a cycle did to an earlier commitment, in words.
#[derive(serde::Serialize)]
pub struct ChangeText {
    id: String,
    /// One word, for the JSON.
    event: &'static str,
    pub message: String,
}

impl PlanView<'_> {
    /// One line that counts the jobs shown, and names the limit if one ended the cycle.
    pub fn summary(&self) -> String {
        let (shown, all) = (jobs_in(self.entries.iter().copied()), jobs_in(&self.plan.entries));
        let prefix = if shown < all { format!("{shown} of ") } else { String::new() };
        let mut line = format!("{prefix}{} at {}", count(all, "pending job"), (self.clock)(self.plan.now));
        let tallies: Vec<String> = STATES.iter().filter_map(|&state| self.tally(state)).collect();
        if !tallies.is_empty() {
            line += &format!(": {}", tallies.join(", "));
        }
        if let Some(stop) = self.plan.stopped_by {
            line += &format!("; {}={} ended the cycle", reason::stop(stop), self.value_of(stop));
        }
        line + "."
    }

    fn tally(&self, state: State) -> Option<String> {
        let entries = || self.entries.iter().copied().filter(move |entry| entry.state == state);
        let jobs = jobs_in(entries());
        (jobs > 0).then(|| match state {
            State::Start => format!("{jobs} to start now"),
            State::Preempting => {
                let victims = entries().flat_map(|entry| self.victims(entry)).map(|victim| victim.run);
                format!("{jobs} preempting ({})", count(victims.collect::<FxHashSet<_>>().len(), "victim"))
            }
            _ => format!("{jobs} {state}"),
        })
    }

    fn value_of(&self, stop: Stop) -> i64 {
        let backfill = &self.cluster.settings.backfill;
        match stop {
            Stop::MaxTime => backfill.max_time,
            Stop::MaxJobTest => backfill.max_job_test.into(),
            Stop::MaxJobStart => backfill.max_job_start.unwrap_or(0).into(),
        }
    }

    pub fn changes(&self) -> impl Iterator<Item = ChangeText> {
        self.plan.changes.iter().filter_map(|change| {
            let (job, event, message) = match change {
                Change::Committed(_) => return None,
                Change::Repaired(job, lost) => {
                    let lost = hostlist::fold(lost.iter().map(String::as_str));
                    (*job, "repaired", format!("Job {job}'s commitment is repaired: it lost {lost}."))
                }
                Change::Started(ended) => {
                    let job = ended.job;
                    (job, "started", format!("Job {job} has started, which ends its commitment."))
                }
                Change::Released(ended, cause) => {
                    let cause = reason::release_cause(cause);
                    (ended.job, "released", format!("Job {}'s commitment is released: {cause}.", ended.job))
                }
            };
            Some(ChangeText { id: job.to_string(), event, message })
        })
    }
}
