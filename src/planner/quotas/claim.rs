//! What a job claims of one quota.

use std::rc::Rc;

use crate::model::NodeSet;

index_vec::define_index_type! {
    /// A position among the quotas of one cycle.
    pub struct QuotaIdx = u32;
}

/// An amount of one quota that a job needs while it runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub(super) quota: QuotaIdx,
    pub(super) amount: i64,
    /// How much of the quota there is for all visible jobs together.
    pub(super) capacity: i64,
    /// False where the amount is counted, but another limit takes precedence.
    pub(super) binds: bool,
    pub(super) overlap: Overlap,
    /// It does not come back when the job ends, as with `GrpTRESMins`.
    pub(super) is_used_up: bool,
    /// Slurm would start the job without it, but kill it once the quota is used up.
    pub(super) is_needed_to_finish: bool,
}

/// Whether the nodes that a job claims may be counted already, for other jobs under the same limit.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Overlap {
    None,
    /// Its nodes are not chosen yet.
    Unknown,
    On(Rc<NodeSet>),
}

/// Limits a count to more than any real one, so that sums cannot overflow.
pub(super) fn clamp_count(count: u64) -> i64 {
    count.min(1 << 56) as i64
}

impl Claim {
    /// Its quota, its amount, and the quota's capacity if that surely binds it.
    pub fn figures(&self) -> (usize, i64, Option<i64>) {
        let binds = self.binds && self.overlap != Overlap::Unknown;
        (self.quota.index(), self.amount, binds.then_some(self.capacity))
    }

    /// The lowest balance of the quota at which the claim can still be met.
    pub(super) fn min_balance(&self) -> i64 {
        self.amount - self.capacity
    }

    /// Adds another component's claim on the same quota.
    pub(super) fn merge(&mut self, other: Self) {
        (self.amount, self.binds) = (self.amount + other.amount, self.binds || other.binds);
        self.is_needed_to_finish |= other.is_needed_to_finish;
        self.overlap = match (&self.overlap, other.overlap) {
            (Overlap::None, Overlap::None) => Overlap::None,
            (Overlap::On(one), Overlap::On(other)) => Overlap::On(Rc::new(&**one | &*other)),
            _ => Overlap::Unknown,
        };
    }
}
