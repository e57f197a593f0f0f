//! Lists the keys that Slurm knows, in any release from 22.05 on, and which of them affect a plan.

/// The keys that are valid in one context.
pub struct KeyTable {
    /// What a key is called in a message, such as "a key of a node".
    pub what: &'static str,
    /// The keys that affect a plan. hetplan-slurm(7) lists each of them.
    pub honoured: &'static [&'static str],
    /// The keys that are accepted and ignored.
    pub others: &'static [&'static str],
}

impl KeyTable {
    pub fn honours(&self, name: &str) -> bool {
        self.honoured.iter().any(|key| key.eq_ignore_ascii_case(name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.honours(name) || self.others.iter().any(|key| key.eq_ignore_ascii_case(name))
    }

    pub fn all(&self) -> impl Iterator<Item = &'static str> {
        self.honoured.iter().chain(self.others).copied()
    }
}

/// The keys that start a line of slurm.conf.
#[rustfmt::skip]
pub const CLUSTER: KeyTable = KeyTable {
    what: "a key of slurm.conf",
    honoured: &[
        "AccountingStorageEnforce", "AuthInfo", "ClusterName", "DefCPUPerGPU", "DefMemPerCPU", "DefMemPerGPU",
        "DefMemPerNode", "DownNodes", "KillWait", "Licenses", "MaxMemPerCPU", "MaxMemPerNode",
        "MCSParameters", "MCSPlugin", "NodeFeaturesPlugins", "NodeName", "NodeSet", "OverTimeLimit",
        "PartitionName", "PreemptExemptTime", "PreemptMode", "PreemptParameters", "PreemptType",
        "PriorityFlags", "PriorityMaxAge", "PriorityType", "PriorityWeightAge", "PriorityWeightQOS",
        "PrivateData",
        "SchedulerParameters", "SchedulerType", "SelectType", "SelectTypeParameters", "SlurmctldParameters",
        "TopologyParam", "TopologyPlugin",
    ],
    others: &[
        "AccountingStorageBackupHost", "AccountingStorageExternalHost", "AccountingStorageHost",
        "AccountingStorageLoc", "AccountingStorageParameters", "AccountingStoragePass",
        "AccountingStoragePort", "AccountingStorageTRES", "AccountingStorageType", "AccountingStorageUser",
        "AccountingStoreFlags", "AccountingStoreJobComment", "AcctGatherEnergyType",
        "AcctGatherFilesystemType", "AcctGatherInfinibandType", "AcctGatherInterconnectType",
        "AcctGatherNodeFreq", "AcctGatherProfileType", "AllowSpecResourcesUsage", "AuthAltParameters",
        "AuthAltTypes", "AuthType", "BackupAddr", "BackupController", "BatchStartTimeout", "BcastExclude",
        "BcastParameters", "BurstBufferParameters", "BurstBufferType", "CacheGroups", "CertgenParameters",
        "CertgenType", "CertmgrParameters", "CertmgrType", "CheckpointType", "ChosLoc", "CliFilterParameters",
        "CliFilterPlugins", "CommunicationParameters", "CompleteWait", "ControlAddr", "ControlMachine",
        "CoreSpecPlugin", "CpuFreqDef", "CpuFreqGovernors", "CredType", "CryptoType", "DataParserParameters",
        "DebugFlags", "DefaultStorageHost", "DefaultStorageLoc", "DefaultStoragePass", "DefaultStoragePort",
        "DefaultStorageType", "DefaultStorageUser", "DefRuntimePlugin", "DependencyParameters",
        "DisableRootJobs", "EioTimeout", "EnforcePartLimits", "Epilog", "EpilogMsgTime", "EpilogSlurmctld",
        "EpilogTimeout", "ExtSensorsFreq", "ExtSensorsType", "FairShareDampeningFactor", "FastSchedule",
        "FederationParameters", "FirstJobId", "FrontendName", "GetEnvTimeout", "GpuFreqDef", "GresTypes",
        "GroupUpdateForce", "GroupUpdateTime", "HashPlugin", "HealthCheckInterval", "HealthCheckNodeState",
        "HealthCheckProgram", "HealthCheckTimeout", "HttpParserType", "InactiveLimit",
        "InteractiveStepOptions", "JobAcctGatherFrequency", "JobAcctGatherParams", "JobAcctGatherType",
        "JobCheckpointDir", "JobCompHost", "JobCompLoc", "JobCompParams", "JobCompPass", "JobCompPassScript",
        "JobCompPort", "JobCompType", "JobCompUser", "JobContainerType", "JobCredentialPrivateKey",
        "JobCredentialPublicCertificate", "JobFileAppend", "JobRequeue", "JobSubmitPlugins", "KeepAliveTime",
        "KillOnBadExit", "LaunchParameters", "LaunchType", "Layouts", "LicenseParameters", "LogTimeFormat",
        "MailDomain", "MailProg", "MaxArraySize", "MaxBatchRequeue", "MaxDBDMsgs", "MaxJobCount", "MaxJobId",
        "MaxNodeCount", "MaxStepCount", "MaxTasksPerNode", "MemLimitEnforce", "MessageTimeout",
        "MetricsAuthUsers", "MetricsParameters", "MetricsType", "MinJobAge", "MpiDefault", "MpiParams",
        "MsgAggregationParams", "NamespaceType", "PluginDir", "PlugStackConfig", "PowerAction",
        "PowerParameters", "PowerPlugin", "PrEpParameters", "PrEpPlugins", "PriorityCalcPeriod",
        "PriorityDecayHalfLife", "PriorityFavorSmall", "PriorityParameters",
        "PrioritySiteFactorParameters", "PrioritySiteFactorPlugin", "PriorityUsageResetPeriod",
        "PriorityWeightAssoc", "PriorityWeightFairshare", "PriorityWeightJobSize", "PriorityWeightPartition",
        "PriorityWeightTRES", "ProctrackType", "Prolog", "PrologEpilogTimeout", "PrologFlags",
        "PrologSlurmctld", "PrologTimeout", "PropagatePrioProcess", "PropagateResourceLimits",
        "PropagateResourceLimitsExcept", "RebootProgram", "ReconfigFlags", "RequeueExit", "RequeueExitHold",
        "ResumeFailProgram", "ResumeProgram", "ResumeRate", "ResumeTimeout", "ResvEpilog", "ResvOverRun",
        "ResvProlog", "ReturnToService", "RoutePlugin", "SallocDefaultCommand", "SbcastParameters",
        "SchedulerAuth", "SchedulerPort", "SchedulerRootFilter", "SchedulerTimeSlice", "ScronParameters",
        "SerializerParameters", "SerializerPlugins", "SlurmctldAddr", "SlurmctldDebug", "SlurmctldHost",
        "SlurmctldHttpAuthParameters", "SlurmctldLogFile", "SlurmctldPidFile", "SlurmctldPlugstack",
        "SlurmctldPort", "SlurmctldPrimaryOffProg", "SlurmctldPrimaryOnProg", "SlurmctldSyslogDebug",
        "SlurmctldTimeout", "SlurmdDebug", "SlurmdHttpAuthParameters", "SlurmdLogFile", "SlurmdParameters",
        "SlurmdPidFile", "SlurmdPlugstack", "SlurmdPort", "SlurmdSpoolDir", "SlurmdSyslogDebug",
        "SlurmdTimeout", "SlurmdUser", "SlurmrestdHttpAuthParameters", "SlurmrestdParameters",
        "SlurmSchedLogFile", "SlurmSchedLogLevel", "SlurmstepdParameters", "SlurmUser", "SrunEpilog",
        "SrunPortRange", "SrunProlog", "StateSaveLocation", "SuspendExcNodes", "SuspendExcParts",
        "SuspendExcStates", "SuspendProgram", "SuspendRate", "SuspendTime", "SuspendTimeout",
        "SwitchParameters", "SwitchType", "TaskEpilog", "TaskPlugin", "TaskPluginParam", "TaskProlog",
        "TCPTimeout", "TLSParameters", "TLSType", "TmpFS", "TrackWCKey", "TreeWidth", "UnkillableStepProgram",
        "UnkillableStepTimeout", "UrlParserType", "UsePAM", "VSizeFactor", "WaitTime", "X11Parameters",
    ],
};

#[rustfmt::skip]
pub const NODE: KeyTable = KeyTable {
    what: "a key of a node",
    honoured: &[
        "NodeName", "Boards", "CoreSpecCount", "CoresPerSocket", "CPUs", "CpuSpecList", "Feature", "Features",
        "Gres", "MemSpecLimit", "Procs", "RealMemory", "RestrictedCoresPerGPU", "Sockets", "SocketsPerBoard",
        "State", "ThreadsPerCore", "TmpDisk", "Topology", "Weight",
    ],
    others: &[
        "BcastAddr", "CpuBind", "GresConf", "NodeAddr", "NodeHostname", "Parameters", "Port", "Reason",
        "SuspendTime", "TRESWeights",
    ],
};

pub const NODE_SET: KeyTable =
    KeyTable { what: "a key of NodeSet", honoured: &["NodeSet", "Feature", "Nodes"], others: &[] };

pub const DOWN_NODES: KeyTable =
    KeyTable { what: "a key of DownNodes", honoured: &["DownNodes", "State"], others: &["Reason"] };

#[rustfmt::skip]
pub const PARTITION: KeyTable = KeyTable {
    what: "a key of a partition",
    honoured: &[
        "PartitionName", "AllowAccounts", "AllowGroups", "AllowQos", "Default", "DefaultTime", "DefCPUPerGPU",
        "DefMemPerCPU", "DefMemPerGPU", "DefMemPerNode", "DenyAccounts", "DenyQos", "Exclusive",
        "ExclusiveTopo", "ExclusiveUser", "GraceTime", "LLN", "MaxCPUsPerNode", "MaxCPUsPerSocket",
        "MaxMemPerCPU", "MaxMemPerNode", "MaxNodes", "MaxTime", "MinNodes", "Nodes", "OverSubscribe",
        "OverTimeLimit", "PreemptMode", "Priority", "PriorityTier", "QOS", "ReqResv", "RootOnly",
        "SelectTypeParameters", "Shared", "State", "Topology", "TRESBillingWeights",
    ],
    others: &[
        "AllocNodes", "Alternate", "CpuBind", "DisableRootJobs", "Hidden", "PowerDownOnIdle",
        "PriorityJobFactor", "ResumeTimeout", "SuspendTime", "SuspendTimeout",
    ],
};

/// The keys of topology.conf.
pub const TOPOLOGY: KeyTable = KeyTable {
    what: "a key of topology.conf",
    honoured: &["SwitchName", "Switches", "Nodes", "BlockName", "BlockSizes"],
    others: &["LinkSpeed"],
};

/// The options in `SchedulerParameters`.
#[rustfmt::skip]
pub const SCHEDULER: KeyTable = KeyTable {
    what: "an option of SchedulerParameters",
    honoured: &[
        "assoc_limit_stop", "bf_busy_nodes", "bf_hetjob_immediate", "bf_hetjob_prio",
        "bf_hetjob_sticky_preempt_timeout", "bf_hetjob_sticky_retry_delay", "bf_interval",
        "bf_job_part_count_reserve", "bf_max_job_array_resv", "bf_max_job_assoc", "bf_max_job_part",
        "bf_max_job_start", "bf_max_job_test", "bf_max_job_user", "bf_max_job_user_part", "bf_max_time",
        "bf_min_age_reserve", "bf_min_prio_reserve", "bf_resolution", "bf_topopt_enable", "bf_window",
        "max_switch_wait", "pack_serial_at_end", "preempt_youngest_first", "requeue_delay", "sched_interval",
        "time_min_as_soft_limit", "extra_constraints",
    ],
    others: &[
        "allow_zero_lic", "batch_sched_delay", "bb_array_stage_cnt", "bf_allow_magnetic_slot", "bf_continue",
        "bf_licenses", "bf_node_space_size", "bf_one_resv_per_job", "bf_running_job_reserve",
        "bf_topopt_iterations", "bf_window_linear", "bf_yield_interval", "bf_yield_rpc_cnt", "bf_yield_sleep",
        "build_queue_timeout", "correspond_after_task_cnt", "default_queue_depth", "defer", "defer_batch",
        "delay_boot", "disable_hetjob_steps", "disable_job_shrink", "enable_hetjob_steps",
        "enable_job_state_cache", "enable_user_top", "ignore_constraint_validation",
        "Ignore_NUMA", "ignore_prefer_validation", "kill_invalid_depend", "max_array_tasks",
        "max_depend_depth", "max_rpc_cnt", "max_rpc_count", "max_sched_time", "max_script_size",
        "max_submit_line_size", "no_backup_scheduling", "no_env_cache", "nohold_on_prolog_fail",
        "partition_job_depth", "permit_job_expansion", "preempt_reorder_count", "preempt_strict_order",
        "reduce_completing_frag", "requeue_on_resume_failure", "requeue_setup_env_fail", "salloc_wait_nodes",
        "sbatch_wait_nodes", "sched_max_job_start", "sched_min_interval", "spec_cores_first",
        "step_retry_count", "step_retry_time", "whole_hetjob", "whole_pack",
    ],
};

/// The options in `PreemptParameters`.
pub const PREEMPT: KeyTable = KeyTable {
    what: "an option of PreemptParameters",
    honoured: &["min_exempt_priority", "reclaim_licenses", "send_user_signal", "youngest_first"],
    others: &["reorder_count", "strict_order", "suspend_grace_time"],
};

/// The words in `SelectTypeParameters`.
#[rustfmt::skip]
pub const SELECT: KeyTable = KeyTable {
    what: "a word of SelectTypeParameters",
    honoured: &[
        "CR_Core", "CR_Core_Memory", "CR_CPU", "CR_CPU_Memory", "CR_LLN", "CR_Memory", "CR_ONE_TASK_PER_CORE",
        "CR_Socket", "CR_Socket_Memory", "ENFORCE_BINDING_GRES", "ONE_TASK_PER_SHARING_GRES",
    ],
    others: &[
        "CR_CORE_DEFAULT_DIST_BLOCK", "CR_NO_DIST_TOPO_BLOCK", "CR_Pack_Nodes", "LL_SHARED_GRES",
        "MULTIPLE_SHARING_GRES_PJ", "OTHER_CONS_RES", "OTHER_CONS_TRES",
    ],
};
