//! The lab itself.

use std::fs;

use crate::harness::{FOREVER, Setup, await_true};

#[test]
#[ignore = "needs Slurm and root"]
fn an_ordinary_users_job_outlives_a_controller_restart_but_not_the_lab() {
    let lab = Setup::default().with("SLURMD_USER", "root").with("GPU_NODES", 0).conf("KillWait=3").up();
    assert!(lab.slurm("scontrol show config").contains("KillWait                = 3 sec"));
    assert!(lab.slurm("sinfo -V").contains(lab.release.name()));
    let job = lab.submit_as("user1", "", &format!("id -un; {FOREVER}"));
    let output = lab.dir().join(format!("work/slurm-{job}.out"));
    await_true("the job runs as its owner", || {
        fs::read_to_string(&output).is_ok_and(|text| text == "user1\n")
    });

    lab.stop_controller("TERM");
    lab.start_controller();
    assert_eq!(&lab.job(job)["JobState"], "RUNNING");

    let init = fs::read_to_string(lab.dir().join("init.pid")).unwrap();
    drop(lab);
    await_true("the lab's processes are gone", || fs::metadata(format!("/proc/{}", init.trim())).is_err());
}
