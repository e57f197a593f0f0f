//! The commands that describe a live cluster.

use super::Reply;
use crate::problem::{Problem, Result};
use crate::slurm::client::{Client, CommandError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    Config,
    Partitions,
    Reservations,
    Licences,
    Topology,
    Qos,
    Associations,
    Nodes,
    /// The only form of the job list that a job's owner cannot forge.
    JobsAsJson,
    JobsAsText,
}

impl Query {
    /// The file name, the program and its arguments.
    fn command(self) -> (&'static str, &'static str, &'static [&'static str]) {
        match self {
            Self::Config => ("config.txt", "scontrol", &["show", "config"]),
            Self::Partitions => ("partitions.txt", "scontrol", &["-a", "show", "partition"]),
            Self::Reservations => ("reservations.txt", "scontrol", &["show", "reservation"]),
            Self::Licences => ("licenses.txt", "scontrol", &["show", "licenses"]),
            Self::Topology => ("topology.txt", "scontrol", &["show", "topology"]),
            Self::Qos => ("qos.txt", "sacctmgr", &["-P", "show", "qos"]),
            Self::Associations => ("associations.txt", "sacctmgr", &["-P", "show", "assoc"]),
            Self::Nodes => ("nodes.txt", "scontrol", &["-a", "-d", "show", "node"]),
            Self::JobsAsJson => ("jobs.json", "squeue", &["-a", "--states=all", "--json"]),
            Self::JobsAsText => ("jobs.txt", "scontrol", &["-a", "-d", "show", "job"]),
        }
    }
}

/// Runs one command.
pub fn ask(client: &Client, query: Query) -> std::result::Result<Reply, CommandError> {
    let (name, program, arguments) = query.command();
    Ok(Reply { name: name.into(), bytes: client.run(program, arguments)? })
}

/// Asks all that the cluster's configuration makes worth asking, the jobs last. With `only_json`,
/// a cluster that cannot list its jobs as JSON is an error.
pub fn capture(client: &Client, only_json: bool, _warnings: &mut Vec<Problem>) -> Result<Vec<Reply>> {
    let jobs = if only_json { Query::JobsAsJson } else { Query::JobsAsText };
    let queries = [Query::Config, Query::Partitions, Query::Reservations, Query::Qos, Query::Nodes, jobs];
    queries.into_iter().map(|query| Ok(ask(client, query)?)).collect()
}
