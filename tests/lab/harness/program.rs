//! The hetplan binary, pointed at a lab.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;

use serde_json::Value;

use super::{Lab, Release, await_some, lab_cache, project_file, succeed};

/// Runs a script of tests/bench on the hetplan binary. It starts its own labs, and must find no fault.
pub fn benchmark(script: &str, release: Release, arguments: &str) {
    let mut command = Command::new(project_file("tests/bench").join(script));
    command.arg(env!("CARGO_BIN_EXE_hetplan")).args(arguments.split(' '));
    print!("{}", succeed(command.env("SLURM_RELEASE", release.name()).env("LAB_CACHE", lab_cache())));
}

impl Lab {
    /// A program outside the lab that finds the lab's commands and slurm.conf, and no others.
    pub fn outside(&self, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(program.into());
        let path = format!("{}/bin:{}", self.dir().display(), env::var("PATH").unwrap());
        command.env_clear().env("PATH", path).env("SLURM_CONF", self.dir().join("slurm.conf"));
        command.env("TZ", "UTC0").stdin(Stdio::null());
        command
    }

    /// hetplan with these arguments, split as a shell would. `STATE` stands for this lab's state directory.
    pub fn hetplan(&self, arguments: &str) -> Command {
        let mut command = self.outside(env!("CARGO_BIN_EXE_hetplan"));
        for word in shlex::split(arguments).expect("balanced quotes") {
            command.arg(if word == "STATE" { self.scratch("state") } else { word.into() });
        }
        command.current_dir(self.scratch(""));
        command
    }

    pub fn hetplan_json(&self, arguments: &str) -> Value {
        serde_json::from_str(&succeed(self.hetplan(arguments).arg("--json"))).expect("JSON")
    }

    /// Starts `hetplan run` over every partition, with these further options.
    pub fn enforcer(&self, options: &str) -> Enforcer {
        let (file, log) =
            tempfile::NamedTempFile::with_prefix_in("run-", self.scratch("")).unwrap().keep().unwrap();
        let mut run = self.hetplan(&format!("run --state STATE --partitions ALL --interval 1 {options}"));
        let child = run.stdout(File::try_clone(&file).unwrap()).stderr(file).spawn().unwrap();
        Enforcer { child, log }
    }
}

/// A running `hetplan run`. Dropping it is `kill -9`. A failed test prints its log.
pub struct Enforcer {
    child: Child,
    log: PathBuf,
}

impl Enforcer {
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }

    pub fn signal(&self, name: &str) {
        succeed(Command::new("kill").args(["-s", name, &self.child.id().to_string()]));
    }

    /// Sends SIGTERM and expects a clean exit.
    pub fn stop(mut self) {
        assert!(self.child.try_wait().unwrap().is_none(), "hetplan run ended by itself");
        self.signal("TERM");
        let status = await_some("hetplan run ends", || self.child.try_wait().unwrap());
        assert!(status.success(), "hetplan run: {status}");
    }
}

impl Drop for Enforcer {
    fn drop(&mut self) {
        // Both fail only when it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("hetplan run said:\n{}", self.log());
        }
    }
}
