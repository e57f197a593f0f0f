//! `run` and the operator's commands, as far as they go without a controller.

use std::fs;

use tempfile::TempDir;

use crate::support::{Ran, Run, hetplan, project};

const CONF: &str = "ClusterName=lab\nNodeName=n1\nPartitionName=cpu Nodes=n1\n";

/// A directory with a slurm.conf, and a hetplan.conf that names `state` as the state directory.
struct Site(TempDir);

impl Site {
    fn new(own_keys: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let state = directory.path().join("state");
        fs::write(directory.path().join("slurm.conf"), CONF).unwrap();
        fs::write(
            directory.path().join("hetplan.conf"),
            format!("{own_keys}\nStateDir={}\n", state.display()),
        )
        .unwrap();
        Self(directory)
    }

    /// The same, with a state of `run` from January 1970 that has one of everything.
    fn with_history() -> Self {
        let site = Self::new("");
        fs::create_dir(site.0.path().join("state")).unwrap();
        for name in ["state.json", "events.jsonl"] {
            fs::copy(project("src/store/format-1").join(name), site.0.path().join("state").join(name))
                .unwrap();
        }
        site
    }

    fn ask(&self, line: &str) -> Ran {
        let mut command = hetplan(line.split(' '));
        command.current_dir(self.0.path()).env("SLURM_CONF", "slurm.conf");
        command.env("USER", "root").env("SUDO_USER", "user1").run()
    }
}

#[test]
fn run_refuses_to_start_without_what_it_needs() {
    for (own_keys, options, cause) in [
        ("", "", "until it has a scope"),
        ("bf_hetjob_sticky_preempt_timeout=0", " --partitions ALL", "turns stickiness off"),
        ("MaxEvictedJobPerPlan=1", " --partitions ALL", "did you mean MaxEvictedJobsPerPlan?"),
        ("Partitions=cpu", "", "not on PATH"),
        ("Listen=localhost:6821", " --partitions ALL", "write a numeric address and a port"),
    ] {
        let stderr = Site::new(own_keys).ask(&format!("run{options}")).failure(1);
        assert!(stderr.contains(cause), "{stderr}");
    }
    Site::new("").ask("run --interval 0").failure(2);
}

#[test]
fn a_port_in_use_stops_the_service_but_not_a_dry_run_beside_it() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let site = Site::new(&format!("Partitions=ALL\nListen={address}"));
    assert!(site.ask("run").failure(1).contains(&format!("cannot listen on {address}: ")));
    for line in ["run --dry-run", "run --listen 127.0.0.1:0"] {
        assert!(site.ask(line).failure(1).contains("not on PATH"), "{line}");
    }
}

#[test]
fn a_dry_run_makes_no_store() {
    let site = Site::new("Partitions=ALL");
    site.ask("run --dry-run").failure(1);
    assert!(!site.0.path().join("state").exists());
}

#[test]
fn check_judges_the_keys_of_run() {
    let ran = Site::new("Interval=soon").ask("check");
    assert!(ran.status == 1 && ran.stdout.contains("hetplan.conf:1"), "{ran}");
}

