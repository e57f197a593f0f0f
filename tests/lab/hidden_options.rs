//! `hetplan run` finds the options that a release leaves out of its JSON.

use crate::harness::{Release, await_true};
use crate::scenarios::support::{ScenarioLab, whole, with_lua};

#[test]
#[ignore = "needs Slurm and root"]
fn nobody_is_evicted_against_a_switch_limit_on_22_05() {
    let switches = "SwitchName=a Nodes=cpu1,gpu1\nSwitchName=b Nodes=cpu2,gpu2\nSwitchName=top Switches=a,b";
    let tree = with_lua()
        .release(Release::V22_05)
        .conf("TopologyPlugin=topology/tree")
        .file("topology.conf", switches);
    let lab = ScenarioLab::of(tree.with("SCHED", "bf_interval=3600"), 2);
    let victims = lab.fill();
    let limited = lab.hetjob("-p cpu -q high -N2 -n16 --switches=1 -t 30 : -p gpu -q high -N1 -n8 -t 30");
    let enforcer = lab.enforcer("");
    await_true("the switch limit is named", || enforcer.log().contains("--switches"));
    assert_eq!(lab.signalled(&victims), [0; 0]);
    assert!(lab.records(limited.id).iter().all(|record| record["Reservation"].is_empty()));
    enforcer.stop();
}

#[test]
#[ignore = "needs Slurm and root"]
fn hetjobs_with_and_without_segments_are_served_on_24_11() {
    let blocks = "BlockName=a Nodes=cpu[1-2]\nBlockName=b Nodes=cpu[3-4]\nBlockName=c Nodes=gpu[1-2]\n\
                  BlockName=d Nodes=gpu[3-4]\nBlockSizes=2";
    let setup = with_lua()
        .release(Release::V24_11)
        .conf("TopologyPlugin=topology/block")
        .file("topology.conf", blocks);
    let lab = ScenarioLab::of(setup, 4);
    // No block of cpu can become whole, and only the first of gpu.
    for node in ["cpu1", "cpu3", "gpu3"] {
        lab.run_signal_logger(&whole(node, "urgent").replace("-n8", "-n4"), "");
    }
    let victims = ["cpu2", "cpu4", "gpu1", "gpu2"].map(|node| lab.occupy(node));
    let enforcer = lab.enforcer("");
    let split = lab.hetjob("-p cpu -q high -N2 -n16 --segment=1 -t 30 : -p gpu -q high -w gpu4 -n1 -t 30");
    let together = lab.hetjob("-p gpu -q high -N2 -n16 -t 30 : -p cpu -q high -w cpu1 -n1 -t 30");
    for hetjob in [&split, &together] {
        await_true("the hetjob is pinned", || lab.job(hetjob.id)["Reservation"].starts_with("hetplan-"));
    }
    assert_eq!(lab.assert_starts(&split)[0], "cpu[2,4]");
    assert_eq!(lab.assert_starts(&together)[0], "gpu[1-2]");
    assert_eq!(lab.evicted(), victims);
    enforcer.stop();
}
