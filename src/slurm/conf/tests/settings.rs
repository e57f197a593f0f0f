//! Tests the cluster-wide settings, and what overrides them.

use super::*;
use crate::model::{
    BackfillParams, Consumable, CpuUnit, HetjobPriority, Memory, NEVER, PreemptRule, Settings,
};

fn with_options(options: &str) -> Conf {
    inspect(&[("slurm.conf", &format!("SchedulerParameters={options}"))])
}

#[test]
fn an_empty_conf_has_the_models_defaults() {
    assert_eq!(clean("").settings(), &Settings::default());
}

#[test]
fn every_backfill_option_is_read() {
    let conf = clean(
        "SchedulerParameters=BF_Interval=7,bf_window=3,bf_resolution=5,bf_max_job_test=11,bf_max_job_start=12,\
         bf_max_job_part=13,bf_max_job_user_part=14,bf_max_job_user=15,bf_max_job_array_resv=0,\
         bf_job_part_count_reserve=1,bf_min_age_reserve=16,bf_min_prio_reserve=17,bf_hetjob_prio=avg,bf_busy_nodes,\
         time_min_as_soft_limit,max_switch_wait=18,bf_hetjob_sticky_preempt_timeout=0,bf_hetjob_sticky_retry_delay=19",
    );
    let expected = BackfillParams {
        main_interval: 60,
        enabled: true,
        interval: 7,
        max_time: 7,
        window: 180,
        resolution: 5,
        max_job_test: 11,
        max_job_start: Some(12),
        max_job_part: Some(13),
        max_job_user_part: Some(14),
        max_job_user: Some(15),
        max_job_assoc: None,
        max_job_array_resv: 0,
        job_part_count_reserve: Some(1),
        min_age_reserve: 16,
        min_prio_reserve: 17,
        hetjob_prio: Some(HetjobPriority::Average),
        busy_nodes: true,
        time_min_as_soft_limit: true,
        max_switch_wait: 18,
        sticky_timeout: 0,
        sticky_retry_delay: 19,
    };
    assert_eq!(conf.settings().backfill, expected);
    let other = with_options("bf_max_job_user=1,bf_max_job_assoc=2,bf_hetjob_immediate,bf_max_time=9")
        .settings
        .backfill;
    assert_eq!((other.max_job_user, other.max_job_assoc, other.max_time), (None, Some(2), 9));
    assert_eq!(other.hetjob_prio, Some(HetjobPriority::Min));
}

#[test]
fn a_bad_sticky_timeout_is_named_and_the_default_is_used() {
    for value in ["-5", "soon", "30m", "", "99999999999999999999"] {
        let conf = with_options(&format!("bf_hetjob_sticky_preempt_timeout={value},bf_window=5"));
        let place = format!("slurm.conf:1: [{value}]");
        assert_one(conf.diagnostics(), Level::Warning, &place, "sticky_preempt_timeout");
        assert_eq!(conf.settings().backfill.sticky_timeout, 1800);
    }
}

#[test]
fn options_are_read_as_slurm_reads_them_with_a_warning_where_that_surprises() {
    for (options, window, words) in [
        ("bf_window=2d", 120, "Slurm reads as 2"),
        ("bf_window=1-00:00", 60, "number of minutes"),
        ("bf_window=0", 86_400, "default is used"),
        ("bf_window=99999999999999999999", 86_400, "from 1 to 43200"),
        ("bf_window", 86_400, "has no value"),
        ("bf_windw=5", 86_400, "did you mean bf_window?"),
        ("no_bf_busy_nodes", 86_400, "turns bf_busy_nodes on"),
        ("max_job_bf=5", 86_400, "bf_max_job_test"),
    ] {
        let conf = with_options(options);
        assert_one(conf.diagnostics(), Level::Warning, "slurm.conf:1", words);
        assert_eq!(conf.settings().backfill.window, window, "{options}");
    }
}

#[test]
fn advice_is_kept_apart_from_diagnostics() {
    for (text, start, words) in [
        ("SchedulerParameters=bf_continue=0", "1: [bf_continue=0]", "whenever it is named"),
        ("SchedulerParameters=bf_contineu", "1: [bf_contineu]", "did you mean bf_continue?"),
        ("SchedulerParameters=bf_window=5,bf_window=6", "1: [bf_window=6]", "takes the first"),
        ("SchedulerParameters=bf_interval=-1", "1: [-1]", "turned off"),
        ("SchedulerType=sched/builtin", "1: [sched/builtin]", "turned off"),
        ("PartitionName=p MaxTime=2-0\nSchedulerParameters=bf_window=60", "2: [60]", "bf_window=2880"),
        ("PreemptType=preempt/qos", "1", "PreemptMode is OFF"),
        (
            "SchedulerParameters=bf_hetjob_sticky_preempt_timeout=159\nPartitionName=p GraceTime=100\n\
             PreemptType=preempt/partition_prio\nPreemptMode=CANCEL",
            "1: [159]",
            "at least 160",
        ),
    ] {
        assert_one(&clean(text).advice(&[]), Level::Warning, &format!("slurm.conf:{start}"), words);
    }
}

