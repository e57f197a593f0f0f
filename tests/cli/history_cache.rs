//! The history of a live cluster and its caches, with fake Slurm commands.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use crate::snapshot::fake_commands;
use crate::support::{Ran, Run, hetplan, project};

/// One job that has ended and one that runs, whatever the span.
const DUMP: &str = "echo '2026-12-25T09:10:00Z|1|user1|||cpu|2026-12-25T09:00:00Z||2026-12-25T09:00:00Z|600|60|COMPLETED|cpu=1'
    echo 'Unknown|2|user1|||cpu|2026-12-25T09:00:00Z||2026-12-25T09:00:00Z|600|60|RUNNING|cpu=1'";
/// How many queries fetch the whole history.
const WHOLE: usize = 13;

/// A login node with a shared cache.
struct Login(TempDir);

impl Login {
    /// `sacct` is a line of shell, and `private_data` is that of slurmdbd.conf.
    fn new(sacct: &str, private_data: &str) -> Self {
        let login = Self(fake_commands("/bin/cat jobs.txt"));
        login.install("sacct", &format!("echo >> '{}'\n{sacct}", login.path("calls").display()));
        let config = format!(
            "printf 'PrivateData = none\\nSLURM_VERSION = 24.11.5\\nSlurmDBD configuration:\\nPrivateData = {private_data}\\n'"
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

    fn run(&self, home: &str, arguments: &[&str]) -> Ran {
        let mut command = hetplan(arguments);
        command.env("PATH", self.path("")).env("HOME", self.path(home));
        command.env("HETPLAN_HISTORY_CACHE", self.path("shared")).run()
    }

    fn plan(&self, home: &str, options: &[&str]) -> String {
        self.run(home, &[&["plan", "--now", "2026-12-25T14:45:00Z"], options].concat()).success()
    }

    fn share(&self) -> Ran {
        self.run("cron", &["history", "--shared"])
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
fn a_user_asks_once_and_later_only_for_what_is_new() {
    let login = Login::new(DUMP, "none");
    assert!(!login.plan("ann", &["--no-history"]).contains("LIKELY_START"));
    login.plan("ann", &["--user", "nobody"]);
    assert_eq!(login.calls(), 0);
    assert!(login.run("ann", &["history"]).success().ends_with("has 1 job of 60 days.\n"));
    let first = login.plan("ann", &[]);
    assert!(first.contains("LIKELY_START") && first.contains("few jobs (1)"), "{first}");
    assert_eq!(login.calls(), WHOLE);
    let file = login.files("ann/.cache/hetplan").remove(0);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    fs::File::open(file).unwrap().set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
    assert_eq!((login.plan("ann", &[]), login.calls()), (first, WHOLE + 1));
    assert!(login.files("shared").is_empty());
}

#[test]
fn users_share_one_answer_until_it_is_old() {
    let login = Login::new(DUMP, "none");
    login.share().success();
    assert!(["ann", "bob"].iter().all(|home| login.plan(home, &[]).contains("few jobs (1)")));
    assert_eq!(login.calls(), WHOLE);
    let file = login.files("shared").remove(0);
    let text = fs::read_to_string(&file).unwrap();
    fs::write(file, format!("0 1\n{}", text.split_once('\n').unwrap().1)).unwrap();
    login.plan("bob", &[]);
    assert!(login.calls() > WHOLE);
}

#[test]
fn under_private_data_the_shared_cache_is_removed() {
    let (public, private) = (Login::new(DUMP, "none"), Login::new(DUMP, "jobs,usage"));
    public.share().success();
    let file = public.files("shared").remove(0);
    fs::copy(&file, private.path("shared").join(file.file_name().unwrap())).unwrap();
    assert!(private.share().failure(1).contains("slurmdbd.conf has PrivateData=jobs,usage"));
    assert_eq!((private.calls(), private.files("shared").len()), (0, 0));
}

#[test]
fn where_slurm_does_not_show_private_data_the_administrator_must_vouch_for_it() {
    let login = Login::new(DUMP, "none");
    login.share().success();
    login.install("sacctmgr", &fs::read_to_string(login.path("sacctmgr")).unwrap().replace("24.11", "26.05"));
    assert!(login.share().failure(1).contains("add --public-jobs"));
    assert!(login.files("shared").is_empty());
    login.run("cron", &["history", "--shared", "--public-jobs"]).success();
    assert_eq!(login.files("shared").len(), 1);
}

#[test]
fn a_home_without_a_cache_is_a_note() {
    let login = Login::new(DUMP, "none");
    fs::create_dir_all(login.path("ann/.cache/hetplan")).unwrap();
    set_mode(&login.path("ann/.cache/hetplan"), 0o777);
    assert!(login.plan("ann", &[]).contains("The history cannot be cached"));
}

#[test]
fn a_cache_that_others_could_have_written_is_not_read() {
    let spoilers: [fn(&Path); 4] = [
        |file| set_mode(file, 0o666),
        |file| set_mode(file.parent().unwrap(), 0o1777),
        |file| set_mode(file.ancestors().nth(2).unwrap(), 0o777),
        |file| {
            fs::rename(file, file.with_extension("target")).unwrap();
            symlink(file.with_extension("target"), file).unwrap();
        },
    ];
    for spoil in spoilers {
        let login = Login::new(DUMP, "none");
        login.share().success();
        spoil(&login.files("shared")[0]);
        assert!(login.plan("bob", &[]).contains("few jobs (1)"));
        assert!(login.calls() > WHOLE);
    }
}

#[test]
fn a_link_in_place_of_the_cache_is_replaced_and_not_followed() {
    let login = Login::new(DUMP, "none");
    fs::write(login.path("precious"), "mine").unwrap();
    symlink(login.path("precious"), login.path("shared/example.sacct")).unwrap();
    assert!(login.share().success().contains("shared/example.sacct"));
    assert_eq!(fs::read_to_string(login.path("precious")).unwrap(), "mine");
}

#[test]
fn a_plan_does_not_wait_for_a_database_that_hangs() {
    let login = Login::new("exec /bin/sleep 1000", "none");
    assert!(login.plan("ann", &[]).contains("without a history (sacct needs more than 3 s"));
}

#[test]
fn a_long_queue_gets_likely_starts_when_asked() {
    let login = Login::new("true", "none");
    let jobs = fs::read_to_string(project("conf/example/jobs.txt")).unwrap();
    let wide = jobs.split("\n\n").find(|job| job.starts_with("JobId=40 ")).unwrap();
    let copies = (1000..=2000).map(|id| wide.replacen("JobId=40", &format!("JobId={id}"), 1) + "\n\n");
    fs::write(login.path("more.txt"), copies.collect::<String>()).unwrap();
    let more = format!("/bin/cat jobs.txt '{}'", login.path("more.txt").display());
    login.install(
        "scontrol",
        &fs::read_to_string(login.path("scontrol")).unwrap().replace("/bin/cat jobs.txt", &more),
    );
    assert!(login.plan("ann", &[]).contains("Likely starts for over 1000 jobs need --likely"));
    assert_eq!(login.calls(), 0);
    assert!(
        [&["--likely"][..], &["--job", "40"]].iter().all(|it| login.plan("ann", it).contains("LIKELY_START"))
    );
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
