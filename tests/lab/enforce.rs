//! `hetplan run` as a service: its rights, its conf, what it shows, and replies that cannot be trusted.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use crate::harness::{Setup, await_true, succeed};
use crate::scenarios::failures::{MidGrace, mid_grace};
use crate::scenarios::support::{HETJOB, ScenarioLab, with_lua};

#[test]
#[ignore = "needs Slurm and root"]
fn a_missing_right_is_named_at_start_up() {
    let lab = ScenarioLab::of(Setup::default(), 1);
    lab.intercept("scontrol", "export LAB_USER=user1");
    let refusal = || {
        let output = lab.hetplan("run --state STATE --partitions ALL").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(refusal().contains("AdminLevel=Operator,"));
    lab.slurm("sacctmgr -i modify user user1 set AdminLevel=Operator");
    await_true("the controller knows of the new right", || refusal().contains("for AdminComment"));
}

#[test]
#[ignore = "needs Slurm and root"]
fn an_empty_or_cut_off_job_list_never_ends_a_commitment() {
    let MidGrace { lab, enforcer, hetjob, victims, planned, .. } = mid_grace();
    for reply in ["", r#"{"jobs": [{"job_id": 1"#, r#"{"meta": {}, "errors": [], "jobs": []}"#] {
        let answer = format!(r#"case "$*" in *--json*) printf %s '{reply}'; exit;; esac"#);
        let (failures, original) =
            (enforcer.log().matches("waiting:").count(), lab.intercept("squeue", &answer));
        await_true("the reply is a failure", || enforcer.log().matches("waiting:").count() > failures);
        lab.install("squeue", &original);
    }
    assert_eq!(lab.assert_starts(&hetjob), planned);
    lab.assert_evicted_for(&hetjob, &victims);
    assert!(!enforcer.log().contains("released"));
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_cap_that_is_lifted_with_sighup_lets_the_plan_through_and_all_of_it_can_be_seen() {
    let lab = ScenarioLab::of(
        with_lua().with("SCHED", "bf_interval=3600").file("hetplan.conf", "MaxEvictedJobsPerPlan=1"),
        1,
    );
    let victims = lab.fill();
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(HETJOB);
    await_true("the cap is named", || enforcer.log().contains("nobody is preempted for hetjob"));
    let (own_conf, metrics) = (lab.dir().join("hetplan.conf"), lab.scratch("hetplan.prom"));
    fs::write(&own_conf, "MaxEvictedJobsPerPlan=two").unwrap();
    enforcer.signal("HUP");
    await_true("the mistake is named", || enforcer.log().contains("keeping the old conf"));
    assert_eq!(lab.signalled(&victims), [0; 0]);

    fs::write(&own_conf, format!("MetricsFile={}", metrics.display())).unwrap();
    enforcer.signal("HUP");
    lab.await_signalled(&victims, 2);
    await_true("the metrics count the signals", || {
        fs::read_to_string(&metrics).unwrap_or_default().contains("{event=\"signalled\"} 2")
    });
    assert!(lab.job(hetjob.id)["AdminComment"].contains("waiting for 2 preempted jobs to leave cpu1,gpu1"));
    assert_eq!(succeed(&mut lab.hetplan("status --check --state STATE")), "OK\n");
    assert_eq!(lab.hetplan_json("plan --state STATE")["jobs"][0]["state"], "preempting");
    let history = lab.hetplan_json(&format!("status {} --state STATE", hetjob.id));
    let snapshot =
        history["events"].as_array().unwrap().iter().find_map(|event| event["snapshot"].as_str()).unwrap();
    let explained = succeed(&mut lab.hetplan(&format!("explain {} --snapshot state/{snapshot}", victims[0])));
    assert!(explained.contains(&lab.message_to(victims[0])), "{explained}");
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn an_orphan_fence_fails_the_check_and_root_leaves_the_store_to_its_owner() {
    let lab = ScenarioLab::of(Setup::default(), 1);
    let (store, service) = (lab.scratch("state"), fs::metadata(lab.dir().join("work")).unwrap().uid());
    fs::create_dir(&store).unwrap();
    chown(&store, Some(service), None).unwrap();
    lab.slurm(
        "scontrol create ReservationName=hetplan-9-1-fence StartTime=now Duration=60 Nodes=cpu1 Users=root",
    );
    let check = lab.hetplan("status --check --state STATE").output().unwrap();
    assert!(String::from_utf8_lossy(&check.stdout).contains("hetplan-9-1-fence is an orphan"));

    succeed(&mut lab.hetplan("pause --state STATE"));
    succeed(&mut lab.hetplan("release --all --state STATE"));
    assert_eq!(lab.reservations(), []);
    assert!(fs::read_dir(store).unwrap().all(|file| file.unwrap().metadata().unwrap().uid() == service));
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_hetjob_without_a_time_limit_gets_its_own_reservation_back() {
    let lab = ScenarioLab::new(1);
    lab.shell("scontrol update PartitionName=cpu MaxTime=UNLIMITED; scontrol update PartitionName=gpu MaxTime=UNLIMITED");
    let victims = lab.fill();
    lab.slurm("scontrol create ReservationName=site StartTime=now Duration=400-0 Nodes=ALL Users=slurm Flags=IGNORE_JOBS");
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(&HETJOB.replace("-t 30", "-t UNLIMITED --reservation=site"));
    lab.await_state(hetjob.id, "RUNNING");
    lab.await_no_fence();
    lab.assert_evicted_for(&hetjob, &victims);
    assert!(lab.records(hetjob.id).iter().all(|record| &record["Reservation"] == "site"));
    enforcer.stop();
}
