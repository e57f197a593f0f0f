//! Where a snapshot comes from, when it was taken, and times at the edges.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::{TempDir, tempdir};

use crate::scenario::{Plan, Scenario, ZERO};
use crate::support::{Ran, Run, hetplan, project};

const SCENARIO: &str = "Now=2026-01-01T00:00:00Z\nNodeName=n1\nJobId=1\n";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn plan_input(input: impl AsRef<[u8]>, more: &[&str]) -> Ran {
    hetplan(["plan", "--json", "--snapshot", "-"]).args(more).run_with_input(input)
}

fn plan_path(path: &Path) -> Ran {
    hetplan(["plan", "--json", "--snapshot"]).arg(path).run()
}

#[test]
fn a_directory_skips_what_is_no_snapshot_but_a_named_file_must_be_one() {
    let directory = tempdir().unwrap();
    assert!(plan_path(directory.path()).failure(1).contains("there is no snapshot here"));
    let files = [
        ("any-name", gzip(SCENARIO.as_bytes())),
        ("notes.txt", b"The queue on Monday.\n".into()),
        ("take.sh", b"#!/bin/sh\nTZ=UTC\nscontrol show job\n".into()),
        ("plan.json", plan_input("NodeName=n1\nNo jobs in the system", &[]).success().into()),
        ("about", b"taken=Monday\n".into()),
        ("old-conf", b"SlurmctldHost=head\nNodeName=n1 State=DOWN\n".into()),
        ("README", b"JobId=7 is the one that starves\n".into()),
        ("slurm.conf", b"NodeName=n1 State=DOWN\n".into()),
    ];
    files.iter().for_each(|(name, bytes)| fs::write(directory.path().join(name), bytes).unwrap());
    let ran = plan_path(directory.path());
    assert_eq!(ran.stderr.matches("skipped").count(), 5, "{ran}");
    assert_eq!(ran.json(), plan_input(SCENARIO, &[]).json());
    assert!(plan_path(&directory.path().join("notes.txt")).failure(1).contains("not part of a snapshot"));
    assert!(plan_path(&directory.path().join("absent")).failure(1).contains("No such file"));
}

#[test]
fn gzip_that_is_cut_off_or_endless_is_refused() {
    let whole = gzip(SCENARIO.as_bytes());
    assert!(plan_input(&whole[..whole.len() - 9], &[]).failure(1).contains("cannot unpack"));
    let bomb = gzip(&vec![b'\n'; 1 << 20]).repeat(100);
    assert!(plan_input(bomb, &[]).failure(1).contains("more than 500 times its size"));
    assert!(plan_path(Path::new("/dev/zero")).failure(1).contains("not part of a snapshot"));
}

#[test]
fn the_snapshot_is_newer_than_the_conf_and_another_clusters_conf_is_left_aside() {
    let directory = tempdir().unwrap();
    let conf = directory.path().join("slurm.conf");
    let text = "ClusterName=other\nPreemptType=preempt/qos\nPreemptMode=REQUEUE\nSchedulerParameters=bf_max_job_test=1\nNodeName=cpu[1-9] CPUs=1\nPartitionName=cpu Nodes=ALL\n";
    fs::write(&conf, text).unwrap();
    let example = || hetplan(["plan", "--json", "--snapshot", "conf/example"]);
    let named = example().arg("-f").arg(&conf).run();
    assert!(
        named.stderr.contains("of another cluster") && named.to_string().contains("take no work: cpu5"),
        "{named}"
    );
    let named = Plan(named.json());
    assert_eq!((&*named.place("38"), &named.0["complete"]), ("preempting cpu3 gpu4", &false.into()));

    let found = example().env("SLURM_CONF", &conf).run();
    assert!(found.stderr.contains("not used"), "{found}");
    assert_eq!(found.json(), example().run().json());
}

#[test]
fn now_has_many_spellings_and_the_recorded_zone_beats_tz() {
    let scenario = "Now=2026-01-01T01:00:00 TimeZone=Europe/Oslo\nNodeName=n1\nJobId=1\n";
    assert_eq!(plan_input(scenario, &[]).json()["now"], ZERO);
    for now in ["1767229200", "2026-01-01T02:00:00", "2025-12-31T20:00:00-05:00", "now+1hour", "02:00"] {
        assert_eq!(plan_input(scenario, &["--now", now]).json()["now"], ZERO + 3600, "{now}");
    }
    for now in ["soon", "99999999999999999999", "now+9999999999weeks"] {
        assert!(plan_input(scenario, &["--now", now]).failure(1).contains("is not a time"));
    }
    for zone in ["America/New_York", "EST5EDT,M3.2.0,M11.1.0"] {
        let mut command = hetplan(["plan", "--json", "--snapshot", "-"]);
        assert_eq!(
            command.env("TZ", zone).run_with_input("Now=2025-12-31T19:00\nNodeName=n1").json()["now"],
            ZERO
        );
    }
}

