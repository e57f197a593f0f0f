//! Lists the keys of each kind of record, so that typing errors in a scenario are caught.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::raw::RecordKind;
use crate::slurm::spelling::closest;
use crate::slurm::units::{is_among, is_listed};

const JOB: &str = "JobId ArrayJobId ArrayTaskId ArrayTaskThrottle HetJobId HetJobOffset HetJobIdSet JobName \
    UserId Priority Nice Account QOS JobState Reason Dependency Requeue Restarts BatchFlag Reboot RunTime TimeLimit \
    TimeMin SubmitTime EligibleTime StartTime EndTime Deadline PreemptTime LastSchedEval Partition ReqNodeList \
    ExcNodeList NodeList BatchFeatures FedOrigin NumNodes MaxNodes NumCPUs NumTasks CPUs/Task ReqB:S:C:T \
    CoresPerSocket ThreadsPerCore TRES ReqTRES AllocTRES Socks/Node NtasksPerN:B:S:C NtasksPerNode \
    NtasksPerSocket NtasksPerCore NtasksPerTRES CoreSpec ThreadSpec Nodes CPU_IDs Mem GRES MinCPUsNode \
    MinMemoryNode MinMemoryCPU MinMemoryTRES MinTmpDiskNode Features ClusterFeatures Prefer Reservation OverSubscribe \
    Exclusive Contiguous Licenses AdminComment Comment SegmentSize Switches \
    SwitchWait BurstBuffer Flags GresEnforceBind KillOnInvalidDependent SpreadJob CpusPerTres MemPerTres \
    TresPerJob TresPerNode TresPerSocket TresPerTask LicensesAlloc Extra SubmitLine StateReason \
    SpreadSegments ConsolidateSegments Network";
/// What a release leaves out of a job's record, and hetplan has found in another way.
pub const JOB_OPTIONS: &str = "OptionsOf Exclusive OverSubscribe SegmentSize Switches Flags";
const NODE: &str = "NodeName CPUs CPUTot CPUEfctv CPUAlloc Owner Sockets CoresPerSocket ThreadsPerCore CoreSpecCount \
    RealMemory MemSpecLimit AllocMem TmpDisk Weight Features Feature ActiveFeatures AvailableFeatures Gres \
    GresUsed AllocTRES State StateFlags Partitions LastBusyTime Topology RestrictedCoresPerGPU";
const RESERVATION: &str = "ReservationName StartTime EndTime Duration Nodes CoreCnt NodeName CoreIDs Flags \
    TRES Users Groups Accounts QOS AllowedPartitions Licenses MaxStartDelay";
const LICENSE: &str = "LicenseName Total Used LastDeficit Nodes";
const LIMITS: &str = "GrpJobs GrpTRES MaxJobs MaxJobsPU MaxJobsPerUser MaxTRESPU MaxTRESPerUser MaxJobsPA \
    MaxJobsPerAccount MaxTRESPA MaxTRESPerAccount MaxTRES MaxTRESPJ MaxTRESPerJob MaxTRESPerNode MaxTRESPN \
    MinTRES MinTRESPJ MinTRESPerJob MaxWall MaxWallPJ GrpWall GrpTRESMins GrpTRESRunMins MaxTRESMins \
    MaxTRESMinsPJ MaxTRESRunMinsPA MaxTRESRunMinsPU UsageThres LimitFactor";
const QOS: &str = "QOS Name Priority GraceTime Preempt PreemptMode PreemptExemptTime Flags UsageFactor";
const ASSOCIATION: &str = "Account Cluster ClusterName User UserName Partition ParentName ParentAccount QOS";

/// Keys that come along when a record is pasted, and that do not bear on planning.
const IGNORED: &str = "GroupId MCS_label WCKey ExitCode DerivedExitCode AccrueTime PreemptEligibleTime SuspendTime \
    SecsPreSuspend Scheduler AllocNode:Sid SchedNodeList BatchHost JOB_GRES DelayBoot Power \
    MailUser MailType Arch NodeAddr NodeHostName Port Version FreeMem Boards CfgTRES BootTime \
    SlurmdStartTime NodeCnt Free Reserved Remote LinkSpeed BlockIndex";
