//! Reads topology.yaml, which `scontrol show topoconf` also prints.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

use super::hosts::HostCounter;
use super::limits::{MAX_SWITCHES, MAX_TOPOLOGIES, MAX_YAML_ALIASES, MAX_YAML_BYTES, MAX_YAML_DEPTH};
use super::line::Pair;
use super::pair_set::PairSet;
use super::topology::{NamedTopology, Topologies};
use super::topology_units::TopologyKind;
use crate::problem::{Problem, Result};
use crate::slurm::units::quoted;

type Text = Option<Spanned<String>>;
type Members = BTreeMap<String, IgnoredAny>;

/// scontrol prints every kind for each topology, and leaves the others empty.
#[derive(Deserialize)]
struct Entry {
    topology: Spanned<String>,
    cluster_default: Option<bool>,
    flat: Option<Flat>,
    tree: Option<Tree>,
    block: Option<Blocks>,
    ring: Option<Members>,
    torus3d: Option<Members>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "flat is true, or has options")]
enum Flat {
    Flag(bool),
    Options(Members),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tree {
    switches: Option<Vec<SwitchEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SwitchEntry {
    switch: Spanned<String>,
    children: Text,
    nodes: Text,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Blocks {
    block_sizes: Option<Vec<Spanned<String>>>,
    blocks: Option<Vec<BlockEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BlockEntry {
    block: Spanned<String>,
    nodes: Text,
}

/// Reads the topologies in `text`, which messages call `file`. The default comes first.
pub fn read_yaml(file: &str, text: &str) -> Result<Topologies> {
    let mut entries = parse(file, text)?;
    if entries.len() > MAX_TOPOLOGIES {
        return Err(Problem::error(format!("there are more than {MAX_TOPOLOGIES} topologies")).in_file(file));
    }
    entries.sort_by_key(|entry| entry.cluster_default != Some(true));
    let (mut names, mut all) = (HostCounter::default(), Vec::<NamedTopology>::new());
    for entry in entries {
        let name = pair(file, "topology", &entry.topology);
        if all.iter().any(|earlier| earlier.name == name.value()) {
            return Err(name.error(format!("{} is defined twice", quoted(name.value()))));
        }
        all.push(NamedTopology { name: name.value().into(), ..topology(file, &name, entry, &mut names)? });
    }
    Ok(Topologies(all))
}

fn parse(file: &str, text: &str) -> Result<Vec<Entry>> {
    if text.len() as u64 > MAX_YAML_BYTES {
        return Err(Problem::error(format!("it is larger than {} MiB", MAX_YAML_BYTES >> 20)).in_file(file));
    }
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_YAML_DEPTH,
            max_aliases: MAX_YAML_ALIASES,
            max_nodes: 8 * MAX_SWITCHES,
            max_events: 10 * MAX_SWITCHES,
            max_total_scalar_bytes: MAX_YAML_BYTES as usize,
        },
        with_snippet: false,
    };
    let entries: Option<_> = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let hint = "write a list of topologies, as in topology.yaml(5)";
        let problem = Problem::error(error.to_string()).in_file(file).hint(hint);
        error.location().into_iter().fold(problem, |problem, place| problem.at_line(place.line() as usize))
    })?;
    Ok(entries.unwrap_or_default())
}

/// A value under the key that topology.conf has for it, so that one reader checks both files.
fn pair(file: &str, key: &str, value: &Spanned<String>) -> Pair {
    Pair::given(&format!("{file}:{}", value.referenced.line()), key, &value.value)
}

fn record<const N: usize>(file: &str, members: [(&str, Text); N]) -> PairSet {
    let mut record = PairSet::default();
    for (key, value) in members {
        let given = value.filter(|value| !value.value.is_empty());
        given.into_iter().for_each(|value| _ = record.insert(pair(file, key, &value)));
    }
    record
}

fn topology(file: &str, name: &Pair, entry: Entry, names: &mut HostCounter) -> Result<NamedTopology> {
    let of_kind = |kind| NamedTopology { kind, ..NamedTopology::default() };
    let mut kinds = Vec::new();
    if let Some(switches) = entry.tree.and_then(|tree| tree.switches).filter(|all| !all.is_empty()) {
        let line = |SwitchEntry { switch, children, nodes }| {
            record(file, [("SwitchName", Some(switch)), ("Switches", children), ("Nodes", nodes)])
        };
        kinds.push(NamedTopology::tree(&switches.into_iter().map(line).collect::<Vec<_>>(), names)?);
    }
    if let Some(Blocks { block_sizes, blocks: Some(blocks) }) = entry.block {
        let join = |all: Spanned<String>, next: Spanned<String>| Spanned {
            value: all.value + "," + &next.value,
            ..all
        };
        let sizes = record(file, [("BlockSizes", block_sizes.into_iter().flatten().reduce(join))]);
        let line = |BlockEntry { block, nodes }| record(file, [("BlockName", Some(block)), ("Nodes", nodes)]);
        let records: Vec<_> = blocks.into_iter().map(line).chain([sizes]).collect();
        kinds.extend(Some(NamedTopology::blocks(&records, names)?).filter(|all| !all.units.is_empty()));
    }
    for (members, plugin) in [(entry.ring, "topology/ring"), (entry.torus3d, "topology/torus3d")] {
        kinds.extend(
            members.filter(|all| !all.is_empty()).map(|_| of_kind(TopologyKind::Unsupported(plugin))),
        );
    }
    let is_flat = entry.flat.as_ref().map(|flat| match flat {
        Flat::Flag(is_flat) => *is_flat,
        Flat::Options(options) => !options.is_empty(),
    });
    kinds.extend((is_flat == Some(true)).then(|| of_kind(TopologyKind::Flat)));
    if kinds.len() > 1 {
        return Err(name.error("it is of more than one kind").hint("keep one of flat, tree and block"));
    }
    Ok(kinds.pop().unwrap_or_else(|| of_kind(TopologyKind::UNKNOWN)))
}