#[test]
fn a_change_of_the_clocks_does_not_change_how_long_a_job_runs() {
    for (day, shown) in [("2026-03-29", "04:30"), ("2026-10-25", "02:30")] {
        let scenario = format!(
            "Now={day}T01:30 TimeZone=Europe/Oslo\nNodeName=n1\nJobId=1 NodeList=n1 TimeLimit=2:00:00\nJobId=2\n"
        );
        let plan = plan_input(&scenario, &[]).json();
        assert_eq!(plan["jobs"][0]["start"], plan["now"].as_i64().unwrap() + 7200);
        let table = hetplan(["plan", "--snapshot", "-"]).run_with_input(&scenario).success();
        assert!(table.contains(shown), "{table}");
    }
}

#[test]
fn unlimited_and_enormous_times_are_planned_without_overflow() {
    for limit in ["UNLIMITED", "2982616-00:00:00"] {
        let jobs = format!(
            "JobId=1 NodeList=n1 TimeLimit={limit}\nJobId=2 TimeLimit={limit}\nJobId=3\nJobId=4 EligibleTime=9999-12-31"
        );
        let plan = Scenario::new("NodeName=n[1-2]").plan(0, &jobs);
        assert_eq!(["2", "3", "4"].map(|id| plan.place(id)), ["start n2", "deferred", "deferred"], "{limit}");
    }
    let last = Plan(plan_input(SCENARIO, &["--now", "9999-12-31T23:59:59"]).json());
    assert_eq!(last.place("1"), "start n1");
    let refusal = Scenario::new("NodeName=n1").run(&["plan"], 0, "JobId=1 TimeLimit=4294967295-0").failure(1);
    assert!(refusal.contains("longer than any time"), "{refusal}");
}

/// A directory of stand-ins for Slurm's commands, which answer from the example and log their arguments.
pub fn fake_commands(job_list: &str) -> TempDir {
    let directory = tempdir().unwrap();
    let example = project("conf/example");
    let script = format!(
        r#"#!/bin/sh
echo "${{0##*/}} $*" >> '{log}'
cd '{example}'
case "${{0##*/}} $*" in
  squeue*) echo 'unrecognized option' >&2; exit 1 ;;
  *config) /bin/cat config.txt; echo 'AccountingStorageType = accounting_storage/slurmdbd' ;;
  *qos) /bin/cat qos.txt ;;
  *assoc*) echo 'Cluster|Account|User' ;;
  *node) /bin/cat nodes.txt ;;
  *job) {job_list} ;;
  *partition) /bin/cat partitions.txt ;;
  *licenses) echo 'No licenses configured in Slurm.' ;;
  *reservation) echo 'No reservations in the system' ;;
esac
"#,
        log = directory.path().join("log").display(),
        example = example.display()
    );
    // A child writes it: a file that this process had open might leak to another test's fork and be "busy".
    for name in ["scontrol", "sacctmgr", "squeue"] {
        let mut install = std::process::Command::new("install");
        install.arg("/dev/stdin").arg(directory.path().join(name)).run_with_input(&script).success();
    }
    directory
}

#[test]
fn a_live_plan_and_the_plan_of_its_snapshot_agree() {
    let slurm = fake_commands("/bin/cat jobs.txt");
    let live =
        |arguments: &[&str]| hetplan(arguments).env("PATH", slurm.path()).env("TZ", "Asia/Tokyo").run();
    let saved = slurm.path().join("new/snapshot");
    live(&["snapshot", saved.to_str().unwrap()]).success();
    let log = fs::read_to_string(slurm.path().join("log")).unwrap();
    assert!(log.lines().all(|line| line.starts_with("sacctmgr") || line.contains(" --local ")), "{log}");
    assert_eq!(fs::metadata(&saved).unwrap().permissions().mode() & 0o777, 0o700);
    assert!(fs::read_to_string(saved.join("now")).unwrap().ends_with("Z TimeZone=Asia/Tokyo\n"));

    let plan = ["plan", "--json", "--no-history", "--now", "2026-12-25T14:45:00"];
    let from_live = Plan(live(&plan).json());
    assert_eq!(from_live.victims("38"), ["32", "37"]);
    assert_eq!(hetplan(plan).arg("--snapshot").arg(&saved).run().json(), from_live.0);
    assert!(live(&["snapshot", saved.to_str().unwrap()]).failure(1).contains("not empty"));
}

#[test]
fn a_live_job_list_that_is_cut_off_is_an_error_and_is_not_saved() {
    let slurm = fake_commands("/bin/sed /WorkDir=/Q jobs.txt");
    let saved = slurm.path().join("snapshot");
    for arguments in [&["plan"][..], &["snapshot", saved.to_str().unwrap()]] {
        assert!(hetplan(arguments).env("PATH", slurm.path()).run().failure(1).contains("cut off"));
    }
    assert!(!saved.exists());
}

#[test]
fn without_slurm_the_hint_is_a_snapshot() {
    assert!(hetplan(["plan"]).run().failure(1).contains("--snapshot"));
}
