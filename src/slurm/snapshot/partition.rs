//! Reads the snapshot's partitions, which replace those of the conf.

use super::node::NodeTable;
use super::notes::SnapshotNotes;
use super::parse;
use super::raw::{Format, RawRecord};
use super::record::Record;
use crate::model::{NodeId, NodeSet, Partition};
use crate::problem::{Problem, Result};
use crate::slurm::conf;
use crate::slurm::spelling::{closest, did_you_mean};
use crate::slurm::units::{is_among, quoted};

/// Adds the nodes that the conf does not define to the partitions that take them in.
pub fn add_dynamic_nodes(partitions: &mut [Partition], open: &[conf::OpenPartition], node_table: &NodeTable) {
    for (partition, open) in
        partitions.iter_mut().zip(open).filter(|(partition, open)| partition.name == open.name)
    {
        let dynamic = (0..).zip(&node_table.nodes).skip(node_table.defined);
        partition.nodes.extend(dynamic.filter(|(_, node)| open.takes(node)).map(|(id, _)| id));
    }
}

pub fn read<'a>(
    records: impl Iterator<Item = RawRecord<'a>>,
    partitions: &mut Vec<Partition>,
    node_table: &NodeTable,
    notes: &mut SnapshotNotes,
) -> Result<()> {
    let plain = |name: &str, nodes| Partition { name: name.into(), nodes, ..Partition::default() };
    // A dynamic node is not in the conf, but its record names its partitions.
    for (name, members) in &node_table.members {
        match partitions.iter_mut().find(|partition| partition.name == *name) {
            Some(partition) => partition.nodes |= members,
            None => partitions.push(plain(name, members.clone())),
        }
    }
    parse::for_each(records, |record| {
        let name =
            record.text("PartitionName").ok_or_else(|| record.error("PartitionName", "it is missing"))?;
        let place = partitions.iter().position(|partition| partition.name == name);
        let partition = partition(record, name, place.map(|place| &partitions[place]), node_table, notes)?;
        if partition.is_default {
            partitions.iter_mut().for_each(|other| other.is_default = false);
        }
        match place {
            Some(place) => partitions[place] = partition,
            None => partitions.push(partition),
        }
        Ok(())
    })?;
    if partitions.is_empty() && !node_table.nodes.is_empty() {
        let nodes = (0..node_table.nodes.len() as NodeId).collect();
        partitions.push(Partition { is_default: true, ..plain("all", nodes) });
    }
    Ok(())
}

fn partition(
    record: &Record,
    name: &str,
    known: Option<&Partition>,
    node_table: &NodeTable,
    notes: &mut SnapshotNotes,
) -> Result<Partition> {
    if record.is_scenario() {
        check_keys(record)?;
    }
    let nodes = match record.value("Nodes") {
        None if record.is_scenario() => known.map_or_else(NodeSet::new, |known| known.nodes.clone()),
        _ => node_table.resolve_field(record, "Nodes", notes)?,
    };
    let pairs = record.fields.pairs().iter().map(|(key, value)| (*key, &**value));
    let placed = |problem: Problem| record.raw.place(Problem { place: None, ..problem });
    let mut partition = conf::partition(name, nodes, pairs).map_err(placed)?;
    // Most releases leave these out of their JSON.
    if let Some(known) = known.filter(|_| record.raw.format == Format::Json) {
        partition.is_default |= known.is_default;
        partition.restricted |= known.restricted;
        partition.least_loaded |= known.least_loaded;
        partition.exclusive_user |= known.exclusive_user;
        partition.exclusive_topology |= known.exclusive_topology;
        partition.topology = partition.topology.or_else(|| known.topology.clone());
        partition.needs_reservation |= known.needs_reservation;
        partition.preempt_mode = partition.preempt_mode.or(known.preempt_mode);
        partition.starts_jobs &= record.has("State") || known.starts_jobs;
    }
    Ok(partition)
}

fn check_keys(record: &Record) -> Result<()> {
    const PRINTED_ONLY: [&str; 5] = ["TotalCPUs", "TotalNodes", "TRES", "JobDefaults", "NodeSets"];
    let keys = &conf::PARTITION_KEYS;
    let is_unknown = |key: &&str| !keys.has(key) && !is_among(key, &PRINTED_ONLY);
    let Some(key) = record.fields.pairs().iter().map(|(key, _)| *key).find(is_unknown) else { return Ok(()) };
    let meant = closest(key, keys.all());
    let hint = meant.map_or("hetplan-slurm(7) lists the keys".into(), did_you_mean);
    let problem = Problem::error(format!("{} is not a key of a partition", quoted(key))).hint(hint);
    Err(record.raw.document.point_at(key, problem))
}
