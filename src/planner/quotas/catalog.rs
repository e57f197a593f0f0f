//! Which quotas exist, and what a job claims of them.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::claim::{Claim, Overlap, QuotaIdx, clamp_count};
use super::limits::{self, JobLimits, LimitSource, SharedLimit};
use super::rows::{LimitRow, Meter, rows};
use super::usage::{NODES, Usage};
use crate::model::{
    Cluster, Component, IndexVec, Infeasible, Job, License, Limit, Obstacle, Partition, Reservation, Run,
    Time, UNLIMITED_RUN, Why,
};
use crate::planner::node_classes::NodeClasses;
use crate::planner::request::Alternative;
use crate::planner::resources::NodeAssignment;

/// For how long a job without a time limit must be able to run before a limit on usage kills it.
const MINUTES_WITHOUT_LIMIT: u64 = 24 * 60;

/// The quotas met so far in a cycle, and the accounting limits that apply to each kind of job.
#[derive(Clone)]
pub struct Quotas<'c> {
    cluster: &'c Cluster,
    all: IndexVec<QuotaIdx, Quota>,
    by_key: FxHashMap<QuotaKey<'c>, QuotaIdx>,
    /// By QOS, partition, user and account. `None` when no limit applies to anyone.
    limits: Option<FxHashMap<[&'c str; 4], Rc<JobLimits<'c>>>>,
}

/// A component of a job, and its partition if the snapshot has it.
type Claimant<'c> = (&'c Job, &'c Component, Option<&'c Partition>);

/// One license, array throttle or accounting limit.
#[derive(Clone)]
struct Quota {
    total: u64,
    /// The total, less what is in use outside the visible jobs.
    capacity: i64,
    name: Obstacle,
    meter: Meter,
    /// For a limit on TRES minutes, what the visible running jobs have left.
    running: u64,
}

impl Quota {
    /// How much the claims that are charged may add up to.
    fn capacity(&self) -> i64 {
        match self.meter {
            Meter::Held | Meter::Wall => self.capacity,
            Meter::RunMinutes { shown } => self.capacity - clamp_count(shown.saturating_sub(self.running)),
            Meter::Minutes { shown } => self.capacity - clamp_count(shown.max(self.running)),
        }
    }

    /// The most that one job could ever have.
    fn most(&self) -> u64 {
        if matches!(self.meter, Meter::Minutes { .. }) { self.capacity().max(0) as u64 } else { self.total }
    }
}

/// What identifies a quota.
#[derive(Clone, PartialEq, Eq, Hash)]
enum QuotaKey<'c> {
    License(&'c str),
    Array(u32),
    /// A limit's owner, its name, its unit, and the user and account whose jobs it counts.
    Limit(String, &'static str, String, [&'c str; 2]),
}

impl<'c> Quotas<'c> {
    pub fn new(cluster: &'c Cluster) -> Self {
        let limits = limits::exist(cluster).then(FxHashMap::default);
        let mut quotas = Self { cluster, all: IndexVec::new(), by_key: FxHashMap::default(), limits };
        for License { name, total, used_elsewhere } in &cluster.licenses {
            let quota = quotas.intern(QuotaKey::License(name), *total, || Obstacle::License(name.clone()));
            quotas.all[quota].capacity = clamp_count(total.saturating_sub(*used_elsewhere));
        }
        for job in &cluster.jobs {
            if let Some(most) = job.throttle.filter(|&most| most > 0) {
                quotas.intern(QuotaKey::Array(job.id.number), most.into(), || Obstacle::ArrayThrottle(most));
            }
        }
        quotas
    }

    fn intern(&mut self, key: QuotaKey<'c>, total: u64, name: impl FnOnce() -> Obstacle) -> QuotaIdx {
        let (capacity, meter) = (clamp_count(total), Meter::Held);
        let add = || self.all.push(Quota { total, capacity, name: name(), meter, running: 0 });
        *self.by_key.entry(key).or_insert_with(add)
    }

