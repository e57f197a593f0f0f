//! Finds out, for a command that only reads, whether `hetplan run` serves the cluster, and how.

use std::path::Path;

use super::options::SourceOptions;
use crate::enforce::{self, Outlook, health};
use crate::model::{Ledger, preempt_rules};
use crate::problem::{Level, Problem, Result};
use crate::slurm::{Loaded, wall_clock};
use crate::store::{Owner, Store, StoredState};

/// Returns what is known of the enforcer, and the ledger to plan from: that in the `--state` directory, or
/// else the enforcer's. Its notes and warnings go into `loaded`.
pub fn look_up(
    loaded: &mut Loaded,
    source: &SourceOptions,
    state: Option<&Path>,
) -> Result<(Outlook, Ledger)> {
    let (store, stored) = match state {
        Some(directory) => {
            let store = Store::at(directory, loaded.cluster.settings.cluster_name.as_deref());
            let stored = store.state()?;
            (store, stored)
        }
        None => {
            let store = Store::at(&enforce::state_directory(loaded.conf.as_ref()), None);
            let stored = state_of_run(&store, loaded, source).unwrap_or_default();
            (store, stored)
        }
    };
    let is_live = source.snapshots.is_empty();
    if stored.owner != Owner::Run {
        let outlook = Outlook::take_from(loaded, None, false);
        if is_live {
            say_that_run_is_unseen(loaded, &outlook);
        }
        let ledger = with_commitments_of(outlook.ledger(), stored.ledger);
        return Ok((outlook, ledger));
    }
    let (is_running, ledger) = (store.is_running(), stored.ledger.clone());
    let notes = &mut loaded.cluster.notes;
    if is_live && let Some(why) = health::stale_loop(store.heartbeat().as_ref(), is_running, wall_clock()) {
        notes.push(format!("No enforcer acts on this plan, so Slurm chooses its own victims: {why}."));
    }
    if ledger.paused {
        notes.push("`hetplan run` is paused, so it makes no new commitment until `hetplan resume`.".into());
    }
    Ok((Outlook::take_from(loaded, Some(stored), is_running == Some(false)), ledger))
}

/// The state of `hetplan run`, if it serves this cluster. The user did not name its directory, so one that
/// cannot be read only draws a warning, and one that the site keeps private draws none.
fn state_of_run(store: &Store, loaded: &mut Loaded, source: &SourceOptions) -> Option<StoredState> {
    if store.is_private() {
        return None;
    }
    let warn = |problem: Problem| {
        let cause =
            format!("planning without the commitments that `hetplan run` has stored: {}", problem.cause);
        loaded.warnings.push(Problem { level: Level::Warning, cause, ..problem });
    };
    let state = store.state().map_err(warn).ok()?;
    let same_cluster = match (&state.cluster, &loaded.cluster.settings.cluster_name) {
        (Some(stored), Some(seen)) => stored.eq_ignore_ascii_case(seen),
        // A snapshot without a name may come from anywhere.
        _ => source.snapshots.is_empty(),
    };
    (state.owner == Owner::Run && same_cluster).then_some(state)
}

/// Only the store shows whether `run` is running or paused.
fn say_that_run_is_unseen(loaded: &mut Loaded, outlook: &Outlook) {
    let unknown = "if it is not running or is paused, Slurm chooses its own victims";
    if outlook.is_enforced() || outlook.has_footprint {
        loaded.cluster.notes.push(format!("The state of `hetplan run` cannot be seen from here; {unknown}."));
    } else if loaded
        .cluster
        .jobs
        .iter()
        .any(|job| job.is_pending() && preempt_rules::may_preempt_any(&loaded.cluster, job))
    {
        let cause =
            "no enforcer is seen running here, so Slurm chooses its own victims and not those of this plan";
        loaded.warnings.push(Problem::new(Level::Note, cause));
    }
}

/// The enforcer's commitments come before those of `plan --state`, which nobody enforces.
pub fn with_commitments_of(enforced: &Ledger, mut ledger: Ledger) -> Ledger {
    ledger.commitments.retain(|it| enforced.commitment(it.job).is_none());
    ledger.commitments.splice(..0, enforced.commitments.iter().cloned());
    ledger.evictions.retain(|it| enforced.eviction(it.run).is_none());
    ledger.evictions.extend(enforced.evictions.iter().cloned());
    ledger
}

#[cfg(test)]
mod tests {
    use super::super::options::ConfOption;
    use super::*;

    #[test]
    fn only_the_store_that_run_keeps_for_this_cluster_is_read() {
        let cases =
            [(Owner::Run, "scenario", true), (Owner::Plan, "scenario", false), (Owner::Run, "other", false)];
        for (owner, cluster, is_read) in cases {
            let directory = tempfile::tempdir().unwrap();
            let (directory, conf) = (directory.path(), directory.path().join("slurm.conf"));
            std::fs::write(&conf, "ClusterName=scenario").unwrap();
            std::fs::write(directory.join("hetplan.conf"), format!("StateDir={}", directory.display()))
                .unwrap();
            Store::at(directory, Some(cluster))
                .change(|state| (state.owner, state.ledger.as_of) = (owner, 7))
                .unwrap();
            let snapshots = vec![concat!(env!("CARGO_MANIFEST_DIR"), "/conf/scenario/2-wait.txt").into()];
            let asked = crate::slurm::Source {
                conf: Some(conf.clone()),
                snapshots: snapshots.clone(),
                ..Default::default()
            };
            let source = SourceOptions {
                conf: ConfOption { file: Some(conf), hetplan_conf: None },
                snapshots,
                now: None,
            };
            let mut loaded = crate::slurm::load(&asked).unwrap();
            assert_eq!(look_up(&mut loaded, &source, None).unwrap().1.as_of == 7, is_read);
        }
    }
}
