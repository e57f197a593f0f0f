//! Reads the switches or blocks of `scontrol show topology`. Unknown nodes are skipped, as in Slurm.

use rustc_hash::FxHashMap;

use super::node::NodeTable;
use super::parse;
use super::raw::RawRecord;

use crate::hostlist;
use crate::model::{Switch, Topology};
use crate::problem::Result;
use crate::slurm::units::quoted;

pub fn read_tree<'a>(
    records: impl Iterator<Item = RawRecord<'a>>,
    node_table: &NodeTable,
) -> Result<Topology> {
    let (mut switches, mut places) = (Vec::<Switch>::new(), FxHashMap::default());
    parse::for_each(records, |record| {
        let mut switch = Switch {
            level: record.number("Level")?.unwrap_or(0),
            nodes: node_table.known_in(record, "Nodes")?,
        };
        // Slurm lists every node below a switch, but a scenario may list only the child switches.
        let below =
            record.parse("Switches", |list| hostlist::expand(list).map_err(|error| error.to_string()))?;
        for name in below.into_iter().flatten().filter(|_| record.is_scenario()) {
            let unknown = || record.error("Switches", &format!("{} must be written first", quoted(&name)));
            let lower: &Switch = places.get(&name).map(|&place| &switches[place]).ok_or_else(unknown)?;
            switch.level = switch.level.max(lower.level.saturating_add(1));
            switch.nodes |= &lower.nodes;
        }
        places.insert(record.string("SwitchName"), switches.len());
        switches.push(switch);
        Ok(())
    })?;
    switches.sort_by_key(|switch| switch.level);
    Ok(Topology::Tree(switches))
}

pub fn read_blocks<'a>(
    records: impl Iterator<Item = RawRecord<'a>>,
    node_table: &NodeTable,
) -> Result<Topology> {
    let (mut blocks, mut sizes) = (Vec::new(), Vec::new());
    parse::for_each(records, |record| {
        sizes.extend(record.positive("BlockSize")?);
        if !record.has("AggregatedBlock") {
            blocks.push(node_table.known_in(record, "Nodes")?);
        }
        Ok(())
    })?;
    sizes.sort_unstable();
    sizes.dedup();
    Ok(Topology::Blocks { blocks, sizes })
}
