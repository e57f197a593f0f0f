//! The history of a live cluster and its caches, with fake Slurm commands.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use crate::snapshot::fake_commands;
use crate::support::{Run, hetplan};

const DUMP: &str = "echo 'JobID|User|Submit|Start|Elapsed|State|AllocTRES'
    echo '1|user1|2026-12-25T09:00:00Z|2026-12-25T09:00:00Z|00:10:00|COMPLETED|cpu=1'";

/// A login node with a shared cache.
struct Login(TempDir);

impl Login {
    /// `sacct` is a line of shell, and `private_data` is that of slurmdbd.conf.
    fn new(sacct: &str, private_data: &str) -> Self {
        let login = Self(fake_commands("/bin/cat jobs.txt"));
        login.install("sacct", &format!("echo >> '{}'\n{sacct}", login.path("calls").display()));
        let config = format!(
            "printf 'PrivateData = none\\nSlurmDBD configuration:\\nPrivateData = {private_data}\\n'"
        );
        let others = fs::read_to_string(login.path("sacctmgr")).unwrap();
        login.install("sacctmgr", &format!("case \"$*\" in *config) {config}; exit ;; esac\n{others}"));
        fs::create_dir(login.path("shared")).unwrap();
        set_mode(&login.path("shared"), 0o755);
        login
    }

    fn install(&self, name: &str, script: &str) {
        let mut install = Command::new("install");
        install
            .arg("/dev/stdin")
            .arg(self.path(name))
            .run_with_input(format!("#!/bin/sh\n{script}\n"))
            .success();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn plan(&self, home: &str, options: &[&str]) -> String {
        let mut command = hetplan(["plan", "--now", "2026-12-25T14:45:00Z"]);
        command
            .env("PATH", self.path(""))
            .env("HOME", self.path(home))
            .env("HETPLAN_HISTORY_CACHE", self.path("shared"));
        command.args(options).run().success()
    }

    fn calls(&self) -> usize {
        fs::read(self.path("calls")).map_or(0, |lines| lines.len())
    }

    fn files(&self, directory: &str) -> Vec<PathBuf> {
        fs::read_dir(self.path(directory)).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn users_share_one_answer_until_it_is_old() {
    let login = Login::new(DUMP, "none");
    assert!(!login.plan("ann", &["--no-history"]).contains("LIKELY_START"));
    assert_eq!(login.calls(), 0);
    let first = login.plan("ann", &[]);
    assert!(first.contains("LIKELY_START") && first.contains("few jobs (1)"), "{first}");
    assert_eq!((login.plan("bob", &[]), login.calls()), (first, 1));
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    fs::File::open(&login.files("shared")[0]).unwrap().set_modified(yesterday).unwrap();
    login.plan("bob", &[]);
    assert_eq!(login.calls(), 2);
}

#[test]
fn under_private_data_each_user_has_only_a_cache_of_their_own() {
    let login = Login::new(DUMP, "jobs,usage");
    for (home, calls) in [("ann", 1), ("ann", 1), ("bob", 2)] {
        assert!(login.plan(home, &[]).contains("LIKELY_START"));
        assert_eq!((login.calls(), login.files("shared").len()), (calls, 0));
    }
    assert_eq!(login.files("ann/.cache/hetplan")[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_cache_that_others_could_have_written_is_not_read() {
    for opens_directory in [false, true] {
        let login = Login::new(DUMP, "none");
        let honest = login.plan("ann", &[]);
        let file = login.files("shared").remove(0);
        fs::write(&file, "").unwrap();
        set_mode(if opens_directory { file.parent().unwrap() } else { &file }, 0o777);
        assert_eq!((login.plan("bob", &[]), login.calls()), (honest, 2));
    }
}

#[test]
fn a_failure_of_sacct_is_a_note_and_is_not_asked_for_again() {
    let login = Login::new("echo 'Slurm accounting storage is disabled' >&2; exit 1", "jobs");
    for _ in 0..2 {
        let plan = login.plan("ann", &[]);
        assert!(plan.contains("without a history (sacct: Slurm accounting storage is disabled)"), "{plan}");
    }
    assert_eq!(login.calls(), 1);
}
