//! The snapshot's partitions, over those of the conf.

use super::node::Directory;
use super::notes::Remarks;
use super::parse;
use super::raw::{Chunk, Layout};
use super::record::Record;
use super::values::is_among;
use crate::model::{NodeId, NodeSet, Partition};
use crate::problem::{Problem, Result};
use crate::slurm::conf;
use crate::slurm::units::quoted;

pub fn read<'a>(
    chunks: impl Iterator<Item = Chunk<'a>>,
    partitions: &mut Vec<Partition>,
    directory: &Directory,
    remarks: &mut Remarks,
) -> Result<()> {
    // A node that joined later is in no line of the conf, but names its partitions itself.
    for (name, members) in &directory.members {
        match partitions.iter_mut().find(|partition| partition.name == *name) {
            Some(partition) => partition.nodes |= members,
            None => partitions.push(Partition {
                name: name.clone(),
                nodes: members.clone(),
                ..Partition::default()
            }),
        }
    }
    parse::for_each(chunks, |record| {
        let name =
            record.text("PartitionName").ok_or_else(|| record.error("PartitionName", "it is missing"))?;
        let place = partitions.iter().position(|partition| partition.name == name);
        let partition = partition(record, name, place.map(|place| &partitions[place]), directory, remarks)?;
        if partition.is_default {
            partitions.iter_mut().for_each(|other| other.is_default = false);
        }
        match place {
            Some(place) => partitions[place] = partition,
            None => partitions.push(partition),
        }
        Ok(())
    })?;
    if partitions.is_empty() && !directory.nodes.is_empty() {
        let nodes = (0..directory.nodes.len() as NodeId).collect();
        partitions.push(Partition { name: "all".into(), nodes, is_default: true, ..Partition::default() });
    }
    Ok(())
}

fn partition(
    record: &Record,
    name: &str,
    known: Option<&Partition>,
    directory: &Directory,
    remarks: &mut Remarks,
) -> Result<Partition> {
    if record.is_written() {
        check_keys(record)?;
    }
    let nodes = match record.raw("Nodes") {
        None if record.is_written() => known.map_or_else(NodeSet::new, |known| known.nodes.clone()),
        _ => directory.field(record, "Nodes", remarks)?,
    };
    let pairs = record.fields.pairs().iter().map(|(key, value)| (*key, &**value));
    let placed = |problem: Problem| record.chunk.place(Problem { place: None, ..problem });
    let mut partition = conf::partition(name, nodes, pairs).map_err(placed)?;
    // Most releases leave these out of their JSON.
    if let Some(known) = known.filter(|_| record.chunk.layout == Layout::Json) {
        partition.is_default |= known.is_default;
        partition.restricted |= known.restricted;
        partition.least_loaded |= known.least_loaded;
        partition.exclusive_user |= known.exclusive_user;
        partition.needs_reservation |= known.needs_reservation;
        partition.preempt_mode = partition.preempt_mode.or(known.preempt_mode);
        partition.starts_jobs &= record.text("State").is_some() || known.starts_jobs;
    }
    Ok(partition)
}

fn check_keys(record: &Record) -> Result<()> {
    const PRINTED_ONLY: [&str; 5] = ["TotalCPUs", "TotalNodes", "TRES", "JobDefaults", "NodeSets"];
    let keys = &conf::PARTITION_KEYS;
    let is_unknown = |key: &&str| !keys.has(key) && !is_among(key, &PRINTED_ONLY);
    let Some(key) = record.fields.pairs().iter().map(|(key, _)| *key).find(is_unknown) else { return Ok(()) };
    let meant = crate::slurm::spelling::closest(key, keys.all());
    let hint =
        meant.map_or("hetplan-slurm(7) lists the keys".into(), |meant| format!("did you mean {meant}?"));
    let problem = Problem::error(format!("{} is not a key of a partition", quoted(key))).hint(hint);
    Err(record.chunk.document.point_at(key, problem))
}
