//! The settings that bear on planning but are not modelled.

use super::Conf;
use super::settings::plugin;
use super::topology::{Lack, Wiring};

/// Those that can make Slurm refuse a placement that fits by count. They forbid evictions.
pub fn unmodelled(conf: &Conf, lack: Option<Lack>) -> Vec<String> {
    let keys = &conf.keys;
    let has_plugin = |key| plugin(keys, key).is_some();
    let selects = |word| keys.lists("SelectTypeParameters", word);
    let restricted_cores = conf.layout.restricts_cores;
    let present = [
        (conf.settings.preemption.mode.gang, "PreemptMode=GANG"),
        (conf.preempt_options().flag("reclaim_licenses"), "PreemptParameters=reclaim_licenses"),
        (has_plugin("NodeFeaturesPlugins"), "NodeFeaturesPlugins"),
        (has_plugin("MCSPlugin") && keys.lists("MCSParameters", "select"), "MCSParameters=select"),
        (selects("ENFORCE_BINDING_GRES"), "SelectTypeParameters=ENFORCE_BINDING_GRES"),
        (selects("ONE_TASK_PER_SHARING_GRES"), "SelectTypeParameters=ONE_TASK_PER_SHARING_GRES"),
        (restricted_cores, "RestrictedCoresPerGPU"),
        (matches!(conf.wiring, Wiring::Yaml), "topology.yaml"),
        (lack == Some(Lack::Blocks), "topology/block without its topology.conf"),
    ];
    let foreign = [
        ("SelectType", &["cons_tres", "cons_res", "linear"][..]),
        ("PreemptType", &["qos", "partition_prio"]),
        ("TopologyPlugin", &["default", "flat", "tree", "block", "3d_torus", "node_rank"]),
    ];
    let foreign = foreign.into_iter().filter_map(|(key, known)| {
        plugin(keys, key).filter(|name| !known.contains(&name.as_str()))?;
        Some(format!("{key}={}", keys.value(key)?))
    });
    those_present(present).chain(foreign).collect()
}

/// Those that only change which nodes Slurm picks, or when; and what had to be assumed.
pub fn notes(conf: &Conf, lack: Option<Lack>) -> Vec<String> {
    let (keys, options) = (&conf.keys, conf.scheduler_options());
    let ranks_nodes = matches!(plugin(keys, "TopologyPlugin").as_deref(), Some("3d_torus" | "node_rank"));
    let choices = those_present([
        (options.flag("pack_serial_at_end"), "pack_serial_at_end"),
        (options.flag("bf_topopt_enable"), "bf_topopt_enable"),
        (keys.lists("TopologyParam", "Dragonfly"), "TopologyParam=Dragonfly"),
        (ranks_nodes, "The node order of TopologyPlugin"),
    ]);
    let choices = choices.map(|name| format!("{name} is not modelled, so Slurm may pick other nodes."));
    let release_matters = conf.path.is_some() && conf.release.is_none() && keys.get("SelectType").is_none();
    let others = those_present([
        (
            options.flag("assoc_limit_stop"),
            "assoc_limit_stop is not modelled, so Slurm may start jobs later.",
        ),
        (
            lack == Some(Lack::Switches),
            "There is no topology.conf for topology/tree, so all nodes are taken to share one switch.",
        ),
        (
            release_matters,
            "The conf has no SelectType, so select/cons_tres is assumed, as from Slurm 23.11 on.",
        ),
    ]);
    choices.chain(others).collect()
}

pub fn those_present<const N: usize>(items: [(bool, &str); N]) -> impl Iterator<Item = String> {
    items.into_iter().filter(|(present, _)| *present).map(|(_, name)| name.to_owned())
}
