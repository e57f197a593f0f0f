//! Two small questions to the controller.

use super::execute::classify;
use super::identity::request_in;
use super::interface::{Candidates, ExecError};
use crate::enforce::command::Allocation;
use crate::input::decode;
use crate::model::Time;
use crate::problem::Result;
use crate::slurm::client::{Client, Failure};

pub fn candidates(client: Client, allocation: &Allocation) -> Result<Candidates> {
    let fixed = ["--test-only", "--output=/dev/null", "--wrap=true"].map(String::from);
    match request_in(client, &allocation.reservation, "sbatch", &[&fixed[..], &allocation.options()].concat())
    {
        Ok(said) => Ok(listed(&said)),
        Err(error) if error.failure == Failure::NotInstalled => Ok(Err(error.to_string())),
        Err(error) => {
            let words = error.failure.to_string();
            match classify(error) {
                ExecError::NoAnswer(problem) => Err(problem),
                ExecError::Refused(_) => Ok(Err(words)),
            }
        }
    }
}

fn listed(said: &str) -> Candidates {
    let Some((_, rest)) = said.rsplit_once("Preempts: ") else { return Ok(Vec::new()) };
    let list = rest.lines().next().unwrap_or_default().trim();
    list.split(',')
        .map(|number| number.parse().map_err(|_| format!("its list {list:?} cannot be read")))
        .collect()
}

pub fn last_backfill(client: Client) -> Option<Time> {
    let output = client.run("sdiag", &[] as &[&str]).ok()?;
    let text = decode(&output);
    let line =
        text.split_once("Backfilling stats")?.1.lines().find(|line| line.contains("Last cycle when"))?;
    line.rsplit_once('(')?.1.trim_end().strip_suffix(')')?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_is_cut_short_is_no_list() {
        assert_eq!(listed("sbatch: Job 9 to start at X\nsbatch:   Preempts: 2,14\n"), Ok(vec![2, 14]));
        assert_eq!(listed("sbatch: Job 9 to start at X\n"), Ok(Vec::new()));
        assert!(listed("sbatch:   Preempts: 2,1+").is_err());
    }
}
