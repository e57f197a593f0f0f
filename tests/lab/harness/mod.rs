//! A real Slurm cluster for one test, and hetplan beside it.

mod program;
mod prometheus;
mod record;
mod release;

use std::fs::{self, Permissions};
use std::io::{Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub use program::{Enforcer, benchmark};
pub use prometheus::{Prometheus, await_address, get};
pub use record::Record;
pub use release::Release;

/// A job script that outlives SIGTERM, so that it ends only when it is killed.
pub const FOREVER: &str = "trap '' TERM; while :; do sleep 600 & wait; done";

/// Far above any real wait, so that a busy machine fails no test.
const TIMEOUT: Duration = Duration::from_secs(240);

/// A file of the project, by its path from the top.
pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Where the first lab of each release leaves its database for the others.
fn lab_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("slurm-lab")
}

/// How a lab differs from the default: `cpu[1-4]` and `gpu[1-4]`, with 8 CPUs each.
#[derive(Default)]
pub struct Setup {
    release: Release,
    variables: Vec<(&'static str, String)>,
    lines: Vec<String>,
    files: Vec<(&'static str, String)>,
}

impl Setup {
    /// For a test of one release's own ways. Others take the release that `SLURM_RELEASE` names.
    pub fn release(mut self, release: Release) -> Self {
        self.release = release;
        self
    }

    /// One of the variables that `slurm-lab` lists at its top.
    pub fn with(mut self, variable: &'static str, value: impl ToString) -> Self {
        self.variables.push((variable, value.to_string()));
        self
    }

    /// Lines for slurm.conf.
    pub fn conf(mut self, lines: &str) -> Self {
        self.lines.extend(lines.lines().map(str::to_owned));
        self
    }

    /// A file beside slurm.conf.
    pub fn file(mut self, name: &'static str, text: &str) -> Self {
        self.files.push((name, text.to_owned()));
        self
    }

    pub fn up(self) -> Lab {
        let home = tempfile::Builder::new().prefix("hetplan-lab-").tempdir().unwrap();
        fs::set_permissions(home.path(), Permissions::from_mode(0o755)).unwrap();
        let lab = Lab { home, release: self.release };
        fs::create_dir(lab.scratch("beside")).unwrap();
        for (name, text) in &self.files {
            fs::write(lab.scratch("beside").join(name), text).unwrap();
        }
        let mut up = lab.script("up");
        up.args(&self.lines).envs(self.variables).env("BESIDE", lab.scratch("beside"));
        up.env("LAB_OWNER", std::process::id().to_string()).env("SLURM_RELEASE", self.release.name());
        succeed(up.env("LAB_CACHE", lab_cache()));
        lab
    }
}

/// Taken down on drop. A failed test keeps its directory and says where.
pub struct Lab {
    home: TempDir,
    pub release: Release,
}

impl Lab {
    /// The directory of slurm.conf, `log` and the jobs' `work`.
    pub fn dir(&self) -> PathBuf {
        self.scratch("lab")
    }

    /// A place for the test's own file or directory.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Leaves the directory, with its logs, when the lab goes down.
    pub fn keep_directory(&mut self) {
        self.home.disable_cleanup(true);
    }

    fn script(&self, verb: &str) -> Command {
        let mut script = Command::new(project_file("tests/lab/slurm-lab"));
        script.arg(verb).arg(self.dir()).env("TZ", "UTC0");
        script
    }

    /// A command line, split as a shell would, to be run inside the lab as SlurmUser.
    pub fn inside(&self, line: &str) -> Command {
        let mut command = Command::new(self.dir().join("enter"));
        command.args(shlex::split(line).expect("balanced quotes"));
        command.env("SLURM_TIME_FORMAT", "%s").env("TZ", "UTC0");
        command
    }

    /// The output of a command that must succeed.
    pub fn slurm(&self, line: &str) -> String {
        succeed(&mut self.inside(line))
    }

    /// Runs a shell script inside, which is much quicker than its commands one by one.
    pub fn shell(&self, script: &str) -> String {
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(script.as_bytes()).unwrap();
        input.rewind().unwrap();
        succeed(self.inside("sh -e").stdin(input))
    }

    pub fn submit(&self, options: &str, script: &str) -> u32 {
        self.submit_as("slurm", options, script)
    }

    /// The job's output is in `work/slurm-ID.out`.
    pub fn submit_as(&self, user: &str, options: &str, script: &str) -> u32 {
        let mut sbatch = self.inside(&format!("sbatch --parsable --open-mode=append {options} --wrap"));
        succeed(sbatch.arg(script).env("LAB_USER", user)).trim().parse().expect("a job id")
    }

    /// The records of a job: one, or one for each component or array task.
    pub fn records(&self, job: impl ToString) -> Vec<Record> {
        Record::parse_all(&self.slurm(&format!("scontrol show job {}", job.to_string())))
    }

    pub fn job(&self, job: impl ToString) -> Record {
        self.records(job).swap_remove(0)
    }

    /// Waits until every record of the job is in this state.
    pub fn await_state(&self, job: impl ToString, state: &str) -> Vec<Record> {
        let job = job.to_string();
        await_some(&format!("job {job} is {state}"), || {
            Some(self.records(&job)).filter(|all| all.iter().all(|record| &record["JobState"] == state))
        })
    }

    pub fn reservations(&self) -> Vec<Record> {
        Record::parse_all(&self.slurm("scontrol show reservation"))
    }

    pub fn controller_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("log/slurmctld.log")).unwrap()).into_owned()
    }

    /// How many backfill cycles have ended that had a job to test.
    pub fn backfill_cycles(&self) -> u64 {
        number_after(&self.slurm("sdiag"), &["Backfilling stats", "Total cycles:"]).unwrap()
    }

    /// How often the controller has served this kind of RPC, such as `REQUEST_JOB_INFO`.
    pub fn calls_of(&self, kind: &str) -> u64 {
        number_after(&self.slurm("sdiag"), &[&format!("\t{kind} "), "count:"]).unwrap_or(0)
    }

    /// Puts a line of shell in front of one of the lab's commands, and returns what was there.
    pub fn intercept(&self, command: &str, line: &str) -> String {
        let original = fs::read_to_string(self.dir().join("bin").join(command)).unwrap();
        self.install(command, &original.replacen('\n', &format!("\n{line}\n"), 1));
        original
    }

    pub fn install(&self, command: &str, script: &str) {
        let (path, draft) = (self.dir().join("bin").join(command), self.scratch("draft"));
        fs::copy(&path, &draft).unwrap();
        fs::write(&draft, script).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Ends slurmctld with a signal such as `TERM` or `KILL`.
    pub fn stop_controller(&self, signal: &str) {
        succeed(self.script("stop").arg(signal));
    }

    pub fn start_controller(&self) {
        succeed(&mut self.script("start"));
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let down = self.script("down").status().is_ok_and(|status| status.success());
        if thread::panicking() {
            self.keep_directory();
            eprintln!("the lab's logs are kept in {}", self.home.path().display());
        } else {
            assert!(down, "the lab in {} did not go down", self.dir().display());
        }
    }
}

/// The number that follows these marks, each looked for after the one before.
fn number_after(text: &str, marks: &[&str]) -> Option<u64> {
    let rest = marks.iter().try_fold(text, |rest, mark| Some(rest.split_once(mark)?.1))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().expect("the program exists");
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    stdout
}

/// Polls until `poll` finds something.
#[track_caller]
pub fn await_some<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(began.elapsed() < TIMEOUT, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(400));
    }
}

#[track_caller]
pub fn await_true(what: &str, mut is_true: impl FnMut() -> bool) {
    await_some(what, || is_true().then_some(()));
}
