//! `plan`, `explain` and `simulate` at a site that runs the enforcer.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Ran, Run, hetplan, scenario};

const SITE: &str = "Now=2026-01-05T09:00:05
    ClusterName=scenario
    PreemptType=preempt/qos
    PreemptMode=REQUEUE
    QOS=low Priority=1 GraceTime=60
    QOS=normal Priority=10 Preempt=low
    NodeName=a[1-2],b[1-2] CPUs=8
    PartitionName=a Nodes=a[1-2]
    PartitionName=b Nodes=b[1-2]
";
const HETJOB: &str = "JobId=10+0 UserId=user1 QOS=normal Partition=a TimeLimit=2:00:00
    JobId=10+1 Partition=b
";
const ORDINARY: &str = "JobId=20 UserId=user3 QOS=normal Partition=a Priority=100 TimeLimit=60\n";
/// Job 10 is pinned to a1 and b1.
const PINS: &str = "ReservationName=hetplan-10-1767603600-fence Nodes=a1,b1 Duration=5 Users=root
    ReservationName=hetplan-10-1767603600-pin0 Nodes=a1 StartTime=now+2minutes Duration=150 Users=user1
    ReservationName=hetplan-10-1767603600-pin1 Nodes=b1 StartTime=now+2minutes Duration=150 Users=user1
";
const TOLD: &str = "Preempted by user1 - making room for heterogeneous job 10";

fn running(id: u32, node: &str, more: &str) -> String {
    format!(
        "JobId={id} UserId=user2 QOS=low TimeLimit=2-0 StartTime=2026-01-05T08:55:00 NodeList={node} {more}\n"
    )
}

fn full() -> String {
    (1..).zip(["a1", "a2", "b1", "b2"]).map(|(id, node)| running(id, node, "")).collect()
}

/// Runs a command beside this hetplan.conf. With `state`, that is the store of `run`.
fn at_site(arguments: &[&str], conf: &str, state: Option<Value>, jobs: &str) -> Ran {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path();
    fs::write(path.join("slurm.conf"), "ClusterName=scenario").unwrap();
    fs::write(path.join("hetplan.conf"), format!("StateDir={}\n{conf}", path.display())).unwrap();
    if let Some(enforcer) = state {
        scenario(["plan", "--state", path.to_str().unwrap()], SITE).success();
        let file = path.join("state.json");
        let mut stored: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let state = &mut stored["state"];
        state["owner"] = json!("run");
        state["ledger"]["paused"] = json!(enforcer["paused"] == true);
        state["enforcer"]["settings"] = enforcer["settings"].clone();
        let mut checksum = flate2::Crc::new();
        checksum.update(state.to_string().as_bytes());
        stored["crc32"] = json!(checksum.sum());
        fs::write(file, stored.to_string()).unwrap();
    }
    let conf = path.join("slurm.conf");
    scenario([arguments, &["-f", conf.to_str().unwrap()]].concat(), &format!("{SITE}{jobs}"))
}

fn job<'a>(plan: &'a Value, id: &str) -> &'a Value {
    plan["jobs"].as_array().unwrap().iter().find(|job| job["id"] == id).unwrap()
}

fn victims(plan: &Value, id: &str) -> Vec<String> {
    let components = job(plan, id)["components"].as_array().unwrap().iter();
    let all = components.filter_map(|it| it["victims"].as_array()).chain(job(plan, id)["victims"].as_array());
    all.flatten().map(|it| it.as_str().or(it["id"].as_str()).unwrap().to_owned()).collect()
}

#[test]
fn a_job_that_run_declines_is_left_to_slurm_and_has_no_victims() {
    let jobs = format!("{}{HETJOB}", full());
    for conf in ["", "MaxEvictedJobsPerPlan=1", "Partitions=ALL"] {
        assert_eq!(victims(&at_site(&["plan", "--json"], conf, None, &jobs).json(), "10").len(), 2, "{conf}");
    }
    let caps = ["MaxEvictedJobsPerPlan", "MaxEvictedJobsPerHour", "MaxFencedNodesPerOwner"];
    for conf in caps.map(|cap| format!("Partitions=ALL\n{cap}=1")).into_iter().chain(["Partitions=a".into()])
    {
        let plan = at_site(&["plan", "--json"], &conf, None, &jobs).json();
        assert!(victims(&plan, "10").is_empty(), "{plan}");
        let told = at_site(&["explain", "10"], &conf, None, &jobs).success();
        assert!(told.contains("Left to Slurm") && !told.contains("It preempts"), "{told}");
    }
}

#[test]
fn an_ordinary_job_is_out_of_scope_also_in_a_what_if() {
    let plan = at_site(&["plan", "--json"], "Partitions=ALL", None, &format!("{}{ORDINARY}", full())).json();
    assert!(
        victims(&plan, "20").is_empty() && job(&plan, "20").to_string().contains("left to Slurm"),
        "{plan}"
    );
    let submit = ["plan", "--submit", "-p a -q normal -t 60"];
    assert!(at_site(&submit, "Partitions=ALL", None, &full()).success().contains("Left to Slurm"));
    assert!(at_site(&submit, "", None, &full()).success().contains("preempting"));
}

#[test]
fn the_store_gives_the_scope_and_the_pause() {
    let plan = |state| at_site(&["plan", "--json"], "", Some(state), &format!("{}{HETJOB}", full())).json();
    let in_scope = |names| json!({"settings": {"user": "root", "policy": {"scope": {"hetjobs_in": names}}}});
    assert_eq!(victims(&plan(in_scope(json!(["a", "b"]))), "10").len(), 2);
    assert!(victims(&plan(in_scope(json!(["a"]))), "10").is_empty());
    let paused = plan(json!({"paused": true}));
    assert!(
        victims(&paused, "10").is_empty() && paused["notes"].to_string().contains("is paused"),
        "{paused}"
    );
}

