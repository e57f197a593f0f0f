//! The real controller, through Slurm's own commands.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use super::controller::{Command, Controller, Fault, Sight};
use crate::model::{Cluster, Component, Job, Resources, Seconds, Time, Topology};
use crate::problem::{Problem, Result};
use crate::slurm::client::{Client, CommandError, Failure};
use crate::slurm::conf::Conf;
use crate::slurm::snapshot::{self, Query, Reply};
use crate::slurm::{self, Loaded, wall_clock};

const TIMEOUT: Duration = Duration::from_secs(60);
/// How long the configuration, the partitions and the accounting tables are trusted.
const SLOW_FACTS_LAST: Seconds = 60;
/// The same when a victim is about to be signalled.
const FRESH_FACTS_LAST: Seconds = 5;
/// Telling many victims one by one would delay the signal for all of them.
const COMMANDS_AT_ONCE: usize = 8;
/// What the commands say when the controller never judged the request.
const NO_ANSWER: [&str; 7] = [
    "unable to contact",
    "unexpected message",
    "timed out",
    "zero bytes",
    "communication",
    "standby",
    "try again",
];

pub struct Slurm {
    pub(super) client: Client,
    conf_file: Option<PathBuf>,
    /// The last conf that could be read. Without one, the controller's own configuration serves.
    conf: Option<Conf>,
    /// The latest answer to each question.
    replies: Vec<Reply>,
    captured_at: Time,
}

impl Slurm {
    pub fn new(named_conf: Option<&Path>) -> Self {
        let (client, conf_file) = (Client { timeout: TIMEOUT }, Conf::find(named_conf));
        Self { client, conf_file, conf: None, replies: Vec::new(), captured_at: 0 }
    }

    /// The next look asks everything again.
    pub fn forget(&mut self) {
        self.replies.clear();
    }

    /// Who may be preempted must follow `scontrol reconfigure` without a signal to us, so the conf
    /// is read along with the other slow facts.
    fn capture(&mut self, now: Time) -> Result<()> {
        (self.replies, self.captured_at) = (snapshot::capture(&self.client, true, &mut Vec::new())?, now);
        self.conf = self.conf_file.as_ref().and_then(|path| Conf::read(path).ok()).or(self.conf.take());
        Ok(())
    }

    /// A value of `scontrol show config`, as of the last look.
    pub(super) fn setting(&self, key: &str) -> Option<String> {
        let config = self.replies.iter().find(|reply| reply.name.starts_with("config"))?;
        let text = String::from_utf8_lossy(&config.bytes);
        let mut pairs = text.lines().filter_map(|line| line.split_once('='));
        pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().to_owned())
    }

    /// The names of all reservations, which needs no conf and no job list.
    pub fn reservation_names(&self) -> Result<Vec<String>> {
        let reply = snapshot::ask(&self.client, Query::Reservations)?;
        let text = String::from_utf8_lossy(&reply.bytes);
        let names = text.lines().filter_map(|line| line.strip_prefix("ReservationName=")?.split(' ').next());
        Ok(names.map(str::to_owned).collect())
    }

    fn refresh(&mut self, query: Query) -> Result<()> {
        let reply = snapshot::ask(&self.client, query)?;
        match self.replies.iter_mut().find(|known| known.name == reply.name) {
            Some(known) => *known = reply,
            None => self.replies.push(reply),
        }
        Ok(())
    }

    fn read(&self, now: Time) -> Result<Loaded> {
        let mut loaded = slurm::load_replies(self.conf.clone(), &self.replies, now)?;
        let cluster = &mut loaded.cluster;
        if cluster.jobs_unknown
            || (cluster.jobs.is_empty() && !self.numbers("--states=all", "JobID")?.is_empty())
        {
            return Err(Problem::error("`squeue --json` did not list the jobs"));
        }
        let options = ["DependencyParameters", "SchedulerParameters"].map(|key| self.setting(key));
        if options.iter().flatten().any(|list| list.to_lowercase().contains("kill_invalid_depend")) {
            components(cluster).for_each(|component| component.dies_with_dependency = true);
        }
        Ok(loaded)
    }

    /// A job that ends between the list of nodes and the list of jobs leaves room that nothing
    /// explains, and the planner would repair a sound plan. Only what is still so afterwards counts.
    fn recheck_unexplained(&mut self, cluster: &mut Cluster, now: Time) -> Result<()> {
        self.refresh(Query::Nodes)?;
        let later = self.read(now)?.cluster;
        for (node, again) in cluster.nodes.iter_mut().zip(&later.nodes) {
            if node.name == again.name && again.unexplained == Resources::default() {
                node.unexplained = Resources::default();
            }
        }
        cluster.partial_view = cluster.nodes.iter().any(|node| node.unexplained != Resources::default());
        Ok(())
    }

    /// The JSON of Slurm 22.05 leaves `--switches` out, so the planner cannot honour it.
    fn doubt_switch_limits(&self, cluster: &mut Cluster) -> Result<()> {
        let is_22_05 = self.setting("SLURM_VERSION").is_some_and(|version| version.starts_with("22.05"));
        if !is_22_05 || !matches!(cluster.topology, Topology::Tree(_)) {
            return Ok(());
        }
        let numbers = self.numbers("--states=PENDING", "JobID,ReqSwitch")?;
        let limited = BTreeSet::from_iter(numbers.chunks_exact(2).filter(|row| row[1] > 0).map(|row| row[0]));
        for component in components(cluster).filter(|component| limited.contains(&component.number)) {
            component.unmodelled.push("--switches on Slurm 22.05".to_owned());
        }
        Ok(())
    }

    /// Columns of numbers, which no job's owner can write text to.
    fn numbers(&self, filter: &str, columns: &str) -> Result<Vec<u32>> {
        let output = self.client.run("squeue", &["-a", "-h", filter, "-O", columns])?;
        Ok(String::from_utf8_lossy(&output).split_whitespace().filter_map(|word| word.parse().ok()).collect())
    }
}

