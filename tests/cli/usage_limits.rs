//! Limits on usage over time: an account far from its limit is served, and one near it is not.

use crate::scenario::{Plan, Scenario};

const SAFE: &str = "AccountingStorageEnforce=safe";
const UNSAFE: &str = "AccountingStorageEnforce=limits";

/// Job 10 needs job 1's node, and 480 CPU minutes. Job 2 of its account has 240 CPU minutes left.
fn plan(lines: &str) -> Plan {
    let cluster =
        format!("NodeName=n[1-2] CPUs=8 RealMemory=8192\nPartitionName=a Nodes=n[1-2] Default=YES\n{lines}");
    let jobs = "JobId=1 UserId=user2 Account=other QOS=low NodeList=n1 TimeLimit=2-0
        JobId=2 UserId=user1 Account=lab NodeList=n2 NumCPUs=8 StartTime=now-30minutes TimeLimit=60
        JobId=10 UserId=user1 Account=lab NumTasks=8 MinMemoryNode=4G TimeLimit=60";
    Scenario::new(&cluster).plan(0, jobs)
}

#[test]
fn a_job_preempts_exactly_while_its_limits_on_usage_have_room() {
    let qos = "QOS=normal Priority=10 Preempt=low";
    let limits = [
        ("Account=lab GrpTRESMins=cpu=#(1000)".to_owned(), 1720),
        ("Account=lab GrpTRESMins=cpu=#(1000) GrpTRESRunMins=cpu=N(300)".to_owned(), 1780),
        ("Account=lab ParentName=top\nAccount=top GrpTRESMins=node=#(10)".to_owned(), 100),
        ("Account=lab GrpWall=#(100.50)".to_owned(), 160),
        ("Account=lab GrpTRESRunMins=cpu=#".to_owned(), 720),
        ("Account=lab MaxTRESMins=cpu=#".to_owned(), 480),
        (format!("{qos} GrpTRESMins=billing=#"), 720),
        (format!("{qos} MaxTRESRunMinsPU=cpu=#"), 720),
        (format!("{qos} MaxTRESRunMinsPA=cpu=#"), 720),
        (format!("{qos} GrpTRESMins=cpu=# UsageFactor=2"), 960),
        (format!("{qos} GrpTRESMins=cpu=# UsageFactor=2 Flags=UsageFactorSafe"), 1440),
    ];
    for (limit, least) in limits {
        for enforce in [SAFE, UNSAFE] {
            let with = |value: u32| plan(&format!("{enforce}\n{}", limit.replace('#', &value.to_string())));
            assert_eq!(with(least).victims("10"), ["1"], "{enforce} {limit}");
            assert!(with(least - 1).victims("10").is_empty(), "{enforce} {limit}");
        }
    }
}

#[test]
fn only_safe_keeps_a_job_from_starting_before_the_limit_is_reached() {
    let with = |enforce, used| plan(&format!("{enforce}\nAccount=lab GrpTRESMins=cpu=1000({used})"));
    let (safe, near, reached) = (with(SAFE, 600), with(UNSAFE, 600), with(UNSAFE, 1000));
    assert_eq!([&safe, &near, &reached].map(|plan| plan.place("10")), ["blocked", "planned n2", "blocked"]);
    let left = "160 cpu minutes on account lab (what is left of GrpTRESMins)";
    assert!(safe.reason("10").contains(left), "{}", safe.reason("10"));
    assert!(near.reason("10").contains(left), "{}", near.reason("10"));
}

#[test]
fn billing_follows_the_weights_of_the_partition() {
    for (flags, least) in [("NO_FAIR_TREE", 20), ("MAX_TRES", 16)] {
        let with = |limit: u32| {
            plan(&format!(
                "PriorityFlags={flags}\nPartitionName=a Nodes=n[1-2] Default=YES TRESBillingWeights=CPU=2.0,Mem=1G
                Account=lab MaxTRES=billing={limit}"
            ))
        };
        assert_eq!([least, least - 1].map(|limit| with(limit).place("10")), ["preempting n1", "blocked"]);
    }
}
