//! Reads the lines that define nodes, node sets and partitions.

use rustc_hash::FxHashMap;

use super::diagnostics::Diagnostics;
use super::hosts::{HostCounter, each_host};
use super::limits::{MAX_GROUPS, MAX_NODE_BYTES, MAX_NODES};
use super::line::Pair;
use super::pair_set::PairSet;
use super::{keys, node, partition};
use crate::hostlist;
use crate::model::{Node, NodeId, NodeSet, NodeState, Outage, Partition};
use crate::problem::{Problem, Result};
use crate::slurm::spelling::{closest, did_you_mean};
use crate::slurm::units::quoted;

/// The nodes and partitions of a conf.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    pub nodes: Vec<Node>,
    pub partitions: Vec<Partition>,
    pub open_partitions: Vec<OpenPartition>,
    /// Some node has `RestrictedCoresPerGPU`.
    pub restricts_cores: bool,
}

/// A partition that dynamic nodes join, through `ALL` or the features of its node sets.
#[derive(Clone, Debug, Default)]
pub struct OpenPartition {
    pub name: String,
    takes_all: bool,
    features: Vec<String>,
}

impl OpenPartition {
    pub fn takes(&self, node: &Node) -> bool {
        self.takes_all || node.features.iter().any(|feature| self.features.contains(feature))
    }
}

/// Creates nodes as their lines arrive. Lines that refer to nodes wait for `finish`, as they may come
/// first.
#[derive(Default)]
pub struct DefinitionReader {
    definitions: Definitions,
    ids: FxHashMap<String, NodeId>,
    by_feature: FxHashMap<String, NodeSet>,
    node_defaults: PairSet,
    partition_defaults: PairSet,
    node_sets: Vec<PairSet>,
    down_nodes: Vec<PairSet>,
    partitions: Vec<PairSet>,
    names: HostCounter,
    bytes: usize,
    ignores_unknown_names: bool,
}

/// The nodes of each `NodeSet` line.
type NamedSets<'a> = FxHashMap<&'a str, NodeSet>;

fn open_partition(record: &PairSet, sets: &FxHashMap<&str, &PairSet>) -> OpenPartition {
    let lists_all =
        |record: &PairSet| record.value("Nodes").is_some_and(|all| all.eq_ignore_ascii_case("ALL"));
    let name = record.pairs()[0].value().into();
    let mut open = OpenPartition { name, takes_all: lists_all(record), features: Vec::new() };
    let mut add_set = |name: &str| {
        let Some(set) = sets.get(name) else { return };
        open.takes_all |= lists_all(set);
        open.features.extend(set.value("Feature").map(str::to_owned));
    };
    // The list was checked when its nodes were resolved.
    let _ = record.get("Nodes").filter(|_| !sets.is_empty()).map(|list| each_host(list, &mut add_set));
    open
}

impl DefinitionReader {
    pub fn takes(first: &Pair) -> bool {
        ["NodeName", "PartitionName", "NodeSet", "DownNodes", "FrontendName"].iter().any(|key| first.is(key))
    }

    pub fn add(&mut self, pairs: Vec<Pair>, diagnostics: &mut Diagnostics) -> Result<()> {
        let first = pairs[0].clone();
        let is_default = first.value().eq_ignore_ascii_case("DEFAULT");
        let read = |keys| PairSet::of_line(pairs, keys, diagnostics);
        let (list, record) = match first.key().to_ascii_lowercase().as_str() {
            "nodename" => {
                let record = read(&keys::NODE)?.inherit(&self.node_defaults);
                if !is_default {
                    return self.add_nodes(&first, &record, diagnostics);
                }
                self.node_defaults = record;
                return Ok(());
            }
            "partitionname" if is_default => {
                self.partition_defaults = read(&keys::PARTITION)?.inherit(&self.partition_defaults);
                partition::NOT_INHERITED.iter().for_each(|key| self.partition_defaults.remove(key));
                return Ok(());
            }
            "partitionname" => {
                (&mut self.partitions, read(&keys::PARTITION)?.inherit(&self.partition_defaults))
            }
            "nodeset" => (&mut self.node_sets, read(&keys::NODE_SET)?),
            "downnodes" => (&mut self.down_nodes, read(&keys::DOWN_NODES)?),
            _ => return Ok(()),
        };
        if list.len() == MAX_GROUPS {
            return Err(first.error(format!("there are more than {MAX_GROUPS} such lines")));
        }
        list.push(record);
        Ok(())
    }

