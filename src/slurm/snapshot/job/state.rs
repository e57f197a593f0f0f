//! Reads a job's state, and the reason that keeps it pending.

use super::unsupported::UnsupportedFeatures;
use crate::model::{Dependency, DependsOn, JobState, PendingReason};
use crate::problem::Result;
use crate::slurm::snapshot::record::Record;
use crate::slurm::units::{is_among, is_listed, quoted};

/// The states of a job that ended in any other way than COMPLETED, and then squeue's codes for them.
const UNSUCCESSFUL: &str = "FAILED CANCELLED TIMEOUT PREEMPTED NODE_FAIL BOOT_FAIL OUT_OF_MEMORY DEADLINE REVOKED \
    F CA TO PR NF BF OOM DL RV";

/// JSON lists the base state and its flags. The first of these that is present decides.
const STATES: [(&str, JobState); 7] = [
    ("COMPLETING CG", JobState::Completing),
    ("PENDING PD", JobState::Pending),
    ("SUSPENDED S", JobState::Suspended),
    ("COMPLETED CD", JobState::Completed),
    (UNSUCCESSFUL, JobState::Failed),
    ("RUNNING R CONFIGURING SIGNALING STOPPED RESIZING", JobState::Running),
    ("STAGE_OUT", JobState::Completed),
];

/// The reasons that are ignored, because the planner works them out itself from the job's fields.
const RECOMPUTED: [&str; 20] = [
    "",
    "None",
    "Priority",
    "Resources",
    "SchedDefer",
    "WaitingForScheduling",
    "Dependency",
    "BeginTime",
    "Reservation",
    "Licenses",
    "ReqNodeNotAvail",
    "JobArrayTaskLimit",
    "Cleaning",
    "Prolog",
    "Nodes_required_for_job_are_DOWN",
    "NodeDown",
    "PartitionDown",
    "PartitionInactive",
    "PartitionNodeLimit",
    "PartitionTimeLimit",
];
/// What text shows in place of `Resources` from 26.05 on, if the topology is in the way.
const TOPOLOGY_WAITS: &str = "Required_nodes_lack_available_resources Required_nodes_do_not_fit_topology \
    No_suitable_topology_unit_found No_suitable_topology_unit_found_for_segment \
    Insufficient_resources_in_topology_unit No_available_nodes_in_topology \
    Weight-based_selection_could_not_satisfy_request_within_topology_unit \
    Exceeded_maximum_node_limit_during_topology_allocation";
/// The planner usually sees why such a job cannot fit. If it does not, Slurm knows more than it shows.
const REFUSED: [&str; 2] = ["PartitionConfig", "BadConstraints"];
const HELD: &str = "JobHeldUser JobHeldAdmin JobHoldMaxRequeue ReservationDeleted \
    ReservationInvalid DependencyNeverSatisfied InvalidAccount InvalidQOS AccountNotAllowed \
    QOSNotAllowed BurstBufferOperation";

/// The state for the one word that squeue shows. It is `None` for a job that is held or being requeued.
pub fn state_named(word: &str) -> Option<JobState> {
    match word {
        "PENDING" => Some(JobState::Pending),
        _ => STATES.iter().find(|(words, _)| is_listed(word, words)).map(|(_, state)| *state),
    }
}

/// Without a `JobState`, a job with nodes is running and any other is pending.
pub fn read_state(record: &Record, unsupported: &mut UnsupportedFeatures) -> Result<JobState> {
    let by_nodes = if record.has("NodeList") { JobState::Running } else { JobState::Pending };
    let spelled = match record.text("JobState") {
        Some("PENDING") => return Ok(JobState::Pending),
        Some("RUNNING") => return Ok(JobState::Running),
        Some(spelled) => spelled,
        None => return Ok(by_nodes),
    };

    let shows = |words| record.list("JobState").any(|word| is_listed(word, words));
    if let Some((_, state)) = STATES.iter().find(|(words, _)| shows(words)) {
        return Ok(*state);
    }
    if shows("REQUEUE_HOLD SPECIAL_EXIT RESV_DEL_HOLD") {
        unsupported.blocked_reason = Some(PendingReason::Held(spelled.to_owned()));
    } else if !shows("REQUEUED REQUEUE_FED EXPEDITING") {
        if record.is_scenario() {
            let cause = format!("{} is not a state such as PENDING, RUNNING or COMPLETING", quoted(spelled));
            return Err(record.error("JobState", &cause));
        }
        unsupported.blocked_reason = Some(PendingReason::Unknown(spelled.to_owned()));
        return Ok(by_nodes);
    }
    Ok(JobState::Pending)
}

/// Slurm's word for how a job ended, unless that is COMPLETED.
pub fn end_state(record: &Record) -> Option<&'static str> {
    let words: Vec<_> = UNSUCCESSFUL.split_ascii_whitespace().collect();
    let place = words.iter().position(|word| record.lists("JobState", &[word]))?;
    Some(words[place % (words.len() / 2)])
}

/// Returns what keeps a pending job from being planned. `reason` may be stale, so the fields come first.
pub fn blocked_reason(
    reason: &str,
    priority: u32,
    dependency: &Dependency,
    unsupported: &mut UnsupportedFeatures,
) -> Option<PendingReason> {
    let code = reason.split(',').next().unwrap_or(reason);
    let is_limit = || ["Assoc", "QOS", "Max", "AccountingPolicy"].iter().any(|start| code.starts_with(start));
    let has_failed = || dependency.conditions.iter().any(|on| matches!(on, DependsOn::Impossible(_)));
    let is_recomputed = is_among(code, &RECOMPUTED) || is_listed(code, TOPOLOGY_WAITS);
    match () {
        () if priority == 0 => {
            Some(PendingReason::Held(if is_recomputed { "JobHeldAdmin" } else { code }.into()))
        }
        () if is_recomputed || code == "DependencyNeverSatisfied" && has_failed() => {
            unsupported.blocked_reason.take()
        }
        () if is_among(code, &REFUSED) => {
            unsupported.add(true, &format!("whatever makes Slurm say {code}"));
            unsupported.blocked_reason.take()
        }
        () if is_listed(code, HELD) => Some(PendingReason::Held(code.to_owned())),
        () if is_limit() => {
            unsupported.blocked_reason.take().or_else(|| Some(PendingReason::Limit(code.to_owned())))
        }
        () => Some(PendingReason::Unknown(code.to_owned())),
    }
}
