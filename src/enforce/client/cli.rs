//! Reads a live cluster through Slurm's command-line tools.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::execute::execute;
use super::interface::{ClusterSnapshot, ExecError, Freshness, SlurmClient};
use super::will_run::will_run;
use crate::enforce::command::{Command, Verdict, WillRun};
use crate::input::decode;
use crate::model::{Cluster, Component, Job, Resources, Seconds, Time, Topology};
use crate::problem::{Problem, Result};
use crate::slurm::client::Client;
use crate::slurm::conf::Conf;
use crate::slurm::snapshot::{self, Query, Reply};
use crate::slurm::{self, Loaded, key_value, wall_clock};

/// The client that runs scontrol, squeue and scancel. It caches the replies that seldom change.
pub struct CliClient {
    pub(super) client: Client,
    conf_file: Option<PathBuf>,
    /// The last conf that could be read. Without one, the controller's own configuration is used.
    conf: Option<Conf>,
    /// The latest reply to each query.
    replies: Vec<Reply>,
    captured_at: Time,
}

impl CliClient {
    pub fn new(named_conf: Option<&Path>) -> Self {
        let (client, conf_file) = (Client::default(), Conf::find(named_conf));
        Self { client, conf_file, conf: None, replies: Vec::new(), captured_at: 0 }
    }

    /// Makes the next fetch repeat every query.
    pub fn clear_cache(&mut self) {
        self.replies.clear();
    }

    /// Repeats every query and rereads the conf. The preemption rules thus follow `scontrol reconfigure`
    /// without a SIGHUP to the enforcer.
    fn capture(&mut self, now: Time) -> Result<()> {
        (self.replies, self.captured_at) = (snapshot::capture(&self.client, true, &mut Vec::new())?, now);
        self.conf = self.conf_file.as_ref().and_then(|path| Conf::read(path).ok()).or(self.conf.take());
        Ok(())
    }

    /// A value of `scontrol show config`, as of the last fetch.
    pub(super) fn setting(&self, key: &str) -> Option<String> {
        let config = self.replies.iter().find(|reply| reply.name.starts_with("config"))?;
        key_value::values(&decode(&config.bytes), key).next().map(str::to_owned)
    }

    /// The names of all reservations, which needs no conf and no job list.
    pub fn reservation_names(&self) -> Result<Vec<String>> {
        let reply = snapshot::ask(&self.client, Query::Reservations)?;
        let text = decode(&reply.bytes);
        let names = key_value::values(&text, "ReservationName").filter_map(|line| line.split(' ').next());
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

    /// Reads the nodes again, and keeps only the unexplained usage that persists. A job that ends between
    /// the node query and the job query would otherwise make the planner repair a sound plan.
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

    /// Marks jobs with `--switches` as unmodelled on Slurm 22.05, whose JSON leaves the option out.
    fn mark_switch_limits(&self, cluster: &mut Cluster) -> Result<()> {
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

    /// Asks squeue for numeric columns, in which no job's owner can place text.
    fn numbers(&self, filter: &str, columns: &str) -> Result<Vec<u32>> {
        let output = self.client.run("squeue", &["-a", "-h", filter, "-O", columns])?;
        Ok(decode(&output).split_whitespace().filter_map(|word| word.parse().ok()).collect())
    }
}

fn components(cluster: &mut Cluster) -> impl Iterator<Item = &mut Component> {
    cluster.jobs.iter_mut().flat_map(|job| &mut job.components)
}

impl SlurmClient for CliClient {
    fn now(&self) -> Time {
        wall_clock()
    }

    fn pending_hetjobs(&mut self) -> Result<BTreeSet<u32>> {
        self.numbers("--states=PENDING", "HetJobID").map(BTreeSet::from_iter)
    }

    fn fetch(&mut self, freshness: Freshness) -> Result<ClusterSnapshot> {
        let now = self.now();
        if self.replies.is_empty() || !(0..freshness as Seconds).contains(&(now - self.captured_at)) {
            self.capture(now)?;
        } else {
            for query in [Query::Reservations, Query::Nodes, Query::JobsAsJson] {
                self.refresh(query)?;
            }
        }
        let Loaded { mut cluster, zone, .. } = self.read(now).inspect_err(|_| self.clear_cache())?;
        if cluster.partial_view {
            self.recheck_unexplained(&mut cluster, now)?;
        }
        self.mark_switch_limits(&mut cluster)?;
        Ok(ClusterSnapshot { cluster, now, zone, replies: self.replies.clone() })
    }

    fn jobs(&mut self) -> Result<Vec<Job>> {
        self.refresh(Query::JobsAsJson)?;
        Ok(self.read(self.now())?.cluster.jobs.raw)
    }

    fn will_run(&mut self, test: &WillRun) -> Result<Verdict> {
        will_run(self.client, test)
    }

    fn execute(&mut self, command: &Command) -> std::result::Result<(), ExecError> {
        execute(self.client, command)
    }
}
