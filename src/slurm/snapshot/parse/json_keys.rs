//! Maps the members of Slurm's JSON to scontrol's fields. A member that moved between releases is listed in
//! both places. A field in lower case is temporary: `finish` converts it to one of scontrol's.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::slurm::snapshot::raw::RecordKind;
use crate::slurm::snapshot::record::Record;
use crate::slurm::units::is_among;

/// Where the value of a JSON member goes.
pub enum JsonTarget {
    Field(&'static str),
    /// An object with members that are read. Its path ends in `/`.
    Object,
    /// A list of the CPUs and memory allocated on each node.
    Allocation,
    /// A list of the GRES allocated on each node.
    Gres,
}

const JOB: &str = "job_id=JobId array_job_id=ArrayJobId array_task_id=ArrayTaskId array_task_string=ArrayTaskId \
    array_max_tasks=ArrayTaskThrottle het_job_id=HetJobId het_job_offset=HetJobOffset \
    het_job_id_set=HetJobIdSet name=JobName user_name=UserId user_id=uid nice=Nice priority=Priority account=Account \
    qos=QOS job_state=JobState state_reason=Reason state_description=description dependency=Dependency \
    requeue=Requeue restart_cnt=Restarts batch_flag=BatchFlag reboot=Reboot time_limit=TimeLimit \
    time_minimum=TimeMin submit_time=SubmitTime eligible_time=EligibleTime start_time=StartTime \
    end_time=EndTime deadline=Deadline preempt_time=PreemptTime last_sched_evaluation=LastSchedEval \
    partition=Partition required_nodes=ReqNodeList excluded_nodes=ExcNodeList nodes=NodeList \
    batch_features=BatchFeatures federation_origin=FedOrigin node_count=NumNodes max_nodes=MaxNodes \
    job_size_str=sizes cpus=NumCPUs tasks=NumTasks cpus_per_task=CPUs/Task cores_per_socket=CoresPerSocket \
    threads_per_core=ThreadsPerCore tres_req_str=ReqTRES tres_alloc_str=AllocTRES \
    sockets_per_node=Socks/Node tasks_per_node=NtasksPerNode tasks_per_socket=NtasksPerSocket \
    tasks_per_core=NtasksPerCore tasks_per_tres=NtasksPerTRES core_spec=CoreSpec thread_spec=ThreadSpec \
    minimum_cpus_per_node=MinCPUsNode memory_per_node=MinMemoryNode memory_per_cpu=MinMemoryCPU \
    minimum_tmp_disk_per_node=MinTmpDiskNode features=Features cluster_features=ClusterFeatures prefer=Prefer \
    resv_name=Reservation shared=shared exclusive=Exclusive oversubscribe=OverSubscribe contiguous=Contiguous \
    licenses=Licenses licenses_allocated=LicensesAlloc extra=Extra submit_line=SubmitLine \
    memory_update_delay=since_v45 admin_comment=AdminComment comment=Comment segment_size=SegmentSize \
    minimum_switches=Switches required_switches=Switches maximum_switch_wait_time=SwitchWait \
    network=Network burst_buffer=BurstBuffer flags=Flags cpus_per_tres=CpusPerTres memory_per_tres=MemPerTres \
    tres_per_job=TresPerJob tres_per_node=TresPerNode tres_per_socket=TresPerSocket tres_per_task=TresPerTask \
    job_resources/allocated_nodes=[nodes] job_resources/nodes/allocation=[nodes] gres_detail=[gres]";

const NODE: &str = "name=NodeName topology=Topology res_cores_per_gpu=RestrictedCoresPerGPU \
    cpus=CPUTot effective_cpus=CPUEfctv alloc_cpus=CPUAlloc sockets=Sockets \
    cores=CoresPerSocket threads=ThreadsPerCore specialized_cores=CoreSpecCount real_memory=RealMemory \
    specialized_memory=MemSpecLimit alloc_memory=AllocMem temporary_disk=TmpDisk weight=Weight \
    features=AvailableFeatures active_features=ActiveFeatures gres=Gres gres_used=GresUsed tres_used=AllocTRES \
    state=State state_flags=StateFlags partitions=Partitions owner=Owner last_busy=LastBusyTime";

const PARTITION: &str = "name=PartitionName topology=Topology nodes=Nodes nodes/configured=Nodes state=State \
    partition/state=State flags=flags preemption_mode=modes preempt_mode=modes \
    allowed_accounts=AllowAccounts accounts/allowed=AllowAccounts denied_accounts=DenyAccounts \
    accounts/deny=DenyAccounts allowed_groups=AllowGroups groups/allowed=AllowGroups allowed_qos=AllowQos \
    qos/allowed=AllowQos denied_qos=DenyQos qos/deny=DenyQos qos=QoS qos/assigned=QoS \
    select_type=select default_memory_per_cpu=DefMemPerCPU default_memory_per_node=DefMemPerNode \
    defaults/memory_per_cpu=default_memory defaults/partition_memory_per_cpu=DefMemPerCPU \
    defaults/partition_memory_per_node=DefMemPerNode maximum_memory_per_cpu=MaxMemPerCPU \
    maximum_memory_per_node=MaxMemPerNode maximums/memory_per_cpu=max_memory \
    maximums/partition_memory_per_cpu=MaxMemPerCPU maximums/partition_memory_per_node=MaxMemPerNode \
    default_time_limit=DefaultTime defaults/time=DefaultTime defaults/job=JobDefaults \
    preemption_grace_time=GraceTime grace_time=GraceTime maximum_cpus_per_node=MaxCPUsPerNode \
    maximums/cpus_per_node=MaxCPUsPerNode maximums/cpus_per_socket=MaxCPUsPerSocket \
    maximum_nodes_per_job=MaxNodes maximums/nodes=MaxNodes minimums/nodes=MinNodes max_time_limit=MaxTime \
    maximums/time=MaxTime over_time_limit=OverTimeLimit maximums/over_time_limit=OverTimeLimit \
    priority_tier=PriorityTier priority/tier=PriorityTier maximums/shares=shares \
    maximums/oversubscribe/jobs=shared_jobs maximums/oversubscribe/flags=shared_flags \
    partition/oversubscribe=OverSubscribe partition/exclusive=Exclusive";

const RESERVATION: &str = "name=ReservationName start_time=StartTime end_time=EndTime node_list=Nodes \
    core_count=CoreCnt core_specializations=[nodes] flags=Flags tres=TRES users=Users groups=Groups \
    accounts=Accounts licenses=Licenses qos=QOS allowed_partitions=AllowedPartitions max_start_delay=MaxStartDelay";

const LICENSE: &str = "LicenseName=LicenseName Total=Total Used=Used LastDeficit=LastDeficit Nodes=Nodes";

const QOS: &str = "name=Name priority=Priority flags=Flags preempt/list=Preempt preempt/mode=PreemptMode \
    preempt/exempt_time=PreemptExemptTime usage_threshold=UsageThres limits/grace_time=GraceTime \
    limits/max/active_jobs/count=GrpJobs limits/max/tres/total=GrpTRES \
    limits/max/jobs/active_jobs/per/user=MaxJobsPU limits/max/jobs/active_jobs/per/account=MaxJobsPA \
    limits/max/tres/per/user=MaxTRESPU limits/max/tres/per/account=MaxTRESPA limits/max/tres/per/job=MaxTRES \
    limits/max/tres/per/node=MaxTRESPerNode limits/min/tres/per/job=MinTRES \
    limits/max/wall_clock/per/job=MaxWall limits/max/wall_clock/per/qos=GrpWall \
    limits/max/tres/minutes/total=GrpTRESMins limits/max/tres/minutes/per/qos=GrpTRESRunMins \
    limits/max/tres/minutes/per/job=MaxTRESMins limits/max/tres/minutes/per/account=MaxTRESRunMinsPA \
    limits/max/tres/minutes/per/user=MaxTRESRunMinsPU";

const ASSOCIATION: &str = "account=Account cluster=Cluster user=User partition=Partition \
    parent_account=ParentName qos=QOS max/jobs/per/count=GrpJobs max/tres/total=GrpTRES \
    max/jobs/active=MaxJobs max/tres/per/job=MaxTRES max/tres/per/node=MaxTRESPerNode \
    max/jobs/per/wall_clock=MaxWall max/per/account/wall_clock=GrpWall max/tres/group/minutes=GrpTRESMins \
    max/tres/group/active=GrpTRESRunMins max/tres/minutes/per/job=MaxTRESMins";

/// What Slurm stores for "not set", which the older parsers let through.
const UNSET: [&str; 4] = ["4294967294", "65534", "32766", "-2"];
const ENDLESS: [&str; 3] = ["4294967295", "65535", "-1"];

/// The target of each member, by its path.
type JsonTargets = FxHashMap<&'static str, JsonTarget>;

pub fn targets(kind: RecordKind) -> &'static JsonTargets {
    static TABLES: [LazyLock<JsonTargets>; 7] = [
        LazyLock::new(|| index(JOB)),
        LazyLock::new(|| index(NODE)),
        LazyLock::new(|| {
            let mut targets = index(PARTITION);
            targets.insert("min nodes per job", JsonTarget::Field("MinNodes"));
            targets
        }),
        LazyLock::new(|| index(RESERVATION)),
        LazyLock::new(|| index(LICENSE)),
        LazyLock::new(|| index(QOS)),
        LazyLock::new(|| index(ASSOCIATION)),
    ];
    &TABLES[kind as usize]
}

