//! Tests the findings for clusters that are written out here.

use super::finding::{QueueShare, Topic};
use super::head_start::Installed;
use super::*;
use crate::enforce::Config;
use crate::enforce::real_preemption::{Marking, Unavailable, real_preemption};
use crate::model::Access;
use crate::slurm::{self, Source};

const CLUSTER: &str = "\
ClusterName=lab
PreemptType=preempt/qos
PreemptMode=REQUEUE
AccountingStorageEnforce=limits
NodeName=n[1-4] CPUs=8
PartitionName=cpu Nodes=n[1-2] Default=YES
PartitionName=gpu Nodes=n[3-4] QOS=gpus
QOS=low
QOS=normal Preempt=low
QOS=gpus MinTRES=gres/gpu=1
Account=root
Account=lab ParentName=root
Account=lab User=user1 QOS=low,normal
";
const APPLIED: &str = "\
QOS=hetplan-preempt Preempt=low PreemptMode=cancel,priority MinTRES=gres/gpu=0 \
Flags=RequiresReservation,OverPartQOS,PartitionMinNodes,PartitionMaxNodes,PartitionTimeLimit
Account=hetplan-preempt ParentName=root
Account=hetplan-preempt User=slurm QOS=hetplan-preempt
";

fn site(scenario: &str, release: (u32, u32)) -> Site {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("cluster.txt");
    std::fs::write(&path, scenario).unwrap();
    let mut cluster = slurm::load(&Source { snapshots: vec![path], ..Source::default() }).unwrap().cluster;
    cluster.settings.release = Some(release);
    Site { cluster, users: vec!["slurm".into()], ..Site::default() }
}

fn config(partitions: &str) -> Config {
    let mut config = Config::default();
    config.set_scope(partitions);
    config
}

fn about(topic: Topic, site: &Site, config: &Config) -> Vec<Finding> {
    review(site, config).into_iter().filter(|finding| finding.topic == topic).collect()
}

fn commands(site: &Site) -> String {
    Vec::from_iter(changes(&site.cluster, &site.users).iter().map(Change::to_string)).join("\n")
}

