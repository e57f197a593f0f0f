//! Reads both logs into one summary, and notes what it lacks.

use serde::Serialize;

use super::dry_run::Comparison;
use super::enforced::Enforced;
use super::outline::Part;
use crate::explain::words::count;
use crate::model::Time;
use crate::problem::{Problem, Result};
use crate::slurm::Zone;
use crate::store::{Query, Store, StoredState};

/// The summary, which serialises as the output of `--json`.
#[derive(Serialize)]
pub struct Summary {
    pub cluster: Option<String>,
    pub since: Time,
    pub now: Time,
    /// What the figures lack.
    pub notes: Vec<String>,
    #[serde(flatten)]
    pub enforced: Enforced,
    pub dry_run: Option<Comparison>,
    #[serde(skip)]
    pub zone: Zone,
}

impl Summary {
    /// Also returns the warnings about what could not be read.
    pub fn read(
        store: &Store,
        state: &StoredState,
        since: Time,
        now: Time,
        zone: Zone,
    ) -> Result<(Self, Vec<Problem>)> {
        let (mut enforced, mut dry_run, query) =
            (Enforced::default(), Comparison::default(), Query::since(since));
        let real = store.history(state, query, |event| enforced.add(event, zone))?;
        let dry = store.dry_run_log().read(query, |event| dry_run.add(event))?;
        enforced.finish();
        let dry_run = dry_run.finish();
        let mut notes = Vec::new();
        let logs = [("log", &real, !enforced.is_empty()), ("dry run's log", &dry, dry_run.is_some())];
        for (name, reading, is_shown) in logs {
            let begins_at = reading.begins_at.filter(|&time| is_shown && time > since);
            notes.extend(begins_at.map(|time| format!("The {name} begins at {}.", zone.format(time))));
        }
        if let unmeasured @ 1.. = enforced.unmeasured() {
            notes.push(format!(
                "hetplan 0.1.0 logged {} of this time. It logged no waits, wasted preemptions, idle time \
                 or declined jobs, so the figures leave those out.",
                count(unmeasured, "commitment")
            ));
        }
        let warnings = [real.warnings, dry.warnings].concat();
        if !warnings.is_empty() {
            notes.push("Part of the log could not be read, and is left out.".to_owned());
        }
        Ok((Self { cluster: state.cluster.clone(), since, now, notes, enforced, dry_run, zone }, warnings))
    }

    pub(super) fn title(&self) -> String {
        self.cluster.as_ref().map_or("Summary".to_owned(), |name| format!("Summary for {name}"))
    }

    pub(super) fn period(&self) -> String {
        format!("from {} to {}", self.zone.format(self.since), self.zone.format(self.now))
    }

    /// None, if nothing has happened.
    pub(super) fn parts(&self) -> Vec<Part> {
        let enforced = (!self.enforced.is_empty()).then(|| self.enforced.part(self.zone));
        let mut parts =
            Vec::from_iter(enforced.into_iter().chain(self.dry_run.as_ref().map(|it| it.part(self.zone))));
        parts.iter_mut().for_each(|part| part.tables.retain(|table| table.length > 0));
        parts
    }
}
