//! `hetplan simulate`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Run, hetplan, project, scenario, shared};

const XDMOD_COLUMNS: &str = "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,\
                             start,end,elapsed,exitcode,state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,\
                             timelimit,nodelist,jobname";

fn simulate(options: &str) -> Command {
    hetplan(["simulate"].into_iter().chain(options.split_whitespace()))
}

fn example(options: &str) -> Command {
    simulate(&format!("conf/replay/jobs.txt --snapshot conf/replay/cluster.txt {options}"))
}

fn public(trace: &str, options: &str) -> Command {
    let mut command = simulate(options);
    command.arg(shared("corpus/traces").join(trace)).arg("--json");
    command
}

#[test]
fn the_example_shows_the_difference_and_its_plot_is_the_readmes() {
    let directory = tempfile::tempdir().unwrap();
    let plot = directory.path().join("plot.svg");
    insta::assert_snapshot!(example("--jobs hetjobs,all --plot").arg(&plot).run());
    let is_current = fs::read(plot).unwrap() == fs::read(project("conf/replay/plot.svg")).unwrap();
    assert!(is_current, "make it again with --jobs hetjobs,all --plot conf/replay/plot.svg");
}

#[test]
fn a_snapshot_alone_plays_to_its_end() {
    insta::assert_snapshot!(simulate("--snapshot conf/scenario/1-commit.txt --cleanup 5").run());
}

#[test]
fn the_same_seed_gives_the_same_bytes() {
    let options = "--json --events --until 3:00:00 --hetjobs 50% --node-mtbf 2-0 --cancellations 0.05 --seed";
    let run = |seed| example(options).arg(seed).run().success();
    assert_eq!(run("7"), run("7"));
    assert_ne!(run("7"), run("8"));
}

#[test]
fn a_sweep_shows_which_timeout_is_long_enough() {
    let options = "--json --policy sticky --cleanup 10-600 --sweep bf_hetjob_sticky_preempt_timeout=300,900";
    let result = example(options).run().json();
    let [short, long] = &result["policies"].as_array().unwrap()[..] else { panic!("{result}") };
    assert_eq!(short["settings"], json!({"bf_hetjob_sticky_preempt_timeout": "300"}));
    assert!(short["releases"].as_u64() > Some(0) && short["wasted_evictions"].as_u64() > Some(0), "{short}");
    assert_eq!([&long["releases"], &long["wasted_evictions"]], [0, 0]);
}

#[test]
fn a_sweep_names_each_timeout_that_is_too_short_to_preempt() {
    let options = "--json --policy sticky --until 10 --sweep bf_hetjob_sticky_preempt_timeout=1800,20";
    let notes = example(options).run().json()["notes"].to_string();
    assert!(
        notes.contains("timeout of 20 s, sticky preempts no job") && !notes.contains("1800 s"),
        "{notes}"
    );
}

#[test]
fn a_dump_alone_gives_the_machine_and_the_recorded_waits() {
    let dump = "JobID|User|QOS|Submit|Start|End|NCPUS|NodeList\n\
                1|=user1|<b>|1767225600|1767225610|1767225710|4|n[1-2]\n\
                2|user2|normal|1767225600|1767225800|1767225900|2|n1\n";
    let directory = tempfile::tempdir().unwrap();
    let (csv, page) = (directory.path().join("jobs.csv"), directory.path().join("page.html"));
    let mut command = simulate("- --policy easy --json");
    let result = command.arg("--csv").arg(&csv).arg("--report").arg(&page).run_with_input(dump).json();
    assert_eq!([&result["recorded"]["mean_wait_s"], &result["policies"][0]["mean_wait_s"]], [105.0, 50.0]);
    insta::assert_snapshot!(fs::read_to_string(csv).unwrap());
    let page = fs::read_to_string(page).unwrap();
    assert!(page.contains("QOS &lt;b&gt;") && !page.contains("<b>") && page.contains("<polyline"), "{page}");
}

#[test]
fn a_qos_that_the_cluster_lacks_is_named() {
    let dump =
        "Submit|Elapsed|NCPUS|QOS\n1767225600|00:01:00|1|LOW\n1767225600|00:01:00|1|gold\n---|---|---|---\n";
    let result = simulate("- --snapshot conf/replay/cluster.txt --json").run_with_input(dump).json();
    assert!(result["notes"].to_string().contains("a QOS that is not known: gold."), "{result}");
    assert_eq!(result["dropped"], json!({}));
}

#[test]
fn victims_that_are_not_requeued_count_as_cancelled() {
    let sticky =
        |options| example(&format!("--policy sticky --json {options}")).run().json()["policies"][0].take();
    let cancelling = sticky("--set PreemptMode=CANCEL");
    assert!(cancelling["cancelled"].as_u64() > Some(0));
    assert_eq!(sticky("")["cancelled"], 0);
}

