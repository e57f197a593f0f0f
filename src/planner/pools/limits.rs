//! Which accounting limits apply to a job.
//!
//! Of two limits with one name and unit the first counts: the partition's QOS, the job's, then the
//! association and its parents. Group limits of associations all count, at every level.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::usage::{JOBS, MEMORY, MINUTES, NODES, Usage};
use super::{Key, Pools};
use crate::model::{
    Association, Cluster, Component, Infeasible, Job, Limit, LimitValues, Limits, NodeSet, Obstacle,
    Partition, Time, Tres,
};
use crate::planner::demand::Part;

/// Accounts nest a few deep; this only ends a loop in bad data.
const MAX_ACCOUNT_DEPTH: usize = 64;

#[derive(Default)]
pub struct Rules<'c> {
    pub quotas: Vec<SharedLimit<'c>>,
    bounds: Vec<(Bound, Limit)>,
    /// Limits that apply but are not modelled.
    pub unmodelled: Vec<&'c str>,
    pub knows_association: bool,
}

pub struct SharedLimit<'c> {
    pub pool: usize,
    pub unit: &'c str,
    pub binds: bool,
    /// Group, per user or per account.
    scope: usize,
    of_association: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Bound {
    MaxPerJob,
    MaxPerNode,
    MinPerJob,
}

struct Source<'c> {
    owner: String,
    limits: &'c Limits,
    is_association: bool,
}

pub fn exist(cluster: &Cluster) -> bool {
    let mut all =
        cluster.qos.iter().map(|qos| &qos.limits).chain(cluster.associations.iter().map(|each| &each.limits));
    cluster.settings.enforces_limits && all.any(|limits| *limits != Limits::default())
}

fn units(tres: &Tres) -> impl Iterator<Item = (&str, u64)> {
    tres.iter().map(|(unit, allowed)| (unit.as_str(), *allowed))
}

/// The job's own association, then those of its account and the accounts above.
fn associations<'c>(
    cluster: &'c Cluster,
    user: &str,
    account: &str,
    partition: &str,
) -> Vec<&'c Association> {
    let of_account =
        |name: &str| cluster.associations.iter().find(|each| each.user.is_none() && each.account == name);
    let own = cluster
        .associations
        .iter()
        .filter(|each| each.user.as_deref() == Some(user) && each.account == account);
    let own = own.filter(|each| each.partition.as_deref().is_none_or(|only| only == partition));
    let above =
        std::iter::successors(of_account(account), |below| of_account(below.parent_account.as_deref()?));
    own.max_by_key(|each| each.partition.is_some()).into_iter().chain(above.take(MAX_ACCOUNT_DEPTH)).collect()
}

fn sources<'c>(cluster: &'c Cluster, [qos, partition, user, account]: [&str; 4]) -> Vec<Source<'c>> {
    let own = cluster.qos(qos);
    let lent = cluster
        .partition(partition)
        .and_then(|partition| partition.qos.as_deref())
        .filter(|&lent| lent != qos);
    let mut both = [lent.and_then(|lent| cluster.qos(lent)), own];
    if own.is_some_and(|own| own.flags.over_partition_qos) {
        both.reverse();
    }
    let of_qos = both.into_iter().flatten().map(|qos| (format!("QOS {}", qos.name), &qos.limits, false));
    let of_associations = associations(cluster, user, account, partition).into_iter().map(|each| {
        let user = each.user.as_ref().map(|user| format!("user {user} in ")).unwrap_or_default();
        let place = each.partition.as_ref().map(|partition| format!(" on {partition}")).unwrap_or_default();
        (format!("{user}account {}{place}", each.account), &each.limits, true)
    });
    let all = of_qos.chain(of_associations);
    all.map(|(owner, limits, is_association)| Source { owner, limits, is_association }).collect()
}

