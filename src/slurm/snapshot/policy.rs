//! Infers the settings for preemption and limits when a snapshot has no configuration.

use super::collection::RawSnapshot;
use super::notes::SnapshotNotes;
use super::raw::{Format, RecordKind};
use crate::model::{Cluster, Limits, PreemptAction, PreemptRule};
use crate::slurm::conf::Conf;

/// Turns on the QOS preemption and the limits that the snapshot shows, unless a conf decides them.
pub fn assume(snapshot: &RawSnapshot, conf: Option<&Conf>, cluster: &mut Cluster, notes: &mut SnapshotNotes) {
    let is_from_slurm = conf.is_some_and(|conf| conf.path().is_some())
        || snapshot.settings(Format::Scontrol).next().is_some();
    let is_unset = |key| !is_from_slurm && conf.is_none_or(|conf| conf.value(key).is_none());
    let Cluster { settings, qos, associations, partitions, .. } = cluster;
    let mut records = snapshot.documents.iter().flat_map(|contents| &contents.records);
    let is_printed = records.any(|raw| raw.format != Format::Scenario && raw.kind != RecordKind::Timestamp);
    if !is_from_slurm && is_printed {
        notes.note("There is no configuration, so Slurm's defaults apply: name a slurm.conf with -f");
    }
    // A partition shows the cluster's mode when it has none of its own.
    let shown_modes =
        || partitions.iter().filter_map(|partition| partition.preempt_mode).map(|mode| mode.action);
    let mode = shown_modes().find(|action| *action != PreemptAction::Off).or(shown_modes().next());
    let qos_preempts = qos.iter().any(|qos| !qos.preempts.is_empty());
    if is_unset("PreemptType") && qos_preempts && mode != Some(PreemptAction::Off) {
        settings.preemption.rule = PreemptRule::Qos;
        if is_printed {
            notes.note("Some QOS may preempt others, so PreemptType=preempt/qos is assumed");
        }
    }
    if is_unset("PreemptMode") && settings.preemption.rule != PreemptRule::None {
        settings.preemption.mode.action = mode.unwrap_or(PreemptAction::Requeue);
    }
    let mut limits = qos.iter().map(|qos| &qos.limits).chain(associations.iter().map(|one| &one.limits));
    settings.enforces_limits |=
        is_unset("AccountingStorageEnforce") && limits.any(|limits| *limits != Limits::default());
    if settings.preemption.rule == PreemptRule::Qos && qos.is_empty() {
        notes.note(
            "There is no QOS table, so nobody is preempted by QOS: add the output of sacctmgr -P show qos",
        );
    }
}
