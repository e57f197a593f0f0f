//! slurm.conf, with the hetplan.conf and topology.conf beside it.

mod advice;
mod backfill;
mod files;
mod findings;
mod gaps;
mod keys;
mod layout;
mod limits;
mod line;
mod node;
mod options;
mod partition;
mod record;
mod settings;
#[cfg(test)]
mod tests;
mod topology;

use std::path::{Path, PathBuf};

pub use keys::PARTITION as PARTITION_KEYS;
pub use partition::partition;

use self::files::Files;
use self::findings::{Findings, did_you_mean};
use self::layout::{Layout, LayoutReader};
use self::limits::MAX_OWN_KEYS;
use self::line::Pair;
use self::options::Options;
use self::record::Record;
use self::topology::{Lack, Wiring};
use super::spelling::closest;
use super::units::{self, quoted};
use crate::model::{Cluster, License, Node, Qos, Settings, Topology};
use crate::problem::{Level, Place, Problem, Result};

/// Where packages, a build from source and a configless node keep slurm.conf.
const USUAL_PLACES: [&str; 5] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/usr/local/etc/slurm.conf",
    "/opt/slurm/etc/slurm.conf",
    "/run/slurm/conf/slurm.conf",
];

/// The default is an empty conf.
#[derive(Clone, Debug, Default)]
pub struct Conf {
    path: Option<PathBuf>,
    /// Slurm's year and month, where they are known.
    release: Option<(u32, u32)>,
    keys: Record,
    /// Options from hetplan.conf and `set`, which override those in `keys`. The strongest is last.
    overrides: Vec<Pair>,
    /// The keys of hetplan.conf that Slurm does not know.
    own_keys: Record,
    layout: Layout,
    /// The findings that `derive` does not make again.
    found_in_files: Findings,

    // `derive` makes the rest from the above.
    settings: Settings,
    licenses: Vec<License>,
    wiring: Wiring,
    findings: Findings,
}

impl Conf {
    /// The file that was named, else `$SLURM_CONF`, else the first of the usual places that has one.
    pub fn find(named: Option<&Path>) -> Option<PathBuf> {
        let from_environment = || std::env::var_os("SLURM_CONF").filter(|path| !path.is_empty());
        let usual = || USUAL_PLACES.iter().map(PathBuf::from).find(|path| path.is_file());
        named.map(Path::to_owned).or_else(|| from_environment().map(PathBuf::from)).or_else(usual)
    }

    /// Fails with the first error.
    pub fn read(path: &Path) -> Result<Self> {
        let conf = Self::inspect(path);
        conf.first_error().map(|()| conf)
    }

    /// Reads on past errors, which are then among the findings.
    pub fn inspect(path: &Path) -> Self {
        let mut conf = Self { path: Some(path.to_owned()), ..Self::default() };
        let (mut files, mut layout) = (Files::beside(path), LayoutReader::default());
        let mut findings = Findings::default();
        let own = Some(path.with_file_name("hetplan.conf")).filter(|own| own != path && own.exists());
        for file in std::iter::once(path).chain(own.as_deref()) {
            let is_own = file.ends_with("hetplan.conf");
            let mut seen = Record::default();
            let outcome = files.read(file, &mut findings, &mut |pairs, findings| match &pairs[..] {
                [first, ..] if LayoutReader::takes(first) => layout.add(pairs, findings),
                _ => conf.add_key(&pairs, is_own, &mut seen, findings),
            });
            findings.keep(outcome);
        }
        conf.layout = layout.finish(&mut findings);
        conf.found_in_files = findings;
        conf.derive();
        conf
    }

