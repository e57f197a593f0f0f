//! Real Slurm's output through the binary: our own captures, and public ones.

use std::path::{Path, PathBuf};

use crate::scenario::Plan;
use crate::support::{Run, hetplan, shared};

fn plan(capture: &str, more: &[&str]) -> Plan {
    let directory = format!("tests/fixtures/captures/{capture}");
    Plan(hetplan(["plan", "--json", "--snapshot", &directory]).args(more).run().json())
}

fn with_conf(capture: &str) -> Plan {
    plan(capture, &["-f", &format!("tests/fixtures/captures/{capture}/../slurm.conf")])
}

#[test]
fn every_form_agrees_on_the_hetjob() {
    for capture in ["22.05/text", "25.05/text", "25.05/json"] {
        for plan in [with_conf(capture), plan(capture, &[])] {
            assert_eq!(plan.place("13"), "preempting cpu2 gpu3", "{capture}");
            // Job 3 is named `x QOS=high`.
            assert_eq!(plan.victims("13"), ["3", "8"], "{capture}");
        }
    }
}

#[test]
fn text_and_json_give_the_same_whole_plan() {
    let (text, json) = (with_conf("25.05/text").0, with_conf("25.05/json").0);
    assert_eq!(text["now"], 1_798_194_809);
    assert_eq!(text, json);
}

#[test]
fn the_example_plans_alone_and_with_its_conf() {
    let alone = hetplan(["plan", "--json", "--snapshot", "conf/example"]).run();
    assert_eq!(alone.stderr, "");
    let alone = Plan(alone.json());
    assert_eq!((&*alone.place("38"), alone.victims("38")), ("preempting cpu3 gpu4", vec!["32", "37"]));
    let arguments = ["plan", "--json", "--snapshot", "conf/example", "-f", "conf/example/slurm.conf"];
    assert_eq!(hetplan(arguments).run().json(), alone.0);
}

fn files_below(directory: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn every_public_snapshot_is_read_alone_and_with_its_directory() {
    let mut paths = files_below(&shared("corpus/snapshots"));
    assert!(paths.len() > 80);
    paths.extend(paths.clone().iter().map(|path| path.parent().unwrap().to_owned()));
    paths.sort();
    paths.dedup();
    for path in paths {
        let ran = hetplan(["plan", "--json", "--snapshot"]).arg(&path).run();
        // Its times have no date, and nothing says on which day it was saved.
        if path.ends_with("reservations-relative-time.txt") || path.ends_with("slurm-exporter") {
            assert!(ran.failure(1).contains("SLURM_TIME_FORMAT"));
            continue;
        }
        let is_clean = !ran.stderr.contains("skipped") && !ran.stdout.contains("Unreadable");
        assert!(ran.status == 0 && is_clean, "{}: {}", path.display(), ran.stderr);
    }
}
