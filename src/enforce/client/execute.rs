//! Runs a command's programs, and tells a refusal from a controller that did not answer.

use std::panic::resume_unwind;
use std::thread;

use super::interface::ExecError;
use crate::enforce::command::Command;
use crate::slurm::client::{Client, CommandError, Failure};

/// Notifying many victims one by one would delay the signal for all of them.
const COMMANDS_AT_ONCE: usize = 8;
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
    let width = if matches!(command, Command::Together(_)) { COMMANDS_AT_ONCE } else { 1 };
    let mut outcome = Ok(());
    for lines in command.argv().chunks(width) {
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
