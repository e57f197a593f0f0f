//! Every field that 24.11 and 26.05 show is read, to be modelled or named as unsupported, or is listed here
//! as having no bearing on placement.

use std::collections::BTreeSet;

use super::*;
use crate::slurm::snapshot::keys;
use crate::slurm::snapshot::parse::{self, json_keys};
use crate::slurm::snapshot::raw::RecordKind;

/// In both lists of jobs: names and files; history; what the controller derives from fields that are read;
/// and what takes effect only on the nodes. sbatch sets no count of boards, and `MCS_label` counts only
/// under `--exclusive=mcs` or a setting, each of which is named as unsupported.
const JOB_MEMBERS: &str = "allocating_node association_id batch_host cluster command current_working_directory \
    group_id group_name mail_type mail_user standard_error standard_input standard_output stderr_expanded \
    stdin_expanded stdout_expanded step_id system_comment wckey \
    accrue_time derived_exit_code exit_code failed_node pre_sus_time resize_time suspend_time \
    billable_tres burst_buffer_state cron federation_siblings_active federation_siblings_viable hold max_cpus \
    nice preemptable_time priority_by_partition scheduled_nodes \
    container container_id container_type cpu_frequency_governor cpu_frequency_maximum cpu_frequency_minimum \
    delay_boot memory_update_margin power profile selinux_context tres_bind tres_freq \
    sockets_per_board tasks_per_board mcs_label";
const JOB_FIELDS: &str = "AllocNode:Sid BatchHost GroupId SLUID \
    AccrueTime DerivedExitCode ExitCode Scheduler SecsPreSuspend SuspendTime \
    JOB_GRES Nice PreemptEligibleTime SchedNodeList DelayBoot MCS_label";
/// Addresses and measurements; what follows from the jobs, the reservations or fields that are read; and
/// `extra`, which counts only for a job's `--extra`. Slurm has no command that drains a GRES.
const NODE_MEMBERS: &str = "address architecture boot_time burstbuffer_network_address cert_flags cluster_name \
    comment cpu_binding cpu_load energy external_sensors free_mem hostname instance_id instance_type \
    operating_system port power reason reason_changed_at reason_set_by_user slurmd_start_time \
    tls_cert_last_renewal version \
    alloc_idle_cpus boards gpu_spec mcs_label next_state_after_reboot reservation resume_after \
    specialized_cpus suspend_time tres tres_weighted extra gres_drained";
const NODE_FIELDS: &str = "NodeAddr NodeHostName Port CPULoad FreeMem BootTime SlurmdStartTime CurrentWatts \
    AveWatts Boards CfgTRES MCS_label ResumeAfterTime SuspendTime GresDrain";
/// These choose the nodes, which are read, or serve only jobs with a burst buffer.
const RESERVATION_MEMBERS: &str = "features partition node_count purge_completed watts burst_buffer";
const RESERVATION_FIELDS: &str = "Features PartitionName NodeCnt State Comment BurstBuffer";

#[test]
fn no_field_is_overlooked() {
    let kinds = [
        (RecordKind::Job, "jobs", JOB_MEMBERS, JOB_FIELDS),
        (RecordKind::Node, "nodes", NODE_MEMBERS, NODE_FIELDS),
        (RecordKind::Reservation, "reservations", RESERVATION_MEMBERS, RESERVATION_FIELDS),
    ];
    let mut overlooked = BTreeSet::new();
    for (release, (kind, list, members, fields)) in
        ["24.11", "26.05"].into_iter().flat_map(|it| kinds.map(|kind| (it, kind)))
    {
        let is_in = |list: &str, key: &str| list.split_ascii_whitespace().any(|it| it == key);
        let json: serde_json::Value =
            serde_json::from_str(&fixture(&format!("releases/{release}/{list}.json.gz"))).unwrap();
        let is_read = |key: &str| {
            [key.into(), format!("{key}/")].iter().any(|it| json_keys::targets(kind).contains_key(&**it))
        };
        let shown = json[list][0].as_object().unwrap().keys();
        overlooked.extend(
            shown.filter(|key| !is_read(key) && !is_in(members, key)).map(|key| format!("{list}: {key}")),
        );

        let reply = fixture_reply(&format!("releases/{release}/{list}.txt.gz"));
        let document = InputDocument::new(&reply);
        let records = parse::split(&document).unwrap().records;
        assert!(!records.is_empty());
        for raw in records {
            // The submit line, which holds `=` too, is the owner's text.
            let lines = raw.text.lines().filter(|line| !line.trim_start().starts_with("SubmitLine="));
            let shown = lines.flat_map(PrintedPairs).map(|(key, _)| key);
            let is_known =
                |key: &&str| keys::is_read(kind, key) || is_in(fields, key) || keys::FREE_TEXT.contains(key);
            overlooked.extend(shown.filter(|key| !is_known(key)).map(|key| format!("{list}: {key}")));
        }
    }
    assert_eq!(overlooked, BTreeSet::new());
}
