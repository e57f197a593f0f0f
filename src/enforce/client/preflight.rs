//! Checks at start-up that the commands and rights are there, so that no plan fails halfway for them.

use super::cli::CliClient;
use super::execute::classify;
use super::identity::own_uid;
use super::interface::ExecError;
use crate::enforce::error::LoopError;
use crate::model::Seconds;
use crate::problem::Problem;
use crate::slurm::client::Failure;
use crate::slurm::release;

/// Harmless requests about objects that do not exist, each with the right that it needs. Slurm checks the
/// right first, so its error shows whether this user has it.
const PROBES: [(&[&str], &str); 2] = [
    (&["delete", "ReservationName=hetplan-rights-probe"], "Operator, for reservations and other users' jobs"),
    (&["update", "NodeName=hetplan-rights-probe", "Weight=1"], "Administrator, for AdminComment"),
];
const DENIALS: [&str; 2] = ["permission denied", "invalid user id"];
/// A victim that has exited can be requeued only while Slurm lists it, which must be for a few passes.
const LEAST_JOB_AGE: Seconds = 60;

impl CliClient {
    /// Fails if one of Slurm's commands is not installed, which no retry would change.
    pub fn check_commands(&self) -> Result<(), Problem> {
        for program in ["scontrol", "squeue", "scancel"] {
            let error = self.client.run(program, &["--version"]).err();
            if let Some(error) = error.filter(|error| error.failure == Failure::NotInstalled) {
                let hint = "run it where Slurm's commands are, or add them to PATH";
                return Err(Problem::from(error).hint(hint));
            }
        }
        Ok(())
    }

    /// Fails for a missing right, and returns warnings for lesser flaws. A `fetch` must have come before.
    pub fn check_rights(&self) -> Result<Vec<Problem>, LoopError> {
        for (arguments, right) in PROBES {
            match self.client.run("scontrol", arguments).map_err(classify) {
                Err(ExecError::NoAnswer(problem)) => return Err(problem.into()),
                Err(ExecError::Refused(words))
                    if DENIALS.iter().any(|it| words.to_lowercase().contains(it)) =>
                {
                    let problem = Problem::error(format!("this user lacks the right of AdminLevel={right}"));
                    let hint = "run it as SlurmUser or root, or give this user AdminLevel=Administrator";
                    return Err(LoopError::Fatal(problem.hint(hint)));
                }
                _ => {}
            }
        }
        let version = self.setting("SLURM_VERSION").and_then(|version| release::parse(&version));
        Ok(self
            .cannot_notify()
            .into_iter()
            .chain(self.forgets_jobs_early())
            .chain(release::warn_if_newer(version))
            .collect())
    }

    fn cannot_notify(&self) -> Option<Problem> {
        let user = own_uid()?;
        (user != 0 && !self.setting("SlurmUser")?.ends_with(&format!("({user})"))).then(|| {
            Problem::warning("only SlurmUser and root may write to a job's output, so victims are told in AdminComment alone")
        })
    }

    fn forgets_jobs_early(&self) -> Option<Problem> {
        let age: Seconds = self.setting("MinJobAge")?.split(' ').next()?.parse().ok()?;
        (1..LEAST_JOB_AGE).contains(&age).then(|| {
            Problem::warning(format!("with MinJobAge={age}, Slurm may forget a victim that exits on its signal before it is requeued"))
                .hint(format!("set MinJobAge to {LEAST_JOB_AGE} or more"))
        })
    }
}
