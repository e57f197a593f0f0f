//! Runs one Slurm command, with a time-out, a clean environment and no shell.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, thread};

use wait_timeout::ChildExt;

use crate::input;
use crate::problem::Problem;

/// What a client needs to find its programs and its controller. `SQUEUE_*` and the like would
/// filter or reshape the answers.
const INHERITED: [&str; 11] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LD_LIBRARY_PATH",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_JWT",
    "SLURM_SACK_JWKS",
    "SLURM_SACK_KEY",
    "SLURM_SACK_SOCKET",
];
/// These make Slurm read and print times in UTC, print array task lists in full, and indent no JSON.
const FIXED: [(&str, &str); 5] = [
    ("SLURM_JSON", "compact"),
    ("TZ", "UTC0"),
    ("SLURM_TIME_FORMAT", "%Y-%m-%dT%H:%M:%SZ"),
    ("SLURM_BITSTR_LEN", "0"),
    ("LC_ALL", "C"),
];

/// Runs Slurm's commands.
#[derive(Clone, Copy, Debug, smart_default::SmartDefault)]
pub struct Client {
    #[default(Duration::from_secs(60))]
    pub timeout: Duration,
}

/// A command that failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{command}: {failure}")]
pub struct CommandError {
    /// The program and its arguments, for display.
    pub command: String,
    pub failure: Failure,
}

/// The way in which a command failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("the command is not on PATH")]
    NotInstalled,
    /// The command may have taken effect all the same.
    #[error("no answer within {} s", .0.as_secs_f32())]
    TimedOut(Duration),
    /// It exited with an error, and said this.
    #[error("{0}")]
    Refused(String),
    /// It could not be started, or its answer could not be read.
    #[error("{0}")]
    Broken(String),
}

impl Client {
    /// Returns the standard output of a command that succeeded. A time in `arguments` is read as
    /// UTC, so format it with `Zone::Utc`.
    pub fn run(&self, program: &str, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, CommandError> {
        self.run_for_both(program, arguments).map(|[output, _]| output)
    }

    /// The same for a command that answers on standard error, as `sbatch --test-only` does.
    pub fn run_for_messages(
        &self,
        program: &str,
        arguments: &[impl AsRef<OsStr>],
    ) -> Result<String, CommandError> {
        self.run_for_both(program, arguments).map(|[_, messages]| input::decode(&messages).into_owned())
    }

    fn run_for_both(
        &self,
        program: &str,
        arguments: &[impl AsRef<OsStr>],
    ) -> Result<[Vec<u8>; 2], CommandError> {
        let words = arguments.iter().map(|argument| argument.as_ref().to_string_lossy());
        let command = words.fold(program.to_string(), |line, word| line + " " + &word);
        let began = Instant::now();
        let outcome = spawn(program, arguments).and_then(|mut child| {
            let outcome = self.finish(&mut child, began);
            // This kills a child that timed out, and does nothing to one that has been waited for.
            let _ = child.kill().and_then(|()| child.wait());
            outcome
        });
        tracing::debug!(?command, took = ?began.elapsed(), succeeded = outcome.is_ok(), "ran");
        outcome.map_err(|failure| CommandError { command, failure })
    }

    fn finish(&self, child: &mut Child, began: Instant) -> Result<[Vec<u8>; 2], Failure> {
        let left = || self.timeout.saturating_sub(began.elapsed());
        let late = || Failure::TimedOut(self.timeout);
        let pipes = [drain(child.stdout.take()), drain(child.stderr.take())];
        let [output, errors] = pipes.map(|pipe| pipe.recv_timeout(left()).map_err(|_| late()));
        let (output, errors) = (output??, errors??);
        let status = child.wait_timeout(left())?.ok_or_else(late)?;
        if status.success() {
            return Ok([output, errors]);
        }
        // scontrol writes some of its refusals to standard output.
        let said = if errors.trim_ascii().is_empty() { output } else { errors };
        let said = input::decode(&said[..said.len().min(1000)]);
        let lines: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        Err(Failure::Refused(if lines.is_empty() { status.to_string() } else { lines.join("; ") }))
    }
}

fn spawn(program: &str, arguments: &[impl AsRef<OsStr>]) -> Result<Child, Failure> {
    let inherited = INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?)));
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(inherited).envs(FIXED);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Failure::NotInstalled,
        _ => error.into(),
    })
}

/// Reads a pipe on its own thread, so that the time-out holds even if a grandchild keeps the pipe open.
fn drain(pipe: Option<impl Read + Send + 'static>) -> Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        sender.send(pipe.map_or(Ok(Vec::new()), |pipe| input::read_bounded(pipe, 0, input::MAX_BYTES)))
    });
    receiver
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

impl From<CommandError> for Problem {
    fn from(error: CommandError) -> Self {
        Self::error(error.failure.to_string()).in_file(error.command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(client: Client, program: &str, arguments: &[&str]) -> Failure {
        client.run(program, arguments).unwrap_err().failure
    }

    #[test]
    fn arguments_reach_the_command_untouched() {
        let output = Client::default().run("printf", &["%s", "$HOME; `id` *"]).unwrap();
        assert_eq!(output, b"$HOME; `id` *");
    }

    #[test]
    fn the_environment_is_clean() {
        let output = String::from_utf8(Client::default().run("env", &["--"]).unwrap()).unwrap();
        let expected = |name: &str| INHERITED.contains(&name) || FIXED.iter().any(|fixed| fixed.0 == name);
        assert!(output.lines().all(|line| expected(line.split('=').next().unwrap())), "{output}");
        assert!(output.contains("TZ=UTC0"));
    }

    #[test]
    fn each_failure_is_told_apart() {
        let client = Client::default();
        assert_eq!(failure(client, "hetplan-no-such-command", &[]), Failure::NotInstalled);
        let refusal = failure(client, "sh", &["-c", "echo Access denied >&2; exit 1"]);
        assert_eq!(refusal, Failure::Refused("Access denied".into()));
        let timeout = Duration::from_millis(50);
        assert_eq!(failure(Client { timeout }, "sleep", &["30"]), Failure::TimedOut(timeout));
    }
}
