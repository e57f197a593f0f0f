//! Names the settings that affect scheduling, but that hetplan does not model.

use std::path::Path;

use super::definitions::Definitions;
use super::diagnostics::those_present;
use super::parameters::Parameters;
use super::topology::MissingTopology;
use crate::slurm::units;

/// Lists those that can make Slurm refuse a placement that fits. With any, hetplan preempts nobody.
pub fn list_unsupported(
    parameters: &Parameters,
    definitions: &Definitions,
    missing: Option<MissingTopology>,
) -> Vec<String> {
    let keys = &parameters.keys;
    let has_plugin = |key| keys.plugin(key).is_some();
    let selects = |word| keys.lists("SelectTypeParameters", word);
    let mode = keys.read("PreemptMode", units::preempt_mode).ok().flatten();
    let present = [
        (mode.is_some_and(|mode| mode.gang), "PreemptMode=GANG"),
        (parameters.preempt_options().flag("reclaim_licenses"), "PreemptParameters=reclaim_licenses"),
        (has_plugin("NodeFeaturesPlugins"), "NodeFeaturesPlugins"),
        (has_plugin("MCSPlugin") && keys.lists("MCSParameters", "select"), "MCSParameters=select"),
        (selects("ONE_TASK_PER_SHARING_GRES"), "SelectTypeParameters=ONE_TASK_PER_SHARING_GRES"),
        (definitions.restricts_cores, "RestrictedCoresPerGPU"),
        (missing == Some(MissingTopology::Blocks), "topology/block without its topology.conf"),
    ];
    let foreign = [
        ("SelectType", &["cons_tres", "cons_res", "linear"][..]),
        ("PreemptType", &["qos", "partition_prio"]),
        ("TopologyPlugin", &["default", "flat", "tree", "block", "3d_torus", "node_rank"]),
    ];
    let foreign = foreign.into_iter().filter_map(|(key, known)| {
        keys.plugin(key).filter(|name| !known.contains(&name.as_str()))?;
        Some(format!("{key}={}", keys.value(key)?))
    });
    those_present(present).chain(foreign).collect()
}

/// Describes those that only change which nodes Slurm picks, or when, and what had to be assumed.
pub fn list_notes(
    parameters: &Parameters,
    path: Option<&Path>,
    missing: Option<MissingTopology>,
) -> Vec<String> {
    let (keys, options) = (&parameters.keys, parameters.scheduler_options());
    let ranks_nodes = matches!(keys.plugin("TopologyPlugin").as_deref(), Some("3d_torus" | "node_rank"));
    let choices = those_present([
        (options.flag("pack_serial_at_end"), "pack_serial_at_end"),
        (options.flag("bf_topopt_enable"), "bf_topopt_enable"),
        (keys.lists("TopologyParam", "Dragonfly"), "TopologyParam=Dragonfly"),
        (ranks_nodes, "The node order of TopologyPlugin"),
    ]);
    let choices = choices.map(|name| format!("{name} is not modelled, so Slurm may pick other nodes."));
    let release_matters = path.is_some() && parameters.release.is_none() && keys.get("SelectType").is_none();
    let limit_stop = "assoc_limit_stop is not modelled, so Slurm may start jobs later.";
    let one_switch =
        "There is no topology.conf for topology/tree, so all nodes are taken to share one switch.";
    let cons_tres = "The conf has no SelectType, so select/cons_tres is assumed, as from Slurm 23.11 on.";
    let others = those_present([
        (options.flag("assoc_limit_stop"), limit_stop),
        (missing == Some(MissingTopology::Switches), one_switch),
        (release_matters, cons_tres),
    ]);
    choices.chain(others).collect()
}
