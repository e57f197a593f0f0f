//! The settings of job_submit.lua: those that a cluster needs, and whether the installed ones cover them.

use std::collections::BTreeSet;

use super::finding::{Finding, Topic};
use crate::enforce::Config;
use crate::enforce::real_preemption::PREEMPTOR;
use crate::model::{Cluster, JobScope, Partition, PreemptAction, PreemptRule, Qos, Scope, Seconds};

const TEMPLATE: &str = include_str!("../../conf/job_submit.lua");
/// What a head start allows for one poll, beyond the interval.
const POLL_ALLOWANCE: Seconds = 10;
const INSTALL: &str = "save the output of `hetplan setup --lua` as job_submit.lua beside slurm.conf, or copy its \
                       function into yours";

/// Which jobs job_submit.lua delays, and for how long. A QOS or partition that is added later is in no
/// list of those to skip, so its jobs are delayed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeadStart {
    seconds: Seconds,
    all_jobs: bool,
    /// Empty for every partition.
    partitions: BTreeSet<String>,
    skip_partitions: BTreeSet<String>,
    skip_qos: BTreeSet<String>,
    /// For jobs other than hetjobs: their QOS, empty for any, and their least nodes, CPUs and GPUs.
    only_qos: BTreeSet<String>,
    least: [u64; 3],
}

/// What the controller runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Installed {
    #[default]
    NoPlugin,
    /// hetplan's function did not answer, and sbatch said this.
    Silent(String),
    /// The function of hetplan 0.1.0, which delays every hetjob by so many seconds.
    FirstVersion(Seconds),
    Current(HeadStart),
}

impl HeadStart {
    pub fn wanted(cluster: &Cluster, config: &Config) -> Self {
        let rule = cluster.settings.preemption.rule;
        let partitions = cluster.partitions.iter().filter(|_| rule == PreemptRule::PartitionTier);
        let qos = cluster.qos.iter().filter(|_| rule == PreemptRule::Qos);
        let ordinary =
            if let Scope::Jobs(scope) = &config.policy.scope { scope.clone() } else { JobScope::default() };
        Self {
            only_qos: ordinary.qos.into_iter().collect(),
            least: [ordinary.min_nodes, ordinary.min_cpus, ordinary.min_gpus],
            seconds: config.interval + POLL_ALLOWANCE,
            all_jobs: config.serves_all_jobs(),
            partitions: config.partitions().into_iter().flatten().cloned().collect(),
            skip_partitions: partitions
                .filter(|each| !outranks_another(cluster, each))
                .map(|each| each.name.clone())
                .collect(),
            skip_qos: qos.filter(|each| !may_preempt(cluster, each)).map(|each| each.name.clone()).collect(),
        }
    }

    /// The whole job_submit.lua.
    pub fn lua(&self) -> String {
        let list = |names: &BTreeSet<String>| lua_string(&Vec::from_iter(names.iter().cloned()).join(","));
        let settings = [
            ("seconds", self.seconds.to_string()),
            ("jobs", lua_string(if self.all_jobs { "all" } else { "hetjobs" })),
            ("partitions", list(&self.partitions)),
            ("skip_partitions", list(&self.skip_partitions)),
            ("skip_qos", list(&self.skip_qos)),
            ("only_qos", list(&self.only_qos)),
            ("min_nodes", self.least[0].to_string()),
            ("min_cpus", self.least[1].to_string()),
            ("min_gpus", self.least[2].to_string()),
        ];
        let rewrite = |line: &str| {
            let name = line.strip_prefix("  local ").and_then(|rest| rest.split(" = ").next());
            match settings.iter().find(|(known, _)| Some(*known) == name) {
                Some((name, value)) => format!("  local {name} = {value}\n"),
                None => format!("{line}\n"),
            }
        };
        TEMPLATE.lines().map(rewrite).collect()
    }

    /// Reads what the function says to a job named `hetplan-setup`.
    pub(super) fn from_answer(said: &str) -> Option<Self> {
        let (answer, _) = said.split_once("{hetplan-head-start: ")?.1.split_once('}')?;
        let [seconds, jobs, partitions, skip_partitions, skip_qos, only_qos, nodes, cpus, gpus] =
            answer.split('|').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let names = |list: &str| list.split(',').filter(|name| !name.is_empty()).map(str::to_owned).collect();
        Some(Self {
            seconds: seconds.parse().ok()?,
            all_jobs: jobs == "all",
            partitions: names(partitions),
            skip_partitions: names(skip_partitions),
            skip_qos: names(skip_qos),
            only_qos: names(only_qos),
            least: [nodes.parse().ok()?, cpus.parse().ok()?, gpus.parse().ok()?],
        })
    }

