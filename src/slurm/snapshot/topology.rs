//! Reads the topologies of a snapshot, and its BLOCKED nodes. Unknown nodes are skipped, as in Slurm.

use rustc_hash::FxHashMap;

use super::collection::RawSnapshot;
use super::node::NodeTable;
use super::notes::SnapshotNotes;
use super::parse;
use super::raw::{RawRecord, RecordKind};
use crate::hostlist;
use crate::model::{Cluster, NodeSet, nodes_of};
use crate::problem::Result;
use crate::slurm::conf::{Conf, DEFAULT_TOPOLOGY, Topologies, TopologyKind, Unit, Units, read_topology_yaml};
use crate::slurm::units::quoted;

/// The snapshot's topology.yaml, or the output of `scontrol show topoconf`.
pub fn yaml_of(snapshot: &RawSnapshot) -> Result<Option<Topologies>> {
    let Some(raw) = snapshot.records(RecordKind::Topologies).last() else { return Ok(None) };
    // Empty lines in place of a pasted prompt keep the line numbers true.
    let before = &raw.document.text[..raw.document.offset_of(raw.text).unwrap_or(0)];
    let text = "\n".repeat(before.matches('\n').count()) + raw.text;
    Ok(Some(read_topology_yaml(raw.document.name, &text)?).filter(|all| !all.is_blank()))
}

/// All topologies, the default first. The switches or blocks of `scontrol show topology` are the default's.
pub fn read(
    snapshot: &RawSnapshot,
    yaml: Option<&Topologies>,
    conf: Option<&Conf>,
    node_table: &NodeTable,
) -> Result<Vec<Units>> {
    let named = yaml.or(conf.map(Conf::topologies));
    let mut all = named.map_or_else(Vec::new, |named| named.resolve(&node_table.nodes));
    let wants_tree = all.first().is_some_and(|default| default.kind == TopologyKind::Tree);
    let listed = match (snapshot.lists(RecordKind::Switch), snapshot.lists(RecordKind::Block)) {
        _ if yaml.is_some() => return Ok(all),
        (false, false) => return Ok(all),
        (true, has_blocks) if wants_tree || !has_blocks => {
            read_tree(snapshot.records(RecordKind::Switch), node_table)?
        }
        _ => read_blocks(snapshot.records(RecordKind::Block), node_table)?,
    };
    match all.first_mut() {
        Some(default) => *default = Units { name: default.name.clone(), ..listed },
        None => all.push(Units { name: DEFAULT_TOPOLOGY.into(), ..listed }),
    }
    Ok(all)
}

fn read_tree<'a>(records: impl Iterator<Item = RawRecord<'a>>, node_table: &NodeTable) -> Result<Units> {
    let (mut tree, mut places) =
        (Units { kind: TopologyKind::Tree, ..Units::default() }, FxHashMap::default());
    parse::for_each(records, |record| {
        let mut switch = Unit {
            name: record.string("SwitchName"),
            level: record.number("Level")?.unwrap_or(0),
            nodes: node_table.known_in(record, "Nodes")?,
            below: Vec::new(),
        };
        // Slurm lists every node below a switch, but a scenario may list only the child switches.
        let below =
            record.parse("Switches", |list| hostlist::expand(list).map_err(|error| error.to_string()))?;
        for name in below.into_iter().flatten().filter(|_| record.is_scenario()) {
            let unknown = || record.error("Switches", &format!("{} must be written first", quoted(&name)));
            switch.below.push(*places.get(&name).ok_or_else(unknown)?);
        }
        places.insert(switch.name.clone(), tree.units.len());
        tree.units.push(switch);
        tree.is_current |= !record.is_scenario();
        Ok(())
    })?;
    Ok(tree)
}

fn read_blocks<'a>(records: impl Iterator<Item = RawRecord<'a>>, node_table: &NodeTable) -> Result<Units> {
    let (mut blocks, mut sizes) = (Units::default(), Vec::new());
    parse::for_each(records, |record| {
        sizes.extend(record.positive("BlockSize")?);
        if !record.has("AggregatedBlock") {
            let (name, nodes) = (record.string("BlockName"), node_table.known_in(record, "Nodes")?);
            blocks.units.push(Unit { name, nodes, ..Unit::default() });
        }
        blocks.is_current |= !record.is_scenario();
        Ok(())
    })?;
    sizes.sort_unstable();
    sizes.dedup();
    Ok(Units { kind: TopologyKind::Blocks(sizes), ..blocks })
}

/// Takes the BLOCKED nodes that no visible job blocks as busy. The others come free with their job.
pub fn hold_blocked_nodes(cluster: &mut Cluster, node_table: &mut NodeTable, notes: &mut SnapshotNotes) {
    let reported = (0..).zip(&node_table.reports).filter(|(_, report)| report.blocked);
    let mut blocked: NodeSet = reported.map(|(id, _)| id).collect();
    if blocked.is_empty() {
        return;
    }
    for component in cluster.jobs.iter().flat_map(|job| &job.components) {
        let partition = component.partitions.first().and_then(|name| cluster.partition(name));
        if let Some((run, partition)) = component.run.as_ref().zip(partition) {
            let own = || nodes_of(&run.allocation);
            if let Some(others) = cluster.blocked_nodes(partition, component.request.sharing, own) {
                blocked -= others | own();
            }
        }
    }
    for id in blocked {
        let node = &mut node_table.nodes[id as usize];
        (node.unexplained, cluster.partial_view) = (node.capacity.clone(), true);
        notes.note_for(
            "No visible job has --exclusive=topo beside these BLOCKED nodes, so they stay busy",
            &node.name,
        );
    }
}