#[test]
fn the_clusters_keys_are_read() {
    let cluster = clean(
        "PreemptParameters=min_exempt_priority=100,youngest_first\nPreemptType=preempt/qos\nPreemptExemptTime=1:30\n\
         SelectTypeParameters=CR_CPU,CR_LLN\nOverTimeLimit=UNLIMITED\nAuthInfo=ttl=1,cred_expire=30\nPrivateData=jobs\n\
         AccountingStorageEnforce=safe\nDefMemPerCPU=0x10\nLicenses=a:2,b*3,a\nSlurmctldParameters=preempt_send_user_signal",
    )
    .cluster();
    let (settings, preemption) = (&cluster.settings, &cluster.settings.preemption);
    assert_eq!(preemption.rule, PreemptRule::Qos);
    assert_eq!(preemption.min_exempt_priority, Some(100));
    assert_eq!(preemption.exempt_time, 90);
    assert!(preemption.youngest_first && preemption.send_user_signal);
    assert_eq!(settings.consumable, Consumable { unit: CpuUnit::Cpu, memory: false });
    assert!(settings.least_loaded && settings.private_jobs && settings.enforces_limits);
    assert_eq!((settings.over_time_limit, settings.requeue_delay), (NEVER, 31));
    assert_eq!(settings.defaults.memory, Some(Memory::PerCpu(16)));
    let totals = cluster.licenses.iter().map(|one| (&*one.name, one.total)).collect::<Vec<_>>();
    assert_eq!(totals, [("a", 3), ("b", 3)]);
}

#[test]
fn defaults_follow_the_release() {
    let mut conf = clean("");
    assert!(conf.cluster().notes[0].contains("select/cons_tres is assumed"));
    conf.set_version("22.05.8");
    assert!(
        conf.settings().whole_nodes && !conf.settings().consumable.memory && conf.cluster().notes.is_empty()
    );
    conf.set_version("23.11.0-0rc1");
    assert_eq!(conf.settings(), &Settings { release: Some((23, 11)), ..Settings::default() });
}

#[test]
fn show_config_is_read_with_its_units_and_its_words_for_nothing() {
    let from_scontrol = [
        ("KillWait", "5 sec"),
        ("OverTimeLimit", "2 min"),
        ("DefMemPerNode", "UNLIMITED"),
        ("MCSPlugin", "mcs/none"),
        ("PreemptType", "(null)"),
        ("PreemptExemptTime", "NONE"),
        ("BOOT_TIME", "2026-01-01T00:00:00"),
        ("SLURM_VERSION", "25.05.1"),
    ];
    let conf = Conf::from_pairs("scontrol show config", from_scontrol).unwrap();
    assert_eq!(
        conf.settings(),
        &Settings { release: Some((25, 5)), kill_wait: 5, over_time_limit: 120, ..Settings::default() }
    );
}

#[test]
fn hetplan_conf_overrides_option_by_option() {
    let conf = inspect(&[
        ("slurm.conf", "SchedulerParameters=bf_window=5,bf_interval=6,bf_resolution=7,bf_busy_nodes"),
        ("hetplan.conf", "SchedulerParameters=bf_window=1\nbf_interval=2\nbf_busy_nodes=NO\nOwn=yes"),
    ]);
    let backfill = &conf.settings().backfill;
    assert_eq!(
        (backfill.window, backfill.interval, backfill.resolution, backfill.busy_nodes),
        (60, 2, 7, false)
    );
    assert_eq!((conf.diagnostics(), conf.advice(&[])), (&[][..], vec![]));
    assert_eq!((conf.own_keys().collect::<Vec<_>>(), conf.value("own")), (vec!["Own"], Some("yes")));
    assert_eq!(describe(&conf.problem_at("Own", Level::Error, "no")), "hetplan.conf:4: [yes] no");
}

#[test]
fn set_overrides_a_key_or_an_option() {
    let mut conf = clean("SchedulerParameters=bf_window=2,bf_interval=6\nDefMemPerNode=5");
    for assignment in ["bf_window=9", "killwait=1", "DefMemPerCPU=3", "youngest_first"] {
        conf.set(assignment).unwrap();
    }
    let settings = conf.settings();
    assert_eq!((settings.backfill.window, settings.backfill.interval, settings.kill_wait), (540, 6, 1));
    assert!(settings.preemption.youngest_first && settings.defaults.memory == Some(Memory::PerCpu(3)));
    for (assignment, words) in [
        ("bf_widow=1", "did you mean bf_window?"),
        ("KillWait", "KEY=VALUE"),
        ("NodeName=a", "copy"),
        ("KillWait=x", "number"),
    ] {
        assert!(conf.clone().set(assignment).unwrap_err().to_string().contains(words), "{assignment}");
    }
    conf.set("MailProg=x").unwrap();
    assert!(conf.diagnostics()[0].cause.contains("no effect"));
}

#[test]
fn only_what_can_refuse_a_placement_forbids_preemption() {
    for (text, unmodelled, notes) in [
        ("PreemptMode=SUSPEND,GANG", "PreemptMode=GANG", 0),
        ("NodeFeaturesPlugins=node_features/helpers", "NodeFeaturesPlugins", 0),
        ("MCSPlugin=mcs/account\nMCSParameters=enforced,select", "MCSParameters=select", 0),
        ("MCSPlugin=mcs/account\nMCSParameters=noselect", "", 0),
        ("PreemptParameters=reclaim_licenses", "PreemptParameters=reclaim_licenses", 0),
        ("NodeName=a RestrictedCoresPerGPU=2", "RestrictedCoresPerGPU", 0),
        ("TopologyPlugin=topology/ring", "TopologyPlugin=topology/ring", 0),
        ("TopologyPlugin=topology/block", "topology/block without its topology.conf", 0),
        ("TopologyPlugin=topology/tree", "", 1),
        ("TopologyPlugin=topology/none", "", 0),
        ("SchedulerParameters=pack_serial_at_end,bf_continue", "", 1),
    ] {
        let cluster = clean(&format!("SelectType=select/cons_tres\n{text}")).cluster();
        assert_eq!(cluster.settings.unmodelled.join(" "), unmodelled, "{text}");
        assert_eq!(cluster.notes.len(), notes, "{text}");
    }
}
