//! `hetplan check`.

use std::fs;

use serde_json::json;

use crate::support::{Ran, Run, hetplan};

/// Checks `slurm.conf` in a directory of these files.
fn check(files: &[(&str, &str)], options: &[&str]) -> Ran {
    let directory = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    hetplan(["check", "-f", "slurm.conf"]).args(options).current_dir(&directory).run()
}

#[test]
fn the_sample_conf_is_clean() {
    let text = hetplan(["check", "-f", "conf/slurm.conf"]).run().success();
    assert_eq!(text, "conf/slurm.conf: 10 nodes, 80 CPUs, 16 GPUs, 3 partitions; no errors or warnings\n");
    let partitions =
        [("cpu", 6), ("gpu", 4), ("all", 10)].map(|(name, nodes)| json!({"name": name, "nodes": nodes}));
    assert_eq!(
        hetplan(["check", "--json"]).env("SLURM_CONF", "conf/slurm.conf").run().json(),
        json!({"nodes": 10, "cpus": 80, "gpus": 16, "partitions": partitions, "findings": []})
    );
}

#[test]
fn warnings_show_their_lines_and_do_not_fail() {
    let conf = "SelectType=select/cons_tres\nKillWait=30\nKillWait=90\nPreemptType=preempt/qos\nPreemptMode=CANCEL\n\
                SchedulerParameters=bf_window=2d,bf_continue=0,\\\nbf_max_job_tset=900,bf_hetjob_sticky_preempt_timeout=60\n\
                NodeName=n[1-4] CPUs=8\nPartitionName=p Nodes=ALL MaxTime=2-0\n";
    insta::assert_snapshot!(check(&[("slurm.conf", conf)], &[]).success());
}

#[test]
fn every_error_is_shown_and_the_status_is_1() {
    let files = [
        ("slurm.conf", "Include=parts.conf\nInclude nodes.conf\n"),
        ("nodes.conf", "\nNodeName=a RealMemory=64G"),
    ];
    insta::assert_snapshot!(check(&files, &[]));
    let ran = check(&files, &["--json"]);
    let found: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let first = &found["findings"][0];
    assert_eq!((ran.status, &first["level"]), (1, &json!("error")));
    assert_eq!((&first["file"], &first["line"]), (&json!("nodes.conf"), &json!(2)));
}

#[test]
fn a_missing_conf_is_an_error() {
    let ran = check(&[], &[]);
    assert!(ran.status == 1 && ran.stdout.contains("No such file"), "{ran}");
}

/// The exit status, and each finding's level and message.
fn diagnostics(conf: &str) -> (i32, Vec<String>) {
    let ran = check(&[("slurm.conf", conf)], &["--json"]);
    let found: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let line = |finding: &serde_json::Value| format!("{} {}", finding["level"], finding["message"]);
    (ran.status, found["findings"].as_array().unwrap().iter().map(line).collect())
}

#[test]
fn errors_hide_no_warning_and_cause_none() {
    let conf = |window: u32| {
        format!(
            "KillWait=soon\nPreemptType=preempt/qos\nPreemptMode=GENTLE\nSchedulerParameters=bf_window={window}\n\
             NodeName=n1\nNodeName=n2 RealMemory=64G\nPartitionName=p Nodes=n1 MaxTime=2-0\n"
        )
    };
    let (status, errors) = diagnostics(&conf(2880));
    assert!(
        status == 1 && errors.len() == 3 && errors.iter().all(|it| it.starts_with("\"error")),
        "{errors:?}"
    );
    let (_, all) = diagnostics(&conf(60));
    assert!(all.len() == 4 && all[3].contains("shorter than the MaxTime"), "{all:?}");
}

#[test]
fn a_conf_that_describes_no_cluster_does_not_pass_in_silence() {
    for empty in ["", "# To be written.\n"] {
        let (status, found) = diagnostics(empty);
        assert!(status == 1 && found[0].contains("no setting"), "{found:?}");
    }
    let (status, found) = diagnostics("SelectType=select/cons_tres\n");
    assert!(status == 0 && found[0].contains("no node is defined"), "{found:?}");
    assert_eq!(diagnostics("SelectType=select/cons_tres\nMaxNodeCount=100\n"), (0, vec![]));
}
