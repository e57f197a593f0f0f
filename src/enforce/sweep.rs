//! Removes what no commitment needs. It goes by names alone, so it works when the store is lost.

use std::collections::BTreeMap;

use super::controller::{Address, Command, Fields};
use super::footprint::{Name, without_note};
use super::hold::{Footing, is_held};
use super::step::{Leftovers, View};
use crate::model::{Job, JobId, JobState};
use crate::store::Stored;

impl Leftovers {
    fn include(self, job: JobId) -> bool {
        self == Self::All || self == Self::Of(job)
    }
}

/// Detaches every job that has no business in our reservations, and takes our notes off.
pub fn free_jobs(view: &View, stored: &Stored, leftovers: Leftovers) -> impl Iterator<Item = Command> {
    let unheld = view.cluster.jobs.iter().filter(|job| stored.ledger.commitment(job.id).is_none());
    unheld.flat_map(move |job| (0..job.components.len()).filter_map(move |at| free(view, job, at, leftovers)))
}

fn free(view: &View, job: &Job, offset: usize, leftovers: Leftovers) -> Option<Command> {
    let component = &job.components[offset];
    // A finished job refuses updates. One that is being requeued will be pending soon.
    if !matches!(component.state, JobState::Pending | JobState::Running | JobState::Suspended) {
        return None;
    }
    let attached = view.footprint.attached.get(&(job.id, offset)).filter(|name| leftovers.include(name.job));
    let lasts =
        |own: &String| view.cluster.reservations.iter().any(|it| it.name == *own && it.end > view.now);
    let fields = Fields {
        reservation: attached.map(|_| component.reservation.clone().filter(lasts).unwrap_or_default()),
        admin_comment: without_note(&component.admin_comment).filter(|_| leftovers.include(job.id)),
        ..Fields::default()
    };
    (fields != Fields::default()).then(|| Command::Update(Address::of(job, offset), fields))
}

pub fn delete_reservations(
    view: &View,
    stored: &Stored,
    footings: &BTreeMap<JobId, Footing>,
    leftovers: Leftovers,
) -> Vec<Command> {
    let is_spare = |name: &Name| match stored.ledger.commitment(name.job) {
        None => true,
        Some(_) => footings.get(&name.job) == Some(&Footing::Stands) && !is_held(stored, name),
    };
    let names = view.footprint.reservations.iter().map(|(name, _)| name);
    let spare = names.filter(|name| leftovers.include(name.job) && is_spare(name));
    spare.map(|name| Command::Delete { name: name.to_string() }).collect()
}
