//! Which quotas exist, and what a job claims of them.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::claim::{Claim, Overlap, QuotaIdx, clamp_count};
use super::limits::{self, JobLimits, LimitSource, SharedLimit, units};
use super::usage::{JOBS, NODES, Usage};
use crate::model::{
    Cluster, Component, IndexVec, Infeasible, Job, License, Limit, LimitValues, Obstacle, Partition,
    Reservation, Run,
};
use crate::planner::node_classes::NodeClasses;
use crate::planner::request::Alternative;
use crate::planner::resources::NodeAssignment;

/// The quotas met so far in a cycle, and the accounting limits that apply to each kind of job.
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
struct Quota {
    total: u64,
    /// The total, less what is in use outside the visible jobs.
    capacity: i64,
    name: Obstacle,
}

/// What identifies a quota.
#[derive(Clone, PartialEq, Eq, Hash)]
enum QuotaKey<'c> {
    License(&'c str),
    Array(u32),
    /// A limit's owner, its name, its unit, and the user and account whose jobs it counts.
    Limit(String, &'static str, &'c str, [&'c str; 2]),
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
        let add = || self.all.push(Quota { total, capacity: clamp_count(total), name: name() });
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

    pub fn claims_of_running(&mut self, of: Claimant<'c>, run: &Run) -> Vec<Claim> {
        let mut claims = Vec::new();
        // A job that runs counts even if it breaks a limit.
        let _ = self.claim(&mut claims, of, || Usage::of(&run.allocation, of.1, 0));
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
        self.claim(claims, (alt.job, alt.component, Some(alt.partition())), usage)
    }

    fn claim(
        &mut self,
        claims: &mut Vec<Claim>,
        (job, component, partition): Claimant<'c>,
        usage: impl FnOnce() -> Usage,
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
            let usage = usage();
            outcome = outcome.and(limits.allow(&usage));
            for &SharedLimit { quota, unit, binds, .. } in &limits.shared {
                let overlap = match &usage.on {
                    Some(nodes) if unit == NODES => Overlap::On(Rc::new(nodes.clone())),
                    None if unit == NODES && !usage.fills_its_nodes => Overlap::Unknown,
                    _ => Overlap::None,
                };
                wanted.push(Claim { binds, overlap, ..self.plain_claim(quota, usage.total(unit)) });
            }
        }
        for new in wanted.into_iter().filter(|claim| claim.amount > 0) {
            match claims.iter_mut().find(|claim| claim.quota == new.quota) {
                Some(claim) => claim.merge(new),
                None => claims.push(new),
            }
        }
        let too_large =
            claims.iter().find(|each| each.binds && each.amount as u64 > self.all[each.quota].total);
        outcome.and(too_large.map_or(Ok(()), |claim| Err(self.exceeded(claim))))
    }

    fn plain_claim(&self, quota: QuotaIdx, count: u64) -> Claim {
        let (amount, capacity) = (clamp_count(count), self.all[quota].capacity);
        Claim { quota, amount, capacity, binds: true, overlap: Overlap::None }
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

    pub fn obstacle(&self, claim: &Claim) -> Obstacle {
        let mut obstacle = self.all[claim.quota].name.clone();
        if let Obstacle::Limit(limit) = &mut obstacle {
            limit.wanted = claim.amount as u64;
        }
        obstacle
    }

    pub fn limits_for(&mut self, (job, component, partition): Claimant<'c>) -> Option<Rc<JobLimits<'c>>> {
        let name = partition.map_or("", |partition| &partition.name);
        let key = [component.qos.as_str(), name, &job.user, &component.account];
        if let Some(limits) = self.limits.as_ref()?.get(&key) {
            return Some(Rc::clone(limits));
        }
        let mut limits = JobLimits::default();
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
        let of_association = source.is_association;
        let (user_jobs, user) =
            if of_association { ("MaxJobs", [user, account]) } else { ("MaxJobsPerUser", [user, ""]) };
        let scopes: [(&LimitValues, _, _, _); 3] = [
            (&source.limits.group, "GrpJobs", "GrpTRES", ["", ""]),
            (&source.limits.per_user, user_jobs, "MaxTRESPerUser", user),
            (&source.limits.per_account, "MaxJobsPerAccount", "MaxTRESPerAccount", ["", account]),
        ];
        for (scope, (values, jobs_name, tres_name, whose)) in scopes.into_iter().enumerate() {
            let jobs = values.jobs.map(|allowed| (jobs_name, (JOBS, allowed)));
            for (name, (unit, allowed)) in
                jobs.into_iter().chain(units(&values.tres).map(|each| (tres_name, each)))
            {
                let limit =
                    || Limit { owner: source.owner.clone(), name, unit: unit.to_owned(), allowed, wanted: 0 };
                let key = QuotaKey::Limit(source.owner.clone(), name, unit, whose);
                let quota = self.intern(key, allowed, || Obstacle::Limit(Box::new(limit())));
                let overrules = |earlier: &SharedLimit| {
                    (earlier.scope, earlier.unit) == (scope, unit) && !(scope == 0 && earlier.of_association)
                };
                let binds = !limits.shared.iter().any(overrules);
                limits.shared.push(SharedLimit { quota, allowed, unit, binds, scope, of_association });
            }
        }
    }
}