impl<'c> Pools<'c> {
    pub fn rules_for(
        &mut self,
        job: &'c Job,
        component: &'c Component,
        partition: Option<&'c Partition>,
    ) -> Option<Rc<Rules<'c>>> {
        let name = partition.map_or("", |partition| &partition.name);
        let key = [component.qos.as_str(), name, &job.user, &component.account];
        if let Some(rules) = self.rules.as_ref()?.get(&key) {
            return Some(Rc::clone(rules));
        }
        let mut rules = Rules::default();
        for source in sources(self.cluster, key) {
            self.add_quotas(&mut rules, &source, &job.user, &component.account);
            rules.add_bounds(&source);
            rules.unmodelled.extend(source.limits.unmodelled.iter().map(String::as_str));
            rules.knows_association |= source.is_association;
        }
        if partition.is_some_and(|partition| !partition.consumes(&self.cluster.settings).memory) {
            rules.lift_memory_limits();
        }
        Some(Rc::clone(self.rules.as_mut()?.entry(key).or_insert(Rc::new(rules))))
    }

    /// `None` if no limit applies to the part.
    pub fn rules_on(&mut self, job: &'c Job, part: &Part<'c>) -> Option<Rc<Rules<'c>>> {
        self.rules_for(job, part.component, Some(part.partition())).filter(|rules| !rules.is_empty())
    }

    /// Where limits on nodes have too little room for the part, the nodes that they count already.
    pub fn counted_nodes(&mut self, job: &'c Job, part: &Part<'c>, now: Time) -> Option<NodeSet> {
        let rules = self.rules_on(job, part)?;
        let quotas = rules.quotas.iter().filter(|quota| quota.binds && quota.unit == NODES);
        let (span, wanted) = (now..now + part.duration, i64::from(part.shape.fewest_nodes));
        let full = quotas
            .map(|quota| &self.pools[quota.pool])
            .filter(|pool| pool.free.fit(span.clone(), &wanted).is_err());
        full.map(|pool| pool.holders.nodes_at(now)).reduce(|one, other| one & other)
    }

    /// The limits that are not modelled, of those that apply to the jobs seen so far.
    pub fn unmodelled_limits(&self) -> impl Iterator<Item = &'c str> {
        let all = self.rules.iter().flatten().flat_map(|(_, rules)| rules.unmodelled.iter().copied());
        all.collect::<BTreeSet<_>>().into_iter()
    }

    fn add_quotas(&mut self, rules: &mut Rules<'c>, source: &Source<'c>, user: &'c str, account: &'c str) {
        let (limits, of_association) = (source.limits, source.is_association);
        let (user_jobs, user) =
            if of_association { ("MaxJobs", [user, account]) } else { ("MaxJobsPerUser", [user, ""]) };
        let scopes: [(&LimitValues, _, _, _); 3] = [
            (&limits.group, "GrpJobs", "GrpTRES", ["", ""]),
            (&limits.per_user, user_jobs, "MaxTRESPerUser", user),
            (&limits.per_account, "MaxJobsPerAccount", "MaxTRESPerAccount", ["", account]),
        ];
        for (scope, (quota, jobs_name, tres_name, whose)) in scopes.into_iter().enumerate() {
            let jobs = quota.jobs.map(|allowed| (jobs_name, (JOBS, allowed)));
            for (name, (unit, allowed)) in
                jobs.into_iter().chain(units(&quota.tres).map(|each| (tres_name, each)))
            {
                let limit =
                    || Limit { owner: source.owner.clone(), name, unit: unit.to_owned(), allowed, wanted: 0 };
                let key = Key::Limit(source.owner.clone(), name, unit, whose);
                let pool = self.pool(key, allowed, || Obstacle::Limit(Box::new(limit())));
                let overrules = |earlier: &SharedLimit| {
                    (earlier.scope, earlier.unit) == (scope, unit) && !(scope == 0 && earlier.of_association)
                };
                let binds = !rules.quotas.iter().any(overrules);
                rules.quotas.push(SharedLimit { pool, unit, binds, scope, of_association });
            }
        }
    }
}

impl Rules<'_> {
    pub fn is_empty(&self) -> bool {
        self.quotas.is_empty() && self.bounds.is_empty()
    }

    pub fn has_minimum(&self) -> bool {
        self.bounds.iter().any(|(bound, _)| *bound == Bound::MinPerJob)
    }

    /// Where memory is not consumed, Slurm allocates none, so no limit on it is ever reached.
    fn lift_memory_limits(&mut self) {
        self.quotas.iter_mut().for_each(|quota| quota.binds &= quota.unit != MEMORY);
        self.bounds.retain(|(_, limit)| limit.unit != MEMORY);
    }

    /// The fewest nodes over which the part is spread thinly enough for the limits per node.
    pub fn fewest_nodes(&self, part: &Part) -> u64 {
        let usage = LazyCell::new(|| Usage::floor(part));
        let per_node = self.bounds.iter().filter(|(bound, _)| *bound == Bound::MaxPerNode);
        // Slurm rounds the mean down.
        let nodes = |limit: &Limit| usage.total(&limit.unit) / limit.allowed.saturating_add(1) + 1;
        per_node.map(|(_, limit)| nodes(limit)).max().unwrap_or(1)
    }

    /// The most nodes that one job may have.
    pub fn most_nodes(&self, pools: &Pools) -> Option<u64> {
        let per_job =
            self.bounds.iter().filter(|(bound, limit)| *bound == Bound::MaxPerJob && limit.unit == NODES);
        let shared = self.quotas.iter().filter(|quota| quota.binds && quota.unit == NODES);
        per_job.map(|(_, limit)| limit.allowed).chain(shared.map(|quota| pools.pools[quota.pool].total)).min()
    }

    fn add_bounds(&mut self, source: &Source) {
        let limits = source.limits;
        let wall =
            limits.max_wall.map(|wall| (Bound::MaxPerJob, "MaxWall", (MINUTES, (wall as u64).div_ceil(60))));
        let bounds = units(&limits.max_per_job)
            .map(|each| (Bound::MaxPerJob, "MaxTRESPerJob", each))
            .chain(units(&limits.max_per_node).map(|each| (Bound::MaxPerNode, "MaxTRESPerNode", each)))
            .chain(units(&limits.min_per_job).map(|each| (Bound::MinPerJob, "MinTRESPerJob", each)));
        for (bound, name, (unit, allowed)) in bounds.chain(wall) {
            if !self.bounds.iter().any(|(earlier, limit)| (*earlier, limit.unit.as_str()) == (bound, unit)) {
                let limit =
                    Limit { owner: source.owner.clone(), name, unit: unit.to_owned(), allowed, wanted: 0 };
                self.bounds.push((bound, limit));
            }
        }
    }

    pub fn allow(&self, usage: &Usage) -> Result<(), Infeasible> {
        self.bounds.iter().try_for_each(|(bound, limit)| {
            let wanted = if *bound == Bound::MaxPerNode {
                usage.per_node(&limit.unit)
            } else {
                usage.total(&limit.unit)
            };
            let breaks = match bound {
                // A floor may yet grow, unless the job wants none of this at all.
                Bound::MinPerJob => {
                    wanted < limit.allowed && (!usage.is_floor || wanted == 0 || limit.unit != MEMORY)
                }
                Bound::MaxPerJob | Bound::MaxPerNode => wanted > limit.allowed,
            };
            if breaks { Err(Infeasible::Limit(Limit { wanted, ..limit.clone() })) } else { Ok(()) }
        })
    }
}
