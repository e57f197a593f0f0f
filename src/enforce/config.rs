//! The keys of hetplan.conf that belong to `hetplan run`.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::model::{Caps, Cluster, Job, JobScope, Policy, Scope, Seconds};
use crate::problem::{Level, Problem};
use crate::slurm::conf::Conf;
use crate::slurm::spelling::closest;
use crate::slurm::units;

const DEFAULT_DIRECTORY: &str = "/var/lib/hetplan";
const LONGEST_PATIENCE: Seconds = 86_400;

const KEYS: [&str; 23] = [
    "Partitions",
    "Jobs",
    "JobQOS",
    "MinJobNodes",
    "MinJobCPUs",
    "MinJobGPUs",
    "MaxCommitments",
    "Patience",
    "StateDir",
    "MetricsFile",
    "Listen",
    "Interval",
    "DeadManDelay",
    "KeepSnapshots",
    "MaxEvictedJobsPerPlan",
    "MaxEvictedGPUsPerPlan",
    "MaxFencedNodesPerPlan",
    "MaxEvictedJobsPerOwner",
    "MaxEvictedGPUsPerOwner",
    "MaxFencedNodesPerOwner",
    "MaxEvictedJobsPerHour",
    "MaxEvictedGPUsPerHour",
    "MaxFencedNodesPerHour",
];

/// The settings of `hetplan run`.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Its scope is empty until `Partitions` gives one.
    pub policy: Policy,
    /// How `ALL` was spelled, if the scope was given so.
    word_for_all: Option<String>,
    /// Which ordinary jobs are served, if any are. Its partitions are unused.
    ordinary: JobScope,
    pub metrics_file: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub interval: Seconds,
    /// How long after the victims should be gone the pins begin by themselves.
    pub dead_man_delay: Seconds,
    pub kept_snapshots: usize,
}

impl Default for Config {
    fn default() -> Self {
        let caps = |times: u64| Caps {
            evicted_jobs: Some(256 * times),
            evicted_gpus: Some(512 * times),
            fenced_nodes: Some(128 * times),
        };
        let scope = Scope::HetjobsIn(Vec::new());
        Self {
            policy: Policy {
                scope,
                per_plan: caps(1),
                per_owner: caps(2),
                per_hour: caps(4),
                max_commitments: Some(32),
                shares_nodes: true,
                ..Policy::default()
            },
            word_for_all: None,
            ordinary: JobScope::default(),
            metrics_file: None,
            listen: None,
            interval: 5,
            dead_man_delay: 60,
            kept_snapshots: 100,
        }
    }
}

/// The state directory of `hetplan run`, unless `--state` names another.
pub fn state_directory(conf: Option<&Conf>) -> PathBuf {
    conf.and_then(|conf| conf.value("StateDir")).unwrap_or(DEFAULT_DIRECTORY).into()
}

impl Config {
    pub const INTERVALS: RangeInclusive<Seconds> = 1..=60;

    pub fn has_key(key: &str) -> bool {
        KEYS.iter().any(|known| known.eq_ignore_ascii_case(key))
    }

