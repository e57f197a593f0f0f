//! How much of each quota is in use over time.

use std::ops::Range;

use super::claim::{Claim, Overlap, QuotaIdx, clamp_count};
use super::limits::JobLimits;
use super::nodes::NodeRefCounts;
use crate::model::{IndexVec, NEVER, NodeSet, Seconds, Time};
use crate::planner::request::Alternative;
use crate::planner::timeline::Profile;

/// The use of every quota that has been charged.
#[derive(Clone, Default)]
pub struct QuotaUsage {
    accounts: IndexVec<QuotaIdx, Balance>,
    unused: Balance,
}

/// The use of one quota.
#[derive(Clone, smart_default::SmartDefault)]
struct Balance {
    /// The amount in use, negated, so that adding the quota's capacity gives what is free.
    #[default(Profile::new(0))]
    profile: Profile<i64>,
    /// Empty except for a limit on nodes.
    nodes: NodeRefCounts,
}

impl QuotaUsage {
    fn balance(&self, quota: QuotaIdx) -> &Balance {
        self.accounts.get(quota).unwrap_or(&self.unused)
    }

    pub fn charge(&mut self, claims: &[Claim], span: Range<Time>) {
        for claim in claims {
            while self.accounts.next_idx() <= claim.quota {
                self.accounts.push(Balance::default());
            }
            let Balance { profile, nodes: counts } = &mut self.accounts[claim.quota];
            if let Overlap::On(nodes) = &claim.overlap {
                counts.charge(profile, nodes, &span);
                counts.add(nodes, &span);
            } else {
                let end = if claim.is_used_up { NEVER } else { span.end };
                profile.add(span.start..end, -claim.amount, |_, _, _| ());
            }
        }
    }

    /// If some claim cannot be met from `start`, the latest time at which one can, and that claim.
    pub fn delay(&self, claims: &[Claim], start: Time, duration: Seconds) -> Option<(Time, Claim)> {
        let met_from =
            |claim: &Claim| self.balance(claim.quota).profile.earliest(start, duration, &claim.min_balance());
        let is_counted_already = |claim: &Claim| match (&claim.overlap, self.balance(claim.quota)) {
            (Overlap::On(nodes), Balance { profile, nodes: counts }) => {
                counts.admit(profile, claim.capacity, nodes, start..start.saturating_add(duration))
            }
            (overlap, _) => *overlap == Overlap::Unknown,
        };
        let delays = claims.iter().filter(|claim| claim.binds).map(|claim| (met_from(claim), claim));
        let delays = delays.filter(|(time, claim)| *time > start && !is_counted_already(claim));
        delays.max_by_key(|&(time, _)| time).map(|(time, claim)| (time, claim.clone()))
    }

    /// A claim for lack of which Slurm would kill the job before its time limit.
    pub fn runs_out<'a>(&self, claims: &'a [Claim], now: Time) -> Option<&'a Claim> {
        let mut needed = claims.iter().filter(|claim| claim.is_needed_to_finish);
        needed.find(|it| self.balance(it.quota).profile.fit(now..now + 1, &it.min_balance()).is_err())
    }

    /// Until when every claim can be met from `start` on.
    pub fn lasts_until(&self, claims: &[Claim], start: Time) -> Time {
        let lasts =
            |claim: &Claim| self.balance(claim.quota).profile.lasts_until(start, &claim.min_balance());
        claims.iter().filter(|claim| claim.binds).map(lasts).min().unwrap_or(Time::MAX)
    }

    /// If limits on nodes leave too few for the alternative, the nodes that all those limits count already.
    pub fn counted_nodes(&self, limits: &JobLimits, alt: &Alternative, now: Time) -> Option<NodeSet> {
        let (span, wanted) = (now..now + alt.duration, i64::from(alt.geometry.min_nodes));
        let exhausted = limits.shared_node_limits().filter(|limit| {
            let min_balance = wanted - clamp_count(limit.allowed);
            self.balance(limit.quota).profile.fit(span.clone(), &min_balance).is_err()
        });
        exhausted.map(|limit| self.balance(limit.quota).nodes.nodes_at(now)).reduce(|one, other| one & other)
    }
}
