//! The reasons behind a plan, as data. `explain` puts them into words.

use super::{Gres, JobId, PendingReason, Seconds, Time};

/// Why a job has its state in the plan.
#[derive(Clone, Debug, PartialEq)]
pub enum Why {
    FitsNow,
    /// Its committed nodes are clear.
    NodesClear,
    /// It has a commitment, and this many of its victims have not ended yet.
    Victims {
        left: usize,
    },
    /// It has a later start.
    Waits {
        obstacle: Obstacle,
        /// It is expected to preempt when its time comes.
        will_preempt: bool,
        /// What keeps it from preempting now.
        blocker: Option<PreemptionBlocker>,
    },
    Blocked(PendingReason),
    /// Some of its components run already; Slurm will roll them back or start the rest.
    PartlyRunning,
    /// A dependency that cannot be given a time; `None` for `singleton`.
    Dependency {
        on: Option<JobId>,
        impossible: bool,
    },
    /// This component can never start as things stand.
    Infeasible {
        component: usize,
        cause: Infeasible,
    },
    /// Each component fits, but not all at once on different nodes.
    ComponentsClash {
        optimal: bool,
    },
    /// No start lets it end by its `--deadline`.
    MissesDeadline(Time),
    /// No start lies within `bf_window`.
    BeyondWindow,
    /// Too few of a license are left by holders that are no visible job, and whose end is not known.
    LicenseHeldElsewhere {
        name: String,
        wanted: u64,
        held: u64,
        total: u64,
    },
    /// It may not start until this time, which is beyond `bf_window`.
    NotBefore(Obstacle, Time),
    /// This keeps it from preempting, and it has no start within `bf_window` otherwise.
    PreemptionBlocked(PreemptionBlocker),
    /// It cannot start now, and this setting denies it a backfill reservation.
    NoReserve(&'static str),
    /// This setting kept it from being tested.
    Untested(&'static str),
    OutOfBudget(Stop),
}

/// The limit of `SchedulerParameters` that ends a cycle early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(clippy::enum_variant_names, reason = "they are Slurm's names")]
pub enum Stop {
    MaxTime,
    MaxJobTest,
    MaxJobStart,
}

/// What a job waits for.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    Running(JobId),
    /// A job that is planned before it.
    Planned(JobId),
    /// The fence of this job's commitment.
    Fence(JobId),
    /// Nodes that are cleaning up.
    Cleanup,
    /// A reservation that it may not use.
    Reservation(String),
    /// Its own reservation, which has not begun.
    OwnReservation(String),
    BeginTime,
    Dependency(JobId),
    License(String),
    ArrayThrottle(u32),
    Limit(Box<Limit>),
    /// Its wait for a better set of switches.
    Switches,
    /// Only a later cycle, in which it can preempt the jobs on its nodes.
    Preemption,
}

/// One limit of a QOS or an association.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    /// Such as `QOS normal` or `account lab`.
    pub owner: String,
    /// Slurm's name, such as `MaxTRESPerUser`.
    pub name: &'static str,
    /// A TRES name, `jobs` or `minutes`.
    pub unit: String,
    pub allowed: u64,
    pub wanted: u64,
}

/// Why a job that could preempt now does not.
#[derive(Clone, Debug, PartialEq)]
pub enum PreemptionBlocker {
    /// The victims reach their time limits no later than their grace time would end.
    EndsSoonAnyway,
    /// It backs off until this time after a released commitment; `None` waits for `hetplan resume`.
    BackingOff(Option<Time>),
    Paused,
    OutOfScope,
    /// The snapshot is older than the ledger.
    StaleSnapshot,
    /// Grace and `KillWait` together exceed the sticky timeout.
    GraceTooLong {
        needed: Seconds,
        timeout: Seconds,
    },
    /// It outranks this job, which is in its way, but may not preempt it.
    Shielded(JobId, Shield),
    /// Something is not modelled or cannot be seen.
    Unsupported(String),
    /// Slurm would kill it before its time limit, when this limit on usage is reached.
    NearLimit(Box<Limit>),
    /// Slurm would not start it on the only nodes that it could have, and said this.
    Refused(String),
    /// A cap of the policy: what it counts, and over what.
    Cap {
        what: &'static str,
        over: &'static str,
        allowed: u64,
        wanted: u64,
    },
}

/// Why a running job is not preempted by one that outranks it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shield {
    ExemptTime(Time),
    /// `min_exempt_priority`.
    Priority,
    /// hetplan's own policy protects it.
    Policy,
    /// Slurm would suspend it.
    Suspension,
}

impl PreemptionBlocker {
    /// Whether it stops hetplan alone, so that Slurm preempts for the job and chooses the victims.
    pub fn leaves_it_to_slurm(&self) -> bool {
        matches!(self, Self::Paused | Self::OutOfScope | Self::Cap { .. })
    }
}

/// Why a component can never start on the cluster as it is.
#[derive(Clone, Debug, PartialEq)]
pub enum Infeasible {
    UnknownPartition(String),
    PartitionDown(String),
    /// The partition does not admit its account or its QOS.
    NotAdmitted {
        partition: String,
        what: &'static str,
    },
    /// Outside a bound of the partition, such as `MaxTime` (in minutes) or `MaxNodes`.
    PartitionBound {
        partition: String,
        bound: &'static str,
        allowed: u64,
        wanted: u64,
    },
    NeedsReservation,
    /// Its reservation is unknown, over, or never begins.
    Reservation(String),
    License {
        name: String,
        wanted: u64,
        total: u64,
    },
    Limit(Limit),
    /// Too few nodes would do even if they were empty.
    TooFewNodes {
        partition: String,
        wanted: u32,
        usable: u32,
        filtered: Vec<(FilterReason, u32)>,
    },
    /// Enough nodes would do, but no set of them meets these rules.
    NoLayout {
        partition: String,
        rules: Vec<&'static str>,
    },
}

/// A reason why a node cannot serve a request. A node counts under the first that applies.
#[derive(Clone, Debug, PartialEq)]
pub enum FilterReason {
    Excluded,
    OutsideReservation,
    Features,
    /// It has none of this name and type.
    NoSuchGres(Gres),
    TooFewGres(Gres),
    TooFewCpus(u32),
    TooLittleMemory(u64),
    TooLittleDisk(u64),
    /// Its sockets cannot meet this rule.
    Sockets(&'static str),
    /// Down, drained or not responding.
    OutOfService,
    /// A preempted job never left it.
    Stuck,
    /// Used by jobs that cannot be seen.
    HiddenJobs,
    // The others are true for now only, and appear only in a diagnosis.
    Busy,
    Reserved,
    Fenced,
    /// Free now, but planned for an earlier job before this one would end.
    Promised,
}
