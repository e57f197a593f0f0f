//! Keeps each commitment's fence and pins in place, and starts the pins once the nodes are clear.
//!
//! While its pins lie in the future, the attached job neither starts nor preempts. They are also a dead
//! man's switch: if the enforcer stops, they begin and Slurm finishes the plan on the same nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::will_run;
use crate::enforce::command::{Action, Command, JobRecordId, JobUpdate};
use crate::enforce::config::Config;
use crate::enforce::footprint::{ReservationName, Role, with_head_start, with_note};
use crate::enforce::observed::Observed;
use crate::hostlist;
use crate::model::{
    Commitment, Job, JobId, JobState, NEVER, Reservation, RunId, Seconds, Stage, Time, UNLIMITED_RUN,
};
use crate::store::{Preemption, ReservationSet, StoredState};

/// How long the fence outlasts the start of the pins.
pub(super) const FENCE_OVERLAP: Seconds = 30;
/// The least by which a pin outlasts its job's time limit.
const LEAST_PIN_MARGIN: Seconds = 1800;
/// During a slow pass, the pins are moved when they are this close, by this much, and this often at most.
const LAST_MOMENT: Seconds = 10;
const LATE_MOVE: Seconds = 30;
const LATE_MOVES: Seconds = 20;
/// A longer node list is left out of the waiting job's note.
const LONGEST_NOTED_LIST: usize = 200;

/// How far a commitment's reservations have got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The snapshot shows the fence, the pins and every attachment as they should be.
    Ready,
    /// The same, but Slurm has yet to confirm that the job would start, so no victim may be signalled.
    Untested,
    /// Something is missing, so no victim may be signalled yet.
    Creating,
    /// Slurm has started a component, so nothing may be moved.
    Starting,
}

/// Forgets the reservations of ended commitments, which leaves them for `cleanup` to delete.
pub fn forget_ended(state: &mut StoredState) {
    state.enforcer.reservation_sets.retain(|set| state.ledger.commitment(set.job).is_some());
}

/// Adds the actions that each commitment's reservations need, and returns the phase of each.
pub fn reconcile(
    observed: &Observed,
    config: &Config,
    clear: &BTreeSet<JobId>,
    state: &mut StoredState,
    actions: &mut Vec<Action>,
) -> BTreeMap<JobId, Phase> {
    let mut phases = BTreeMap::new();
    let mut sets = Vec::new();
    for commitment in &state.ledger.commitments {
        let known = state.enforcer.reservations(commitment.job).cloned();
        let Some(job) = observed.job_or_task(commitment.job).filter(|job| job.all_are(JobState::Pending))
        else {
            phases.insert(commitment.job, Phase::Starting);
            sets.extend(known);
            continue;
        };
        let job = &*job;
        let is_left = |run: &&RunId| state.ledger.eviction(**run).is_some_and(|it| it.stage != Stage::Gone);
        let victims_left = commitment.victims.iter().filter(is_left).count();
        let reconciler =
            SetReconciler { observed, commitment, job, victims_left, clear: clear.contains(&job.id) };
        let is_ours = |set: &ReservationSet| state.enforcer.made.contains(&(set.generation, set.job));
        let mut set = match known {
            Some(set) if is_ours(&set) && !reconciler.is_stale(&set) => set,
            stale => reconciler.new_set(stale),
        };
        reconciler.postpone(&mut set, state, config.pin_lead());
        let is_untested = will_run::is_due(commitment, &set, state);
        let (phase, commands) = reconciler.reconcile(&mut set, is_untested);
        actions.extend(commands.into_iter().map(|command| Action::SetUp(job.id, command)));
        // A task gets its own numeric id only as it is attached.
        if is_untested && observed.job(job.id).is_some() {
            let fence = fence_name(&set).to_string();
            actions.push(Action::Test(will_run::test(observed, job, commitment, fence, set.pins_start_at)));
        }
        set.open = reconciler.clear;
        state.enforcer.made.insert((set.generation, set.job));
        phases.insert(job.id, phase);
        sets.push(set);
    }
    state.enforcer.last_generation =
        sets.iter().map(|set| set.generation).fold(state.enforcer.last_generation, Time::max);
    state.enforcer.reservation_sets = sets;
    phases
}

