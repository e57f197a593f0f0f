//! Keeps each commitment's fence and pins standing, and opens the pins when the nodes are clear.
//!
//! A pin's start lies ahead, so the attached job neither starts nor preempts. It is also a dead
//! man's switch: if we stop, the pins begin and Slurm finishes the plan on the same nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::Config;
use super::controller::{Address, Command, Fields};
use super::footprint::{Name, Role, with_note};
use super::step::{Order, View};
use crate::hostlist;
use crate::model::{
    Commitment, Job, JobId, JobState, NEVER, Reservation, Seconds, Stage, Time, UNLIMITED_RUN,
};
use crate::store::{Ending, Hold, Stored};

/// How long the fence outlasts the start of the pins.
const FENCE_OVERLAP: Seconds = 30;
/// The least by which a pin outlasts its job's time limit.
const LEAST_PIN_MARGIN: Seconds = 1800;
/// A longer node list is left out of the waiting job's note.
const LONGEST_NOTED_LIST: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Footing {
    /// This look shows the fence, the pins and every attachment as they should be.
    Stands,
    Building,
    /// Slurm has started a component, so nothing may be moved.
    InSlurmsHands,
}

/// Forgets the holds whose commitments are over, which makes their reservations leftovers.
pub fn drop_ended(stored: &mut Stored) {
    stored.enforcer.holds.retain(|hold| stored.ledger.commitment(hold.job).is_some());
}

pub fn keep_all(
    view: &View,
    config: &Config,
    clear: &BTreeSet<JobId>,
    stored: &mut Stored,
    orders: &mut Vec<Order>,
) -> BTreeMap<JobId, Footing> {
    let mut footings = BTreeMap::new();
    let mut holds = Vec::new();
    for commitment in &stored.ledger.commitments {
        let known = stored.enforcer.hold(commitment.job).cloned();
        let Some(job) = view.job(commitment.job).filter(|job| job.all_are(JobState::Pending)) else {
            footings.insert(commitment.job, Footing::InSlurmsHands);
            holds.extend(known);
            continue;
        };
        let keeper = Keeper { view, commitment, job, clear: clear.contains(&job.id) };
        let mut hold = match known {
            Some(hold) if !keeper.is_spoilt(&hold) => hold,
            spoilt => keeper.fresh_hold(spoilt),
        };
        keeper.postpone(&mut hold, stored, config.pin_lead());
        let (footing, commands) = keeper.keep(&mut hold);
        orders.extend(commands.into_iter().map(|command| Order { command, sets_up: Some(job.id) }));
        footings.insert(job.id, footing);
        holds.push(hold);
    }
    stored.enforcer.last_stamp =
        holds.iter().map(|hold| hold.stamp).fold(stored.enforcer.last_stamp, Time::max);
    stored.enforcer.holds = holds;
    footings
}

/// Keeps Slurm's words, in case the commitment is released for them.
pub fn refused(job: JobId, words: &str, stored: &mut Stored) {
    if let Some(hold) = stored.enforcer.holds.iter_mut().find(|hold| hold.job == job) {
        hold.refusal = Some(words.to_owned());
    }
}

/// Whether a reservation belongs to a job's present hold.
pub fn is_held(stored: &Stored, name: &Name) -> bool {
    let hold = stored.enforcer.hold(name.job);
    hold.is_some_and(|hold| fence_name(hold) == *name || pin_names(hold).any(|pin| pin == *name))
}

fn fence_name(hold: &Hold) -> Name {
    Name { job: hold.job, stamp: hold.stamp, role: Role::Fence }
}

fn pin_names(hold: &Hold) -> impl Iterator<Item = Name> {
    let roles = hold.own_reservations.iter().cloned().enumerate();
    roles.map(|(component, from)| Name { role: Role::Pin { component, from }, ..fence_name(hold) })
}

struct Keeper<'a> {
    view: &'a View,
    commitment: &'a Commitment,
    job: &'a Job,
    clear: bool,
}