    /// What the job claims on the nodes that it was given, and the first component that breaks a limit there.
    pub fn claims_of(
        &mut self,
        classes: &NodeClasses,
        alts: &[&Alternative<'c>],
        assignments: &[Vec<NodeAssignment>],
    ) -> (Vec<Claim>, Option<(usize, Infeasible)>) {
        let (mut claims, mut broken) = (Vec::new(), None);
        for (offset, (alt, nodes)) in alts.iter().zip(assignments).enumerate() {
            let usage = || Usage::of(&classes.allocation(nodes), alt.component, alt.duration);
            broken = broken.or(self.add_claims(&mut claims, alt, usage).err().map(|cause| (offset, cause)));
        }
        (claims, broken)
    }

    pub fn claims_of_running(&mut self, of: Claimant<'c>, run: &Run, now: Time) -> Vec<Claim> {
        let mut claims = Vec::new();
        // A job that runs counts even if it breaks a limit.
        let minutes_left = (run.end - now).clamp(0, UNLIMITED_RUN) as u64 / 60;
        let _ = self.claim(&mut claims, of, || Usage::of(&run.allocation, of.1, 0), Some(minutes_left));
        for claim in &claims {
            let running = &mut self.all[claim.quota].running;
            *running = running.saturating_add(claim.amount as u64);
        }
        claims.retain(|claim| !claim.is_used_up);
        claims
    }

    pub fn claims_of_reservation(&self, reservation: &'c Reservation) -> Vec<Claim> {
        let claim = |name, count| Some(self.plain_claim(*self.by_key.get(&QuotaKey::License(name))?, count));
        reservation.licenses.iter().filter_map(|(name, count)| claim(name, *count)).collect()
    }

    /// Adds one component's claims to those of its job. `usage` is called only if a limit needs it.
    pub fn add_claims(
        &mut self,
        claims: &mut Vec<Claim>,
        alt: &Alternative<'c>,
        usage: impl FnOnce() -> Usage,
    ) -> Result<(), Infeasible> {
        self.claim(claims, (alt.job, alt.component, Some(alt.partition())), usage, None)
    }

    /// `minutes_left` is given for a component that runs.
    fn claim(
        &mut self,
        claims: &mut Vec<Claim>,
        (job, component, partition): Claimant<'c>,
        usage: impl FnOnce() -> Usage,
        minutes_left: Option<u64>,
    ) -> Result<(), Infeasible> {
        if self.all.is_empty() && self.limits.is_none() && component.request.licenses.is_empty() {
            return Ok(());
        }
        let (mut wanted, mut outcome) = (Vec::new(), Ok(()));
        for (name, count) in &component.request.licenses {
            match self.by_key.get(&QuotaKey::License(name)) {
                Some(_) if self.comes_with_reservation(component, name) => {}
                Some(&quota) => wanted.push(self.plain_claim(quota, *count)),
                None => outcome = Err(Infeasible::License { name: name.clone(), wanted: *count, total: 0 }),
            }
        }
        let throttle = self.by_key.get(&QuotaKey::Array(job.id.number));
        wanted.extend(throttle.map(|&quota| self.plain_claim(quota, 1)));
        if let Some(limits) = self.limits_for((job, component, partition)).filter(|limits| !limits.is_empty())
        {
            let (mut usage, settings) = (usage(), &self.cluster.settings);
            usage.bill(partition.map_or(&[], |partition| &partition.billing_weights), settings.billing);
            let is_unlimited = minutes_left.unwrap_or(usage.minutes) >= UNLIMITED_RUN as u64 / 60;
            let factor = limits.usage_factor.filter(|_| limits.usage_factor_safe || minutes_left.is_some());
            usage.minutes = (minutes_left.unwrap_or(usage.minutes) as f64 * factor.unwrap_or(1.0)) as u64;
            outcome = outcome.and(limits.allow(&usage));
            for &SharedLimit { quota, ref unit, binds, .. } in &limits.shared {
                let overlap = match &usage.on {
                    Some(nodes) if unit == NODES => Overlap::On(Rc::new(nodes.clone())),
                    None if unit == NODES && !usage.fills_its_nodes => Overlap::Unknown,
                    _ => Overlap::None,
                };
                let mut claim = Claim { binds, overlap, ..self.plain_claim(quota, usage.total(unit)) };
                // Without `safe`, Slurm starts a job while anything is left, and kills it when nothing is.
                if claim.is_used_up && !settings.safe_limits && self.all[quota].total > 0 {
                    (claim.binds, claim.is_needed_to_finish) = (false, binds);
                    if is_unlimited {
                        claim.amount =
                            claim.amount / clamp_count(usage.minutes.max(1)) * MINUTES_WITHOUT_LIMIT as i64;
                    }
                }
                wanted.push(claim);
            }
        }
        for new in wanted.into_iter().filter(|claim| claim.amount > 0) {
            match claims.iter_mut().find(|claim| claim.quota == new.quota) {
                Some(claim) => claim.merge(new),
                None => claims.push(new),
            }
        }
        let too_large =
            claims.iter().find(|each| each.binds && each.amount as u64 > self.all[each.quota].most());
        outcome.and(too_large.map_or(Ok(()), |claim| Err(self.exceeded(claim))))
    }

    fn plain_claim(&self, quota: QuotaIdx, count: u64) -> Claim {
        let (amount, capacity) = (clamp_count(count), self.all[quota].capacity());
        let is_used_up = matches!(self.all[quota].meter, Meter::Minutes { .. } | Meter::Wall);
        Claim {
            quota,
            amount,
            capacity,
            binds: true,
            overlap: Overlap::None,
            is_used_up,
            is_needed_to_finish: false,
        }
    }

    fn comes_with_reservation(&self, component: &Component, license: &str) -> bool {
        let own =
            self.cluster.reservations.iter().filter(|it| component.reservation.as_ref() == Some(&it.name));
        own.flat_map(|own| &own.licenses).any(|(name, _)| name == license)
    }

    fn exceeded(&self, claim: &Claim) -> Infeasible {
        let (wanted, total) = (claim.amount as u64, self.all[claim.quota].total);
        match self.obstacle(claim) {
            Obstacle::Limit(limit) => Infeasible::Limit(*limit),
            Obstacle::License(name) => Infeasible::License { name, wanted, total },
            _ => Infeasible::License { name: "array throttle".to_owned(), wanted, total },
        }
    }

    /// Why a job with these claims has no start, if it lacks a license that no visible job holds.
    pub fn license_held_elsewhere(&self, claims: &[Claim]) -> Option<Why> {
        claims.iter().filter(|claim| claim.amount > claim.capacity).find_map(|claim| {
            let Quota { name: Obstacle::License(name), total, .. } = &self.all[claim.quota] else {
                return None;
            };
            let (wanted, held) = (claim.amount as u64, total - claim.capacity as u64);
            Some(Why::LicenseHeldElsewhere { name: name.clone(), wanted, held, total: *total })
        })
    }

    pub fn obstacle(&self, claim: &Claim) -> Obstacle {
        let mut obstacle = self.all[claim.quota].name.clone();
        if let Obstacle::Limit(limit) = &mut obstacle {
            (limit.wanted, limit.allowed) = (claim.amount as u64, self.all[claim.quota].most());
        }
        obstacle
    }

    /// The limit behind a claim that `QuotaUsage::runs_out` names.
    pub fn limit_of(&self, claim: &Claim) -> Option<Box<Limit>> {
        if let Obstacle::Limit(limit) = self.obstacle(claim) { Some(limit) } else { None }
    }

    pub fn limits_for(&mut self, (job, component, partition): Claimant<'c>) -> Option<Rc<JobLimits<'c>>> {
        let name = partition.map_or("", |partition| &partition.name);
        let key = [component.qos.as_str(), name, &job.user, &component.account];
        if let Some(limits) = self.limits.as_ref()?.get(&key) {
            return Some(Rc::clone(limits));
        }
        let mut limits = JobLimits::default();
        if let Some(qos) = self.cluster.qos(&component.qos) {
            (limits.usage_factor, limits.usage_factor_safe) = (qos.usage_factor, qos.flags.usage_factor_safe);
        }
        for source in limits::sources(self.cluster, key) {
            self.add_quotas(&mut limits, &source, key);
            limits.add_bounds(&source);
            limits.unmodelled.extend(source.limits.unmodelled.iter().map(String::as_str));
            limits.knows_association |= source.is_association;
        }
        if partition.is_some_and(|partition| !partition.consumes(&self.cluster.settings).memory) {
            limits.lift_memory_limits();
        }
        Some(Rc::clone(self.limits.as_mut()?.entry(key).or_insert(Rc::new(limits))))
    }

    /// `None` if no limit applies to the component.
    pub fn limits_on(&mut self, alt: &Alternative<'c>) -> Option<Rc<JobLimits<'c>>> {
        self.limits_for((alt.job, alt.component, Some(alt.partition()))).filter(|limits| !limits.is_empty())
    }

    /// The limits that are not modelled, of those that apply to the jobs seen so far.
    pub fn unmodelled_limits(&self) -> impl Iterator<Item = &'c str> {
        let all = self.limits.iter().flatten().flat_map(|(_, limits)| limits.unmodelled.iter().copied());
        all.collect::<BTreeSet<_>>().into_iter()
    }

    fn add_quotas(&mut self, limits: &mut JobLimits<'c>, source: &LimitSource<'c>, key: [&'c str; 4]) {
        let [.., user, account] = key;
        for LimitRow { kind, name, whose, unit, allowed, meter } in rows(source, user, account) {
            let limit =
                || Limit { owner: source.owner.clone(), name, unit: unit.clone(), allowed, wanted: 0 };
            let key = QuotaKey::Limit(source.owner.clone(), name, unit.clone(), whose);
            let quota = self.intern(key, allowed, || Obstacle::Limit(Box::new(limit())));
            self.all[quota].meter = meter;
            let overrules = |earlier: &SharedLimit| {
                (earlier.kind, &earlier.unit) == (kind, &unit)
                    && !(kind.starts_with("Grp") && earlier.of_association)
            };
            let (binds, of_association) = (!limits.shared.iter().any(overrules), source.is_association);
            limits.shared.push(SharedLimit { quota, allowed, unit, binds, kind, of_association });
        }
        if source.limits.used.is_none() {
            let unknown = [
                (!source.limits.group_minutes.is_empty(), "GrpTRESMins without the usage from assoc_mgr"),
                (source.limits.group_wall.is_some(), "GrpWall without the usage from assoc_mgr"),
            ];
            limits.unmodelled.extend(unknown.into_iter().filter_map(|(is_set, name)| is_set.then_some(name)));
        }
    }
}