/// The commands that keep the pins from beginning during a slow pass, each with its time. A pass that hangs for
/// longer than they reach counts as dead.
pub fn late_moves(state: &StoredState, now: Time) -> Vec<(Time, Command)> {
    let sets = state.enforcer.reservation_sets.iter().filter(|set| !set.open && set.pins_start_at > now);
    let moves = sets.flat_map(|set| {
        (0..LATE_MOVES).map(move |done| {
            let old = set.pins_start_at.saturating_add(done * LATE_MOVE);
            let start = old.saturating_add(LATE_MOVE);
            let pins =
                pin_names(set).map(|name| Command::MovePin { name: name.to_string(), start: Some(start) });
            let fence = Command::ExtendFence {
                name: fence_name(set).to_string(),
                end: start.saturating_add(FENCE_OVERLAP),
            };
            (old - LAST_MOMENT, Command::Together(pins.chain([fence]).collect()))
        })
    });
    moves.collect()
}

/// Keeps Slurm's message, to give as the cause if the commitment is released.
pub fn record_refusal(job: JobId, words: &str, state: &mut StoredState) {
    if let Some(set) = state.enforcer.reservations_mut(job) {
        set.refusal = Some(words.to_owned());
    }
}

/// Whether a reservation belongs to the current generation of its job's reservations.
pub fn is_current(state: &StoredState, name: &ReservationName) -> bool {
    let set = state.enforcer.reservations(name.job);
    set.is_some_and(|set| fence_name(set) == *name || pin_names(set).any(|pin| pin == *name))
}

pub fn fence_name(set: &ReservationSet) -> ReservationName {
    ReservationName { job: set.job, generation: set.generation, role: Role::Fence }
}

fn pin_names(set: &ReservationSet) -> impl Iterator<Item = ReservationName> {
    let roles = set.original_reservations.iter().cloned().enumerate();
    roles.map(|(component, from)| ReservationName { role: Role::Pin { component, from }, ..fence_name(set) })
}

/// Compares one commitment with its reservations on the cluster.
struct SetReconciler<'a> {
    observed: &'a Observed,
    commitment: &'a Commitment,
    job: &'a Job,
    victims_left: usize,
    /// Whether the job could start on its nodes now.
    clear: bool,
}

