//! A job that hetplan leaves to Slurm does not sit out the head start that job_submit.lua gave it.

use std::fs;

use super::support::{HETJOB, ScenarioLab};
use crate::harness::{Setup, await_true, project_file};

/// With a head start of an hour, Slurm acts for a hetjob only if hetplan lifts it.
fn with_long_head_start() -> Setup {
    let lua = fs::read_to_string(project_file("conf/job_submit.lua")).unwrap();
    assert!(lua.contains("seconds = 15"));
    let lua = lua.replace("seconds = 15", "seconds = 3600");
    Setup::default().conf("JobSubmitPlugins=lua").file("job_submit.lua", &lua)
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_hetjob_starts_on_idle_nodes_unless_its_own_begin_time_lies_ahead() {
    let lab = ScenarioLab::of(with_long_head_start(), 2);
    let own = ["now+30minutes", "now+2hours"].map(|begin| lab.hetjob(&format!("--begin={begin} {HETJOB}")));
    let hetjob = lab.hetjob(HETJOB);
    assert!(lab.job(hetjob.id).number("EligibleTime") > lab.job(hetjob.id).number("SubmitTime"));
    let enforcer = lab.enforcer("");

    lab.assert_starts(&hetjob);
    for (job, minutes) in own.iter().zip([30, 120]) {
        let leader = lab.job(job.id);
        assert_eq!(&leader["JobState"], "PENDING");
        let delay = leader.number("EligibleTime") - leader.number("SubmitTime");
        assert!((delay + 30) / 60 >= minutes, "job {} lost its own begin time", job.id);
    }
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn slurm_preempts_for_a_hetjob_that_a_cap_declines() {
    let lab = ScenarioLab::of(with_long_head_start().file("hetplan.conf", "MaxFencedNodesPerPlan=1"), 1);
    let victims = lab.fill();
    let enforcer = lab.enforcer("");
    lab.hetjob(HETJOB);

    await_true("Slurm preempts", || victims.iter().any(|&it| &lab.job(it)["PreemptTime"] != "None"));
    assert!(victims.iter().all(|&victim| lab.job(victim)["AdminComment"].is_empty()));
    assert_eq!(enforcer.log().matches("the cap is 1").count(), 1, "the cause is not logged once");
    enforcer.stop();
}
