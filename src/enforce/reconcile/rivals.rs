//! Keeps two enforcers with state directories of their own from both acting.
//!
//! They share nothing but Slurm. Each makes its reservations, reads the cluster, and signals only if it shows
//! no rival's, so of two that commit at once, at least one sees the other. Equal names are settled by Slurm,
//! which lets only one of them create the fence.
//!
//! A rival's reservations may also be those of a dead predecessor whose state is lost. To tell the two apart,
//! its fences are shortened by a second, which a live enforcer of any version undoes in its next pass.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::release;
use super::cleanup::{CleanupScope, detach_jobs};
use super::reservations::fence_name;
use crate::enforce::command::{Action, Command, JobRecordId, JobUpdate};
use crate::enforce::footprint::{ReservationName, Role};
use crate::enforce::observed::Observed;
use crate::model::{Job, JobId, JobState, PendingReason, ReleaseCause, Reservation, Seconds, Time};
use crate::problem::Problem;
use crate::store::StoredState;

/// How long a rival must show no sign of life to count as dead. It exceeds the longest `Interval`.
pub const SILENCE: Seconds = 75;
/// How long the enforcer with the earlier reservations waits for the other to remove its own.
const WAIT_FOR_WITHDRAWAL: Seconds = 15;
/// How long a deleted reservation stays known as ours, because a controller that crashes may bring it back.
const REMEMBERED: Seconds = 3600;

/// The generation and job that the reservations of one set have in their names. The least wins a tie.
type SetId = (Time, JobId);
type Shown<'a> = &'a (ReservationName, Reservation);

/// Why the enforcer may not plan and act in this pass.
pub enum Conflict {
    /// It may run only these actions, until the rival is gone or counts as dead. In a tie, both have
    /// reservations.
    Wait { actions: Vec<Action>, notice: String, is_tie: bool },
    /// The rival lives, and we have nothing left on the cluster.
    Yield(Problem),
}

/// What one process has seen of rivals.
#[derive(Default)]
pub struct Rivals {
    /// The sets that are ours or a dead rival's. This outlives a state file that is lost under us.
    ours: BTreeSet<SetId>,
    /// The end of each of the rivals' reservations at the last pass.
    last: Option<BTreeMap<String, Time>>,
    shortened: BTreeSet<String>,
    silent_since: Option<Time>,
    /// Whether the rival has shown a sign of life since this conflict began.
    is_alive: bool,
}

impl Rivals {
    /// Returns `None` if the enforcer may go on. Any rival's reservations are then leftovers, to be deleted.
    pub fn review(&mut self, observed: &Observed, state: &mut StoredState) -> Option<Conflict> {
        self.recognise_ours(observed, state);
        let is_ours = |name: &ReservationName| match name.role {
            Role::Preemption if name.generation <= state.enforcer.last_generation => true,
            _ => self.ours.contains(&set_of(name)),
        };
        // A rival that may live is left to remove its own when their job starts.
        let watched = self.last.as_ref().filter(|_| self.is_waiting());
        let in_use = observed.footprint.reservations.iter().filter(|(name, it)| {
            is_in_use(observed, name) || watched.is_some_and(|ends| ends.contains_key(&it.name))
        });
        let (ours, theirs): (Vec<Shown>, Vec<Shown>) = in_use.partition(|(name, _)| is_ours(name));
        let shows_life = self.shows_life(&theirs);
        let since = self.silent_since.filter(|_| !shows_life).unwrap_or(observed.now);
        let silence = observed.now - since;
        // A rival that came after we had seen the cluster to ourselves has signalled nobody, and will not.
        let came_first = ours
            .iter()
            .any(|(name, _)| state.enforcer.reservations(name.job).is_some_and(|set| !set.unconfirmed));
        let first = theirs.iter().map(|(name, _)| name).min_by_key(|name| set_of(name));
        let Some(first) = first.filter(|_| !came_first && silence < SILENCE) else {
            if !came_first {
                self.ours.extend(theirs.iter().map(|(name, _)| set_of(name)));
            }
            (self.silent_since, self.shortened, self.is_alive) = Default::default();
            for set in &mut state.enforcer.reservation_sets {
                set.unconfirmed &=
                    set.fence_unsent || observed.footprint.reservation(&fence_name(set)).is_none();
            }
            return None;
        };
        self.silent_since = Some(since);
        let cause = format!("the reservation {first} is not recorded in this state directory");
        let wins_tie = ours.iter().any(|(name, _)| set_of(name) < set_of(first));
        // A rival that does not withdraw may have died since it was seen.
        self.is_alive = (self.is_alive || shows_life) && silence < WAIT_FOR_WITHDRAWAL;
        let mut actions = Vec::new();
        if !wins_tie || silence >= WAIT_FOR_WITHDRAWAL {
            self.give_up_commitments(observed, state);
            actions.extend(withdraw(observed, &ours, &theirs, state).into_iter().map(Action::Run));
        }
        if ours.is_empty() {
            if self.is_alive {
                let problem = Problem::error(format!("another `hetplan run` serves this cluster: {cause}"));
                let hint = "run only one, or give both one state directory and --standby";
                return Some(Conflict::Yield(problem.hint(hint)));
            }
            actions.extend(self.shorten_fences(&theirs, observed.now));
        }
        let notice = format!("{cause}; waiting up to {SILENCE} s for a sign of another `hetplan run`");
        Some(Conflict::Wait { actions, notice, is_tie: !ours.is_empty() })
    }

    /// Notes the commands of a `Conflict::Wait` that Slurm has accepted.
    pub fn record_done(&mut self, done: &[Command]) {
        for command in done {
            if let Command::ExtendFence { name, end } = command
                && let Some(known) = self.last.as_mut().and_then(|last| last.get_mut(name))
            {
                *known = *end;
                self.shortened.insert(name.clone());
            }
        }
    }

