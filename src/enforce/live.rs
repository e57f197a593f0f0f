//! The real controller, through Slurm's own commands.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::controller::{Blow, Command, Controller, Fault, Fields, Sight};
use crate::hostlist;
use crate::model::{Cluster, Job, Resources, Seconds, Time};
use crate::problem::{Problem, Result};
use crate::slurm::client::{Client, CommandError, Failure};
use crate::slurm::conf::Conf;
use crate::slurm::snapshot::{self, Query, Reply};
use crate::slurm::{self, Loaded, Zone, wall_clock};

const TIMEOUT: Duration = Duration::from_secs(60);
/// How long the configuration, the partitions and the accounting tables are trusted.
const SLOW_FACTS_LAST: Seconds = 60;
/// Keeps a command far below the kernel's limit on arguments.
const JOBS_PER_COMMAND: usize = 1000;
const FENCE_FLAGS: &str = "Flags=IGNORE_JOBS,OVERLAP";
const PIN_FLAGS: &str = "Flags=IGNORE_JOBS,OVERLAP,PURGE_COMP=00:01:00,NO_HOLD_JOBS_AFTER_END";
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
            || (cluster.jobs.is_empty() && !self.job_ids(&["--states=all"], "JobID")?.is_empty())
        {
            return Err(Problem::error("`squeue --json` did not list the jobs"));
        }
        let options = ["DependencyParameters", "SchedulerParameters"].map(|key| self.setting(key));
        if options.iter().flatten().any(|list| list.to_lowercase().contains("kill_invalid_depend")) {
            cluster
                .jobs
                .iter_mut()
                .flat_map(|job| &mut job.components)
                .for_each(|it| it.dies_with_dependency = true);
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

    /// A column of numbers, which no job's owner can write to.
    fn job_ids(&self, filter: &[&str], column: &str) -> Result<BTreeSet<u32>> {
        let output = self.client.run("squeue", &[&["-a", "-h", "-O", column], filter].concat())?;
        Ok(String::from_utf8_lossy(&output).split_whitespace().filter_map(|word| word.parse().ok()).collect())
    }
}

impl Controller for Slurm {
    fn now(&self) -> Time {
        wall_clock()
    }

    fn pending_hetjobs(&mut self) -> Result<BTreeSet<u32>> {
        self.job_ids(&["--states=PENDING"], "HetJobID")
    }

    fn look(&mut self, fresh: bool) -> Result<Sight> {
        let now = self.now();
        if fresh || self.replies.is_empty() || !(0..SLOW_FACTS_LAST).contains(&(now - self.captured_at)) {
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
        Ok(Sight { cluster, now, zone, replies: self.replies.clone() })
    }

    fn jobs(&mut self) -> Result<Vec<Job>> {
        self.refresh(Query::JobsAsJson)?;
        Ok(self.read(self.now())?.cluster.jobs)
    }

    fn execute(&mut self, command: &Command) -> std::result::Result<(), Fault> {
        let mut outcome = Ok(());
        for line in command.lines() {
            match self.client.run(&line[0], &line[1..]).map_err(fault) {
                Err(Fault::NoAnswer(problem)) => return Err(Fault::NoAnswer(problem)),
                // One job that has just ended must not spare the others.
                result => outcome = outcome.and(result.map(drop)),
            }
        }
        outcome
    }
}

pub(super) fn fault(error: CommandError) -> Fault {
    match &error.failure {
        Failure::Refused(words) if !NO_ANSWER.iter().any(|sign| words.to_lowercase().contains(sign)) => {
            Fault::Refused(error.to_string())
        }
        _ => Fault::NoAnswer(error.into()),
    }
}

impl Command {
    /// The programs that carry it out, each with its arguments.
    pub fn lines(&self) -> Vec<Vec<String>> {
        let named = |name: &str| format!("ReservationName={name}");
        let on = |nodes: &[String]| format!("Nodes={}", hostlist::fold(nodes.iter().map(String::as_str)));
        let end_at = |end: &Time| format!("EndTime={}", Zone::Utc.format(*end));
        let arguments: Vec<String> = match self {
            Self::CreateFence { name, nodes, end } => {
                let fixed = ["Users=root".into(), FENCE_FLAGS.into()];
                [&["create".into(), named(name), on(nodes), start_at(None), end_at(end)][..], &fixed].concat()
            }
            Self::CreatePin { name, nodes, user, start, duration } => {
                let rest =
                    [format!("Duration={}", (duration + 59) / 60), format!("Users={user}"), PIN_FLAGS.into()];
                [&["create".into(), named(name), on(nodes), start_at(Some(*start))][..], &rest].concat()
            }
            Self::ExtendFence { name, end } => vec!["update".into(), named(name), end_at(end)],
            Self::MovePin { name, start } => vec!["update".into(), named(name), start_at(*start)],
            Self::Delete { name } => vec!["delete".into(), named(name)],
            Self::Update(address, fields) => {
                ["update".into(), format!("JobId={address}")].into_iter().chain(assignments(fields)).collect()
            }
            // The prefix also keeps scontrol from reading the text as an option.
            Self::Notify(number, text) => {
                vec!["notify".into(), number.to_string(), format!("hetplan: {text}")]
            }
            Self::End(blow, runs) => {
                let ids: Vec<String> = runs.iter().map(|run| run.job.to_string()).collect();
                return ids.chunks(JOBS_PER_COMMAND).flat_map(|ids| blow_lines(*blow, ids)).collect();
            }
        };
        vec![line(&["scontrol"], &arguments)]
    }
}

fn start_at(start: Option<Time>) -> String {
    format!("StartTime={}", start.map_or("now".to_owned(), |start| Zone::Utc.format(start)))
}

fn assignments(fields: &Fields) -> impl Iterator<Item = String> {
    let texts = [
        ("ReservationName", &fields.reservation),
        ("AdminComment", &fields.admin_comment),
        ("Dependency", &fields.dependency),
    ];
    let texts = texts.into_iter().filter_map(|(key, text)| Some(format!("{key}={}", text.as_ref()?)));
    texts.chain(fields.begin.map(|begin| start_at(Some(begin))))
}

fn blow_lines(blow: Blow, ids: &[String]) -> Vec<Vec<String>> {
    match blow {
        // Never `--full`: that also hits srun, which kills its step at once.
        Blow::Signal => {
            vec![line(&["scancel", "--signal=CONT"], ids), line(&["scancel", "--signal=TERM"], ids)]
        }
        Blow::Cancel => vec![line(&["scancel"], ids)],
        Blow::Requeue => vec![line(&["scontrol", "requeue", "Incomplete"], &[ids.join(",")])],
        Blow::Revive => vec![line(&["scontrol", "requeue"], &[ids.join(",")])],
    }
}

fn line(fixed: &[&str], rest: &[String]) -> Vec<String> {
    fixed.iter().map(|&word| word.to_owned()).chain(rest.iter().cloned()).collect()
}