    /// From the `Key = value` pairs of `scontrol show config`, which `origin` names.
    pub fn from_pairs<'a>(origin: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let mut release = None;
        let pairs = pairs.into_iter().inspect(|(key, value)| {
            release = release.or((*key == "SLURM_VERSION").then(|| release_of(value)).flatten());
        });
        let keys = Record::shown(origin, pairs, &keys::CLUSTER);
        let mut conf = Self { release, keys, ..Self::default() };
        conf.derive();
        conf.first_error().map(|()| conf)
    }

    /// Takes the defaults of this release, such as `22.05.8`, for what the conf leaves out.
    pub fn set_version(&mut self, version: &str) {
        self.release = release_of(version).or(self.release);
        self.derive();
    }

    /// Overrides a key, or one option of `SchedulerParameters` or `PreemptParameters`.
    pub fn set(&mut self, assignment: &str) -> Result<()> {
        let origin = format!("--set {}", quoted(assignment));
        let refuse = |cause: String| Problem::error(cause).in_file(&origin);
        let pair = match assignment.split_once('=') {
            Some((key, value)) => Pair::given(&origin, key.trim(), value.trim().trim_matches('"')),
            None if options::is_flag(assignment) => Pair::given(&origin, assignment, "YES"),
            None => return Err(refuse("this is not of the form KEY=VALUE".into())),
        };
        let lists = [&keys::CLUSTER, &keys::SCHEDULER, &keys::PREEMPT];
        let Some(list) = lists.iter().find(|list| list.has(pair.key())) else {
            let error =
                refuse(format!("{} is no key of slurm.conf, nor an option in one", quoted(pair.key())));
            let meant = closest(pair.key(), lists.iter().flat_map(|list| list.all()));
            return Err(error.hint(meant.map_or("hetplan-slurm(7) lists them".into(), did_you_mean)));
        };
        if LayoutReader::takes(&pair) {
            return Err(
                refuse("nodes and partitions cannot be set here".into()).hint("edit a copy of the conf")
            );
        }
        if !list.honours(pair.key()) {
            let cause = format!("{} has no effect on a plan", pair.key());
            self.found_in_files.report(pair.problem(Level::Warning, pair.key(), cause));
        }
        self.override_with(pair);
        self.derive();
        self.first_error()
    }

    /// The file that was read.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// A key of slurm.conf or of hetplan.conf, in any letter case.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.pair(key).map(Pair::value)
    }

    /// Where that key's value stands.
    pub fn place(&self, key: &str) -> Option<Place> {
        self.pair(key).map(Pair::place)
    }

    /// A problem that points at that key's value, or at the file when the key is absent.
    pub fn problem_at(&self, key: &str, level: Level, cause: impl Into<String>) -> Problem {
        match self.place(key) {
            Some(place) => Problem { place: Some(Box::new(place)), ..Problem::new(level, cause) },
            None => self.in_file(Problem::new(level, cause)),
        }
    }

    /// The keys of hetplan.conf that Slurm does not know. Their reader must refuse the unknown ones.
    pub fn own_keys(&self) -> impl Iterator<Item = &str> {
        self.own_keys.pairs().iter().map(Pair::key)
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The settings, nodes, partitions, topology and licenses, with no job.
    pub fn cluster(&self) -> Cluster {
        self.cluster_that_lacks(self.wiring.lack())
    }

    /// The same, for a caller that has the switches or blocks from elsewhere.
    pub fn cluster_to_be_wired(&self) -> Cluster {
        self.cluster_that_lacks(None)
    }

    fn cluster_that_lacks(&self, lack: Option<Lack>) -> Cluster {
        Cluster {
            settings: Settings { unmodelled: gaps::unmodelled(self, lack), ..self.settings.clone() },
            nodes: self.layout.nodes.clone(),
            partitions: self.layout.partitions.clone().into(),
            topology: self.topology(&self.layout.nodes),
            licenses: self.licenses.clone(),
            notes: gaps::notes(self, lack),
            ..Cluster::default()
        }
    }

    /// The topology over other nodes than the conf's own.
    pub fn topology(&self, nodes: &[Node]) -> Topology {
        self.wiring.over(nodes)
    }

    /// What is not taken as it was written. Every command shows these.
    pub fn findings(&self) -> &[Problem] {
        &self.findings.reported
    }

    /// What only `check` shows. `qos` is the cluster's QOS table, if that is at hand.
    pub fn advice(&self, qos: &[Qos]) -> Vec<Problem> {
        let together = advice::advice(self, qos).filter(|_| !self.findings.is_hopeless());
        self.findings.advice.iter().cloned().chain(together).collect()
    }

    /// What `check` says of a file that was read without an error but describes no cluster.
    pub fn emptiness(&self) -> Option<Problem> {
        let is_own = self.path().is_some_and(|path| path.ends_with("hetplan.conf"));
        // With MaxNodeCount, nodes may join while Slurm runs.
        let has_nodes = !self.layout.nodes.is_empty() || self.keys.get("MaxNodeCount").is_some();
        if is_own || has_nodes || self.findings.has_errors() {
            return None;
        }
        let problem = match self.keys.pairs().is_empty() && self.layout.partitions.is_empty() {
            true => Problem::error("the file has no setting of Slurm's")
                .hint("name the cluster's slurm.conf with -f"),
            false => {
                Problem::warning("no node is defined").hint("add the NodeName lines, or an Include of them")
            }
        };
        Some(self.in_file(problem))
    }

    fn pair(&self, key: &str) -> Option<&Pair> {
        self.keys.get(key).or(self.own_keys.get(key))
    }

    fn in_file(&self, problem: Problem) -> Problem {
        self.path.iter().fold(problem, |problem, path| problem.in_file(path.display()))
    }

    fn first_error(&self) -> Result<()> {
        self.findings().iter().find(|problem| problem.level == Level::Error).cloned().map_or(Ok(()), Err)
    }

    /// Takes a line that is no record. `seen` has the keys of this file so far.
    fn add_key(
        &mut self,
        pairs: &[Pair],
        is_own: bool,
        seen: &mut Record,
        findings: &mut Findings,
    ) -> Result<()> {
        let pair = &pairs[0];
        let is_known = keys::CLUSTER.has(pair.key());
        if !is_own && !is_known {
            match is_option(pair.key()) {
                true => findings.report(misplaced_option(pair)),
                false => findings.unknown(
                    pair,
                    pair.key(),
                    "a key of slurm.conf",
                    keys::CLUSTER.honoured,
                    keys::CLUSTER.others,
                ),
            }
            return Ok(());
        }
        if let Some(second) = pairs.get(1) {
            let error =
                second.problem(Level::Error, second.key(), format!("{} takes a line to itself", pair.key()));
            return Err(error.hint("start a new line here, or remove the blank if this belongs to the value"));
        }
        if seen.pairs().len() == MAX_OWN_KEYS {
            return Err(pair.error(format!("the file has more than {MAX_OWN_KEYS} keys")));
        }
        if let Some(earlier) = seen.insert(pair.clone()).filter(|_| !is_repeatable(pair)) {
            findings.repeated(&earlier, pair);
            self.overrides.retain(|option| !option.is(pair.key()));
        }
        match is_own {
            true if is_known || is_option(pair.key()) => self.override_with(pair.clone()),
            true => _ = self.own_keys.insert(pair.clone()),
            false => _ = self.keys.insert(pair.clone()),
        }
        Ok(())
    }

    fn override_with(&mut self, pair: Pair) {
        if pair.is("SchedulerParameters") || pair.is("PreemptParameters") || is_option(pair.key()) {
            return self.overrides.push(pair);
        }
        // The form per node would beat a newer one per CPU.
        for (per_cpu, per_node) in [("DefMemPerCPU", "DefMemPerNode"), ("MaxMemPerCPU", "MaxMemPerNode")] {
            if pair.is(per_cpu) {
                self.keys.remove(per_node);
            }
        }
        self.keys.insert(pair);
    }

    fn options(&self, list: &'static str, names: &'static keys::Keys) -> Options<'_> {
        Options::new(list, names, self.overrides.iter().rev().chain(self.keys.get(list)))
    }

    fn scheduler_options(&self) -> Options<'_> {
        self.options("SchedulerParameters", &keys::SCHEDULER)
    }

    fn preempt_options(&self) -> Options<'_> {
        self.options("PreemptParameters", &keys::PREEMPT)
    }

    fn derive(&mut self) {
        let mut findings = self.found_in_files.clone();
        self.settings = settings::settings(self, &mut findings);
        let licenses = findings.keep(self.keys.read("Licenses", units::license_list)).flatten();
        let license = |(name, total)| License { name, total, used_elsewhere: 0 };
        self.licenses = licenses.into_iter().flatten().map(license).collect();
        let plugin = settings::plugin(&self.keys, "TopologyPlugin");
        let wiring = Wiring::read(self.path(), plugin.as_deref(), &mut findings);
        self.wiring = findings.keep(wiring).unwrap_or_default();
        self.settings.unmodelled = gaps::unmodelled(self, self.wiring.lack());
        self.findings = findings;
    }
}

fn is_option(name: &str) -> bool {
    keys::SCHEDULER.has(name) || keys::PREEMPT.has(name)
}

/// The keys that Slurm takes several times.
fn is_repeatable(pair: &Pair) -> bool {
    let keys = ["SlurmctldHost", "Prolog", "Epilog", "PrologSlurmctld", "EpilogSlurmctld", "PowerAction"];
    keys.iter().any(|key| pair.is(key))
}

fn misplaced_option(pair: &Pair) -> Problem {
    let list = if keys::SCHEDULER.has(pair.key()) { "SchedulerParameters" } else { "PreemptParameters" };
    let cause = format!("{} is an option, not a key of slurm.conf, and is ignored here", pair.key());
    pair.problem(Level::Warning, pair.key(), cause).hint(format!("move it into {list}, or to hetplan.conf"))
}

fn release_of(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim().split(['.', '-']).map(|part| part.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}