#[test]
fn a_wait_for_switches_runs_out() {
    let queue = "TopologyPlugin=topology/tree\nNodeName=n[1-4] CPUs=1\nPartitionName=p Nodes=ALL Default=YES
        SwitchName=s1 Nodes=n[1-2]\nSwitchName=s2 Nodes=n[3-4]\nSwitchName=top Switches=s[1-2]
        JobId=1 NodeList=n[1,3] TimeLimit=600\nJobId=2 NumNodes=2 Switches=1@00:05:00 TimeLimit=30";
    let wait = scenario(["simulate", "--json"], queue).json()["policies"][0]["waits"]["worst_s"].as_u64();
    assert!(wait.is_some_and(|wait| (300..=360).contains(&wait)), "{wait:?}");
}

#[test]
fn mistakes_are_named() {
    let cases = [
        (simulate(""), 2, "<TRACE>"),
        (simulate("absent.swf"), 1, "cannot read it"),
        (simulate("conf/replay/jobs.txt"), 1, "no NodeList column"),
        (simulate("conf/replay/jobs.txt -f conf/slurm.conf"), 1, "too large for the cluster"),
        (simulate("- --snapshot -"), 2, "standard input would be read twice"),
        (example("--policy fast"), 2, "stock, sticky, easy, conservative"),
        (example("--hetjobs 10"), 2, "from 0 to 1"),
        (example("--sweep bf_intervall=1,2"), 1, "bf_interval"),
        (example("--until 1 --csv absent/jobs.csv"), 1, "cannot write it"),
        (example("--csv -"), 1, "needs a file"),
        (example("--sweep KillWait=10,30 --sweep killwait=5"), 2, "the same key"),
    ];
    for (mut command, status, expected) in cases {
        let stderr = command.run().failure(status);
        assert!(stderr.contains(expected), "{stderr}");
    }
}

/// tests/bench/replay.py checks the two longer logs too.
#[test]
#[ignore = "needs ../shared"]
fn easy_gives_the_published_slowdown_on_kth() {
    let easy = &public("KTH-SP2-1996-conv2006.swf.gz", "--policy easy").run().json()["policies"][0];
    let error = easy["mean_bounded_slowdown"].as_f64().unwrap() / 92.58 - 1.0;
    assert!(easy["jobs"] == 28_481 && error.abs() <= 0.01, "{easy}");
}

#[test]
#[ignore = "needs ../shared"]
fn sticky_wastes_no_preemption_on_a_public_trace() {
    let options = "--policy sticky --hetjobs 0.1 --preemptible 0.3 --until 10-0";
    let sticky = &public("KTH-SP2-1996-2.1-cln.swf.gz", options).run().json()["policies"][0];
    assert!(sticky["evictions"].as_u64() > Some(10) && sticky["wasted_evictions"] == 0, "{sticky}");
}

#[test]
#[ignore = "needs ../shared"]
fn public_dumps_replay_or_name_the_missing_column() {
    let jobs = |trace| -> Value {
        let sticky = &public(trace, "--policy sticky").run().json()["policies"][0];
        assert_eq!(sticky["never_started"], 0, "{trace}");
        sticky["jobs"].clone()
    };
    assert_eq!(jobs("sacct-aalto-steps.txt"), 2);
    assert_eq!(jobs("sacct-gcm-steps.txt"), 1);
    assert_eq!(jobs("sacct-ubccr-21.txt"), 6);
    let first_days =
        public("sacct-xdmod-phillips.txt.gz", &format!("--columns {XDMOD_COLUMNS} --until 8-0")).run().json();
    assert_eq!(first_days["dropped"], json!({"never started": 239}));
    assert!(first_days["policies"][0]["jobs"].as_u64() > Some(2));
    assert!(public("sacct-xdmod-phillips.txt.gz", "").run().failure(1).contains("Submit"));
    assert!(public("sacct-kabre-2024.txt.gz", "").run().failure(1).contains("no Elapsed column"));
}

/// Real Slurm 22.05 leaves these four nodes idle too, until `bf_hetjob_prio` is set.
#[test]
fn stock_deadlocks_on_interleaved_hetjobs_and_says_so() {
    let queue = "Now=1000020\nNodeName=n[1-4] CPUs=1\nPartitionName=p Nodes=ALL Default=YES
        JobId=1+0 NumNodes=2 TimeLimit=60 Priority=400\nJobId=1+1 NumNodes=2 Priority=200
        JobId=3+0 NumNodes=2 TimeLimit=60 Priority=300\nJobId=3+1 NumNodes=2 Priority=100";
    let outcome = |options: &str| {
        let arguments = ["simulate", "--json"].into_iter().chain(options.split(' '));
        let replay = scenario(arguments, queue).json();
        (replay["policies"][0]["never_started"].clone(), replay["notes"].to_string().contains("deadlocks"))
    };
    assert_eq!(outcome("--policy stock"), (json!(2), true));
    assert_eq!(outcome("--policy stock --set bf_hetjob_prio=min"), (json!(0), false));
    assert_eq!(outcome("--policy sticky"), (json!(0), false));
    assert_eq!(outcome("--policy sticky --set bf_interval=-1"), (json!(2), false));
}
