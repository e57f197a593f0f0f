//! `hetplan plan` on a running cluster.

use serde_json::Value;

use crate::harness::{FOREVER, Setup, succeed};

fn entry(plan: &Value, job: u32) -> &Value {
    let jobs = plan["jobs"].as_array().unwrap();
    let id = job.to_string();
    jobs.iter().find(|entry| entry["id"] == id).unwrap_or_else(|| panic!("no {job} in {plan}"))
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_running_cluster_and_its_snapshot_give_the_same_plan() {
    // Without backfill Slurm does nothing for the hetjob, so the queue stands still.
    let setup = Setup::default().with("CPU_NODES", 2).with("GPU_NODES", 2).with("SCHED", "bf_interval=3600");
    let lab = setup.conf("Licenses=solver:2").up();
    let running = [
        "-p cpu -q low -w cpu1 -n8 -t 600",
        "-p cpu -q urgent -w cpu2 -n8 -t 60 -L solver:2",
        "-p gpu -q low -w gpu1 -n2 --gres=gpu:a100:3 -t 600",
        "-p gpu -q urgent -w gpu2 -n2 --gpus=4 -t 120",
    ]
    .map(|options| lab.submit(options, FOREVER));
    running.iter().for_each(|&job| drop(lab.await_state(job, "RUNNING")));
    lab.slurm("scontrol create ReservationName=site StartTime=now+15hours Duration=60 Nodes=cpu2 Users=root");
    let hetjob = lab.submit("-p cpu -q high -N1 -n8 -t 30 : -p gpu -q high -n1 --gres=gpu:2 -t 30", FOREVER);
    let licensed = lab.submit("-p gpu -q low -L solver -t 10", FOREVER);
    let held = lab.submit("--hold -t 10", FOREVER);
    lab.submit("-p cpu -q low -N2 -n16 -t 20 --array=1-3%1", FOREVER);

    assert!(succeed(&mut lab.hetplan("plan")).contains(&hetjob.to_string()));
    let live = lab.hetplan_json("plan");
    let preemptor = entry(&live, hetjob);
    assert_eq!(preemptor["state"], "preempting");
    let victims: Vec<&str> =
        preemptor["victims"].as_array().unwrap().iter().flat_map(|v| v["id"].as_str()).collect();
    assert_eq!(victims, [running[0].to_string(), running[2].to_string()]);
    assert!(entry(&live, licensed)["start"].as_u64() >= Some(lab.job(running[1]).number("EndTime")));
    assert_eq!(entry(&live, held)["state"], "blocked");

    succeed(&mut lab.hetplan("snapshot saved"));
    let mut offline = lab.hetplan("plan --snapshot saved --json");
    let saved: Value = serde_json::from_str(&succeed(offline.env_clear())).unwrap();
    assert_eq!(lab.hetplan_json(&format!("plan --no-history --now {}", saved["now"]))["jobs"], saved["jobs"]);
}
