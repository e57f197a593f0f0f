//! The amounts on one node, as a small vector that compares in an instruction or two.

use std::ops::{Add, Neg, Sub};

use crate::model::NodeId;

pub const CPUS: usize = 0;
pub const MEMORY: usize = 1;
/// GPUs of every type together.
pub const GPUS: usize = 2;
/// From here on each dimension is one of the node's own GRES.
pub const FIRST_GRES: usize = 3;
pub const DIMS: usize = 8;
/// The most that a dimension holds, so that many overlapping bookings cannot overflow it.
pub const DIM_MAX: u64 = 1 << 26;

/// An amount in each dimension. Free amounts are negative where a job is booked over its victims.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ResourceVec(pub [i32; DIMS]);

/// What a profile can count: a node's resources, or one number.
pub trait Amount: Copy + PartialEq + Add<Output = Self> {
    fn covers(&self, demand: &Self) -> bool;
    fn lesser(self, other: Self) -> Self;
}

impl Amount for i64 {
    fn covers(&self, demand: &Self) -> bool {
        self >= demand
    }

    fn lesser(self, other: Self) -> Self {
        self.min(other)
    }
}

impl Amount for ResourceVec {
    #[inline]
    fn covers(&self, demand: &Self) -> bool {
        // No short circuit, so that it compiles to vector instructions.
        let mut short = false;
        for dim in 0..DIMS {
            short |= (demand.0[dim] > self.0[dim]) & (demand.0[dim] != 0);
        }
        !short
    }

    fn lesser(self, other: Self) -> Self {
        self.combine(other, i32::min)
    }
}

impl ResourceVec {
    fn combine(self, other: Self, each: impl Fn(i32, i32) -> i32) -> Self {
        Self(std::array::from_fn(|dim| each(self.0[dim], other.0[dim])))
    }
}

impl Add for ResourceVec {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, i32::wrapping_add)
    }
}

impl Sub for ResourceVec {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, i32::wrapping_sub)
    }
}

impl Neg for ResourceVec {
    type Output = Self;

    fn neg(self) -> Self {
        Self::default() - self
    }
}

/// Clamps an amount to what a dimension can hold.
pub fn to_dim(amount: u64) -> i32 {
    amount.min(DIM_MAX) as i32
}

/// What a job takes on one node: the resources that it uses up, and the figures that it is given.
/// They differ where cores are shared or memory is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeAlloc {
    pub resources: ResourceVec,
    pub cpus: u32,
    pub memory_mb: u64,
}

/// What a job takes on one particular node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeAssignment {
    pub node: NodeId,
    pub alloc: NodeAlloc,
}
