//! Reads a partition, from a conf or from the output of scontrol.

use super::diagnostics::{Diagnostics, those_present};
use super::keys;
use super::pair_set::PairSet;
use super::select::consumable;
use crate::model::{Access, NodeSet, OverSubscribe, Partition, Seconds};
use crate::problem::Result;
use crate::slurm::units::{self, Parsed, quoted};

/// The keys that a line does not take from `PartitionName=DEFAULT`.
pub const NOT_INHERITED: [&str; 3] = ["ExclusiveUser", "ExclusiveTopo", "SelectTypeParameters"];

/// Builds a partition from the pairs of `scontrol show partition`. Keys that do not bear on planning
/// are passed over, as is `Nodes`. An error names the key, and has no place.
pub fn partition<'a>(
    name: &str,
    nodes: NodeSet,
    pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<Partition> {
    build(name, nodes, &PairSet::from_scontrol("", pairs, &keys::PARTITION), &mut Diagnostics::default())
}

pub fn build(
    name: &str,
    nodes: NodeSet,
    record: &PairSet,
    diagnostics: &mut Diagnostics,
) -> Result<Partition> {
    let max_time = record.read("MaxTime", units::time_limit)?.flatten();
    let default_time = record.read("DefaultTime", units::time_limit)?.flatten();
    let exclusive = record.read("Exclusive", exclusive)?.unwrap_or(Exclusive::No);
    let sharing =
        record.either("OverSubscribe", "Shared").map(|pair| pair.read(oversubscribe)).transpose()?;
    let unmodelled = those_present([(record.number("MaxCPUsPerSocket")?.is_some(), "MaxCPUsPerSocket")]);
    Ok(Partition {
        name: name.to_owned(),
        nodes,
        starts_jobs: record.read("State", starts_jobs)?.unwrap_or(true),
        is_default: record.flag("Default")?,
        priority_tier: record.number("Priority")?.or(record.number("PriorityTier")?).unwrap_or(1),
        max_time,
        // Slurm drops a default that is above the maximum.
        default_time: default_time.filter(|&time| max_time.is_none_or(|max| time <= max)),
        min_nodes: record.number("MinNodes")?.unwrap_or(0),
        max_nodes: record.number("MaxNodes")?,
        max_cpus_per_node: record.number("MaxCPUsPerNode")?,
        oversubscribe: match exclusive {
            Exclusive::Node | Exclusive::Topo => OverSubscribe::Exclusive,
            Exclusive::No | Exclusive::User => sharing.unwrap_or(OverSubscribe::No),
        },
        exclusive_user: record.flag("ExclusiveUser")? || exclusive == Exclusive::User,
        exclusive_topology: record.flag("ExclusiveTopo")? || exclusive == Exclusive::Topo,
        topology: record.value("Topology").filter(|name| !name.is_empty()).map(str::to_owned),
        least_loaded: record.flag("LLN")?,
        needs_reservation: record.flag("ReqResv")?,
        preempt_mode: record.read("PreemptMode", units::preempt_mode)?,
        over_time_limit: record.over_time_limit()?,
        consumable: record.get("SelectTypeParameters").and_then(|pair| consumable(pair, diagnostics)),
        defaults: record.job_defaults()?,
        grace_time: record.number("GraceTime")?.map_or(0, Seconds::from),
        qos: record.value("QOS").filter(|name| !name.is_empty()).map(str::to_lowercase),
        billing_weights: record.read("TRESBillingWeights", billing_weights)?.unwrap_or_default(),
        accounts: access(record, "AllowAccounts", "DenyAccounts"),
        allowed_qos: access(record, "AllowQos", "DenyQos"),
        restricted: record.flag("RootOnly")?
            || record.value("AllowGroups").is_some_and(|groups| !groups.eq_ignore_ascii_case("all")),
        unmodelled: unmodelled.collect(),
    })
}

/// Reads `CPU=1.0,Mem=0.25G,GRES/gpu=2`. A suffix names the amount that the weight is for.
fn billing_weights(text: &str) -> Parsed<Vec<(String, f64)>> {
    let weight = |item: &str| {
        let (unit, value) = item.split_once('=')?;
        let number = value.trim_end_matches(char::is_alphabetic);
        let power = match value[number.len()..].chars().next() {
            Some(letter) => "kmgtp".find(letter)? as i32 + 1 - if unit == "mem" { 2 } else { 0 },
            None => 0,
        };
        Some((unit.to_owned(), number.parse::<f64>().ok()? / 1024_f64.powi(power)))
    };
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    let unreadable = |item| format!("{} is not a weight such as CPU=1.0 or Mem=0.25G", quoted(item));
    items.map(|item| weight(&item.to_lowercase()).ok_or_else(|| unreadable(item))).collect()
}

fn starts_jobs(text: &str) -> Parsed<bool> {
    match text.to_ascii_uppercase().as_str() {
        "UP" | "DRAIN" => Ok(true),
        "DOWN" | "INACTIVE" => Ok(false),
        _ => Err(format!("{} is not one of UP, DOWN, DRAIN and INACTIVE", quoted(text))),
    }
}

/// The value of a partition's `Exclusive` key.
#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
enum Exclusive {
    No,
    Node,
    User,
    Topo,
}

fn exclusive(text: &str) -> Parsed<Exclusive> {
    text.parse().map_err(|_| format!("{} is not one of NO, NODE, USER and TOPO", quoted(text)))
}

fn oversubscribe(text: &str) -> Parsed<OverSubscribe> {
    let (word, jobs) = text.split_once(':').unwrap_or((text, "4"));
    match (word.to_ascii_uppercase().as_str(), jobs.parse::<u16>().map(u32::from)) {
        ("NO", _) | ("YES", Ok(1)) => Ok(OverSubscribe::No),
        ("EXCLUSIVE", _) => Ok(OverSubscribe::Exclusive),
        ("YES", Ok(jobs @ 2..)) => Ok(OverSubscribe::Yes(jobs)),
        ("FORCE", Ok(jobs @ 1..)) => Ok(OverSubscribe::Force(jobs)),
        _ => Err(format!("{} is not one of NO, EXCLUSIVE, YES[:JOBS] and FORCE[:JOBS]", quoted(text))),
    }
}

/// Slurm ignores the Deny list if there is an Allow list other than `ALL`.
fn access(record: &PairSet, allow: &str, deny: &str) -> Access {
    let names = |key| {
        let pair = record.get(key).filter(|pair| !pair.value().is_empty())?;
        Some(pair.items().map(str::to_lowercase).collect::<Vec<_>>())
    };
    let allowed = names(allow).filter(|names| names != &["all"]);
    allowed.map(Access::Only).or(names(deny).map(Access::AllBut)).unwrap_or_default()
}
