//! The planner's view of one job, which `explain` reports.

use super::{FilterReason, NodeSet, Obstacle, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// One for each component. Empty when the job never reached the node search.
    pub components: Vec<ComponentDiagnosis>,
    /// The component whose nodes come free last.
    pub held_up_by: Option<usize>,
    /// What it waits for, the longest wait first.
    pub waits: Vec<Wait>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ComponentDiagnosis {
    pub partition: String,
    pub partition_nodes: u32,
    /// The fewest nodes that would do.
    pub wanted: u32,
    /// Nodes that could take it now, for its whole time limit.
    pub free_now: u32,
    /// The other nodes of the partition, by what rules them out.
    pub filtered: Vec<(FilterReason, u32)>,
    /// What its nodes must meet as a set, such as `--contiguous`.
    pub set_rules: Vec<&'static str>,
    /// When it could start if it were alone; `None` is not within the window.
    pub earliest_alone: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub obstacle: Obstacle,
    pub until: Time,
    /// Empty for what is not on its nodes, such as a dependency.
    pub nodes: NodeSet,
}
