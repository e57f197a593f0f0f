//! Hetjobs that reach their start, from different beginnings.

use super::stage::{HETJOB, Stage, whole, with_lua, witness};
use crate::harness::{FOREVER, Setup, await_true, succeed};

#[test]
#[ignore = "needs Slurm and root"]
fn a_hetjob_that_was_starving_before_run_began_starts() {
    let stage = Stage::of(Setup::default(), 1);
    stage.fill();
    for node in ["cpu1", "gpu1", "cpu1", "gpu1"] {
        stage.submit(&whole(node, "low"), &witness(""));
    }
    let hetjob = stage.hetjob(HETJOB);
    await_true("Slurm has evicted a job in vain", || !stage.evicted().is_empty());
    assert!(stage.records(hetjob.id).iter().any(|record| &record["JobState"] != "RUNNING"));

    let enforcer = stage.enforcer("");
    await_true("the hetjob is fenced", || !stage.reservations().is_empty());
    let evictions = || {
        stage
            .records("")
            .iter()
            .filter(|job| &job["QOS"] == "low")
            .map(|job| job.number("Restarts"))
            .sum::<u64>()
    };
    let before = evictions();
    stage.await_state(hetjob.id, "RUNNING");
    stage.await_no_fence();
    assert!(evictions() - before <= 2, "more than one eviction for each of two nodes");
    assert!(stage.records(hetjob.id).iter().all(|record| record["Reservation"].is_empty()));
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn nobody_is_evicted_until_the_hetjob_becomes_startable() {
    let stage = Stage::new(1);
    let victim = stage.occupy("cpu1");
    let blocker = stage.submit(&whole("gpu1", "urgent"), "until [ -e go ]; do sleep 1; done");
    stage.await_state(blocker, "RUNNING");
    let enforcer = stage.enforcer("");
    let hetjob = stage.hetjob(HETJOB);
    await_true("the hetjob's begin time has passed", || &stage.job(hetjob.id)["Reason"] != "BeginTime");
    stage.let_cycles_pass(3);
    assert_eq!(stage.signalled(&[victim]), [0; 0]);
    assert_eq!(stage.reservations(), []);

    // Slurm and hetplan now race to the victim, and either may be the one that signals it.
    stage.slurm("touch go");
    assert_eq!(stage.assert_starts(&hetjob), ["cpu1", "gpu1"]);
    assert_eq!(stage.evicted(), [victim]);
    assert_eq!(stage.job(victim).number("Restarts"), 1);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn an_ordinary_users_hetjob_starts_and_the_victims_learn_whose_it_is() {
    let stage = Stage::of(with_lua().with("SLURMD_USER", "root"), 1);
    let victims = ["cpu1", "gpu1"].map(|node| stage.submit_as("user2", &whole(node, "low"), &witness("")));
    victims.iter().for_each(|&victim| stage.await_ready(victim));
    let enforcer = stage.enforcer("");
    let hetjob = stage.hetjob_of("user1", HETJOB);

    assert_eq!(stage.assert_starts(&hetjob), ["cpu1", "gpu1"]);
    stage.assert_evicted_for(&hetjob, &victims);
    for victim in victims {
        let message = stage.message_to(victim);
        assert!(stage.output_of(victim).contains(&message), "{}", stage.output_of(victim));
        assert!(succeed(&mut stage.hetplan(&format!("status {victim} --state STATE"))).contains(&message));
    }
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn only_a_hetjob_that_ends_before_maintenance_evicts() {
    let stage = Stage::new(1);
    let victims = stage.fill();
    stage.slurm(
        "scontrol create ReservationName=site StartTime=now+40minutes Duration=60 Nodes=ALL Users=root \
         Flags=MAINT,IGNORE_JOBS",
    );
    let maintenance = stage.reservations();
    let enforcer = stage.enforcer("");
    let too_long = stage.hetjob(&HETJOB.replace("-t 30", "-t 45"));
    await_true("its begin time has passed", || &stage.job(too_long.id)["Reason"] != "BeginTime");
    stage.let_cycles_pass(2);
    assert_eq!(stage.signalled(&victims), [0; 0]);

    let hetjob = stage.hetjob(HETJOB);
    stage.assert_starts(&hetjob);
    stage.assert_evicted_for(&hetjob, &victims);
    assert_eq!(stage.reservations(), maintenance);
    assert_eq!(&stage.job(too_long.id)["JobState"], "PENDING");
    stage.assert_lets_go(&too_long);
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn two_hetjobs_proceed_side_by_side_each_with_its_own_victims() {
    let stage = Stage::new(2);
    let victims = stage.fill();
    let homes: Vec<String> = victims.iter().map(|&victim| stage.job(victim)["NodeList"].to_owned()).collect();
    let enforcer = stage.enforcer("");
    let hetjobs = [stage.hetjob(HETJOB), stage.hetjob(HETJOB)];
    stage.await_signalled(&victims, 4);
    assert!(
        hetjobs.iter().all(|hetjob| &stage.job(hetjob.id)["JobState"] == "PENDING"),
        "one waited for the other"
    );

    hetjobs.iter().for_each(|hetjob| drop(stage.await_state(hetjob.id, "RUNNING")));
    assert_eq!(stage.evicted(), victims);
    for hetjob in &hetjobs {
        let nodes = stage.assert_starts(hetjob);
        for (&victim, _) in victims.iter().zip(&homes).filter(|(_, home)| nodes.contains(home)) {
            stage.assert_had_grace(victim);
            stage.assert_blames(victim, hetjob);
        }
    }
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_hetjob_that_fits_is_left_to_slurm() {
    let stage = Stage::of(Setup::default(), 2);
    let bystanders = [stage.occupy("cpu1"), stage.occupy("gpu2")];
    let enforcer = stage.enforcer("");
    let hetjob = stage.hetjob(HETJOB);
    assert_eq!(stage.assert_starts(&hetjob), ["cpu2", "gpu1"]);
    assert_eq!(stage.signalled(&bystanders), [0; 0]);

    // An ordinary job that must preempt is Slurm's too.
    let ordinary = stage.submit(&whole("cpu1", "high"), FOREVER);
    stage.await_signalled(&bystanders, 1);
    assert_ne!(&stage.job(bystanders[0])["PreemptTime"], "None");
    assert_eq!(&stage.job(ordinary)["Reservation"], "");
    enforcer.stop();
}