    pub(super) fn seconds_of_first_version(lua: &str) -> Option<Seconds> {
        let (_, function) = lua.split_once("function hetplan_head_start(job_desc)")?;
        function.split_once("local seconds =")?.1.split_whitespace().next()?.parse().ok()
    }

    /// The jobs that `self` would delay and `installed` does not.
    fn missed_by(&self, installed: &Self) -> Option<String> {
        let in_scope = |name: &&String| self.partitions.is_empty() || self.partitions.contains(*name);
        let skipped = installed.skip_partitions.difference(&self.skip_partitions).find(in_scope);
        let is_confined = !installed.partitions.is_empty();
        let outside = self.partitions.difference(&installed.partitions).find(|_| is_confined);
        if self.all_jobs && !installed.all_jobs {
            Some("jobs other than hetjobs".into())
        } else if self.all_jobs
            && self.least.iter().zip(installed.least).any(|(&wanted, found)| found > wanted)
        {
            Some("jobs below its own sizes".into())
        } else if self.all_jobs
            && !installed.only_qos.is_empty()
            && (self.only_qos.is_empty() || !self.only_qos.is_subset(&installed.only_qos))
        {
            Some("jobs outside its own list of QOS".into())
        } else if is_confined && self.partitions.is_empty() {
            Some("jobs outside its own list of partitions".into())
        } else if let Some(name) = outside.or(skipped) {
            Some(format!("jobs in the partition {name}"))
        } else {
            installed.skip_qos.difference(&self.skip_qos).next().map(|name| format!("jobs in the QOS {name}"))
        }
    }
}

/// `read_time` is how long a read of the whole cluster took.
pub fn judge(installed: &Installed, wanted: &HeadStart, interval: Seconds, read_time: Seconds) -> Finding {
    let topic = Topic::HeadStart;
    let found = match installed {
        Installed::NoPlugin => {
            let message = "there is no job_submit.lua, so Slurm may preempt for a job before hetplan sees it";
            return topic
                .missing(message, format!("{INSTALL}; add lua to JobSubmitPlugins, and restart slurmctld"));
        }
        Installed::Silent(said) => {
            let said = if said.is_empty() { String::new() } else { format!("; sbatch said: {said}") };
            let message = format!("job_submit.lua did not call hetplan_head_start for a test job{said}");
            return topic.missing(message, INSTALL);
        }
        Installed::FirstVersion(seconds) => &HeadStart { seconds: *seconds, ..HeadStart::default() },
        Installed::Current(found) => found,
    };
    let seconds = found.seconds;
    let poll = format!("the interval of {interval} s and a poll of {} s", read_time + 1);
    if seconds <= interval + read_time + 1 {
        let cure = match wanted.seconds > interval + read_time + 1 {
            true => INSTALL,
            false => "raise `seconds` in job_submit.lua",
        };
        topic.missing(format!("the head start of {seconds} s does not cover {poll}"), cure)
    } else if let Some(jobs) = wanted.missed_by(found) {
        topic.missing(format!("job_submit.lua gives no head start on {jobs}"), INSTALL)
    } else if matches!(installed, Installed::FirstVersion(_)) {
        let message =
            format!("job_submit.lua is that of hetplan 0.1.0, so every hetjob waits its whole {seconds} s");
        topic.warning(message, INSTALL)
    } else if found.all_jobs && !wanted.all_jobs {
        topic.missing("job_submit.lua delays jobs other than hetjobs, which are out of scope", INSTALL)
    } else {
        topic.ok(format!("job_submit.lua gives a head start of {seconds} s, which covers {poll}"))
    }
}

fn may_preempt(cluster: &Cluster, qos: &Qos) -> bool {
    cluster.settings.preemption.mode.within || qos.preempt_mode.within || !qos.preempts.is_empty()
}

/// Whether its jobs can preempt those of a partition that shares nodes with it.
fn outranks_another(cluster: &Cluster, partition: &Partition) -> bool {
    cluster.partitions.iter().filter(|other| other.name != PREEMPTOR).any(|other| {
        other.priority_tier < partition.priority_tier
            && other.preempt_mode.unwrap_or(cluster.settings.preemption.mode).action != PreemptAction::Off
            && !other.nodes.is_disjoint(&partition.nodes)
    })
}

/// A Lua literal, in which no name can end the string.
fn lua_string(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}