impl SetReconciler<'_> {
    fn reconcile(&self, set: &mut ReservationSet, is_untested: bool) -> (Phase, Vec<Command>) {
        let missing: Vec<Command> = self.pins(set, is_untested).into_iter().chain(self.fence(set)).collect();
        if !missing.is_empty() {
            set.tries += self.observed.one_try();
            return (Phase::Creating, missing);
        }
        (set.tries, set.refusal) = (0, None);
        if is_untested {
            return (Phase::Untested, Vec::new());
        }
        let to_open = pin_names(set).filter(|name| self.clear && !self.has_begun(name));
        let opened = to_open.map(|name| Command::MovePin { name: name.to_string(), start: None });
        (Phase::Ready, opened.chain(self.update_notes()).collect())
    }

    /// Lifts the head start, and keeps the note true.
    fn update_notes(&self) -> impl Iterator<Item = Command> {
        let note = self.note();
        self.job.components.iter().enumerate().filter_map(move |(offset, component)| {
            let comment = Some(with_note(&component.admin_comment, &note))
                .filter(|it| *it != component.admin_comment)?;
            let fields = JobUpdate {
                admin_comment: Some(comment),
                begin: self.own_begin(offset),
                ..JobUpdate::default()
            };
            Some(Command::Update(JobRecordId::of(self.job, offset), fields))
        })
    }

    fn own_begin(&self, offset: usize) -> Option<Time> {
        let record =
            if self.observed.job(self.job.id).is_some() { self.job.id } else { self.job.id.number.into() };
        self.observed.footprint.own_begin(record, offset)
    }

    /// Whether the set must be replaced. Slurm cannot move a reservation that has begun, so any flaw calls
    /// for a new generation. The old one is deleted once the new one is ready.
    fn is_stale(&self, set: &ReservationSet) -> bool {
        let (now, footprint) = (self.observed.now, &self.observed.footprint);
        let wrong_fence = footprint.reservation(&fence_name(set)).is_some_and(|fence| {
            let lapsed = fence.end <= now && !self.pins_active(set);
            lapsed || fence.start > now || !self.has_nodes(fence, self.commitment.fenced_nodes())
        });
        let wrong_pin = pin_names(set).zip(&self.commitment.components).any(|(name, planned)| {
            footprint.reservation(&name).is_some_and(|pin| {
                let too_short = pin.end - pin.start.max(now) < self.time_limit();
                too_short || (pin.start <= now && !self.clear) || !self.has_nodes(pin, planned.nodes())
            })
        });
        let mut components = self.job.components.iter().zip(&set.original_reservations);
        let moved = components.any(|(it, own)| it.reservation.is_some() && it.reservation != *own);
        wrong_fence || wrong_pin || moved || set.original_reservations.len() != self.job.components.len()
    }

    fn new_set(&self, stale: Option<ReservationSet>) -> ReservationSet {
        let stale = stale.unwrap_or(ReservationSet { unconfirmed: true, ..ReservationSet::default() });
        let others = self.observed.footprint.reservations.iter().filter(|(name, _)| name.job == self.job.id);
        let latest = others.map(|(name, _)| name.generation).fold(stale.generation, Time::max);
        // Slurm detaches a job from a pin that ends. Then only the old set knows its original reservation.
        let own = |offset: usize| {
            let remembered = || stale.original_reservations.get(offset).cloned().flatten();
            self.job.components[offset].reservation.clone().or_else(remembered)
        };
        ReservationSet {
            job: self.job.id,
            generation: self.observed.now.max(latest + 1),
            original_reservations: (0..self.job.components.len()).map(own).collect(),
            pins_start_at: 0,
            tested: false,
            fence_unsent: true,
            ..stale
        }
    }

    /// Keeps the start of the pins after the last victim's end. Each move aborts a backfill cycle that has
    /// yielded, so moves must be few: the longer the job has waited, the further the next one goes.
    fn postpone(&self, set: &mut ReservationSet, state: &StoredState, delay: Seconds) {
        let now = self.observed.read_by;
        let ends = self.commitment.victims.iter().filter_map(|&run| {
            let eviction = state.ledger.eviction(run).filter(|it| it.stage < Stage::Completing)?;
            let due =
                state.enforcer.preemption(run).and_then(Preemption::due).unwrap_or(now + eviction.grace);
            Some(due + self.observed.cluster.settings.kill_wait)
        });
        let cleared_by = ends.fold(now.max(self.commitment.clear_at()), Time::max);
        if set.pins_start_at < cleared_by + delay / 2 {
            set.pins_start_at = cleared_by + delay.max(now - self.commitment.made_at);
        }
    }

    fn fence(&self, set: &ReservationSet) -> Option<Command> {
        let name = fence_name(set);
        let end = set.pins_start_at + FENCE_OVERLAP;
        match self.observed.footprint.reservation(&name) {
            _ if self.pins_active(set) => None,
            None => {
                let nodes = self.commitment.fenced_nodes().map(str::to_owned).collect();
                Some(Command::CreateFence { name: name.to_string(), nodes, end })
            }
            Some(fence) if fence.end < end && !self.clear => {
                Some(Command::ExtendFence { name: name.to_string(), end })
            }
            Some(_) => None,
        }
    }

    /// Creates or moves each pin, and attaches its component at once. Until the job is attached, Slurm sees
    /// our reservations as nodes that it cannot have, and may preempt for it elsewhere.
    fn pins(&self, set: &ReservationSet, is_untested: bool) -> Vec<Command> {
        let mut commands = Vec::new();
        let start = set.pins_start_at;
        for (offset, (pin, planned)) in pin_names(set).zip(&self.commitment.components).enumerate() {
            let (name, seen) = (pin.to_string(), self.observed.footprint.reservation(&pin));
            match seen {
                None => {
                    let nodes = planned.nodes().map(str::to_owned).collect();
                    let (user, duration) = (self.job.user.clone(), self.time_limit() + self.pin_margin());
                    commands.push(Command::CreatePin { name: name.clone(), nodes, user, start, duration });
                }
                Some(seen) if seen.start < start && !self.clear => {
                    commands.push(Command::MovePin { name: name.clone(), start: Some(start) });
                }
                Some(_) => {}
            }
            if seen.is_none() || self.observed.footprint.attached.get(&(self.job.id, offset)) != Some(&pin) {
                let mut comment = with_note(&self.job.components[offset].admin_comment, &self.note());
                let mut begin = self.own_begin(offset);
                if is_untested && will_run::can_test_itself(self.observed, self.job) {
                    (comment, begin) = (with_head_start(&comment, start, 0), Some(start));
                }
                let (reservation, admin_comment) = (Some(name), Some(comment));
                let fields = JobUpdate { reservation, admin_comment, begin, ..JobUpdate::default() };
                commands.push(Command::Update(JobRecordId::of(self.job, offset), fields));
            }
        }
        commands
    }

    fn has_begun(&self, name: &ReservationName) -> bool {
        self.observed.footprint.reservation(name).is_some_and(|pin| pin.start <= self.observed.now)
    }

    /// Whether all pins have begun on clear nodes. They then keep other jobs out without the fence.
    fn pins_active(&self, set: &ReservationSet) -> bool {
        self.clear && pin_names(set).all(|name| self.has_begun(&name))
    }

    fn has_nodes<'n>(&self, reservation: &Reservation, nodes: impl Iterator<Item = &'n str>) -> bool {
        BTreeSet::from_iter(self.observed.cluster.node_names(&reservation.nodes))
            == BTreeSet::from_iter(nodes)
    }

    /// Under `--time-min` Slurm may grant more than was planned.
    fn time_limit(&self) -> Seconds {
        let limits = self.job.components.iter().filter_map(|component| component.time_limit);
        limits.fold(self.commitment.duration, Seconds::max).min(UNLIMITED_RUN)
    }

    /// How much longer than the time limit a pin lasts. If the enforcer stops, Slurm needs time to preempt
    /// after the pins begin, and it kills the job when they end.
    fn pin_margin(&self) -> Seconds {
        let settings = &self.observed.cluster.settings;
        let over_time = if settings.over_time_limit < NEVER { settings.over_time_limit } else { 0 };
        settings.backfill.sticky_timeout.clamp(LEAST_PIN_MARGIN, UNLIMITED_RUN) + over_time
    }

    fn note(&self) -> String {
        let nodes =
            Some(hostlist::fold(self.commitment.nodes())).filter(|list| list.len() <= LONGEST_NOTED_LIST);
        let nodes = nodes.unwrap_or_else(|| format!("{} nodes", self.commitment.nodes().count()));
        let awaited = match self.victims_left {
            0 if !self.clear => "other jobs to leave".to_owned(),
            0 => "Slurm to start it on".to_owned(),
            1 => "1 preempted job to leave".to_owned(),
            many => format!("{many} preempted jobs to leave"),
        };
        let start = self.observed.zone.format(self.commitment.expected_start);
        format!("waiting for {awaited} {nodes}, expected by {start}")
    }
}
