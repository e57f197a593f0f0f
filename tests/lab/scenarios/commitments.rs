//! Hetjobs that reach their start, from different beginnings.

use super::support::{HETJOB, ScenarioLab, signal_logger, whole, with_lua};
use crate::harness::{FOREVER, Setup, await_true, succeed};

#[test]
#[ignore = "needs Slurm and root"]
fn a_hetjob_that_was_starving_before_run_began_starts() {
    let lab = ScenarioLab::of(Setup::default(), 1);
    lab.fill();
    for node in ["cpu1", "gpu1", "cpu1", "gpu1"] {
        lab.submit(&whole(node, "low"), &signal_logger(""));
    }
    let hetjob = lab.hetjob(HETJOB);
    await_true("Slurm has evicted a job in vain", || !lab.evicted().is_empty());
    assert!(lab.records(hetjob.id).iter().any(|record| &record["JobState"] != "RUNNING"));

    let enforcer = lab.enforcer("");
    await_true("the hetjob is fenced", || !lab.reservations().is_empty());
    let evictions = || {
        lab.records("")
            .iter()
            .filter(|job| &job["QOS"] == "low")
            .map(|job| job.number("Restarts"))
            .sum::<u64>()
    };
    let before = evictions();
    lab.await_state(hetjob.id, "RUNNING");
    lab.await_no_fence();
    assert!(evictions() - before <= 2, "more than one eviction for each of two nodes");
    assert!(lab.records(hetjob.id).iter().all(|record| record["Reservation"].is_empty()));
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn nobody_is_evicted_until_the_hetjob_becomes_startable() {
    let lab = ScenarioLab::new(1);
    let victim = lab.occupy("cpu1");
    let blocker = lab.submit(&whole("gpu1", "urgent"), "until [ -e go ]; do sleep 1; done");
    lab.await_state(blocker, "RUNNING");
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(HETJOB);
    await_true("the hetjob's begin time has passed", || &lab.job(hetjob.id)["Reason"] != "BeginTime");
    lab.let_cycles_pass(3);
    assert_eq!(lab.signalled(&[victim]), [0; 0]);
    assert_eq!(lab.reservations(), []);

    // Slurm and hetplan now race to the victim, and either may be the one that signals it.
    lab.slurm("touch go");
    assert_eq!(lab.assert_starts(&hetjob), ["cpu1", "gpu1"]);
    assert_eq!(lab.evicted(), [victim]);
    assert_eq!(lab.job(victim).number("Restarts"), 1);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn an_ordinary_users_hetjob_starts_and_the_victims_learn_whose_it_is() {
    let lab = ScenarioLab::of(with_lua().with("SLURMD_USER", "root"), 1);
    let victims =
        ["cpu1", "gpu1"].map(|node| lab.submit_as("user2", &whole(node, "low"), &signal_logger("")));
    victims.iter().for_each(|&victim| lab.await_ready(victim));
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob_of("user1", HETJOB);

    assert_eq!(lab.assert_starts(&hetjob), ["cpu1", "gpu1"]);
    lab.assert_evicted_for(&hetjob, &victims);
    for victim in victims {
        let message = lab.message_to(victim);
        assert!(lab.output_of(victim).contains(&message), "{}", lab.output_of(victim));
        assert!(succeed(&mut lab.hetplan(&format!("status {victim} --state STATE"))).contains(&message));
    }
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn only_a_hetjob_that_ends_before_maintenance_evicts() {
    let lab = ScenarioLab::new(1);
    let victims = lab.fill();
    lab.slurm(
        "scontrol create ReservationName=site StartTime=now+40minutes Duration=60 Nodes=ALL Users=root \
         Flags=MAINT,IGNORE_JOBS",
    );
    let maintenance = lab.reservations();
    let enforcer = lab.enforcer("");
    let too_long = lab.hetjob(&HETJOB.replace("-t 30", "-t 45"));
    await_true("its begin time has passed", || &lab.job(too_long.id)["Reason"] != "BeginTime");
    lab.let_cycles_pass(2);
    assert_eq!(lab.signalled(&victims), [0; 0]);

    let hetjob = lab.hetjob(HETJOB);
    lab.assert_starts(&hetjob);
    lab.assert_evicted_for(&hetjob, &victims);
    assert_eq!(lab.reservations(), maintenance);
    assert_eq!(&lab.job(too_long.id)["JobState"], "PENDING");
    lab.assert_restored(&too_long);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn two_hetjobs_proceed_side_by_side_each_with_its_own_victims() {
    let lab = ScenarioLab::new(2);
    let victims = lab.fill();
    let homes: Vec<String> = victims.iter().map(|&victim| lab.job(victim)["NodeList"].to_owned()).collect();
    let enforcer = lab.enforcer("");
    let hetjobs = [lab.hetjob(HETJOB), lab.hetjob(HETJOB)];
    lab.await_signalled(&victims, 4);
    assert!(
        hetjobs.iter().all(|hetjob| &lab.job(hetjob.id)["JobState"] == "PENDING"),
        "one waited for the other"
    );

    hetjobs.iter().for_each(|hetjob| drop(lab.await_state(hetjob.id, "RUNNING")));
    assert_eq!(lab.evicted(), victims);
    for hetjob in &hetjobs {
        let nodes = lab.assert_starts(hetjob);
        for (&victim, _) in victims.iter().zip(&homes).filter(|(_, home)| nodes.contains(home)) {
            lab.assert_had_grace(victim);
            lab.assert_message_names(victim, hetjob);
        }
    }
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_hetjob_that_fits_is_left_to_slurm() {
    let lab = ScenarioLab::of(Setup::default(), 2);
    let bystanders = [lab.occupy("cpu1"), lab.occupy("gpu2")];
    let enforcer = lab.enforcer("");
    let hetjob = lab.hetjob(HETJOB);
    assert_eq!(lab.assert_starts(&hetjob), ["cpu2", "gpu1"]);
    assert_eq!(lab.signalled(&bystanders), [0; 0]);

    // An ordinary job that must preempt is Slurm's too.
    let ordinary = lab.submit(&whole("cpu1", "high"), FOREVER);
    lab.await_signalled(&bystanders, 1);
    assert_ne!(&lab.job(bystanders[0])["PreemptTime"], "None");
    assert_eq!(&lab.job(ordinary)["Reservation"], "");
    enforcer.stop();
}
