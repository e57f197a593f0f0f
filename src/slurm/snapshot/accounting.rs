//! Reads QOS and associations, under the names that sacctmgr and assoc_mgr give their limits.

use rustc_hash::FxHashMap;

use super::collection::RawSnapshot;
use super::parse;
use super::raw::{Format, RecordKind};
use super::record::Record;
use super::values::{before_bracket, number};
use crate::model::{Association, Cluster, GroupUsage, LimitValues, Limits, Qos, QosFlags, Seconds, Tres};
use crate::problem::Result;
use crate::slurm::units;

/// The settings that the planner does not model, each with the value at which it does nothing.
const UNMODELLED: [(&str, f64); 2] = [("UsageThres", 0.0), ("LimitFactor", 1.0)];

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
        usage_factor: record.number("UsageFactor")?.filter(|&factor| factor >= 0.0 && factor != 1.0),
        flags: QosFlags {
            usage_factor_safe: flag(&["UsageFactorSafe", "USAGE_FACTOR_SAFE"]),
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
    let quota = |jobs: &[&str], amounts, run_minutes| -> Result<LimitValues> {
        Ok(LimitValues {
            jobs: record.number(spelling(record, jobs))?,
            tres: tres(amounts)?,
            run_minutes: tres(&[run_minutes])?,
        })
    };
    let is_set = |&(key, neutral): &(&str, f64)| {
        let is_neutral = |value: f64| value <= 0.0 || value == neutral;
        record.text(key).is_some_and(|text| !number(text).is_ok_and(|value| value.is_none_or(is_neutral)))
    };
    let wall = |text: &str| match before_bracket(text) {
        "N" => Ok(None),
        limit => units::duration(limit),
    };
    let mut limits = Limits {
        group: quota(&["GrpJobs"], &["GrpTRES"], "GrpTRESRunMins")?,
        per_user: quota(
            &["MaxJobsPU", "MaxJobsPerUser", "MaxJobs"],
            &["MaxTRESPU", "MaxTRESPerUser"],
            "MaxTRESRunMinsPU",
        )?,
        per_account: quota(
            &["MaxJobsPA", "MaxJobsPerAccount"],
            &["MaxTRESPA", "MaxTRESPerAccount"],
            "MaxTRESRunMinsPA",
        )?,
        max_per_job: tres(&["MaxTRES", "MaxTRESPJ", "MaxTRESPerJob"])?,
        max_per_node: tres(&["MaxTRESPerNode", "MaxTRESPN"])?,
        min_per_job: tres(&["MinTRES", "MinTRESPJ", "MinTRESPerJob"])?,
        max_wall: record.duration(spelling(record, &["MaxWall", "MaxWallPJ"]))?,
        max_minutes_per_job: tres(&["MaxTRESMins", "MaxTRESMinsPJ"])?,
        group_minutes: tres(&["GrpTRESMins"])?,
        group_wall: record.parse("GrpWall", wall)?.flatten(),
        used: None,
        unmodelled: UNMODELLED.into_iter().filter(is_set).map(|(key, _)| key.to_owned()).collect(),
    };
    if limits.needs_usage() && matches!(record.raw.format, Format::Scontrol | Format::Scenario) {
        limits.used = Some(read_usage(record)?);
    }
    Ok(limits)
}

/// Reads what assoc_mgr prints in brackets, as in `GrpTRESMins=cpu=1000(40)`.
fn read_usage(record: &Record) -> Result<GroupUsage> {
    let used = |item: &str| {
        let Some((_, used)) = item.split_once('(') else { return Ok(0) };
        let used = used.strip_suffix(')').and_then(|used| used.parse::<f64>().ok()).filter(|&it| it >= 0.0);
        let unreadable = || format!("{} is not a limit and its usage, such as 1000(40)", units::quoted(item));
        used.map(|used| used as u64).ok_or_else(unreadable)
    };
    let each = |list: &str| {
        let amounts = list.split(',').filter_map(|item| item.split_once('='));
        amounts.map(|(unit, value)| Ok((unit.to_lowercase(), used(value)?))).collect()
    };
    Ok(GroupUsage {
        minutes: record.parse("GrpTRESMins", each)?.unwrap_or_default(),
        run_minutes: record.parse("GrpTRESRunMins", each)?.unwrap_or_default(),
        wall_minutes: record.parse("GrpWall", used)?.unwrap_or(0),
    })
}

/// Whether a table has a limit for which Slurm must be asked for the usage.
pub fn needs_usage(tables: &RawSnapshot) -> Result<bool> {
    let mut needs = false;
    parse::for_each(
        tables.records(RecordKind::Qos).chain(tables.records(RecordKind::Association)),
        |record| {
            needs = needs || read_limits(record)?.needs_usage();
            Ok(())
        },
    )?;
    Ok(needs)
}

/// Gives the limits from sacctmgr's tables the usage that assoc_mgr shows.
pub fn add_usage(snapshot: &RawSnapshot, cluster: &mut Cluster) -> Result<()> {
    let of_qos =
        cluster.qos.iter_mut().map(|qos| ([Some(qos.name.clone()), None, None, None], &mut qos.limits));
    let of_associations = cluster
        .associations
        .iter_mut()
        .map(|it| ([None, Some(it.account.clone()), it.user.clone(), it.partition.clone()], &mut it.limits));
    let lacks_usage = |(_, limits): &(_, &mut Limits)| limits.needs_usage() && limits.used.is_none();
    let mut wanted: FxHashMap<_, _> = of_qos.chain(of_associations).filter(lacks_usage).collect();
    let records = snapshot.records(RecordKind::Qos).chain(snapshot.records(RecordKind::Association));
    parse::for_each(records.filter(|raw| raw.format == Format::Scontrol), |record| {
        let owner = ["QOS", "Account", "UserName", "Partition"].map(|key| name(record, &[key]));
        if let Some(limits) = wanted.get_mut(&owner) {
            limits.used = Some(read_usage(record)?);
        }
        Ok(())
    })
}
