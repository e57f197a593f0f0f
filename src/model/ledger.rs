//! What one cycle hands to the next. Nodes go by name here, because their indexes change between snapshots.

use serde::{Deserialize, Serialize};

use super::{Infeasible, JobId, Limit, Obstacle, PreemptAction, Resources, RunId, Seconds, Time};

/// The open commitments, their victims, and what earlier ones left behind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// The time of the last cycle. An older snapshot changes nothing.
    pub as_of: Time,
    /// An operator has stopped new commitments.
    pub paused: bool,
    /// Oldest first.
    pub commitments: Vec<Commitment>,
    /// Kept while a commitment lists them or their run lasts, and for the hourly caps.
    pub evictions: Vec<Eviction>,
    #[serde(rename = "rests")]
    pub backoffs: Vec<Backoff>,
    pub stuck_nodes: Vec<StuckNode>,
    /// The fences of the last hour, for the hourly cap: when, and how many nodes.
    pub recent_fences: Vec<(Time, u64)>,
}

impl Ledger {
    pub fn commitment(&self, job: JobId) -> Option<&Commitment> {
        self.commitments.iter().find(|commitment| commitment.job == job)
    }

    pub fn eviction(&self, run: RunId) -> Option<&Eviction> {
        self.evictions.iter().find(|eviction| eviction.run == run)
    }

    /// Whether a victim was signalled while the commitment stood. One that ended by itself does not count.
    pub fn has_signalled(&self, commitment: &Commitment) -> bool {
        let mut signalled = self.evictions.iter().filter(|it| it.signalled_at >= Some(commitment.made_at));
        signalled.any(|eviction| commitment.victims.contains(&eviction.run))
    }
}

/// A stored decision to start a job on certain nodes by preempting certain jobs. Later cycles keep it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Commitment {
    pub job: JobId,
    pub user: String,
    pub made_at: Time,
    /// After the longest grace, `KillWait` and `start_delay`.
    pub expected_start: Time,
    /// What the policy expected Slurm to take once the nodes are clear.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub start_delay: Seconds,
    /// The commitment is released if its nodes are not clear by then.
    pub deadline: Time,
    /// The longest time limit that it has had.
    pub duration: Seconds,
    pub components: Vec<StoredPlacement>,
    /// Each has an `Eviction` in the ledger. Those that are gone stay listed.
    pub victims: Vec<RunId>,
    /// The victims are proved the least harmful.
    #[serde(rename = "proved")]
    pub optimal: bool,
    pub repairs: u32,
    /// Since when its nodes have been clear.
    pub clear_since: Option<Time>,
}

fn is_zero<T: Default + PartialEq>(number: &T) -> bool {
    *number == T::default()
}

impl Commitment {
    /// When its nodes were expected to be clear.
    pub fn clear_at(&self) -> Time {
        self.expected_start.saturating_sub(self.start_delay)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.components.iter().flat_map(StoredPlacement::nodes)
    }

    /// Its nodes, and the others that no job may use if it is to start.
    pub fn fenced_nodes(&self) -> impl Iterator<Item = &str> {
        self.nodes().chain(self.components.iter().flat_map(|each| &each.blocked).map(String::as_str))
    }
}

/// Where one component will run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredPlacement {
    /// The component's own numeric job id.
    pub number: u32,
    pub partition: String,
    /// Node names, and what it takes on each of them.
    pub shares: Vec<(Vec<String>, Resources)>,
    /// The other nodes that it blocks under `--exclusive=topo`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked: Vec<String>,
}

impl StoredPlacement {
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.shares.iter().flat_map(|(nodes, _)| nodes).map(String::as_str)
    }
}

