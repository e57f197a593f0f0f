//! Likely starts from a real sacct.

use std::fs;
use std::os::unix::fs::DirBuilderExt;

use serde_json::Value;

use crate::harness::{FOREVER, Setup, await_true, succeed};

#[test]
#[ignore = "needs Slurm and root"]
fn a_live_plan_takes_its_history_from_sacct_and_shares_it() {
    let lab = Setup::default().with("CPU_NODES", 1).with("GPU_NODES", 0).up();
    let past = lab.submit("-n8 -t 600", "true");
    await_true("the job is in the database", || {
        lab.slurm(&format!("sacct -Xnj {past} -o State")).contains("COMPLETED")
    });
    lab.await_state(lab.submit("-n8 -t 600", FOREVER), "RUNNING");
    lab.submit("-n8 -t 600", FOREVER);
    let shared = lab.scratch("shared");
    fs::DirBuilder::new().mode(0o755).create(&shared).unwrap();

    let said = succeed(lab.hetplan("history --shared --public-jobs").env("HETPLAN_HISTORY_CACHE", &shared));
    assert!(said.contains("has 1 job of 60 days"), "{said}");
    let printed = succeed(lab.hetplan("plan --json").env("HETPLAN_HISTORY_CACHE", &shared));
    let plan: Value = serde_json::from_str(&printed).unwrap();
    assert!(plan["notes"].to_string().contains("few jobs (1)"), "{plan}");
    let [likely, by_limits] = ["likely_start", "start"].map(|key| plan["jobs"][0][key].as_i64().unwrap());
    assert!(likely <= by_limits, "{plan}");
}
