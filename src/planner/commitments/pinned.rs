//! A stored commitment, set against the job and the nodes as they are now.

use super::Directory;
use crate::model::{Commitment, Job, JobState, PendingReason, ReleaseCause, StoredPlacement};
use crate::planner::board::{Board, Booking};
use crate::planner::demand::Part;
use crate::planner::placement::{Offer, Seat, suffices};

pub struct Pinned<'c> {
    /// An index into `Cluster::jobs`.
    pub at: usize,
    pub job: &'c Job,
    /// For each component.
    pub parts: Vec<Part<'c>>,
    pub seats: Vec<Vec<Seat>>,
}

impl<'c> Pinned<'c> {
    pub fn new(
        board: &mut Board<'c>,
        directory: &Directory,
        commitment: &Commitment,
    ) -> Result<Self, ReleaseCause> {
        let at = directory.job(board.cluster, commitment.job).ok_or(ReleaseCause::JobGone)?;
        let job = &board.cluster.jobs[at];
        let has_ended = |state| matches!(state, JobState::Completed | JobState::Failed);
        if job.user != commitment.user || job.components.iter().any(|component| has_ended(component.state)) {
            return Err(ReleaseCause::JobGone);
        }
        let is_held =
            job.components.iter().filter(|component| component.state == JobState::Pending).any(|component| {
                matches!(component.blocked_reason, Some(PendingReason::Held(_)))
                    || !component.dependency.conditions.is_empty()
                    || component
                        .eligible_time
                        .is_some_and(|time| time > commitment.deadline.max(board.grid.now))
            });
        if is_held {
            return Err(ReleaseCause::JobHeld);
        }
        let unknown: Vec<String> =
            commitment.nodes().filter(|name| directory.node(name).is_none()).map(Into::into).collect();
        if !unknown.is_empty() {
            return Err(ReleaseCause::BeyondRepair(unknown));
        }
        if job.components.len() != commitment.components.len() {
            return Err(ReleaseCause::RequestChanged);
        }
        let mut pinned = Self { at, job, parts: Vec::new(), seats: Vec::new() };
        for (offset, pin) in commitment.components.iter().enumerate() {
            let ways = board.surveyor().ways(job, offset, true).unwrap_or_default();
            let in_place =
                |part: &Part| part.partition().name == pin.partition && part.duration <= commitment.duration;
            let seated = ways
                .into_iter()
                .rev()
                .filter(in_place)
                .map(|part| (seats(board, directory, &part, pin), part));
            let is_running = job.components[offset].state != JobState::Pending;
            let mut fitting = seated.filter(|(seats, part)| is_running || holds_request(board, part, seats));
            let (seats, part) = fitting.next().ok_or(ReleaseCause::RequestChanged)?;
            pinned.parts.push(part);
            pinned.seats.push(seats);
        }
        Ok(pinned)
    }

    /// Each component that has yet to start, by its offset.
    pub fn waiting(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.parts.len()).filter(|&offset| self.job.components[offset].state != JobState::Running)
    }

    pub fn bookings(&self) -> Vec<Booking<'c>> {
        Booking::all(&self.parts.iter().collect::<Vec<_>>(), self.seats.clone())
    }
}

fn seats(board: &Board, directory: &Directory, part: &Part, pin: &StoredPlacement) -> Vec<Seat> {
    let mut seats = Vec::new();
    for (names, each) in &pin.shares {
        let seat = |node| Seat { node, take: part.shape.recipe.take(board.inventory.class(node), each) };
        seats.extend(names.iter().filter_map(|name| directory.node(name)).map(seat));
    }
    seats.sort_unstable_by_key(|seat| seat.node);
    seats
}

/// What the part could put on the seat if it had nothing more.
pub fn offer_within(board: &Board, part: &Part, seat: &Seat) -> Option<Offer> {
    part.field.mask[seat.node as usize]
        .then(|| part.offer(&board.inventory, seat.node, seat.take.room, u32::MAX))?
}

pub fn holds_request(board: &Board, part: &Part, seats: &[Seat]) -> bool {
    suffices(part, &seats.iter().filter_map(|seat| offer_within(board, part, seat)).collect::<Vec<_>>())
}