/// The preemption of one run of a job. Once signalled it is carried through, whatever becomes of its commitment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Eviction {
    pub run: RunId,
    /// Each component's own numeric job id.
    pub records: Vec<u32>,
    /// The victim's owner.
    pub user: String,
    pub nodes: Vec<String>,
    /// In all, over its nodes and components.
    pub cpus: u64,
    pub gpus: u64,
    /// The preemptor; `None` when an operator asked.
    pub for_job: Option<JobId>,
    /// That job's owner, or the operator.
    pub asked_by: String,
    pub message: String,
    /// `Requeue` only if the job can be requeued; else `Cancel`.
    pub action: PreemptAction,
    pub grace: Seconds,
    pub decided_at: Time,
    /// Set by whoever signals, or by the planner when it sees that the run is ending.
    pub signalled_at: Option<Time>,
    /// Slurm had begun to preempt it, and will finish by itself.
    #[serde(rename = "adopted")]
    pub preempted_by_slurm: bool,
    pub stage: Stage,
}

/// How far a victim's preemption had gone when the planner last saw it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    #[default]
    Chosen,
    #[strum(serialize = "grace")]
    InGrace,
    Completing,
    Gone,
}

/// Who asked for an eviction and why, as the victim is told.
pub fn who_and_why(user: Option<&str>, reason: Option<&str>) -> String {
    let given = |text: &&str| !text.is_empty();
    match (user.filter(given), reason.filter(given)) {
        (Some(user), Some(reason)) => format!("Preempted by {user} - {reason}"),
        (Some(user), None) => format!("Preempted by {user}"),
        (None, Some(reason)) => reason.to_owned(),
        (None, None) => "Preempted".to_owned(),
    }
}

/// What the last victim's message in an `AdminComment` says, without the notes that may follow it.
pub fn noted_message(comment: &str) -> Option<&str> {
    let is_message = |item: &&str| {
        *item == "Preempted" || item.starts_with("Preempted by ") || item.starts_with("making room for ")
    };
    comment.rsplit("; ").filter_map(|item| item.split(" {hetplan").next()).find(is_message)
}

/// The job for which a victim's message says that it was preempted.
pub fn noted_preemptor(message: &str) -> Option<JobId> {
    let (_, whom) = message.rsplit_once("making room for ")?;
    whom.trim_start_matches("heterogeneous ").strip_prefix("job ")?.parse().ok()
}

/// The delay before a job may preempt again, after its commitment was released.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backoff {
    pub job: JobId,
    /// Releases that followed a signal.
    pub releases: u32,
    /// Commitments that could not be enforced, and for which nobody was signalled.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failures: u32,
    /// `None` waits for an operator's `resume`.
    pub until: Option<Time>,
}

/// A node that did not clear in time. It is unusable while this run stays on it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StuckNode {
    pub node: String,
    /// `None` when the node is completing with no job to show for it.
    pub run: Option<RunId>,
}

/// Something that a cycle did to the ledger.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Committed(JobId),
    /// With the names of the nodes that were lost.
    Repaired(JobId, Vec<String>),
    /// Every component is seen running, so the commitment is over.
    Started(Commitment),
    Released(Commitment, ReleaseCause),
}

/// Why a commitment ended without a start.
#[derive(Clone, Debug, PartialEq)]
pub enum ReleaseCause {
    JobGone,
    /// Held, or kept pending by Slurm for another reason.
    JobHeld,
    RequestChanged,
    /// Its partition, its reservation or a limit no longer lets it start.
    Infeasible(Infeasible),
    /// A license or a limit is taken until after its start, or it has a new dependency.
    WaitsFor(Obstacle),
    /// Slurm would kill it before its time limit, when this limit on usage is reached.
    NearLimit(Box<Limit>),
    MissesDeadline,
    /// Something that is not modelled has come to apply.
    Unsupported(String),
    OutOfScope,
    /// With the names of the nodes that never cleared.
    TimedOut(Vec<String>),
    /// With the names of the nodes that were lost.
    BeyondRepair(Vec<String>),
    /// Slurm would not start the job on its nodes, and said this.
    Refused(String),
    Operator,
    /// The enforcer could not carry it out, for this reason.
    NotEnforced(String),
}
