//! From the cluster's keys to `Settings`.

use super::backfill::{ANY, backfill};
use super::findings::Findings;
use super::line::Pair;
use super::record::Record;
use super::{Conf, keys};
use crate::model::{Consumable, CpuUnit, PreemptParams, PreemptRule, PriorityWeights, Seconds, Settings};
use crate::slurm::units;

/// From this release on, `SelectType` defaults to `cons_tres` rather than `linear`.
const CONS_TRES_BY_DEFAULT: (u32, u32) = (23, 11);

/// A value that cannot be read is an error among the findings, and its default stands in.
pub fn settings(conf: &Conf, findings: &mut Findings) -> Settings {
    let (keys, default) = (&conf.keys, Settings::default());
    let (scheduler, preempt) = (conf.scheduler_options(), conf.preempt_options());
    scheduler.proofread(findings);
    preempt.proofread(findings);
    let mut backfill = backfill(&scheduler, findings);
    backfill.enabled &= plugin(keys, "SchedulerType").is_none_or(|name| name == "backfill");
    let whole_nodes = takes_whole_nodes(conf);
    let by_default = Consumable { memory: !whole_nodes, ..default.consumable };
    let parameters = keys.get("SelectTypeParameters");
    let requeue_delay = scheduler.number("requeue_delay", 0..=ANY, findings).or(credential_life(keys));
    Settings {
        cluster_name: keys.value("ClusterName").map(str::to_lowercase),
        backfill,
        preemption: preemption(conf, findings),
        priority: priority_weights(keys),
        whole_nodes,
        consumable: parameters.and_then(|pair| consumable(pair, findings)).unwrap_or(by_default),
        least_loaded: keys.lists("SelectTypeParameters", "CR_LLN"),
        one_task_per_core: keys.lists("SelectTypeParameters", "CR_ONE_TASK_PER_CORE"),
        topology_optional: keys.lists("TopologyParam", "TopoOptional"),
        defaults: findings.keep(keys.job_defaults()).unwrap_or_default(),
        kill_wait: findings.keep(keys.number("KillWait")).flatten().map_or(default.kill_wait, Seconds::from),
        over_time_limit: findings.keep(keys.over_time_limit()).flatten().unwrap_or(0),
        requeue_delay: requeue_delay.map_or(default.requeue_delay, |delay| delay + 1),
        private_jobs: ["job", "jobs", "all"].iter().any(|word| keys.lists("PrivateData", word)),
        enforces_limits: ["limits", "safe", "all", "2"]
            .iter()
            .any(|word| keys.lists("AccountingStorageEnforce", word)),
        unmodelled: Vec::new(),
    }
}

/// A plugin's own name, such as `qos` for `preempt/qos`. `None` when the key names none.
pub fn plugin(keys: &Record, key: &str) -> Option<String> {
    let name = keys.value(key)?.rsplit('/').next()?;
    (!units::is_absent(name)).then(|| name.to_ascii_lowercase())
}

fn takes_whole_nodes(conf: &Conf) -> bool {
    match plugin(&conf.keys, "SelectType").as_deref() {
        None => conf.release.is_some_and(|release| release < CONS_TRES_BY_DEFAULT),
        Some("cons_tres" | "cons_res") => false,
        // Cray's plugin hands the choice to another.
        Some(_) => !["OTHER_CONS_RES", "OTHER_CONS_TRES"]
            .iter()
            .any(|word| conf.keys.lists("SelectTypeParameters", word)),
    }
}

/// `None` when the list names no resource.
pub fn consumable(pair: &Pair, findings: &mut Findings) -> Option<Consumable> {
    let mut chosen = None;
    for word in pair.items() {
        let lower = word.to_ascii_lowercase();
        let (stem, memory) = lower.strip_suffix("_memory").map_or((&*lower, false), |stem| (stem, true));
        match stem {
            "cr_cpu" => chosen = Some(Consumable { unit: CpuUnit::Cpu, memory }),
            "cr_socket" => chosen = Some(Consumable { unit: CpuUnit::Socket, memory }),
            "cr_core" | "cr" => chosen = Some(Consumable { unit: CpuUnit::Core, memory }),
            _ if keys::SELECT.has(word) => {}
            _ => {
                let what = "a word of SelectTypeParameters";
                findings.unknown(pair, word, what, keys::SELECT.honoured, keys::SELECT.others);
            }
        }
    }
    chosen
}

fn preemption(conf: &Conf, findings: &mut Findings) -> PreemptParams {
    let (keys, options) = (&conf.keys, conf.preempt_options());
    let rule = match plugin(keys, "PreemptType").as_deref() {
        Some("qos") => PreemptRule::Qos,
        Some("partition_prio") => PreemptRule::PartitionTier,
        _ => PreemptRule::None,
    };
    let min_exempt_priority = options.number("min_exempt_priority", 0..=u32::MAX.into(), findings);
    PreemptParams {
        rule,
        mode: findings.keep(keys.read("PreemptMode", units::preempt_mode)).flatten().unwrap_or_default(),
        // Slurm takes -1 to mean that there is none.
        exempt_time: findings
            .keep(keys.read("PreemptExemptTime", units::duration))
            .flatten()
            .flatten()
            .unwrap_or(0),
        youngest_first: options.flag("youngest_first")
            || conf.scheduler_options().flag("preempt_youngest_first"),
        min_exempt_priority: min_exempt_priority.map(|priority| priority as u32),
        send_user_signal: options.flag("send_user_signal")
            || keys.lists("SlurmctldParameters", "preempt_send_user_signal"),
    }
}

/// No plan depends on these, so a value that cannot be read counts as not given.
fn priority_weights(keys: &Record) -> PriorityWeights {
    let weight = |key| keys.value(key).and_then(|value| value.parse().ok());
    let default = PriorityWeights::default();
    let max_age = keys.value("PriorityMaxAge").and_then(|age| units::duration(age).ok()?);
    let given = (weight("PriorityWeightQOS"), weight("PriorityWeightAge"));
    let (qos, age) = match given {
        _ if plugin(keys, "PriorityType").as_deref() == Some("basic") => (0, 0),
        (None, None) => (default.qos, default.age),
        (qos, age) => (qos.unwrap_or(0), age.unwrap_or(0)),
    };
    let are_given = given != (None, None);
    PriorityWeights { qos, age, max_age: max_age.unwrap_or(default.max_age), are_given }
}

/// `cred_expire`, for which a requeued job waits.
fn credential_life(keys: &Record) -> Option<Seconds> {
    let (_, after) = keys.value("AuthInfo")?.split_once("cred_expire=")?;
    let digits = after.split(|next: char| !next.is_ascii_digit()).next()?;
    digits.parse::<u32>().ok().filter(|&seconds| seconds >= 5).map(Seconds::from)
}