fn index(table: &'static str) -> JsonTargets {
    let mut targets = JsonTargets::default();
    for (path, key) in table.split_ascii_whitespace().filter_map(|entry| entry.split_once('=')) {
        targets.extend(path.match_indices('/').map(|(at, _)| (&path[..=at], JsonTarget::Object)));
        let target = match key {
            "[nodes]" => JsonTarget::Allocation,
            "[gres]" => JsonTarget::Gres,
            key => JsonTarget::Field(key),
        };
        targets.insert(path, target);
    }
    targets
}

/// Converts the fields that differ from scontrol's by more than their name.
pub fn finish(record: &mut Record) {
    match record.raw.kind {
        RecordKind::Job => finish_job(record),
        RecordKind::Partition => finish_partition(record),
        RecordKind::Qos => finish_qos(record),
        RecordKind::Reservation => finish_reservation(record),
        _ => {}
    }
}

/// Removes a field, and returns what it held.
fn take(record: &mut Record, key: &'static str) -> Option<String> {
    let value = record.text(key)?.to_owned();
    record.fields.set(key, "");
    Some(value)
}

fn drop_values(record: &mut Record, keys: &[&'static str], values: &[&str]) {
    for key in keys {
        if record.value(key).is_some_and(|value| values.contains(&value)) {
            record.fields.set(key, "");
        }
    }
}

fn finish_job(record: &mut Record) {
    if !record.has("UserId") {
        take(record, "uid").into_iter().for_each(|uid| record.fields.set("UserId", uid));
    }
    // Text has only the description, which is for people.
    if let Some(description) = take(record, "description") {
        take(record, "Reason").into_iter().for_each(|code| record.fields.set("StateReason", code));
        record.fields.set("Reason", description.replace(char::is_whitespace, "_"));
    }
    if let Some(sizes) = take(record, "sizes") {
        record.fields.set("NumNodes", sizes);
    }
    // v0.0.38 prints null for these two when they are unlimited.
    record.fields.add("TimeLimit", "UNLIMITED");
    record.fields.add("MinMemoryNode", "0");
    drop_values(record, &["TimeLimit", "TimeMin", "NumTasks"], &UNSET[..1]);
    drop_values(record, &["CoreSpec", "ThreadSpec", "CPUs/Task", "NtasksPerNode", "NtasksPerTRES"], &UNSET);
    drop_values(record, &["NtasksPerTRES", "NtasksPerSocket", "NtasksPerCore"], &ENDLESS);
    // Up to v0.0.44, `exclusive` and `oversubscribe` only repeat `shared`, so that one is read.
    let is_worded = record.value("OverSubscribe").is_some_and(|word| matches!(word, "NO" | "YES" | "OK"));
    if !is_worded {
        let word = match take(record, "shared").as_deref() {
            None => "OK".into(),
            Some("none") => "NO".into(),
            Some("shared" | "oversubscribe") => "YES".into(),
            Some(other) => other.to_owned(),
        };
        record.fields.set("OverSubscribe", word);
        record.fields.set("Exclusive", "");
    }
}

/// JSON leaves out `QOS` and `AllowedPartitions`. A reservation that names nobody has one of them.
fn finish_reservation(record: &mut Record) {
    let shows_access = record.raw.text.contains("\"users\"");
    if shows_access && !["Users", "Groups", "Accounts"].iter().any(|key| record.has(key)) {
        record.fields.add("QOS", "hidden");
    }
}

fn finish_partition(record: &mut Record) {
    const PER_CPU: u64 = 1 << 63;
    const FORCE: u32 = 0x8000;
    let packed = [
        ("default_memory", "DefMemPerCPU", "DefMemPerNode"),
        ("max_memory", "MaxMemPerCPU", "MaxMemPerNode"),
    ];
    for (key, per_cpu, per_node) in packed {
        if let Some(bits) = take(record, key).and_then(|value| value.parse::<i128>().ok()) {
            let key = if bits as u64 & PER_CPU == 0 { per_node } else { per_cpu };
            record.fields.add(key, (bits as u64 & !PER_CPU).to_string());
        }
        drop_values(record, &[per_cpu, per_node], &["0"]);
    }
    for key in ["MaxNodes", "MaxTime", "MaxCPUsPerNode", "OverTimeLimit"] {
        if record.value(key).is_some_and(|value| ENDLESS.contains(&value)) {
            record.fields.set(key, "UNLIMITED");
        }
    }
    drop_values(record, &["MaxCPUsPerSocket", "MaxCPUsPerNode"], &["0"]);

    let forced = if take(record, "shared_flags").is_some() { FORCE } else { 0 };
    let jobs =
        take(record, "shared_jobs").and_then(|jobs| jobs.parse::<u32>().ok()).map(|jobs| jobs | forced);
    match take(record, "shares").and_then(|shares| shares.parse().ok()).or(jobs) {
        Some(0) => record.fields.set("OverSubscribe", "EXCLUSIVE"),
        Some(1) => record.fields.set("OverSubscribe", "NO"),
        Some(jobs) if jobs & FORCE == 0 => record.fields.set("OverSubscribe", format!("YES:{jobs}")),
        Some(jobs) => record.fields.set("OverSubscribe", format!("FORCE:{}", jobs & !FORCE)),
        None => {}
    }
    let flags = [
        ("Default", &["default"][..]),
        ("LLN", &["lln", "least_loaded_nodes"]),
        ("ReqResv", &["req_resv", "reservation_required"]),
        ("ExclusiveUser", &["exclusive_user"]),
        ("RootOnly", &["root_only"]),
    ];
    for (key, words) in flags {
        if record.lists("flags", words) {
            record.fields.set(key, "YES");
        }
    }
    take(record, "flags");
    if let Some(select) = take(record, "select") {
        let words: Vec<_> = select.split(',').collect();
        record.fields.set("SelectTypeParameters", format!("CR_{}", words.join("_")));
    }
    // For a partition without a mode of its own, v0.0.38 prints `disabled`, or all the modes.
    if let Some(modes) = take(record, "modes").filter(|modes| is_own_mode(modes)) {
        record.fields.set("PreemptMode", mode_words(&modes));
    }
}

fn is_own_mode(modes: &str) -> bool {
    let actions = modes.split(',').filter(|mode| is_among(mode, &["cancel", "requeue", "suspend"]));
    modes != "disabled" && !modes.contains("CLUSTER_GLOBAL") && actions.count() <= 1
}

fn mode_words(modes: &str) -> String {
    modes.to_ascii_uppercase().replace("DISABLED", "OFF").replace("GANG_SCHEDULE", "GANG")
}

fn finish_qos(record: &mut Record) {
    if let Some(modes) = take(record, "PreemptMode") {
        let modes = mode_words(&modes);
        let modes: Vec<_> = modes.split(',').filter(|mode| *mode != "OFF").collect();
        record.fields.set("PreemptMode", modes.join(","));
    }
    drop_values(record, &["PreemptExemptTime", "GraceTime"], &["UNLIMITED", UNSET[0], ENDLESS[0]]);
    if let Some(seconds) = take(record, "PreemptExemptTime") {
        record.fields.set("PreemptExemptTime", format!("0:{seconds}"));
    }
}