#[test]
fn only_what_is_lacking_is_applied() {
    insta::assert_snapshot!(commands(&site(CLUSTER, (26, 5))), @r"
    sacctmgr -i add qos hetplan-preempt
    sacctmgr -i modify qos hetplan-preempt set Flags=RequiresReservation,OverPartQOS,PartitionMinNodes,PartitionMaxNodes,PartitionTimeLimit Preempt+=low PreemptMode=cancel,priority MinTRESPerJob=gres/gpu=0
    sacctmgr -i add account hetplan-preempt Cluster=lab Fairshare=0
    sacctmgr -i add user slurm Account=hetplan-preempt Cluster=lab QOS=hetplan-preempt DefaultQOS=hetplan-preempt
    ");
    assert_eq!(commands(&site(CLUSTER, (22, 5))), "");
    assert_eq!(commands(&site(&format!("{CLUSTER}{APPLIED}"), (26, 5))), "");
    let grown = site(&format!("{CLUSTER}{APPLIED}QOS=high Preempt=normal\n"), (26, 5));
    assert_eq!(commands(&grown), "sacctmgr -i modify qos hetplan-preempt set Preempt+=normal");
}

#[test]
fn the_advised_exempt_priority_exempts_no_job_under_basic_priorities() {
    let cures = |plugin: &str, lines: &str| {
        let site = site(&format!("{CLUSTER}{APPLIED}{lines}"), (24, 11));
        let site = Site { config: format!("PriorityType = priority/{plugin}\n"), ..site };
        let findings = about(Topic::Preemption, &site, &config("ALL"));
        String::from_iter(findings.into_iter().filter_map(|finding| finding.cure))
    };
    let set = |value| format!("PreemptParameters=min_exempt_priority={value}\n");
    assert!(cures("multifactor", "").contains("=4000000000"));
    assert!(cures("basic", "").contains("=4294950000"));
    assert!(cures("basic", &set("4000000000")).contains("=4294950000"));
    assert!(!cures("basic", &set("4294950000")).contains("min_exempt_priority"));
}

#[test]
fn the_way_to_preempt_follows_the_release_and_the_settings() {
    let way = |lines: &str, release| {
        let cluster = site(&format!("{CLUSTER}{lines}"), release).cluster;
        real_preemption(&cluster, "slurm", &["cpu"]).map(|way| way.marking)
    };
    let shielded = APPLIED.replace(",priority", "") + "PreemptParameters=min_exempt_priority=40\n";
    assert_eq!(way(APPLIED, (26, 5)), Ok(Marking::OutrankRequest));
    assert_eq!(way(&shielded, (24, 11)), Ok(Marking::ShieldOthers { priority: 41 }));
    assert_eq!(way("", (26, 5)), Err(Unavailable::NoQos));
    assert_eq!(way(APPLIED, (24, 11)), Err(Unavailable::NoExemptPriority));
    assert_eq!(way(&shielded, (22, 5)), Err(Unavailable::OldRelease));
}

#[test]
fn a_partition_that_refuses_the_qos_matters_only_in_scope() {
    let mut site = site(&format!("{CLUSTER}{APPLIED}"), (26, 5));
    site.cluster.partitions.last_mut().unwrap().allowed_qos = Access::Only(vec!["normal".into()]);
    assert_eq!(about(Topic::Preemption, &site, &config("cpu"))[0].status, Status::Ok);
    let finding = about(Topic::Preemption, &site, &config("ALL")).remove(0);
    assert!(finding.status == Status::Missing && finding.cure.unwrap().contains("AllowQos of gpu"));
}

#[test]
fn the_installed_head_start_must_cover_the_interval_and_the_scope() {
    let mut site = site(CLUSTER, (26, 5));
    for (answer, status, words) in [
        ("15|hetjobs|||", Status::Ok, "15 s"),
        ("15|hetjobs|cpu,gpu||gpus,low", Status::Ok, "15 s"),
        ("6|hetjobs|||", Status::Missing, "does not cover the interval of 5 s"),
        ("15|hetjobs|gpu||", Status::Missing, "partition cpu"),
        ("15|hetjobs|||normal", Status::Missing, "QOS normal"),
    ] {
        let said = format!("sbatch: error: {{hetplan-head-start: {answer}||0|0|0}}; allocation failure");
        site.head_start = Installed::Current(HeadStart::from_answer(&said).unwrap());
        let finding = about(Topic::HeadStart, &site, &config("cpu")).remove(0);
        assert!(finding.status == status && finding.message.contains(words), "{finding:?}");
    }
}

#[test]
fn the_lua_is_the_sample_with_the_clusters_settings() {
    let sample = include_str!("../../conf/job_submit.lua");
    assert_eq!(HeadStart::wanted(&Default::default(), &config("ALL")).lua(), sample);
    let mut config = config("cpu,a\"b");
    config.serve_all_jobs(true);
    let lua = HeadStart::wanted(&site(CLUSTER, (26, 5)).cluster, &config).lua();
    let changed: Vec<_> = lua.lines().filter(|line| !sample.contains(line)).map(str::trim).collect();
    let expected =
        [r#"local jobs = "all""#, r#"local partitions = "a\034b,cpu""#, r#"local skip_qos = "gpus,low""#];
    assert_eq!(changed, expected);
}

#[test]
fn each_cause_of_declining_has_its_share_of_the_queue() {
    let jobs = "JobId=1 Account=lab Reboot=1\nJobId=2 Account=lab Partition=gpu\nJobId=3 Account=other\n";
    let mut site = site(&format!("{CLUSTER}{jobs}"), (26, 5));
    site.cluster.associations[0].limits.unmodelled.push("GrpWall".into());
    let mut config = config("cpu");
    config.serve_all_jobs(true);
    let findings = about(Topic::Declined, &site, &config);
    let found: Vec<_> = findings.iter().map(|each| (each.message.as_str(), each.touches.unwrap())).collect();
    let share = |jobs| QueueShare { jobs, in_scope: 1, pending: 3 };
    let expected =
        [("GrpWall (account root) is not modelled", share(2)), ("--reboot is not modelled", share(1))];
    assert_eq!(found, expected);
}
