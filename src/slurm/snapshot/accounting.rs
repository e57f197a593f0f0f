//! Reads QOS and associations, under the names that sacctmgr and assoc_mgr give their limits.

use super::record::Record;
use super::values::{before_bracket, number};
use crate::model::{Association, LimitValues, Limits, Qos, QosFlags, Seconds, Tres};
use crate::problem::Result;
use crate::slurm::units;

/// Limits on usage over time, which the planner does not model.
const UNMODELLED: &str = "GrpWall GrpTRESMins GrpTRESRunMins MaxTRESMins MaxTRESMinsPJ MaxTRESRunMinsPA \
    MaxTRESRunMinsPU UsageThres";

pub fn read_qos(record: &Record) -> Result<Qos> {
    let name = name(record, &["Name", "QOS"]).ok_or_else(|| record.error("Name", "the QOS has no name"))?;
    let flag = |words: &[&str]| record.lists("Flags", words);
    // A bare number is seconds here, as sacctmgr takes it.
    let grace = |text: &str| {
        text.parse::<u32>().map(|seconds| Some(Seconds::from(seconds))).or_else(|_| units::duration(text))
    };
    Ok(Qos {
        name,
        priority: record.number("Priority")?.unwrap_or(0),
        grace_time: record.parse("GraceTime", grace)?.flatten().unwrap_or(0),
        preempts: record.list("Preempt").map(str::to_owned).collect(),
        preempt_mode: record.parse("PreemptMode", units::preempt_mode)?.unwrap_or_default(),
        exempt_time: record.duration("PreemptExemptTime")?,
        flags: QosFlags {
            no_reserve: flag(&["NoReserve", "NO_RESERVE"]),
            over_partition_qos: flag(&["OverPartQOS", "OVERRIDE_PARTITION_QOS"]),
            needs_reservation: flag(&["RequiresReservation", "REQUIRED_RESERVATION"]),
            lifts_min_nodes: flag(&["PartitionMinNodes", "PARTITION_MINIMUM_NODE"]),
            lifts_max_nodes: flag(&["PartitionMaxNodes", "PARTITION_MAXIMUM_NODE"]),
            lifts_time_limit: flag(&["PartitionTimeLimit", "PARTITION_TIME_LIMIT"]),
        },
        // With this flag the amounts are percentages of the cluster or the partition.
        limits: match flag(&["Relative"]) {
            true => Limits { unmodelled: vec!["Flags=Relative".into()], ..Limits::default() },
            false => read_limits(record)?,
        },
    })
}

/// Returns `None` for an association of another cluster than `ours`.
pub fn read_association(record: &Record, ours: Option<&str>) -> Result<Option<Association>> {
    let cluster = name(record, &["Cluster", "ClusterName"]);
    if cluster.zip(ours).is_some_and(|(cluster, ours)| !cluster.eq_ignore_ascii_case(ours)) {
        return Ok(None);
    }
    let user = name(record, &["User", "UserName"]);
    Ok(Some(Association {
        account: name(record, &["Account"])
            .ok_or_else(|| record.error("Account", "an association needs one"))?,
        parent_account: name(record, &["ParentName", "ParentAccount"]).filter(|_| user.is_none()),
        user,
        partition: name(record, &["Partition"]),
        qos: record.list("QOS").map(str::to_owned).collect(),
        limits: read_limits(record)?,
    }))
}

/// Returns the first of `keys` that the record has. They are spellings of one key.
fn spelling<'k>(record: &Record, keys: &[&'k str]) -> &'k str {
    keys.iter().find(|key| record.has(key)).unwrap_or(&keys[0])
}

fn name(record: &Record, keys: &[&str]) -> Option<String> {
    record.text(spelling(record, keys)).map(|name| before_bracket(name).to_owned())
}

fn read_limits(record: &Record) -> Result<Limits> {
    let tres = |keys: &[&str]| -> Result<Tres> {
        Ok(record.parse(spelling(record, keys), units::tres)?.unwrap_or_default())
    };
    let quota = |jobs: &[&str], amounts| -> Result<LimitValues> {
        Ok(LimitValues { jobs: record.number(spelling(record, jobs))?, tres: tres(amounts)? })
    };
    let is_set = |key: &&str| {
        let mut limits = record.list(key).map(|item| item.rsplit('=').next().unwrap_or(item));
        limits.any(|limit| match number::<f64>(limit) {
            Ok(None) => false,
            Ok(Some(0.0)) => *key != "UsageThres",
            _ => true,
        })
    };
    Ok(Limits {
        group: quota(&["GrpJobs"], &["GrpTRES"])?,
        per_user: quota(&["MaxJobsPU", "MaxJobsPerUser", "MaxJobs"], &["MaxTRESPU", "MaxTRESPerUser"])?,
        per_account: quota(&["MaxJobsPA", "MaxJobsPerAccount"], &["MaxTRESPA", "MaxTRESPerAccount"])?,
        max_per_job: tres(&["MaxTRES", "MaxTRESPJ", "MaxTRESPerJob"])?,
        max_per_node: tres(&["MaxTRESPerNode", "MaxTRESPN"])?,
        min_per_job: tres(&["MinTRES", "MinTRESPJ", "MinTRESPerJob"])?,
        max_wall: record.duration(spelling(record, &["MaxWall", "MaxWallPJ"]))?,
        unmodelled: UNMODELLED
            .split(' ')
            .filter(is_set)
            .map(|key| key.trim_end_matches("PJ").to_owned())
            .collect(),
    })
}
