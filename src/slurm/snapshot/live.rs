//! Runs the commands that describe a live cluster.

use std::{io, panic, thread};

use super::accounting;
use super::collection::RawSnapshot;
use super::document::{InputDocument, Reply};
use crate::input::decode;
use crate::problem::{Level, Problem, Result};
use crate::slurm::client::{Client, CommandError, Failure};
use crate::slurm::key_value;
use crate::slurm::release::{self, Release};

/// sacctmgr's default columns leave out ParentName, which the tree of accounts needs.
const ASSOCIATION_COLUMNS: &str = "format=Cluster,Account,User,Partition,ParentName,QOS,GrpJobs,GrpTRES,MaxJobs,\
    MaxTRES,MaxTRESPerNode,MaxWall,GrpWall,GrpTRESMins,GrpTRESRunMins,MaxTRESMins";

/// One command whose output is part of a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    Config,
    Partitions,
    Reservations,
    Licenses,
    Topology,
    /// Every topology of topology.yaml, from 25.05 on.
    Topologies,
    Qos,
    Associations,
    /// What each QOS and association has used of `GrpTRESMins` and the like.
    Usage,
    Nodes,
    /// Quick, but a job's owner can forge it. `queue` reads the jobs in a form that nobody can.
    JobsAsText,
}

impl Query {
    /// Returns the name to save the output under, the program and its arguments.
    fn command(self) -> (&'static str, &'static str, &'static [&'static str]) {
        match self {
            Self::Config => ("config.txt", "scontrol", &["show", "config"]),
            Self::Partitions => ("partitions.txt", "scontrol", &["-a", "show", "partition"]),
            Self::Reservations => ("reservations.txt", "scontrol", &["show", "reservation"]),
            Self::Licenses => ("licenses.txt", "scontrol", &["show", "licenses"]),
            Self::Topology => ("topology.txt", "scontrol", &["show", "topology"]),
            Self::Topologies => ("topology.yaml", "scontrol", &["show", "topoconf"]),
            Self::Qos => ("qos.txt", "sacctmgr", &["-P", "show", "qos"]),
            Self::Associations => {
                ("associations.txt", "sacctmgr", &["-P", "show", "assoc", ASSOCIATION_COLUMNS])
            }
            Self::Usage => ("usage.txt", "scontrol", &["show", "assoc_mgr", "flags=assoc,qos"]),
            Self::Nodes => ("nodes.txt", "scontrol", &["-a", "-d", "show", "node"]),
            Self::JobsAsText => ("jobs.txt", "scontrol", &["-a", "-d", "show", "job"]),
        }
    }
}

/// Runs one command. Slurm prints a sentence for an empty list, so an empty reply is an error.
pub fn ask(client: &Client, query: Query) -> std::result::Result<Reply, CommandError> {
    let (name, program, arguments) = query.command();
    // Under `fed_display` the commands would show the whole federation.
    let local = (program != "sacctmgr").then_some("--local");
    let arguments = Vec::from_iter(local.into_iter().chain(arguments.iter().copied()));
    let bytes = client.run(program, &arguments)?;
    if bytes.trim_ascii().is_empty() {
        let command = format!("{program} {}", arguments.join(" "));
        return Err(CommandError { command, failure: Failure::Broken("the reply is empty".into()) });
    }
    Ok(Reply::new(name, bytes))
}

fn ask_at_once(client: &Client, queries: &[Query]) -> Vec<std::result::Result<Reply, CommandError>> {
    thread::scope(|scope| {
        let spawn = |&query| (query, thread::Builder::new().spawn_scoped(scope, move || ask(client, query)));
        let join = |(query, thread): (_, io::Result<thread::ScopedJoinHandle<_>>)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
            // A login node may limit the number of threads.
            Err(_) => ask(client, query),
        };
        Vec::from_iter(queries.iter().map(spawn)).into_iter().map(join).collect()
    })
}

/// Runs every command that the cluster's configuration calls for, up to the nodes. The jobs must be read
/// next. When `strict`, a missing table is an error. Otherwise it is a warning.
pub fn capture(client: &Client, strict: bool, warnings: &mut Vec<Problem>) -> Result<Vec<Reply>> {
    let config = ask(client, Query::Config).map_err(unreachable)?;
    let document = InputDocument::new(&config);
    let settings = RawSnapshot::of(&document)?;
    let has = |key, word| settings.setting(key).is_some_and(|value| value.contains(word));
    let (has_accounting, has_tree) =
        (has("AccountingStorageType", "slurmdbd"), has("TopologyPlugin", "tree"));
    let mut replies = vec![config.clone()];
    let tables = [
        (Query::Qos, has_accounting),
        (Query::Associations, has_accounting && has("AccountingStorageEnforce", "associations")),
        (Query::Topology, has_tree || has("TopologyPlugin", "block")),
        (Query::Topologies, settings.setting("SLURM_VERSION").is_some_and(|version| version >= "25.05")),
        (Query::Licenses, true),
        (Query::Partitions, true),
        (Query::Reservations, true),
    ];
    let queries =
        Vec::from_iter(tables.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(query, _)| query));
    for (&query, reply) in queries.iter().zip(ask_at_once(client, &queries)) {
        match reply.map_err(Problem::from) {
            Ok(reply) => replies.push(reply),
            // Without this reply, the topology comes from the conf.
            Err(problem) if strict && query != Query::Topology => return Err(problem),
            Err(problem) => {
                warnings.push(Problem { level: Level::Warning, ..problem }.hint("going on without it"))
            }
        }
    }
    let needs_usage = |reply: &Reply| {
        RawSnapshot::of(&InputDocument::new(reply))
            .and_then(|it| accounting::needs_usage(&it))
            .unwrap_or(false)
    };
    if has("AccountingStorageEnforce", "limits") && replies.iter().any(needs_usage) {
        // Without this reply, only the jobs under such a limit are declined.
        match ask(client, Query::Usage).map_err(Problem::from) {
            Ok(reply) => replies.push(reply),
            Err(problem) => {
                warnings.push(Problem { level: Level::Warning, ..problem }.hint("going on without it"))
            }
        }
    }
    replies.push(ask(client, Query::Nodes)?);
    Ok(replies)
}

/// The controller's release, from the replies of `capture`.
pub fn release_in(replies: &[Reply]) -> Option<Release> {
    key_value::values(&decode(&replies.first()?.bytes), "SLURM_VERSION").find_map(release::parse)
}

/// Fails unless every reply is recognised and none is cut off.
pub fn check_whole(replies: &[Reply]) -> Result<()> {
    replies.iter().try_for_each(|reply| RawSnapshot::of(&InputDocument::new(reply)).map(drop))
}

fn unreachable(error: CommandError) -> Problem {
    let hint = match error.failure {
        Failure::NotInstalled => "run this where Slurm's commands are",
        _ => "check the controller with scontrol ping",
    };
    Problem::from(error).hint(format!("{hint}, or name a saved snapshot with --snapshot"))
}