fn components(cluster: &mut Cluster) -> impl Iterator<Item = &mut Component> {
    cluster.jobs.iter_mut().flat_map(|job| &mut job.components)
}

impl Controller for Slurm {
    fn now(&self) -> Time {
        wall_clock()
    }

    fn pending_hetjobs(&mut self) -> Result<BTreeSet<u32>> {
        self.numbers("--states=PENDING", "HetJobID").map(BTreeSet::from_iter)
    }

    fn look(&mut self, fresh: bool) -> Result<Sight> {
        let now = self.now();
        let lifetime = if fresh { FRESH_FACTS_LAST } else { SLOW_FACTS_LAST };
        if self.replies.is_empty() || !(0..lifetime).contains(&(now - self.captured_at)) {
            self.capture(now)?;
        } else {
            [Query::Reservations, Query::Nodes, Query::JobsAsJson]
                .into_iter()
                .try_for_each(|it| self.refresh(it))?;
        }
        let Loaded { mut cluster, zone, .. } = self.read(now).inspect_err(|_| self.forget())?;
        if cluster.partial_view {
            self.recheck_unexplained(&mut cluster, now)?;
        }
        self.doubt_switch_limits(&mut cluster)?;
        Ok(Sight { cluster, now, zone, replies: self.replies.clone() })
    }

    fn jobs(&mut self) -> Result<Vec<Job>> {
        self.refresh(Query::JobsAsJson)?;
        Ok(self.read(self.now())?.cluster.jobs.raw)
    }

    fn execute(&mut self, command: &Command) -> std::result::Result<(), Fault> {
        let width = if matches!(command, Command::Together(_)) { COMMANDS_AT_ONCE } else { 1 };
        let (client, mut outcome) = (self.client, Ok(()));
        for lines in command.lines().chunks(width) {
            for result in run_side_by_side(client, lines) {
                match result.map_err(fault) {
                    Err(Fault::NoAnswer(problem)) => return Err(Fault::NoAnswer(problem)),
                    // One job that has just ended must not spare the others.
                    result => outcome = outcome.and(result.map(drop)),
                }
            }
        }
        outcome
    }
}

fn run_side_by_side(
    client: Client,
    lines: &[Vec<String>],
) -> Vec<std::result::Result<Vec<u8>, CommandError>> {
    thread::scope(|scope| {
        let running: Vec<_> =
            lines.iter().map(|line| scope.spawn(move || client.run(&line[0], &line[1..]))).collect();
        running
            .into_iter()
            .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

pub(super) fn fault(error: CommandError) -> Fault {
    match &error.failure {
        Failure::Refused(words) if !NO_ANSWER.iter().any(|sign| words.to_lowercase().contains(sign)) => {
            Fault::Refused(error.to_string())
        }
        _ => Fault::NoAnswer(error.into()),
    }
}
