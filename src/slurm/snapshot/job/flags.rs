//! Sorts the flags that JSON shows for a job, under their old and their new names.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::unsupported::UnsupportedFeatures;
use crate::slurm::snapshot::notes::SnapshotNotes;
use crate::slurm::snapshot::record::Record;

const READ: &str = "KILL_INV_DEP KILL_INVALID_DEPENDENCY GRES_ENFORCE_BIND GRES_BINDING_ENFORCED SPREAD_JOB \
    USE_MIN_NODES PREFER_MINIMUM_NODE_COUNT JOB_CPUS_SET EXACT_CPU_COUNT_REQUESTED EXACT_TASK_COUNT_REQUESTED \
    JOB_IMPLICIT_MAX_NODES EXPEDITED_REQUEUE JOB_MEM_SET EXACT_MEMORY_REQUESTED";
/// These are the controller's own bookkeeping, repeat a field, or only lift a rule.
const HARMLESS: &str = "NO_KILL_INV_DEP NO_KILL_INVALID_DEPENDENCY HAS_STATE_DIR HAS_STATE_DIRECTORY BACKFILL_TEST \
    TESTING_BACKFILL TEST_NOW_ONLY SEND_JOB_ENVIRONMENT JOB_KILL_HURRY TRES_STR_CALC SKIP_TRES_STRING_ACCOUNTING \
    SIB_JOB_FLUSH SIBLING_CLUSTER_UPDATE_ONLY HET_JOB_FLAG HETEROGENEOUS_JOB TESTING_WHOLE_NODE_BACKFILL \
    TOP_PRIO_TMP TOP_PRIORITY_JOB JOB_ACCRUE_OVER ACCRUE_COUNT_CLEARED GRES_DISABLE_BIND GRES_BINDING_DISABLED \
    GRED_BINDING_DISABLED JOB_WAS_RUNNING JOB_ACCRUE_TIME_RESET CRON_JOB \
    JOB_RESIZED USING_DEFAULT_ACCOUNT USING_DEFAULT_PARTITION USING_DEFAULT_QOS USING_DEFAULT_WCKEY DEPENDENT \
    MAGNETIC PARTITION_ASSIGNED BACKFILL_ATTEMPTED SCHEDULING_ATTEMPTED SAVE_BATCH_SCRIPT STEPMGR_ENABLED";
/// Each with the field that text shows in its place, and its name for people.
const UNSUPPORTED: [(&str, Option<&str>, &str); 3] = [
    ("SPREAD_SEGMENTS", Some("SpreadSegments"), "--spread-segments"),
    ("CONSOLIDATE_SEGMENTS", Some("ConsolidateSegments"), "--consolidate-segments"),
    ("EXTERNAL_JOB", None, "--external"),
];

pub fn note_flags(record: &Record, unsupported: &mut UnsupportedFeatures, notes: &mut SnapshotNotes) {
    static KNOWN: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
        [READ, HARMLESS]
            .into_iter()
            .flat_map(str::split_ascii_whitespace)
            .chain(UNSUPPORTED.map(|it| it.0))
            .collect()
    });
    for (flag, key, name) in UNSUPPORTED {
        let is_in_text = key.is_some_and(|key| record.lists(key, &["Yes"]));
        unsupported.add(is_in_text || record.lists("Flags", &[flag]), name);
    }
    for flag in record.list("Flags").filter(|flag| !record.is_scenario() && !KNOWN.contains(flag)) {
        notes.note_for("Some flags of jobs are not known, and are ignored", flag);
    }
}
