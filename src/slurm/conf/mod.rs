//! Reads slurm.conf, with the hetplan.conf and topology.conf or topology.yaml beside it.
//!
//! `files` and `line` turn files into `Key=value` pairs. `definitions` takes the lines of nodes and
//! partitions, and `parameters` the rest, which `settings` interprets. `config` joins the results.
//! A new key goes into `keys`, and into the module that reads it or into `unsupported`.

mod advice;
mod backfill;
mod config;
mod definitions;
mod diagnostics;
mod files;
mod hosts;
mod keys;
mod limits;
mod line;
mod location;
mod node;
mod options;
mod pair_set;
mod parameters;
mod partition;
mod select;
mod settings;
#[cfg(test)]
mod tests;
mod topology;
mod topology_units;
mod topology_yaml;
mod unsupported;

pub use config::Conf;
pub use definitions::OpenPartition;
pub use keys::PARTITION as PARTITION_KEYS;
pub use location::ConfFiles;
pub use partition::partition;
pub use topology::Topologies;
pub use topology_units::{DEFAULT_TOPOLOGY, TopologyKind, Unit, Units, set_topologies};
pub use topology_yaml::read_yaml as read_topology_yaml;
