//! The limits of size and nesting, which hetplan-slurm(7) states.

/// The size of a conf with all that it includes.
pub const MAX_BYTES: u64 = 64 << 20;
pub const MAX_FILES: usize = 10_000;
pub const MAX_INCLUDE_DEPTH: usize = 16;
/// The bytes in a line, after its continuations are joined.
pub const MAX_LINE: usize = 1 << 20;
/// The pairs on one line.
pub const MAX_PAIRS: usize = 100;
/// The keys in hetplan.conf.
pub const MAX_OWN_KEYS: usize = 1000;
pub const MAX_NODES: usize = 500_000;
/// The names, features and GRES of all nodes, as they are held in memory.
pub const MAX_NODE_BYTES: usize = 256 << 20;
/// The partitions, the node sets and the `DownNodes` lines, each counted apart.
pub const MAX_GROUPS: usize = 10_000;
/// The switches or blocks in topology.conf.
pub const MAX_SWITCHES: usize = 100_000;
/// The size of topology.yaml, its topologies, its nesting and its aliases.
pub const MAX_YAML_BYTES: u64 = 16 << 20;
pub const MAX_TOPOLOGIES: usize = 1000;
pub const MAX_YAML_DEPTH: usize = 16;
pub const MAX_YAML_ALIASES: usize = 1000;
/// The names in all host lists of a conf together.
pub const MAX_NAMES: u64 = 10_000_000;
