//! tests/fixtures/requests holds one queue of Slurm 22.05 in every layout. Each job is named for
//! the sbatch options that made it.

mod fields;
mod forms;
mod hostile;
mod jobs;
mod partial;
mod releases;
mod scenarios;

use std::path::Path;

use super::{InputDocument, RawSnapshot, Reply, TimeSources, read_file, read_paths};
use crate::hostlist;
use crate::model::{Cluster, Component, Job, Time};
use crate::problem::{Problem, Result};
use crate::slurm::key_value::PrintedPairs;
use crate::slurm::zone::Zone;

const NOW: Time = 1_767_225_600;

/// The result of reading some files.
#[derive(Debug)]
struct ReadSnapshot {
    cluster: Cluster,
    taken: Time,
    warnings: Vec<Problem>,
}

fn try_read(files: &[&str]) -> Result<ReadSnapshot> {
    let reply = |(text, number): (&&str, u32)| Reply::new(format!("file{number}"), *text);
    read_replies(&files.iter().zip(1..).map(reply).collect::<Vec<_>>())
}

fn read_replies(replies: &[Reply]) -> Result<ReadSnapshot> {
    let documents: Vec<_> = replies.iter().map(InputDocument::new).collect();
    let (mut snapshot, mut warnings) = (RawSnapshot::default(), Vec::new());
    documents.iter().try_for_each(|document| snapshot.add(document, &mut warnings))?;
    let mut conf = snapshot.printed_conf()?;
    snapshot.apply_settings(&mut conf)?;
    let (stated, zone) = snapshot.recorded()?;
    let times = TimeSources { zone: zone.unwrap_or(Zone::Utc), stated, nearby: None, wall_clock: NOW };
    let (cluster, taken) = snapshot.assemble(conf.as_ref(), &times, &mut warnings)?;
    Ok(ReadSnapshot { cluster, taken, warnings })
}

#[track_caller]
fn read(files: &[&str]) -> Cluster {
    try_read(files).unwrap().cluster
}

#[track_caller]
fn refusal(files: &[&str]) -> String {
    try_read(files).unwrap_err().to_string()
}

fn fixture_reply(path: &str) -> Reply {
    read_file(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)).unwrap()
}

fn fixture(path: &str) -> String {
    crate::input::decode(&fixture_reply(path).bytes).into_owned()
}

/// The lab's cluster, with the job list in one of its forms.
fn lab(jobs: &str) -> Cluster {
    let names = [jobs, "nodes.txt.gz", "partitions.txt", "qos.txt", "reservations.txt", "licenses.txt"];
    read_replies(&names.map(|name| fixture_reply(&format!("requests/{name}")))).unwrap().cluster
}

/// The latest job of that name.
#[track_caller]
fn named<'a>(cluster: &'a Cluster, name: &str) -> &'a Job {
    cluster.jobs.iter().filter(|job| job.name == name).max_by_key(|job| job.leader().number).unwrap()
}

#[track_caller]
fn record(cluster: &Cluster, number: u32) -> &Component {
    cluster.jobs.iter().flat_map(|job| &job.components).find(|component| component.number == number).unwrap()
}

/// Each share as `nodes cpus/MiB/GPUs`.
fn held(cluster: &Cluster, component: &Component) -> Vec<String> {
    let shares = component.run.iter().flat_map(|run| &run.allocation);
    let described = shares.map(|share| {
        let (nodes, each) = (hostlist::fold(cluster.node_names(&share.nodes)), &share.each);
        format!("{nodes} {}/{}/{}", each.cpus, each.memory_mb, each.gpus())
    });
    described.collect()
}

#[track_caller]
fn assert_noted(cluster: &Cluster, words: &str) {
    let notes = &cluster.notes;
    assert!(notes.iter().any(|note| note.contains(words)), "{words:?} is not in {notes:#?}");
}

/// A job as `scontrol show job` prints it, with some fields changed or added at the end.
fn printed(id: u32, changes: &[(&str, &str)]) -> String {
    let mut text = format!(
        "JobId={id} JobName=wrap
   UserId=user1(1001) GroupId=lab(1000) MCS_label=N/A
   Priority=100 Nice=0 Account=lab QOS=low
   JobState=PENDING Reason=None Dependency=(null)
   Requeue=1 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0
   RunTime=00:00:00 TimeLimit=01:00:00 TimeMin=N/A
   SubmitTime=2026-01-01T00:00:00 EligibleTime=2026-01-01T00:00:00
   StartTime=Unknown EndTime=Unknown Deadline=N/A
   Partition=all AllocNode:Sid=localhost:0
   ReqNodeList=(null) ExcNodeList=(null)
   NodeList=
   NumNodes=1 NumCPUs=1 NumTasks=1 CPUs/Task=1 ReqB:S:C:T=0:0:*:*
   ReqTRES=cpu=1
   AllocTRES=(null)
   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*
   MinCPUsNode=1 MinMemoryCPU=1000M MinTmpDiskNode=0
   Features=(null) DelayBoot=00:00:00
   OverSubscribe=OK Contiguous=0 Licenses=(null) Network=(null)
   Command=(null)
   WorkDir=/lab/work
   Comment=(null)
   StdErr=/dev/null
   StdIn=/dev/null
   StdOut=/dev/null
"
    );
    for (key, value) in changes {
        match text.find(&format!(" {key}=")).map(|at| at + key.len() + 2) {
            Some(start) => text.replace_range(start..start + text[start..].find([' ', '\n']).unwrap(), value),
            None => text += &format!("   {key}={value}\n"),
        }
    }
    text + "\n"
}

/// A running job as scontrol prints it. `changes` is `Key=Value` words.
fn printed_running(id: u32, changes: &str) -> String {
    let changes: Vec<_> = [("JobState", "RUNNING")].into_iter().chain(PrintedPairs(changes)).collect();
    printed(id, &changes)
}

/// The same job as `scontrol -o` prints it.
fn one_line(id: u32, changes: &[(&str, &str)]) -> String {
    printed(id, changes).replace("\n   ", " ").replace("\n\n", "\n")
}