    /// A rival cannot show itself while the controller is out of reach.
    pub fn interrupt(&mut self) {
        self.silent_since = None;
    }

    pub fn is_waiting(&self) -> bool {
        self.silent_since.is_some()
    }

    fn recognise_ours(&mut self, observed: &Observed, state: &mut StoredState) {
        let shown = BTreeSet::from_iter(observed.footprint.reservations.iter().map(|(name, _)| set_of(name)));
        let enforcer = &mut state.enforcer;
        let current = BTreeSet::from_iter(enforcer.reservation_sets.iter().map(|it| (it.generation, it.job)));
        enforcer
            .made
            .retain(|id| shown.contains(id) || current.contains(id) || observed.now - id.0 < REMEMBERED);
        self.ours.retain(|id| shown.contains(id));
        for set in &enforcer.reservation_sets {
            let id = (set.generation, set.job);
            if !set.fence_unsent {
                // Version 0.1.0 kept no list.
                enforcer.made.insert(id);
            } else if observed.footprint.reservation(&fence_name(set)).is_some() {
                enforcer.made.remove(&id);
                self.ours.remove(&id);
            }
        }
        self.ours.extend(&enforcer.made);
    }

    /// Whether a reservation is new or has been prolonged since the last pass. No two clocks are compared.
    fn shows_life(&mut self, theirs: &[Shown]) -> bool {
        let ends = BTreeMap::from_iter(theirs.iter().map(|(_, it)| (it.name.clone(), it.end)));
        let shows_life =
            self.last.as_ref().is_some_and(|last| ends.iter().any(|(name, end)| last.get(name) < Some(end)));
        self.last = Some(ends);
        shows_life
    }

    fn give_up_commitments(&mut self, observed: &Observed, state: &mut StoredState) {
        let backoffs = state.ledger.backoffs.clone();
        for job in Vec::from_iter(state.ledger.commitments.iter().map(|commitment| commitment.job)) {
            let cause = ReleaseCause::NotEnforced("another `hetplan run` has made reservations".into());
            release(job, cause, &observed.cluster.settings.backfill, observed.now, state);
        }
        // The jobs are not at fault.
        state.ledger.backoffs = backoffs;
        // What happens to these from now on is the rival's doing.
        state.enforcer.preemptions.retain(|it| it.signal_tried_at.is_some() || it.eviction.for_job.is_none());
        for set in std::mem::take(&mut state.enforcer.reservation_sets) {
            // Without the fence, the rival may yet complete a set of the same name.
            if set.fence_unsent {
                state.enforcer.made.remove(&(set.generation, set.job));
                self.ours.remove(&(set.generation, set.job));
            }
        }
    }

    fn shorten_fences(&self, theirs: &[Shown], now: Time) -> impl Iterator<Item = Action> {
        let fences = theirs.iter().filter(move |(name, fence)| {
            name.role == Role::Fence && fence.end > now + 1 && !self.shortened.contains(&fence.name)
        });
        fences.map(|(_, it)| Action::Run(Command::ExtendFence { name: it.name.clone(), end: it.end - 1 }))
    }
}

/// Records that the job's fence is about to be created. Returns whether this is the first try.
pub fn record_fence(job: JobId, state: &mut StoredState) -> bool {
    state.enforcer.reservations_mut(job).is_some_and(|set| std::mem::take(&mut set.fence_unsent))
}

/// A fence that exists before our first try is a rival's. After any other failure, it may be ours.
pub fn record_refused_fence(job: JobId, is_first_try: bool, state: &mut StoredState) {
    if let Some(set) = state.enforcer.reservations_mut(job) {
        let exists = set.refusal.as_ref().is_some_and(|words| words.contains("Duplicate reservation name"));
        set.fence_unsent = is_first_try && exists;
    }
}

fn set_of(name: &ReservationName) -> SetId {
    (name.generation, name.job)
}

/// Whether a live enforcer would keep this reservation. The others may be deleted, whoever made them.
fn is_in_use(observed: &Observed, name: &ReservationName) -> bool {
    let waits = |job: &Job| {
        let is_held =
            job.components.iter().any(|it| matches!(it.blocked_reason, Some(PendingReason::Held(_))));
        job.is_pending() && !is_held
    };
    name.role == Role::Preemption || observed.job_or_task(name.job).is_some_and(|job| waits(&job))
}

/// Removes our reservations. A job that the rival serves too goes straight to its pins, so that Slurm has no
/// moment in which to preempt for it.
fn withdraw(observed: &Observed, ours: &[Shown], theirs: &[Shown], state: &StoredState) -> Vec<Command> {
    let mut commands = Vec::new();
    let sets = Vec::from_iter(ours.iter().map(|(name, _)| name).filter(|name| name.role != Role::Preemption));
    for id in BTreeSet::from_iter(sets.iter().map(|name| name.job)) {
        let Some(job) = observed.job(id).filter(|job| job.all_are(JobState::Pending)) else { continue };
        if theirs.iter().all(|(name, _)| name.job != id) {
            commands.extend(detach_jobs(observed, state, CleanupScope::Of(id), &BTreeSet::new()));
        }
        for (name, _) in theirs.iter().filter(|(name, _)| name.job == id) {
            if let Role::Pin { component, .. } = name.role
                && observed.footprint.attached.get(&(id, component)).is_some_and(|pin| sets.contains(&pin))
            {
                let fields = JobUpdate { reservation: Some(name.to_string()), ..JobUpdate::default() };
                commands.push(Command::Update(JobRecordId::of(job, component), fields));
            }
        }
    }
    commands.extend(sets.iter().map(|name| Command::Delete { name: name.to_string() }));
    commands
}