    /// Returns the settings, and an error for each wrong one. An unknown key is an error too, because a
    /// misspelt cap would silently not apply.
    pub fn read(conf: &Conf) -> (Self, Vec<Problem>) {
        let (mut config, mut reader) = (Self::default(), KeyReader { conf, errors: Vec::new() });
        reader.refuse_unknown_keys();
        reader.path("StateDir");
        config.metrics_file = reader.path("MetricsFile");
        config.listen = reader.address("Listen");
        reader.number("Interval", Self::INTERVALS, &mut config.interval);
        reader.number("DeadManDelay", 10..=3600, &mut config.dead_man_delay);
        reader.number("KeepSnapshots", 0..=100_000, &mut config.kept_snapshots);
        let Policy { per_plan, per_owner, per_hour, .. } = &mut config.policy;
        for (over, caps) in [("Plan", per_plan), ("Owner", per_owner), ("Hour", per_hour)] {
            reader.cap(&format!("MaxEvictedJobsPer{over}"), &mut caps.evicted_jobs);
            reader.cap(&format!("MaxEvictedGPUsPer{over}"), &mut caps.evicted_gpus);
            reader.cap(&format!("MaxFencedNodesPer{over}"), &mut caps.fenced_nodes);
        }
        reader.cap("MaxCommitments", &mut config.policy.max_commitments);
        reader.duration("Patience", &mut config.policy.patience);
        let JobScope { qos, min_nodes, min_cpus, min_gpus, .. } = &mut config.ordinary;
        *qos = reader.names("JobQOS");
        for (key, least) in [("MinJobNodes", min_nodes), ("MinJobCPUs", min_cpus), ("MinJobGPUs", min_gpus)] {
            reader.number(key, 0..=u32::MAX.into(), least);
        }
        match conf.value("Jobs").map(str::to_lowercase).as_deref() {
            None | Some("hetjobs") => {}
            Some("all") => config.serve_all_jobs(true),
            Some(text) => {
                reader.refuse("Jobs", format!("{text:?} is no value for Jobs"), "write hetjobs or all")
            }
        }
        if let Some(list) = conf.value("Partitions") {
            config.set_scope(list);
            let partitions = conf.cluster().partitions;
            let known: Vec<&str> = partitions.iter().map(|partition| partition.name.as_str()).collect();
            // Partitions can also be made with scontrol, so only `run` can be sure.
            let unknown = config.check_scope(&known).err().filter(|_| !known.is_empty());
            reader.errors.extend(unknown.map(|problem| Problem {
                hint: problem.hint,
                ..conf.problem_at("Partitions", Level::Warning, problem.cause)
            }));
        }
        (config, reader.errors)
    }

    /// Does the same, and fails with the first error.
    pub fn from_conf(conf: &Conf) -> Result<Self, Problem> {
        let (config, problems) = Self::read(conf);
        problems.into_iter().find(|problem| problem.level == Level::Error).map_or(Ok(config), Err)
    }

    /// The error is a hint. A host name is refused, because the static binary cannot look one up.
    pub fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
        text.parse().map_err(|_| "write a numeric address and a port, such as 127.0.0.1:6821, or 0.0.0.0:6821 for all addresses")
    }

    /// Sets the scope from `ALL` or from a list of partitions.
    pub fn set_scope(&mut self, list: &str) {
        let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
        let word_for_all = Some(list.trim().to_owned()).filter(|word| word.eq_ignore_ascii_case("ALL"));
        self.set_partitions(word_for_all.is_none().then(|| names.map(str::to_owned).collect()));
        self.word_for_all = word_for_all;
    }

    /// `None` is every partition.
    pub fn set_partitions(&mut self, partitions: Option<Vec<String>>) {
        self.policy.scope = self.scope_of(self.serves_all_jobs(), partitions);
    }

    pub fn partitions(&self) -> Option<&[String]> {
        match &self.policy.scope {
            Scope::EveryJob | Scope::Hetjobs => None,
            Scope::HetjobsIn(names) => Some(names),
            Scope::Jobs(scope) => scope.partitions.as_deref(),
        }
    }

    /// Chooses between all jobs and hetjobs alone.
    pub fn serve_all_jobs(&mut self, all: bool) {
        self.policy.scope = self.scope_of(all, self.partitions().map(<[String]>::to_vec));
    }

    fn scope_of(&self, all_jobs: bool, partitions: Option<Vec<String>>) -> Scope {
        match all_jobs {
            true => Scope::Jobs(JobScope { partitions, ..self.ordinary.clone() }),
            false => partitions.map_or(Scope::Hetjobs, Scope::HetjobsIn),
        }
    }

    /// Fails for a QOS in `JobQOS` that the cluster does not have, whose jobs would silently not be served.
    pub fn check_qos(&self, cluster: &Cluster) -> Result<(), Problem> {
        let unknown =
            self.ordinary.qos.iter().find(|name| !cluster.qos.is_empty() && cluster.qos(name).is_none());
        unknown.map_or(Ok(()), |name| {
            let known = Vec::from_iter(cluster.qos.iter().map(|qos| qos.name.as_str())).join(", ");
            Err(Problem::error(format!("JobQOS names {name:?}, and there is no such QOS"))
                .hint(format!("name some of {known}")))
        })
    }

    pub fn serves_all_jobs(&self) -> bool {
        matches!(self.policy.scope, Scope::EveryJob | Scope::Jobs(_))
    }

    /// Whether the enforcer serves this job.
    pub fn covers(&self, job: &Job) -> bool {
        self.policy.scope.includes(job, job.components.iter().flat_map(|component| &component.partitions))
    }

    pub fn has_scope(&self) -> bool {
        self.partitions().is_none_or(|names| !names.is_empty())
    }

    pub fn check_scope(&self, partitions: &[&str]) -> Result<(), Problem> {
        if let Some(word) = self.word_for_all.as_deref().filter(|word| partitions.contains(word)) {
            let every = ["ALL", "all", "All"].into_iter().find(|other| !partitions.contains(other));
            let problem =
                Problem::error(format!("{word:?} may mean the partition of that name, or every partition"));
            let hint =
                format!("write \"{word},\" for that one, or {} for all", every.unwrap_or("their names"));
            return Err(problem.hint(hint));
        }
        let names = self.partitions().unwrap_or_default();
        names.iter().find(|name| !partitions.contains(&name.as_str())).map_or(Ok(()), |unknown| {
            let problem = Problem::error(format!("there is no partition {unknown:?}"));
            Err(problem.hint(format!("name some of {}, or ALL", partitions.join(", "))))
        })
    }

    /// How far ahead the start of the pins is set. They are moved again when half of this is left, so at
    /// least one pass must fall within that half.
    pub(super) fn pin_lead(&self) -> Seconds {
        self.dead_man_delay.max(4 * self.interval)
    }
}

