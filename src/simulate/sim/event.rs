//! The events that drive a replay.

use crate::model::NodeId;
use crate::simulate::faults::Fault;
use crate::simulate::workload::WorkloadIdx;

/// A scheduled event. Simultaneous events happen in the order of the variants. A run is identified by its
/// job's index and by how often that job has started.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SimEvent {
    TimeUp(WorkloadIdx, u32),
    Finish(WorkloadIdx, u32),
    Kill(WorkloadIdx, u32),
    Clean(WorkloadIdx),
    /// The cleanup after a job that is not seen.
    NodesClean(Vec<NodeId>),
    Fault(Fault),
    Wake,
}

/// Why a run ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EndCause {
    Finished,
    Preempted,
    NodeFailed,
    Cancelled,
}

/// What has changed since the policy last ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Triggers {
    pub arrival: bool,
    /// Resources were freed, or a job became eligible.
    pub resources_freed: bool,
    /// A job started, or began to end.
    pub job_changed: bool,
}
