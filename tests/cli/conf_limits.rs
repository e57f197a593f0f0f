//! Input past each limit in hetplan-slurm(7), or past memory, is refused within 1 GB of address space.

use std::fs;
use std::process::Command;

use crate::support::{Ran, Run};

/// Runs hetplan in a directory of these files.
fn capped(arguments: &[&str], files: &[(&str, &str)]) -> Ran {
    let directory = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(directory.path().join(name), text).unwrap());
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "ulimit -v 1000000 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_hetplan")]);
    shell.args(arguments).env_clear().current_dir(&directory).run()
}

#[track_caller]
fn assert_refused(files: &[(&str, &str)], words: &str) {
    let ran = capped(&["check", "-f", "slurm.conf"], files);
    let start: String = ran.to_string().chars().take(1000).collect();
    assert!(ran.status == 1 && ran.stdout.contains(words), "no {words:?} in {start}");
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

#[test]
fn files_that_are_too_large_too_many_or_too_deep() {
    assert_refused(&[("slurm.conf", "Include /dev/zero")], "larger than 64 MiB");
    assert_refused(&[("slurm.conf", "Include slurm.conf")], "includes itself");
    let (many, more) = ("Include a\n".repeat(200), "Include b\n".repeat(200));
    assert_refused(&[("slurm.conf", &many), ("a", &more), ("b", "")], "more than 10000 files");
    let chain: Vec<_> = (0..17).map(|depth| (depth.to_string(), format!("Include {}", depth + 1))).collect();
    let mut files: Vec<_> = chain.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    files.push(("slurm.conf", "Include 0"));
    assert_refused(&files, "deeper than 16");
}

#[test]
fn lines_and_lists_that_are_too_long() {
    for (conf, words) in [
        (format!("Prolog={}", "x\\\n".repeat(600_000)), "longer than 1048576 bytes"),
        (format!("NodeName=a{}", " CPUs=1".repeat(100)), "more than 100 keys"),
        (format!("NodeName={}", "n".repeat(256)), "longer than 255 bytes"),
        (format!("NodeName=a Gres={}", "gpu,".repeat(1001)), "more than 1000 items"),
        (format!("Licenses={}", "a,".repeat(1001)), "more than 1000 items"),
    ] {
        assert_refused(&[("slurm.conf", &conf)], words);
    }
    let own = lines(1001, |key| format!("Key{key}=1"));
    assert_refused(&[("slurm.conf", ""), ("hetplan.conf", &own)], "more than 1000 keys");
}

#[test]
fn short_lines_that_stand_for_too_much() {
    for (conf, words) in [
        (format!("NodeName=n{}", "[0-9999]".repeat(5)), "more than 1000000 names"),
        ("NodeName=n[0-500000]".to_owned(), "more than 500000 nodes"),
        ("NodeName=a Sockets=256 CoresPerSocket=256".to_owned(), "more than 65535 CPUs"),
        (format!("NodeName=n[1-400000] Features={}", "f,".repeat(1000)), "more than 256 MiB"),
        (lines(11, |set| format!("NodeSet=s{set} Nodes=n[1-1000000]")), "more than 10000000 names"),
        (lines(10_001, |name| format!("PartitionName=p{name}")), "more than 10000 such lines"),
        (lines(10_001, |name| format!("NodeSet=s{name}")), "more than 10000 such lines"),
    ] {
        assert_refused(&[("slurm.conf", &conf)], words);
    }
    let switches = lines(100_001, |name| format!("SwitchName=s{name}"));
    let files = [("slurm.conf", "TopologyPlugin=topology/tree"), ("topology.conf", &switches)];
    assert_refused(&files, "more than 100000 switches");
}

#[test]
fn a_snapshot_that_is_larger_than_memory() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    std::io::Write::write_all(&mut file, b"NodeName=n1 CPUs=4\n").unwrap();
    file.as_file().set_len(3 << 30).unwrap();
    let stderr = capped(&["plan", "--snapshot", file.path().to_str().unwrap()], &[]).failure(1);
    assert!(stderr.contains("out of memory"), "{stderr}");
}

#[test]
fn a_dump_with_too_many_columns() {
    let dump = format!("Submit|Elapsed|NCPUS{}\n", "|Comment".repeat(498));
    let stderr = capped(&["simulate", "dump"], &[("dump", &dump)]).failure(1);
    assert!(stderr.contains("more than 500 columns"), "{stderr}");
}