/// The fields of a job that hold its owner's text, in the order in which scontrol prints them.
pub const FREE_TEXT: [&str; 10] = [
    "Command",
    "SubmitLine",
    "WorkDir",
    "AdminComment",
    "SystemComment",
    "Comment",
    "Extra",
    "StdErr",
    "StdIn",
    "StdOut",
];
/// The other keys whose values may hold blanks.
const PROSE: [&str; 3] = ["JobName", "Reason", "OS"];

fn read(kind: RecordKind) -> impl Iterator<Item = &'static str> {
    let own = match kind {
        RecordKind::Job => JOB,
        RecordKind::JobOptions => JOB_OPTIONS,
        RecordKind::Node => NODE,
        RecordKind::Reservation => RESERVATION,
        RecordKind::License => LICENSE,
        RecordKind::Qos => QOS,
        RecordKind::Association => ASSOCIATION,
        RecordKind::Switch => "SwitchName Level Nodes Switches",
        RecordKind::Block => "BlockName AggregatedBlock Nodes BlockSize",
        RecordKind::Timestamp => "Now TimeZone",
        RecordKind::Partition | RecordKind::Setting | RecordKind::Topologies => "",
    };
    let limits = if matches!(kind, RecordKind::Qos | RecordKind::Association) { LIMITS } else { "" };
    [own, limits].into_iter().flat_map(str::split_ascii_whitespace)
}

/// Whether hetplan reads this key. The conf reader checks the keys of partitions and settings.
pub fn is_read(kind: RecordKind, key: &str) -> bool {
    // A debug build asks this for every field of every job.
    static OF_JOBS: LazyLock<FxHashSet<&str>> = LazyLock::new(|| read(RecordKind::Job).collect());
    matches!(kind, RecordKind::Partition | RecordKind::Setting)
        || (kind == RecordKind::Job && OF_JOBS.contains(key))
        || read(kind).any(|known| known.eq_ignore_ascii_case(key))
}

pub fn is_known(kind: RecordKind, key: &str) -> bool {
    // A long scenario is mostly jobs, so their keys are split only once.
    static OF_JOBS: LazyLock<Vec<&str>> = LazyLock::new(|| JOB.split_ascii_whitespace().collect());
    (kind == RecordKind::Job && is_among(key, &OF_JOBS))
        || is_read(kind, key)
        || is_listed(key, IGNORED)
        || is_prose(key)
}

pub fn is_prose(key: &str) -> bool {
    is_among(key, &PROSE) || is_among(key, &FREE_TEXT)
}

/// Suggests the key that an unknown one was meant to be.
pub fn nearest(kind: RecordKind, key: &str) -> Option<&'static str> {
    const SBATCH_WORDS: [(&str, &str); 12] = [
        ("user", "UserId"),
        ("name", "JobName"),
        ("state", "JobState"),
        ("time", "TimeLimit"),
        ("cpus", "NumCPUs"),
        ("ntasks", "NumTasks"),
        ("tasks", "NumTasks"),
        ("memory", "MinMemoryNode"),
        ("gpus", "TresPerJob"),
        ("constraint", "Features"),
        ("begin", "EligibleTime"),
        ("cpuspertask", "CPUs/Task"),
    ];
    let synonym =
        SBATCH_WORDS.iter().find(|(word, _)| kind == RecordKind::Job && word.eq_ignore_ascii_case(key));
    synonym.map(|(_, meant)| *meant).or_else(|| closest(key, read(kind)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_key_that_is_read() {
        let manual = include_str!("../../../man/hetplan-snapshot.5");
        let words: Vec<_> =
            manual.split(|next: char| next.is_whitespace() || ",.=\"".contains(next)).collect();
        use RecordKind::*;
        let kinds = [Job, JobOptions, Node, Reservation, License, Qos, Association];
        let missing: Vec<_> = kinds.into_iter().flat_map(read).filter(|key| !words.contains(key)).collect();
        assert_eq!(missing, [""; 0]);
    }
}
