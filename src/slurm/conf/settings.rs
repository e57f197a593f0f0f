//! Interprets the cluster-wide parameters as `Settings`.

use super::backfill::{INT_MAX, read_backfill};
use super::diagnostics::Diagnostics;
use super::pair_set::PairSet;
use super::parameters::Parameters;
use super::select::consumable;
use crate::model::{BillingRule, Consumable, PreemptParams, PreemptRule, PriorityWeights, Seconds, Settings};
use crate::slurm::units;

/// From this release on, `SelectType` defaults to `cons_tres` rather than `linear`.
const CONS_TRES_BY_DEFAULT: (u32, u32) = (23, 11);

/// A value that cannot be read is reported as an error, and its default is used.
pub fn read_settings(parameters: &Parameters, diagnostics: &mut Diagnostics) -> Settings {
    let (keys, default) = (&parameters.keys, Settings::default());
    let (scheduler, preempt) = (parameters.scheduler_options(), parameters.preempt_options());
    scheduler.lint(diagnostics);
    preempt.lint(diagnostics);
    let mut backfill = read_backfill(&scheduler, diagnostics);
    backfill.enabled &= keys.plugin("SchedulerType").is_none_or(|name| name == "backfill");
    let whole_nodes = takes_whole_nodes(parameters);
    let by_default = Consumable { memory: !whole_nodes, ..default.consumable };
    let select = keys.get("SelectTypeParameters");
    let requeue_delay = scheduler.number("requeue_delay", 0..=INT_MAX, diagnostics).or(credential_life(keys));
    Settings {
        cluster_name: keys.value("ClusterName").map(str::to_lowercase),
        release: parameters.release,
        backfill,
        preemption: read_preemption(parameters, diagnostics),
        priority: priority_weights(keys),
        whole_nodes,
        consumable: select.and_then(|pair| consumable(pair, diagnostics)).unwrap_or(by_default),
        least_loaded: keys.lists("SelectTypeParameters", "CR_LLN"),
        extra_constraints: scheduler.flag("extra_constraints"),
        one_task_per_core: keys.lists("SelectTypeParameters", "CR_ONE_TASK_PER_CORE"),
        binds_gres: keys.lists("SelectTypeParameters", "ENFORCE_BINDING_GRES"),
        topology_optional: keys.lists("TopologyParam", "TopoOptional"),
        defaults: diagnostics.ok_or_report(keys.job_defaults()).unwrap_or_default(),
        kill_wait: diagnostics.given(keys.number("KillWait")).map_or(default.kill_wait, Seconds::from),
        over_time_limit: diagnostics.given(keys.over_time_limit()).unwrap_or(0),
        requeue_delay: requeue_delay.map_or(default.requeue_delay, |delay| delay + 1),
        private_jobs: keys.lists("PrivateData", "job jobs all"),
        enforces_limits: keys.lists("AccountingStorageEnforce", "limits safe all 2"),
        safe_limits: keys.lists("AccountingStorageEnforce", "safe all"),
        billing: match () {
            () if keys.lists("PriorityFlags", "MAX_TRES_GRES") => BillingRule::MaxPlusGres,
            () if keys.lists("PriorityFlags", "MAX_TRES") => BillingRule::Max,
            () => BillingRule::Sum,
        },
        unmodelled: Vec::new(),
    }
}

fn takes_whole_nodes(parameters: &Parameters) -> bool {
    match parameters.keys.plugin("SelectType").as_deref() {
        None => parameters.release.is_some_and(|release| release < CONS_TRES_BY_DEFAULT),
        Some("cons_tres" | "cons_res") => false,
        // Cray's plugin hands the choice to another.
        Some(_) => !parameters.keys.lists("SelectTypeParameters", "OTHER_CONS_RES OTHER_CONS_TRES"),
    }
}

fn read_preemption(parameters: &Parameters, diagnostics: &mut Diagnostics) -> PreemptParams {
    let (keys, options) = (&parameters.keys, parameters.preempt_options());
    let rule = match keys.plugin("PreemptType").as_deref() {
        Some("qos") => PreemptRule::Qos,
        Some("partition_prio") => PreemptRule::PartitionTier,
        _ => PreemptRule::None,
    };
    let min_exempt_priority = options.number("min_exempt_priority", 0..=u32::MAX.into(), diagnostics);
    PreemptParams {
        rule,
        mode: diagnostics.given(keys.read("PreemptMode", units::preempt_mode)).unwrap_or_default(),
        // Slurm takes -1 to mean that there is none.
        exempt_time: diagnostics
            .given(keys.read("PreemptExemptTime", units::duration))
            .flatten()
            .unwrap_or(0),
        youngest_first: options.flag("youngest_first")
            || parameters.scheduler_options().flag("preempt_youngest_first"),
        min_exempt_priority: min_exempt_priority.map(|priority| priority as u32),
        send_user_signal: options.flag("send_user_signal")
            || keys.lists("SlurmctldParameters", "preempt_send_user_signal"),
    }
}

/// No plan depends on these, so a value that cannot be read counts as not given.
fn priority_weights(keys: &PairSet) -> PriorityWeights {
    let weight = |key| keys.value(key).and_then(|value| value.parse().ok());
    let default = PriorityWeights::default();
    let max_age = keys.value("PriorityMaxAge").and_then(|age| units::duration(age).ok()?);
    let given = (weight("PriorityWeightQOS"), weight("PriorityWeightAge"));
    let (qos, age) = match given {
        _ if keys.plugin("PriorityType").as_deref() == Some("basic") => (0, 0),
        (None, None) => (default.qos, default.age),
        (qos, age) => (qos.unwrap_or(0), age.unwrap_or(0)),
    };
    let are_given = given != (None, None);
    PriorityWeights { qos, age, max_age: max_age.unwrap_or(default.max_age), are_given }
}

/// Reads `cred_expire`, which is how long a requeued job waits by default.
fn credential_life(keys: &PairSet) -> Option<Seconds> {
    let (_, after) = keys.value("AuthInfo")?.split_once("cred_expire=")?;
    let digits = after.split(|next: char| !next.is_ascii_digit()).next()?;
    digits.parse::<u32>().ok().filter(|&seconds| seconds >= 5).map(Seconds::from)
}
