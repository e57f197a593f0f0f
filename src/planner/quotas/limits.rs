//! Which accounting limits apply to a job.
//!
//! Of two limits with one name and unit the first counts: the partition's QOS, the job's, then the
//! association and its parents. Group limits of associations all count, at every level.

use std::cell::LazyCell;

use super::claim::QuotaIdx;
use super::usage::{MEMORY_UNIT, MINUTES, NODES, OVER_TIME, Usage};
use crate::model::{Association, Cluster, Infeasible, Limit, Limits, Tres};
use crate::planner::request::Alternative;

/// Accounts nest a few deep; this only ends a loop in bad data.
const MAX_ACCOUNT_DEPTH: usize = 64;

#[derive(Default)]
pub struct JobLimits<'c> {
    pub shared: Vec<SharedLimit>,
    bounds: Vec<(Bound, Limit)>,
    /// Limits that apply but are not modelled.
    pub unmodelled: Vec<&'c str>,
    pub knows_association: bool,
    /// The `UsageFactor` of the job's QOS, if it is not 1.
    pub(super) usage_factor: Option<f64>,
    /// Whether that factor counts before the job runs too.
    pub(super) usage_factor_safe: bool,
}

pub struct SharedLimit {
    pub quota: QuotaIdx,
    pub allowed: u64,
    pub unit: String,
    pub binds: bool,
    /// The same for the limits of which only the first counts.
    pub(super) kind: &'static str,
    pub(super) of_association: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Bound {
    MaxPerJob,
    MaxPerNode,
    MinPerJob,
}

pub(super) struct LimitSource<'c> {
    pub owner: String,
    pub limits: &'c Limits,
    pub is_association: bool,
}

pub fn exist(cluster: &Cluster) -> bool {
    let mut all =
        cluster.qos.iter().map(|qos| &qos.limits).chain(cluster.associations.iter().map(|each| &each.limits));
    cluster.settings.enforces_limits && all.any(|limits| *limits != Limits::default())
}

pub(super) fn units(tres: &Tres) -> impl Iterator<Item = (&str, u64)> {
    tres.iter().map(|(unit, allowed)| (unit.as_str(), *allowed))
}

/// The same, for a limit on TRES minutes.
pub(super) fn units_over_time(tres: &Tres) -> impl Iterator<Item = (String, u64)> {
    tres.iter().map(|(unit, allowed)| (format!("{unit}{OVER_TIME}"), *allowed))
}

fn is_memory(unit: &str) -> bool {
    unit.trim_end_matches(OVER_TIME) == MEMORY_UNIT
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
    let is_own = |each: &&Association| each.user.as_deref() == Some(user) && each.account == account;
    let own = cluster.associations.iter().filter(is_own);
    let own = own.filter(|each| each.partition.as_deref().is_none_or(|only| only == partition));
    let above =
        std::iter::successors(of_account(account), |below| of_account(below.parent_account.as_deref()?));
    own.max_by_key(|each| each.partition.is_some()).into_iter().chain(above.take(MAX_ACCOUNT_DEPTH)).collect()
}

pub(super) fn sources<'c>(
    cluster: &'c Cluster,
    [qos, partition, user, account]: [&str; 4],
) -> Vec<LimitSource<'c>> {
    let of_qos = cluster
        .qos_by_precedence(qos, partition)
        .map(|qos| (format!("QOS {}", qos.name), &qos.limits, false));
    let of_associations = associations(cluster, user, account, partition).into_iter().map(|each| {
        let user = each.user.as_ref().map(|user| format!("user {user} in ")).unwrap_or_default();
        let place = each.partition.as_ref().map(|partition| format!(" on {partition}")).unwrap_or_default();
        (format!("{user}account {}{place}", each.account), &each.limits, true)
    });
    let all = of_qos.chain(of_associations);
    all.map(|(owner, limits, is_association)| LimitSource { owner, limits, is_association }).collect()
}

impl JobLimits<'_> {
    pub fn is_empty(&self) -> bool {
        self.shared.is_empty() && self.bounds.is_empty()
    }

    pub fn has_minimum(&self) -> bool {
        self.bounds.iter().any(|(bound, _)| *bound == Bound::MinPerJob)
    }

    /// Where memory is not consumed, Slurm allocates none, so no limit on it is ever reached.
    pub(super) fn lift_memory_limits(&mut self) {
        self.shared.iter_mut().for_each(|quota| quota.binds &= !is_memory(&quota.unit));
        self.bounds.retain(|(_, limit)| !is_memory(&limit.unit));
    }

    /// The fewest nodes over which the component meets the limits per node.
    pub fn min_nodes(&self, alt: &Alternative) -> u64 {
        let usage = LazyCell::new(|| Usage::floor(alt));
        let per_node = self.bounds.iter().filter(|(bound, _)| *bound == Bound::MaxPerNode);
        // Slurm rounds the mean down.
        let nodes = |limit: &Limit| usage.total(&limit.unit) / limit.allowed.saturating_add(1) + 1;
        per_node.map(|(_, limit)| nodes(limit)).max().unwrap_or(1)
    }

    pub(super) fn shared_node_limits(&self) -> impl Iterator<Item = &SharedLimit> {
        self.shared.iter().filter(|limit| limit.binds && limit.unit == NODES)
    }

    /// The most nodes that one job may have.
    pub fn max_nodes(&self) -> Option<u64> {
        let per_job =
            self.bounds.iter().filter(|(bound, limit)| *bound == Bound::MaxPerJob && limit.unit == NODES);
        let shared = self.shared_node_limits().map(|limit| limit.allowed);
        per_job.map(|(_, limit)| limit.allowed).chain(shared).min()
    }

    pub(super) fn add_bounds(&mut self, source: &LimitSource) {
        let limits = source.limits;
        let wall =
            limits.max_wall.map(|wall| (Bound::MaxPerJob, "MaxWall", (MINUTES, (wall as u64).div_ceil(60))));
        let minutes: Tres = units_over_time(&limits.max_minutes_per_job).collect();
        let bounds = units(&limits.max_per_job)
            .map(|each| (Bound::MaxPerJob, "MaxTRESPerJob", each))
            .chain(units(&minutes).map(|each| (Bound::MaxPerJob, "MaxTRESMinsPerJob", each)))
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
            let amount = if *bound == Bound::MaxPerNode { Usage::per_node } else { Usage::total };
            let wanted = amount(usage, &limit.unit);
            let breaks = match bound {
                // A lower bound on memory may still grow, unless the job wants none at all.
                Bound::MinPerJob => {
                    wanted < limit.allowed && (!usage.is_floor || wanted == 0 || limit.unit != MEMORY_UNIT)
                }
                Bound::MaxPerJob | Bound::MaxPerNode => wanted > limit.allowed,
            };
            if breaks { Err(Infeasible::Limit(Limit { wanted, ..limit.clone() })) } else { Ok(()) }
        })
    }
}
