//! The limits of size and nesting, which hetplan-slurm(7) states.

/// A conf with all that it includes.
pub const MAX_BYTES: u64 = 64 << 20;
pub const MAX_FILES: usize = 10_000;
pub const MAX_INCLUDE_DEPTH: usize = 16;
/// After continuations are joined.
pub const MAX_LINE: usize = 1 << 20;
/// On one line.
pub const MAX_PAIRS: usize = 100;
/// In hetplan.conf.
pub const MAX_OWN_KEYS: usize = 1000;
pub const MAX_NODES: usize = 500_000;
/// The names, features and GRES of all nodes, as they are held in memory.
pub const MAX_NODE_BYTES: usize = 256 << 20;
/// Of each kind: partitions, node sets and `DownNodes` lines.
pub const MAX_GROUPS: usize = 10_000;
/// Of switches, or of blocks.
pub const MAX_SWITCHES: usize = 100_000;
/// In all the host lists of a conf together.
pub const MAX_NAMES: u64 = 10_000_000;