    fn add_nodes(&mut self, names: &Pair, record: &PairSet, diagnostics: &mut Diagnostics) -> Result<()> {
        if names.value().eq_ignore_ascii_case("ALL") {
            return Err(names.error("ALL stands for every node, so no node may have that name"));
        }
        let (first, count) = (self.definitions.nodes.len(), self.names.add_list(names)? as usize);
        if first + count > MAX_NODES {
            return Err(names.error(format!("the conf has more than {MAX_NODES} nodes")));
        }
        let template = node::read_node(record, diagnostics)?;
        self.check_memory(names, record, count)?;
        self.definitions.restricts_cores |=
            record.number("RestrictedCoresPerGPU")?.is_some_and(|cores| cores > 0);
        let mut repeated = None;
        each_host(names, |name| {
            if self.ids.contains_key(name) {
                repeated.get_or_insert_with(|| quoted(name));
            } else {
                self.ids.insert(name.to_owned(), self.definitions.nodes.len() as NodeId);
                self.definitions.nodes.push(Node { name: name.to_owned(), ..template.clone() });
            }
        })?;
        for feature in template.features {
            let added = first as NodeId..self.definitions.nodes.len() as NodeId;
            self.by_feature.entry(feature).or_default().insert_range(added);
        }
        repeated.map_or(Ok(()), |name| Err(names.error(format!("the node {name} is defined twice"))))
    }

    /// Refuses a line whose nodes would take too much memory, before they are made.
    fn check_memory(&mut self, names: &Pair, record: &PairSet, count: usize) -> Result<()> {
        const EACH_ITEM: usize = 64;
        let lists = ["Features", "Feature", "Gres", "CpuSpecList", "Topology"]
            .iter()
            .filter_map(|key| record.get(key));
        let items: usize = lists.map(|list| list.value().len() + list.items().count() * EACH_ITEM).sum();
        let name = names.value().len().min(hostlist::MAX_NAME);
        // The index of features costs as much as a few more nodes.
        self.bytes = self.bytes.saturating_add((count + 3).saturating_mul(items) + count * 2 * name);
        let cause =
            || format!("the nodes' names, features and GRES need more than {} MiB", MAX_NODE_BYTES >> 20);
        if self.bytes <= MAX_NODE_BYTES { Ok(()) } else { Err(names.error(cause())) }
    }

    pub fn finish(mut self, diagnostics: &mut Diagnostics) -> Definitions {
        // After an error, a name may be unknown only because the line that defines it was refused.
        self.ignores_unknown_names = diagnostics.has_errors();
        let node_sets = std::mem::take(&mut self.node_sets);
        let mut sets = NamedSets::default();
        for record in &node_sets {
            let nodes = diagnostics.ok_or_report(self.node_set(record)).unwrap_or_default();
            *sets.entry(record.pairs()[0].value()).or_default() |= nodes;
        }
        for record in std::mem::take(&mut self.down_nodes) {
            diagnostics.ok_or_report(self.mark_down(&record));
        }
        let set_lines = node_sets.iter().map(|record| (record.pairs()[0].value(), record)).collect();
        for record in std::mem::take(&mut self.partitions) {
            let outcome = self.add_partition(&record, &sets, diagnostics);
            if diagnostics.ok_or_report(outcome).is_some() && !diagnostics.has_errors() {
                self.definitions.open_partitions.push(open_partition(&record, &set_lines));
            }
        }
        self.definitions
    }

