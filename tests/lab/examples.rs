//! The documents' commands that need a live Slurm, and the commands that `explain` suggests.

#[path = "../cli/examples/documents.rs"]
mod documents;

use std::fs;

use crate::harness::{Lab, Setup, succeed};

/// The documents speak of the pending hetjob 38 and the running job 40.
#[test]
#[ignore = "needs Slurm and root"]
fn every_example_that_needs_slurm_works() {
    let lab = Setup::default().conf("FirstJobId=36").up();
    let ended = lab.submit("-t 1", "true");
    lab.await_state(ended, "COMPLETED");
    lab.await_state(lab.submit("-N4 --exclusive -t 60", "sleep 3600"), "RUNNING");
    assert_eq!(lab.submit("-t 10 : -p gpu -t 10", "sleep 600"), 38);
    assert_eq!(lab.submit("-p gpu -q high -w gpu4 -t 5", "sleep 300"), 40);
    lab.await_state(40, "RUNNING");
    fs::write(lab.dir().join("hetplan.conf"), format!("StateDir={}", lab.scratch("state").display()))
        .unwrap();
    let examples: Vec<_> = documents::examples().into_iter().filter(|example| example.needs_slurm).collect();
    assert!(examples.len() > 5, "the examples were not found");
    for example in examples.iter().filter(|example| !example.command.starts_with("cargo ")) {
        example.check(&mut lab.outside("/usr/bin/env"), &lab.scratch(""));
    }
    assert!(lab.job(40)["AdminComment"].ends_with("the node needs a new disk"));
}

/// Has the job's owner paste each suggestion of this kind, and expects Slurm itself to start the job.
fn follow_advice(lab: &Lab, job: u32, kind: &str) {
    let explanation = lab.hetplan_json(&format!("explain {job}"));
    let mut helps = explanation["help"].as_array().unwrap().iter();
    let help = helps.find(|help| help["change"].as_str().unwrap().contains(kind));
    let help = help.unwrap_or_else(|| panic!("no advice about {kind}: {explanation}"));
    assert_eq!(help["state"], "start");
    for command in help["commands"].as_array().unwrap() {
        let words: Vec<&str> =
            command.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
        succeed(lab.inside(&shlex::try_join(words).unwrap()).env("LAB_USER", "user1"));
    }
    lab.await_state(job, "RUNNING");
    lab.slurm(&format!("scancel {job}"));
    lab.await_state(job, "CANCELLED");
}

#[test]
#[ignore = "needs Slurm and root"]
fn slurm_starts_a_job_whose_owner_follows_the_advice() {
    let lab = Setup::default().with("SLURMD_USER", "root").with("CLEANUP", 0).up();
    let blocker = lab.submit("-w cpu[1-2] --exclusive -t 120", "sleep 7200");
    lab.await_state(blocker, "RUNNING");
    lab.slurm("scontrol create reservation ReservationName=ahead StartTime=now+1hour Duration=60 Nodes=cpu[3-4] Users=user2");
    for (options, kind) in [
        ("-t 90", "time limit"),
        ("-t 10 -N4 -n16 -c2", "instead of"),
        ("-t 10 -N3", "partition"),
        ("-t 10 -w cpu1", "--nodelist"),
        ("-t 10 --begin now+1hour", "begin time"),
        (&format!("-t 10 -d afterok:{blocker}"), "dependency"),
        ("-t 10 --hold", "hold"),
        ("-t 10 -p gpu : -t 10 -N3", "instead of"),
        ("-t 90 : -p gpu -t 90", "time limit"),
        ("-t 90 --array 1-2", "time limit"),
    ] {
        follow_advice(&lab, lab.submit_as("user1", options, "sleep 600"), kind);
    }
}
