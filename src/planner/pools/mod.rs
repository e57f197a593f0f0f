//! What is counted across the cluster and not on nodes: licenses, array throttles and accounting limits.

mod limits;
mod nodes;
mod usage;

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

pub use usage::Usage;

use super::timeline::Steps;
use crate::model::{
    Cluster, Component, Infeasible, Job, Limit, NodeSet, Obstacle, Partition, Reservation, Run, Seconds, Time,
};
use limits::Rules;
use nodes::Holders;
use usage::NODES;

/// More than any real count, and safe to add up.
const MOST: u64 = 1 << 56;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim {
    pool: usize,
    amount: i64,
    /// False where it is counted, but another limit takes precedence.
    binds: bool,
    overlap: Overlap,
}

/// Whether the nodes that a job claims may be counted already, for other jobs under the same limit.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Overlap {
    None,
    /// Its nodes are not chosen yet.
    Unknown,
    /// By its nodes' place in `Pools::node_sets`.
    On(usize),
}

struct Pool {
    /// Only a limit on nodes has any.
    holders: Holders,
    free: Steps<i64>,
    total: u64,
    name: Obstacle,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key<'c> {
    License(&'c str),
    Array(u32),
    /// A limit's owner, its name, its unit, and whose jobs it counts.
    Limit(String, &'static str, &'c str, [&'c str; 2]),
}

pub struct Pools<'c> {
    cluster: &'c Cluster,
    pools: Vec<Pool>,
    places: FxHashMap<Key<'c>, usize>,
    node_sets: Vec<NodeSet>,
    /// By QOS, partition, user and account. `None` when no limit applies to anyone.
    rules: Option<FxHashMap<[&'c str; 4], Rc<Rules<'c>>>>,
}

impl<'c> Pools<'c> {
    pub fn new(cluster: &'c Cluster) -> Self {
        let rules = limits::exist(cluster).then(FxHashMap::default);
        let mut pools =
            Self { cluster, pools: Vec::new(), places: FxHashMap::default(), node_sets: Vec::new(), rules };
        for license in &cluster.licenses {
            let name = || Obstacle::License(license.name.clone());
            let pool = pools.pool(Key::License(&license.name), license.total, name);
            pools.pools[pool].free =
                Steps::new(license.total.saturating_sub(license.used_elsewhere).min(MOST) as i64);
        }
        for job in &cluster.jobs {
            if let Some(throttle) = job.throttle.filter(|&throttle| throttle > 0) {
                pools.pool(Key::Array(job.id.number), throttle.into(), || Obstacle::ArrayThrottle(throttle));
            }
        }
        pools
    }

    fn pool(&mut self, key: Key<'c>, total: u64, name: impl FnOnce() -> Obstacle) -> usize {
        *self.places.entry(key).or_insert_with(|| {
            self.pools.push(Pool {
                holders: Holders::default(),
                free: Steps::new(total.min(MOST) as i64),
                total,
                name: name(),
            });
            self.pools.len() - 1
        })
    }

    /// Adds one component's claims to those of its job. `usage` is called only if a limit needs it.
    pub fn claim(
        &mut self,
        claims: &mut Vec<Claim>,
        (job, component, partition): (&'c Job, &'c Component, Option<&'c Partition>),
        usage: impl FnOnce() -> Usage,
    ) -> Result<(), Infeasible> {
        if self.pools.is_empty() && self.rules.is_none() && component.request.licenses.is_empty() {
            return Ok(());
        }
        let mut wanted = Vec::new();
        let mut outcome = Ok(());
        for (name, count) in &component.request.licenses {
            match self.places.get(&Key::License(name)) {
                Some(_) if self.comes_with_reservation(component, name) => {}
                Some(&pool) => wanted.push((pool, *count, true, Overlap::None)),
                None => outcome = Err(Infeasible::License { name: name.clone(), wanted: *count, total: 0 }),
            }
        }
        wanted
            .extend(self.places.get(&Key::Array(job.id.number)).map(|&pool| (pool, 1, true, Overlap::None)));
        if let Some(rules) = self.rules_for(job, component, partition).filter(|rules| !rules.is_empty()) {
            let usage = usage();
            outcome = outcome.and(rules.allow(&usage));
            for quota in &rules.quotas {
                let overlap = if quota.unit == NODES { self.overlap(&usage) } else { Overlap::None };
                wanted.push((quota.pool, usage.total(quota.unit), quota.binds, overlap));
            }
        }
        for (pool, amount, binds, overlap) in wanted.into_iter().filter(|&(_, amount, ..)| amount > 0) {
            let amount = amount.min(MOST) as i64;
            match claims.iter_mut().find(|claim| claim.pool == pool) {
                Some(claim) => {
                    (claim.amount, claim.binds) = (claim.amount + amount, claim.binds || binds);
                    claim.overlap = self.joined(claim.overlap, overlap);
                }
                None => claims.push(Claim { pool, amount, binds, overlap }),
            }
        }
        let too_large =
            claims.iter().find(|claim| claim.binds && claim.amount as u64 > self.pools[claim.pool].total);
        outcome.and(too_large.map_or(Ok(()), |claim| Err(self.exceeded(claim))))
    }

    fn overlap(&mut self, usage: &Usage) -> Overlap {
        match &usage.on {
            Some(nodes) => self.keep(nodes.clone()),
            None if usage.fills_its_nodes => Overlap::None,
            None => Overlap::Unknown,
        }
    }

    fn joined(&mut self, one: Overlap, other: Overlap) -> Overlap {
        match (one, other) {
            (Overlap::None, Overlap::None) => Overlap::None,
            (Overlap::On(one), Overlap::On(other)) => {
                self.keep(&self.node_sets[one] | &self.node_sets[other])
            }
            _ => Overlap::Unknown,
        }
    }

    fn keep(&mut self, nodes: NodeSet) -> Overlap {
        self.node_sets.push(nodes);
        Overlap::On(self.node_sets.len() - 1)
    }

    fn comes_with_reservation(&self, component: &Component, license: &str) -> bool {
        let own = |reservation: &&Reservation| component.reservation.as_ref() == Some(&reservation.name);
        self.cluster
            .reservations
            .iter()
            .filter(own)
            .flat_map(|own| &own.licenses)
            .any(|(name, _)| name == license)
    }

    fn exceeded(&self, claim: &Claim) -> Infeasible {
        let (wanted, total) = (claim.amount as u64, self.pools[claim.pool].total);
        match self.obstacle(claim) {
            Obstacle::Limit(limit) => Infeasible::Limit(*limit),
            Obstacle::License(name) => Infeasible::License { name, wanted, total },
            _ => Infeasible::License { name: "array throttle".to_owned(), wanted, total },
        }
    }

    pub fn obstacle(&self, claim: &Claim) -> Obstacle {
        match &self.pools[claim.pool].name {
            Obstacle::Limit(limit) => {
                Obstacle::Limit(Box::new(Limit { wanted: claim.amount as u64, ..Limit::clone(limit) }))
            }
            other => other.clone(),
        }
    }

    pub fn hold_for_running(
        &mut self,
        job: &'c Job,
        component: &'c Component,
        partition: Option<&'c Partition>,
        run: &Run,
        span: Range<Time>,
    ) {
        let mut claims = Vec::new();
        // A job that runs counts even if it breaks a limit.
        let _ =
            self.claim(&mut claims, (job, component, partition), || Usage::of(&run.allocation, component, 0));
        self.hold(&claims, span);
    }

    pub fn hold_for_reservation(&mut self, reservation: &'c Reservation, span: Range<Time>) {
        for (name, count) in &reservation.licenses {
            if let Some(&pool) = self.places.get(&Key::License(name)) {
                let amount = (*count).min(MOST) as i64;
                self.hold(&[Claim { pool, amount, binds: true, overlap: Overlap::None }], span.clone());
            }
        }
    }

    pub fn hold(&mut self, claims: &[Claim], span: Range<Time>) {
        for claim in claims {
            let Pool { free, holders, .. } = &mut self.pools[claim.pool];
            if let Overlap::On(nodes) = claim.overlap {
                holders.charge(free, &self.node_sets[nodes], &span);
                holders.add(&self.node_sets[nodes], &span);
            } else {
                free.add(span.clone(), -claim.amount, |_, _, _| ());
            }
        }
    }

    /// If some claim cannot be met from `start`, the one that waits longest and the time when it can.
    pub fn delay(&self, claims: &[Claim], start: Time, duration: Seconds) -> Option<(Time, Claim)> {
        let free_from =
            |claim: &Claim| (self.pools[claim.pool].free.earliest(start, duration, &claim.amount), *claim);
        let delays = claims.iter().filter(|claim| claim.binds).map(free_from);
        let is_counted_already = |claim: &Claim| match (claim.overlap, &self.pools[claim.pool]) {
            (Overlap::On(nodes), Pool { free, holders, .. }) => {
                holders.admit(free, &self.node_sets[nodes], start..start.saturating_add(duration))
            }
            (overlap, _) => overlap == Overlap::Unknown,
        };
        delays
            .filter(|(time, claim)| *time > start && !is_counted_already(claim))
            .max_by_key(|&(time, _)| time)
    }

    /// Until when every claim can be met from `start` on.
    pub fn lasts_until(&self, claims: &[Claim], start: Time) -> Time {
        let lasts = |claim: &Claim| self.pools[claim.pool].free.lasts_until(start, &claim.amount);
        claims.iter().filter(|claim| claim.binds).map(lasts).min().unwrap_or(Time::MAX)
    }
}