#[test]
fn a_pause_is_stored_and_logged_with_the_person_behind_sudo() {
    let site = Site::new("");
    assert!(site.ask("pause").success().contains("are paused"));
    assert!(site.ask("pause").success().contains("already paused"));
    assert_eq!(site.ask("status --json").json()["paused"], true);
    site.ask("resume").success();
    assert_eq!(site.ask("status --json").json()["paused"], false);
    let log = fs::read_to_string(site.0.path().join("state/events.jsonl")).unwrap();
    assert_eq!(log.lines().filter(|line| line.contains(r#""by":"user1""#)).count(), 2, "{log}");
}

#[test]
fn a_mistyped_state_directory_is_not_taken_for_a_quiet_one() {
    let site = Site::new("");
    assert!(site.ask("status --summary").failure(1).contains("no state directory"));
    assert!(site.ask("pause").stderr.contains("no `hetplan run` has used this state directory"));
    assert!(site.ask("status --summary --since now+1days").failure(2).contains("is in the future"));
}

#[test]
fn status_shows_each_commitment_and_the_hours_lost() {
    insta::assert_snapshot!(Site::with_history().ask("status --since 1970-01-01").success());
}

#[test]
fn status_tells_a_victim_who_preempted_it_by_any_of_its_ids() {
    let site = Site::with_history();
    let story = site.ask("status 55_3").success();
    insta::assert_snapshot!(story);
    assert_eq!([site.ask("status 58").success(), site.ask("status 55").success()], [story.clone(), story]);
    assert!(site.ask("status 55_4").success().contains("neither committed nor preempted"));
}

#[test]
fn evictions_are_listed_by_user_and_date() {
    let site = Site::with_history();
    let lost = |options: &str| site.ask(&format!("status --json {options}")).json()["lost"].clone();
    assert_eq!(lost("--since 1970-01-01 --user user2")[0]["gpu_hours"], 8.0);
    assert!(lost("--since 1970-01-01 --user user1")[0].is_null() && lost("--since 1970-01-02")[0].is_null());
    site.ask("status --since yesterday-ish").failure(2);
}

#[test]
fn a_check_names_each_fault() {
    let ran = Site::with_history().ask("status --check");
    assert_eq!(ran.status, 1);
    for fault in ["not running", "job 101 is overdue", "cannot look for orphan fences"] {
        assert!(ran.stdout.contains(fault), "{ran}");
    }
}

#[test]
fn a_release_is_stored_even_while_the_controller_is_away() {
    let site = Site::with_history();
    let ran = site.ask("release 101");
    assert!(ran.stdout.contains("Job 55_3 is already signalled, and is requeued"), "{ran}");
    assert!(ran.failure(1).contains("give this command again"));
    let status = site.ask("status --json").json();
    assert!(status["commitments"][0].is_null() && status["resting"][0]["id"] == "101");
    assert!(site.ask("resume 101").success().contains("may commit again"));
    assert!(site.ask("status --json").json()["resting"][0].is_null());
    site.ask("release").failure(2);
}

#[test]
fn a_damaged_store_is_refused_and_kept() {
    let site = Site::with_history();
    let path = site.0.path().join("state/state.json");
    fs::write(&path, "{\"format\":1,").unwrap();
    for command in ["status", "pause", "resume", "release --all", "run --partitions ALL"] {
        assert!(site.ask(command).failure(1).contains("the state file is damaged"), "{command}");
    }
    assert_eq!(fs::read_to_string(path).unwrap(), "{\"format\":1,");
}

#[test]
fn without_a_slurm_conf_hetplan_conf_is_named_by_a_flag_or_a_variable() {
    let site = Site::with_history();
    let (good, bad) = (site.0.path().join("good.conf"), site.0.path().join("bad.conf"));
    fs::write(&good, format!("\u{feff}StateDir={}/state\r\n", site.0.path().display())).unwrap();
    fs::write(&bad, "Partitions=cpu\nIntervall=3\n").unwrap();
    let status = |option: &str| {
        let mut command = hetplan(["status", "--json"]);
        command.env("HETPLAN_CONF", &good).args(option.split_whitespace()).run()
    };
    assert_eq!(status("").json()["commitments"][0]["id"], "101");
    assert!(status("--hetplan-conf absent.conf").failure(1).contains("absent.conf"));
    for command in ["check", "run"] {
        let ran = hetplan([command, "--hetplan-conf"]).arg(&bad).env("HETPLAN_CONF", &good).run();
        assert!(ran.status == 1 && ran.to_string().contains("did you mean Interval?"), "{ran}");
    }
    let checked = hetplan(["check"]).env("HETPLAN_CONF", &good).run();
    assert!(checked.status == 0 && checked.to_string().contains("only hetplan.conf is checked"), "{checked}");
}

#[test]
fn a_json_log_has_even_its_last_error_as_json() {
    let stderr = Site::with_history().ask("run --json").failure(1);
    let line: serde_json::Value = serde_json::from_str(&stderr).unwrap();
    assert!(line["level"] == "ERROR" && line["message"].as_str().unwrap().contains("until it has a scope"));
}