    fn node_set(&mut self, record: &PairSet) -> Result<NodeSet> {
        let mut nodes = self.resolve(record.get("Nodes"), &NamedSets::default())?;
        if let Some(feature) = record.get("Feature") {
            nodes |= self.by_feature.get(feature.value()).cloned().unwrap_or_default();
            self.names.add_set(nodes.len(), feature)?;
        }
        Ok(nodes)
    }

    fn mark_down(&mut self, record: &PairSet) -> Result<()> {
        let down = NodeState { outage: Some(Outage::Down), ..NodeState::default() };
        let state = record.read("State", node::state)?.unwrap_or(down);
        for id in self.resolve(record.get("DownNodes"), &NamedSets::default())? {
            self.definitions.nodes[id as usize].state = state;
        }
        Ok(())
    }

    fn add_partition(
        &mut self,
        record: &PairSet,
        sets: &NamedSets,
        diagnostics: &mut Diagnostics,
    ) -> Result<()> {
        let name = &record.pairs()[0];
        if self.definitions.partitions.iter().any(|earlier| earlier.name == name.value()) {
            return Err(name.error(format!("the partition {} is defined twice", quoted(name.value()))));
        }
        // Lists that come from a DEFAULT line are copied for each partition.
        self.names.add(record.pairs().iter().map(|pair| pair.value().len() as u64).sum(), name)?;
        let nodes = diagnostics.ok_or_report(self.resolve(record.get("Nodes"), sets)).unwrap_or_default();
        let partition = partition::build(name.value(), nodes, record, diagnostics)?;
        let mut earlier = self.definitions.partitions.iter_mut().filter(|_| partition.is_default);
        if let Some(earlier) = earlier.find(|earlier| earlier.is_default) {
            earlier.is_default = false;
            let cause = format!("this partition replaces {} as the default", quoted(&earlier.name));
            diagnostics.advise(name.warning(name.value(), cause).hint("keep one Default=YES"));
        }
        self.definitions.partitions.push(partition);
        Ok(())
    }

    /// Returns the nodes of a list of hosts and node sets, or of `ALL`.
    fn resolve(&mut self, list: Option<&Pair>, sets: &NamedSets) -> Result<NodeSet> {
        let mut nodes = NodeSet::new();
        let Some(list) = list else { return Ok(nodes) };
        if list.value().eq_ignore_ascii_case("ALL") {
            self.names.add_set(self.definitions.nodes.len() as u64, list)?;
            nodes.insert_range(0..self.definitions.nodes.len() as NodeId);
            return Ok(nodes);
        }
        self.names.add_list(list)?;
        let (mut named, mut unknown) = (Vec::new(), Vec::new());
        each_host(list, |name| match (self.ids.get(name), sets.get(name)) {
            (Some(&id), _) => _ = nodes.insert(id),
            (None, Some(set)) => named.push(set),
            (None, None) if unknown.len() < 1000 => unknown.push(name.to_owned()),
            (None, None) => {}
        })?;
        for set in named {
            self.names.add_set(set.len(), list)?;
            nodes |= set;
        }
        if unknown.is_empty() || self.ignores_unknown_names {
            return Ok(nodes);
        }
        Err(self.undefined(list, &unknown, sets))
    }

    fn undefined(&self, list: &Pair, unknown: &[String], sets: &NamedSets) -> Problem {
        let names = hostlist::fold(unknown.iter().map(String::as_str));
        let error = list.error(format!("no NodeName or NodeSet line defines {}", quoted(&names)));
        let known = self.definitions.nodes.iter().take(1000).map(|node| node.name.as_str());
        // A numbered name is more likely a range that is too long than a typing error.
        let is_numbered = unknown[0].ends_with(|last: char| last.is_ascii_digit());
        match closest(&unknown[0], known.chain(sets.keys().copied())).filter(|_| !is_numbered) {
            Some(meant) => error.hint(did_you_mean(meant)),
            None => error.hint("define them, or take them off this list"),
        }
    }
}
