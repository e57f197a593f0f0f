//! One pure step: from what is seen and what is stored, to what to store and then do.
//!
//! A step never trusts that an earlier command worked. It compares, and orders what is missing.

use std::collections::BTreeMap;

use super::controller::Command;
use super::footprint::Footprint;
use super::hold::Footing;
use super::{Config, blows, decide, endings, gates, hold, sweep};
use crate::model::{Cluster, Job, JobId, Time};
use crate::planner::Budget;
use crate::slurm::Zone;
use crate::store::Stored;

/// How many rounds in a row may repeat a command that has no effect.
pub const MAX_TRIES: u32 = 3;

pub struct View {
    /// Without the footprint.
    pub cluster: Cluster,
    pub footprint: Footprint,
    pub now: Time,
    pub zone: Zone,
    /// Since when every round has gone through. `None` in the first after a start or an outage.
    pub steady_since: Option<Time>,
    positions: BTreeMap<JobId, usize>,
}

impl View {
    pub fn new(mut cluster: Cluster, now: Time, zone: Zone, steady_since: Option<Time>) -> Self {
        let footprint = Footprint::take_from(&mut cluster);
        let positions = cluster.jobs.iter().enumerate().map(|(position, job)| (job.id, position)).collect();
        Self { cluster, footprint, now, zone, steady_since, positions }
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.positions.get(&id).map(|&position| &self.cluster.jobs[position])
    }

    /// What this round adds to a count of tries: an outage is not a command's fault.
    pub fn one_try(&self) -> u32 {
        self.steady_since.is_some().into()
    }
}

#[derive(Clone, Copy)]
pub enum Duty<'a> {
    Enforce(&'a Config),
    /// An operator's command. It neither plans nor touches any commitment.
    Tidy(Leftovers),
}

/// Whose leftovers to remove.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftovers {
    All,
    Of(JobId),
    Nobodys,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub command: Command,
    /// The commitment that it sets up. Once one is refused, the rest for that job are skipped.
    pub sets_up: Option<JobId>,
}

impl From<Command> for Order {
    fn from(command: Command) -> Self {
        Self { command, sets_up: None }
    }
}

#[derive(Debug, Default)]
pub struct Step {
    pub orders: Vec<Order>,
    /// Why hetjobs in scope are left waiting, one sentence each.
    pub notices: Vec<String>,
}

pub fn step(view: &View, duty: Duty, stored: &mut Stored, budget: Budget) -> Step {
    let (verdict, leftovers) = match duty {
        Duty::Enforce(config) => (decide::decide(view, config, stored, budget), Leftovers::All),
        Duty::Tidy(leftovers) => (decide::Verdict::default(), leftovers),
    };
    hold::drop_ended(stored);
    let mut orders: Vec<Order> = sweep::free_jobs(view, stored, leftovers).map(Order::from).collect();
    let mut footings = BTreeMap::<JobId, Footing>::new();
    if let Duty::Enforce(config) = duty {
        footings = hold::keep_all(view, config, &verdict.clear, stored, &mut orders);
    }
    let mut commands = endings::follow(view, stored);
    let gating = gates::keep_all(view, stored);
    commands.extend(gating.commands);
    commands.extend(blows::order(view, &footings, &gating.exposed, stored));
    commands.extend(sweep::delete_reservations(view, stored, &footings, leftovers));
    orders.extend(commands.into_iter().map(Order::from));
    Step { orders, notices: verdict.notices }
}