/// Fails if the cluster's own configuration leaves nothing to enforce.
pub fn require_stickiness(cluster: &Cluster) -> Result<(), Problem> {
    match cluster.settings.backfill.sticky_timeout {
        0 => Err(Problem::error(
            "bf_hetjob_sticky_preempt_timeout=0 turns stickiness off, so there is nothing to enforce",
        )
        .hint("remove the option, or set it to the longest that a plan may take, in seconds")),
        _ => Ok(()),
    }
}

/// Reads the values of hetplan.conf, and collects an error for each bad one.
struct KeyReader<'a> {
    conf: &'a Conf,
    errors: Vec<Problem>,
}

impl KeyReader<'_> {
    fn refuse(&mut self, key: &str, cause: String, hint: impl Into<String>) {
        self.errors.push(self.conf.problem_at(key, Level::Error, cause).hint(hint));
    }

    fn refuse_unknown_keys(&mut self) {
        let conf = self.conf;
        for key in conf.own_keys().filter(|key| !Config::has_key(key)) {
            let hint = closest(key, KEYS).map(|meant| format!("did you mean {meant}?"));
            let hint = hint.unwrap_or_else(|| "hetplan.conf(5) lists the keys".to_owned());
            self.refuse(key, format!("{key:?} is not a key of hetplan.conf"), hint);
        }
    }

    fn number<N>(&mut self, key: &str, range: RangeInclusive<N>, setting: &mut N)
    where
        N: std::str::FromStr + std::fmt::Display + PartialOrd,
    {
        let Some(text) = self.conf.value(key) else { return };
        match text.parse().ok().filter(|number| range.contains(number)) {
            Some(number) => *setting = number,
            None => {
                let hint = format!("write a whole number from {} to {}", range.start(), range.end());
                self.refuse(key, format!("{text:?} is no value for {key}"), hint);
            }
        }
    }

    fn cap(&mut self, key: &str, cap: &mut Option<u64>) {
        let Some(text) = self.conf.value(key) else { return };
        match text.parse() {
            Ok(number) => *cap = Some(number),
            Err(_) if ["UNLIMITED", "INFINITE"].iter().any(|word| text.eq_ignore_ascii_case(word)) => {
                *cap = None
            }
            Err(_) => self.refuse(
                key,
                format!("{text:?} is no value for {key}"),
                "write a whole number, or UNLIMITED",
            ),
        }
    }

    fn duration(&mut self, key: &str, setting: &mut Seconds) {
        let Some(text) = self.conf.value(key) else { return };
        match units::duration(text) {
            Ok(Some(length @ 0..=LONGEST_PATIENCE)) if !text.starts_with('-') => *setting = length,
            _ => self.refuse(
                key,
                format!("{text:?} is no value for {key}"),
                "write minutes, MM:SS or HH:MM:SS, up to one day",
            ),
        }
    }

    fn names(&mut self, key: &str) -> Vec<String> {
        let text = self.conf.value(key).unwrap_or_default();
        if text.starts_with('-') {
            self.refuse(
                key,
                format!("{text:?} is no value for {key}"),
                "write names with commas between them",
            );
        }
        text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_lowercase).collect()
    }

    fn address(&mut self, key: &str) -> Option<SocketAddr> {
        let text = self.conf.value(key)?;
        let refuse = |hint| self.refuse(key, format!("{text:?} is no value for {key}"), hint);
        Config::listen_address(text).map_err(refuse).ok()
    }

    fn path(&mut self, key: &str) -> Option<PathBuf> {
        let path = PathBuf::from(self.conf.value(key)?);
        if !path.is_absolute() {
            self.refuse(key, format!("{key} is not an absolute path"), "begin it with /");
        }
        Some(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../conf/hetplan.conf");

    fn read(text: &str) -> (Config, Vec<String>, PathBuf) {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("slurm.conf");
        std::fs::write(&path, "NodeName=n1\nPartitionName=cpu Nodes=n1\nPartitionName=gpu Nodes=n1\n")
            .unwrap();
        std::fs::write(directory.path().join("hetplan.conf"), text).unwrap();
        let conf = Conf::read(&path).unwrap();
        let (config, problems) = Config::read(&conf);
        let short =
            |problem: &Problem| problem.to_string().rsplit_once("/hetplan.conf:").unwrap().1.to_owned();
        (config, problems.iter().map(short).collect(), state_directory(Some(&conf)))
    }

    #[test]
    fn every_key_is_in_the_manual_and_the_sample() {
        for key in KEYS {
            assert!(include_str!("../../man/hetplan.conf.5").contains(key), "{key}");
            assert!(SAMPLE.contains(&format!("\n#{key}=")), "{key}");
        }
    }

    #[test]
    fn every_key_is_read() {
        for key in KEYS {
            assert_eq!(read(&format!("{key}=-1")).1.len(), 1, "{key}");
        }
    }

    #[test]
    fn the_sample_shows_the_defaults() {
        let settings: Vec<&str> =
            SAMPLE.lines().filter(|it| !it.starts_with("# ")).map(|it| it.trim_start_matches('#')).collect();
        let (config, problems, directory) = read(&settings.join("\n"));
        let mut expected = Config { metrics_file: config.metrics_file.clone(), ..Config::default() };
        expected.listen = Some(([127, 0, 0, 1], 6821).into());
        expected.ordinary.qos = vec!["high".into(), "urgent".into()];
        expected.set_scope("cpu,gpu");
        assert_eq!((config, problems, directory), (expected, Vec::new(), state_directory(None)));
    }

    #[test]
    fn a_partition_named_all_is_not_taken_for_every_partition() {
        let check = |list| {
            let mut config = Config::default();
            config.set_scope(list);
            config.check_scope(&["all", "other"]).map(|()| config.policy.scope)
        };
        assert!(
            check("all").unwrap_err().to_string().ends_with("write \"all,\" for that one, or ALL for all")
        );
        assert_eq!(check("all,"), Ok(Scope::HetjobsIn(vec!["all".into()])));
        assert_eq!(check("ALL"), Ok(Scope::Hetjobs));
    }

    #[test]
    fn each_mistake_has_its_line_and_hint() {
        let (config, problems, _) =
            read("maxevictedjobsperplan=unlimited\nMaxEvictedJobPerHour=3\nInterval=0\nPartitions=cpu,gup");
        assert_eq!(config.policy.per_plan.evicted_jobs, None);
        insta::assert_snapshot!(problems.join("\n"), @r#"
        2: "MaxEvictedJobPerHour" is not a key of hetplan.conf; did you mean MaxEvictedJobsPerHour?
        3: "0" is no value for Interval; write a whole number from 1 to 60
        4: there is no partition "gup"; name some of cpu, gpu, or ALL
        "#);
    }
}
