//! Runs a command's programs, and tells a refusal from a controller that did not answer.

use std::panic::resume_unwind;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::interface::ExecError;
use crate::enforce::command::Command;
use crate::slurm::client::{Client, CommandError, Failure};

/// Notifying many victims one by one would delay the signal for all of them.
const COMMANDS_AT_ONCE: usize = 8;
/// How long a signal waits for the messages that announce it.
const NOTICE_WAIT: Duration = Duration::from_secs(1);
/// Phrases in an error message that mean the controller never judged the request.
const NO_ANSWER: [&str; 7] = [
    "unable to contact",
    "unexpected message",
    "timed out",
    "zero bytes",
    "communication",
    "standby",
    "try again",
];

pub fn execute(client: Client, command: &Command) -> Result<(), ExecError> {
    let lines = command.argv();
    match command {
        Command::NotifyAll(_) => {
            let (done, outcome) = mpsc::channel();
            thread::spawn(move || done.send(run_all(client, &lines, COMMANDS_AT_ONCE)));
            outcome.recv_timeout(NOTICE_WAIT).unwrap_or(Ok(()))
        }
        Command::Together(_) => run_all(client, &lines, COMMANDS_AT_ONCE),
        Command::Allocate(_) => match client.run(&lines[0][0], &lines[0][1..]) {
            // This is how it fails when it has preempted.
            Err(error) if error.failure.to_string().contains("nodes are busy") => Ok(()),
            Err(error) if error.failure == Failure::NotInstalled => {
                Err(ExecError::Refused(error.to_string()))
            }
            outcome => outcome.map(drop).map_err(classify),
        },
        _ => run_all(client, &lines, 1),
    }
}

fn run_all(client: Client, lines: &[Vec<String>], width: usize) -> Result<(), ExecError> {
    let mut outcome = Ok(());
    for lines in lines.chunks(width) {
        for result in run_side_by_side(client, lines) {
            match result.map_err(classify) {
                Err(ExecError::NoAnswer(problem)) => return Err(ExecError::NoAnswer(problem)),
                // A refusal for one job, which may just have ended, must not stop the rest.
                result => outcome = outcome.and(result.map(drop)),
            }
        }
    }
    outcome
}

fn run_side_by_side(client: Client, lines: &[Vec<String>]) -> Vec<Result<Vec<u8>, CommandError>> {
    thread::scope(|scope| {
        let threads =
            Vec::from_iter(lines.iter().map(|line| scope.spawn(move || client.run(&line[0], &line[1..]))));
        threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}

pub fn classify(error: CommandError) -> ExecError {
    match &error.failure {
        Failure::Refused(words) if !NO_ANSWER.iter().any(|sign| words.to_lowercase().contains(sign)) => {
            ExecError::Refused(error.to_string())
        }
        _ => ExecError::NoAnswer(error.into()),
    }
}