impl Keeper<'_> {
    fn keep(&self, hold: &mut Hold) -> (Footing, Vec<Command>) {
        let missing: Vec<Command> = self.pins(hold).into_iter().chain(self.fence(hold)).collect();
        if !missing.is_empty() {
            hold.tries += self.view.one_try();
            return (Footing::Building, missing);
        }
        (hold.tries, hold.refusal) = (0, None);
        let to_open = pin_names(hold).filter(|name| self.clear && !self.has_begun(name));
        (
            Footing::Stands,
            to_open.map(|name| Command::MovePin { name: name.to_string(), start: None }).collect(),
        )
    }

    /// A start once reached cannot move, so a hold that is wrong in any way is replaced whole. The
    /// old one goes when the new one stands.
    fn is_spoilt(&self, hold: &Hold) -> bool {
        let (now, footprint) = (self.view.now, &self.view.footprint);
        let wrong_fence = footprint.reservation(&fence_name(hold)).is_some_and(|fence| {
            let lapsed = fence.end <= now && !self.is_open(hold);
            lapsed || fence.start > now || !self.lies_on(fence, self.commitment.nodes())
        });
        let wrong_pin = pin_names(hold).zip(&self.commitment.components).any(|(name, planned)| {
            footprint.reservation(&name).is_some_and(|pin| {
                let too_short = pin.end - pin.start.max(now) < self.time_limit();
                too_short || (pin.start <= now && !self.clear) || !self.lies_on(pin, planned.nodes())
            })
        });
        let moved_by_owner = self.job.components.iter().zip(&hold.own_reservations);
        let moved =
            moved_by_owner.into_iter().any(|(it, own)| it.reservation.is_some() && it.reservation != *own);
        wrong_fence || wrong_pin || moved || hold.own_reservations.len() != self.job.components.len()
    }

    fn fresh_hold(&self, spoilt: Option<Hold>) -> Hold {
        let spoilt = spoilt.unwrap_or_default();
        let others = self.view.footprint.reservations.iter().filter(|(name, _)| name.job == self.job.id);
        let latest = others.map(|(name, _)| name.stamp).fold(spoilt.stamp, Time::max);
        // Slurm detaches a job from a pin that ends, and then only the old hold knows where it came from.
        let own = |offset: usize| {
            let remembered = || spoilt.own_reservations.get(offset).cloned().flatten();
            self.job.components[offset].reservation.clone().or_else(remembered)
        };
        Hold {
            job: self.job.id,
            stamp: self.view.now.max(latest + 1),
            own_reservations: (0..self.job.components.len()).map(own).collect(),
            opens_at: 0,
            ..spoilt
        }
    }

    /// Keeps the pins' start ahead of the last victim's end. Each move aborts a backfill cycle that
    /// has yielded, so the moves are few: the longer the wait has been, the further the next.
    fn postpone(&self, hold: &mut Hold, stored: &Stored, delay: Seconds) {
        let now = self.view.now;
        let ends = self.commitment.victims.iter().filter_map(|&run| {
            let eviction =
                stored.ledger.eviction(run).filter(|eviction| eviction.stage < Stage::Completing)?;
            let due = stored.enforcer.ending(run).and_then(Ending::due).unwrap_or(now + eviction.grace);
            Some(due + self.view.cluster.settings.kill_wait)
        });
        let cleared_by = ends.fold(now.max(self.commitment.expected_start), Time::max);
        if hold.opens_at < cleared_by + delay / 2 {
            hold.opens_at = cleared_by + delay.max(now - self.commitment.made_at);
        }
    }

    fn fence(&self, hold: &Hold) -> Option<Command> {
        let name = fence_name(hold);
        let end = hold.opens_at + FENCE_OVERLAP;
        match self.view.footprint.reservation(&name) {
            _ if self.is_open(hold) => None,
            None => {
                let nodes = self.commitment.nodes().map(str::to_owned).collect();
                Some(Command::CreateFence { name: name.to_string(), nodes, end })
            }
            Some(fence) if fence.end < end && !self.clear => {
                Some(Command::ExtendFence { name: name.to_string(), end })
            }
            Some(_) => None,
        }
    }

    /// The first attachment comes as early as it can. Until then Slurm sees our reservations as nodes
    /// that the job cannot have, and may preempt for it on others.
    fn pins(&self, hold: &Hold) -> Vec<Command> {
        let mut commands = Vec::new();
        let start = hold.opens_at;
        for (offset, (pin, planned)) in pin_names(hold).zip(&self.commitment.components).enumerate() {
            let (name, seen) = (pin.to_string(), self.view.footprint.reservation(&pin));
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
            if seen.is_none() || self.view.footprint.attached.get(&(self.job.id, offset)) != Some(&pin) {
                let admin_comment = Some(with_note(&self.job.components[offset].admin_comment, &self.note()));
                let fields = Fields { reservation: Some(name), admin_comment, ..Fields::default() };
                commands.push(Command::Update(Address::of(self.job, offset), fields));
            }
        }
        commands
    }

    fn has_begun(&self, name: &Name) -> bool {
        self.view.footprint.reservation(name).is_some_and(|pin| pin.start <= self.view.now)
    }

    /// Pins that have begun keep others out by themselves.
    fn is_open(&self, hold: &Hold) -> bool {
        self.clear && pin_names(hold).all(|name| self.has_begun(&name))
    }

    fn lies_on<'n>(&self, reservation: &Reservation, nodes: impl Iterator<Item = &'n str>) -> bool {
        BTreeSet::from_iter(self.view.cluster.node_names(&reservation.nodes)) == BTreeSet::from_iter(nodes)
    }

    /// Under `--time-min` Slurm may grant more than was planned.
    fn time_limit(&self) -> Seconds {
        let limits = self.job.components.iter().filter_map(|component| component.time_limit);
        limits.fold(self.commitment.duration, Seconds::max).min(UNLIMITED_RUN)
    }

    /// Without us, Slurm preempts once the pins begin, and kills the job when they end.
    fn pin_margin(&self) -> Seconds {
        let settings = &self.view.cluster.settings;
        let over_time = if settings.over_time_limit < NEVER { settings.over_time_limit } else { 0 };
        settings.backfill.sticky_timeout.clamp(LEAST_PIN_MARGIN, UNLIMITED_RUN) + over_time
    }

    fn note(&self) -> String {
        let nodes =
            Some(hostlist::fold(self.commitment.nodes())).filter(|list| list.len() <= LONGEST_NOTED_LIST);
        let nodes = nodes.unwrap_or_else(|| format!("{} nodes", self.commitment.nodes().count()));
        let awaited = match self.commitment.victims.len() {
            0 => "Slurm to start it on".to_owned(),
            1 => "1 preempted job to leave".to_owned(),
            many => format!("{many} preempted jobs to leave"),
        };
        format!(
            "waiting for {awaited} {nodes}, expected by {}",
            self.view.zone.format(self.commitment.expected_start)
        )
    }
}