#[test]
fn a_commitment_is_rebuilt_from_its_reservations() {
    let others = running(2, "a2", "") + &running(4, "b2", "");
    for (on_b1, expected) in [(running(3, "b1", ""), vec!["3"]), (String::new(), vec![])] {
        let plan =
            scenario(["plan", "--json"], &format!("{SITE}{others}{on_b1}{PINS}{HETJOB}{ORDINARY}")).json();
        let nodes = |id: &str, offset: usize| job(&plan, id)["components"][offset]["nodes"].clone();
        assert_eq!([nodes("10", 0), nodes("10", 1), nodes("20", 0)], ["a1", "b1", "a2"], "{plan}");
        assert_eq!(victims(&plan, "10"), expected);
    }
}

#[test]
fn jobs_that_share_a_node_get_back_their_own_victims() {
    let told = |job| format!("NumCPUs=4 AdminComment=\"Preempted by user1 - making room for job {job}\"");
    for (first, second) in [("1", "2"), ("2", "1")] {
        let mut text = SITE.to_owned();
        text += &running(first.parse().unwrap(), "a1", &told(10));
        text += &running(second.parse().unwrap(), "a1", &told(12));
        for job in 10..=12 {
            let name = format!("ReservationName=hetplan-{job}-17676035{job}");
            text += &format!("JobId={job} UserId=user1 QOS=normal Partition=a NumCPUs=2 TimeLimit=60\n");
            text += &format!("{name}-fence Nodes=a1 Duration=5 Users=root\n");
            text += &format!("{name}-pin0 Nodes=a1 StartTime=now+2minutes Duration=150 Users=user1\n");
        }
        let plan = scenario(["plan", "--json"], &text).json();
        assert_eq!(["10", "11", "12"].map(|id| victims(&plan, id)), [&[first][..], &[first], &["1", "2"]]);
    }
}

#[test]
fn a_patient_job_is_told_which_job_it_waits_for() {
    let jobs =
        running(1, "a1", "") + &running(2, "a2", "").replace("TimeLimit=2-0", "TimeLimit=12") + ORDINARY;
    let told = at_site(&["explain", "20"], "Partitions=ALL\nJobs=all\nPatience=10", None, &jobs).success();
    assert!(told.contains("without preempting") && told.to_lowercase().contains("job 2 "), "{told}");
}

#[test]
fn a_fence_without_pins_keeps_jobs_off_its_nodes() {
    let fence = PINS.lines().next().unwrap();
    let plan = scenario(["plan", "--json"], &format!("{SITE}{fence}\n{HETJOB}{ORDINARY}")).json();
    assert_eq!(job(&plan, "20")["components"][0]["nodes"], "a2");
}

#[test]
fn only_an_admin_comment_on_a_pinned_node_marks_a_victim() {
    let is_signalled = |node, key| {
        let victim = running(3, node, &format!("{key}=\"{TOLD}\""));
        scenario(["explain", "3"], &format!("{SITE}{victim}{PINS}{HETJOB}"))
            .success()
            .contains("It was signalled")
    };
    assert!(is_signalled("b1", "AdminComment"));
    assert!(!is_signalled("b1", "Comment") && !is_signalled("b2", "AdminComment"));
}

#[test]
fn explain_answers_for_a_job_that_slurm_preempted() {
    let in_grace = running(3, "b1", "PreemptTime=2026-01-05T09:00:00");
    let requeued = "JobId=3 UserId=user2 QOS=low Partition=b Restarts=1";
    for (record, expected) in [
        (in_grace, "It is being preempted by Slurm itself"),
        ("JobId=3 UserId=user2 Partition=b JobState=PREEMPTED".into(), "Slurm itself preempted it"),
        (requeued.into(), "It has been requeued 1 time"),
        (format!("{requeued} AdminComment=\"{TOLD}\""), TOLD),
    ] {
        let told = scenario(["explain", "3"], &format!("{SITE}{record}")).success();
        assert!(told.contains(expected), "{told}");
    }
}

fn replays(options: &str) -> Vec<Value> {
    let example = "simulate conf/replay/jobs.txt --snapshot conf/replay/cluster.txt --json --until 6:00:00";
    hetplan(example.split(' ').chain(options.split(' '))).run().json()["policies"].as_array().unwrap().clone()
}

#[test]
fn simulate_commits_only_within_the_scope_and_the_caps() {
    let commits = |replay: &Value| replay["events"].to_string().matches("\"commit").count();
    let [stock, hetjobs, all] = &replays("--events --jobs hetjobs,all")[..] else {
        panic!("not three replays")
    };
    assert!(commits(stock) == 0 && 0 < commits(hetjobs) && commits(hetjobs) < commits(all));
    let capped = replays("--events --policy sticky --jobs all --set MaxFencedNodesPerPlan=0");
    assert!(commits(&capped[0]) == 0 && capped[0]["evictions"].as_u64() > Some(0));
}

#[test]
fn patience_spares_a_victim_in_a_replay() {
    let ending = "JobId=1 UserId=user2 QOS=low TimeLimit=10 StartTime=2026-01-05T08:55:00 NodeList=a1\n";
    let jobs = format!("{SITE}{ending}{}{HETJOB}", running(2, "a2", ""));
    let evictions = |patience| {
        let result = scenario(["simulate", "--json", "--jobs", "hetjobs", "--set", patience], &jobs).json();
        result["policies"][0]["evictions"].clone()
    };
    assert_eq!(["Patience=0", "Patience=10"].map(evictions), [1, 0]);
}
