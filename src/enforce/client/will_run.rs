//! Puts a will-run test to Slurm, and reads its answer.
//!
//! Only an answer about the nodes is a "no". The test is submitted as our own user, so any other refusal
//! may say more about that user than about the job.

use std::time::{Duration, Instant};

use super::execute::classify;
use super::identity::{own_uid, request_in};
use super::interface::ExecError;
use crate::enforce::command::{ComponentTest, Verdict, WillRun};
use crate::enforce::real_preemption::PREEMPTOR;
use crate::input::decode;
use crate::model::Time;
use crate::problem::Result;
use crate::slurm::Zone;
use crate::slurm::client::{Client, CommandError, Failure};

/// Slurm's answer grows with every pending job that is ahead, so none may be.
const TOP_PRIORITY: &str = "--priority=4294967292";
/// The victims of the jobs that have passed must not wait for many more tests.
const TESTING_TIME: Duration = Duration::from_secs(2);
const JOB_NAME: &str = "--job-name=hetplan-test";
const NO_ROOM: [&str; 3] = ["node configuration is not available", "nodes are busy", "topology"];

/// What one command said.
#[derive(Debug, PartialEq)]
enum Answer {
    StartsAt(Time),
    NoRoom(String),
    Unclear(String),
}

/// Slurm's answer for each component that it can be asked about directly.
type Answers = Vec<Option<Answer>>;

/// The verdicts of the first tests: of as many as can begin in `TESTING_TIME`.
pub fn will_run(client: Client, tests: &[WillRun]) -> Result<Vec<Verdict>> {
    let (began, mut verdicts, mut late) = (Instant::now(), Vec::new(), Vec::new());
    for test in tests.iter().take_while(|_| began.elapsed() < TESTING_TIME) {
        let first = ask_pending(client, test)?;
        if first.iter().flatten().any(|answer| is_late(answer, test)) {
            late.push((verdicts.len(), first, Instant::now()));
            verdicts.push(Verdict::Yes);
        } else {
            verdicts.push(verdict(client, test, first, Vec::new())?);
        }
    }
    // A late start is asked about again a second later. All tests share that wait.
    for (at, first, asked) in late {
        std::thread::sleep(Duration::from_secs(1).saturating_sub(asked.elapsed()));
        verdicts[at] = verdict(client, &tests[at], first, ask_pending(client, &tests[at])?)?;
    }
    Ok(verdicts)
}

fn ask_pending(client: Client, test: &WillRun) -> Result<Answers> {
    test.components.iter().map(|it| it.pending.map(|number| pending(client, number)).transpose()).collect()
}

fn is_late(answer: &Answer, test: &WillRun) -> bool {
    matches!(answer, Answer::StartsAt(start) if *start > test.start_by)
}

fn verdict(client: Client, test: &WillRun, first: Answers, again: Answers) -> Result<Verdict> {
    let is_late = |answer: &Answer| is_late(answer, test);
    let mut verdict = Verdict::Yes;
    for (offset, (component, first)) in test.components.iter().zip(first).enumerate() {
        let answer = match (first, component.pending) {
            // A delay for the queue ahead counts from now, and so moves with the clock. The end of a job
            // that is in the way does not, and nor does backfill's estimate.
            (Some(late), _)
                if is_late(&late) && again[offset].as_ref().is_some_and(|it| is_late(it) && *it != late) =>
            {
                continue;
            }
            (Some(late), Some(number)) if is_late(&late) => {
                match estimate(client, number)?.map(Answer::StartsAt) {
                    estimate if estimate.as_ref() == Some(&late) || again[offset].as_ref() != Some(&late) => {
                        rebuilt(client, test, component)?
                    }
                    _ => late,
                }
            }
            (None | Some(Answer::Unclear(_)), _) => rebuilt(client, test, component)?,
            (Some(answer), _) => answer,
        };
        let no = |words| Ok(Verdict::No { component: offset, words });
        match answer {
            Answer::StartsAt(start) if start <= test.start_by => {}
            Answer::StartsAt(start) => return no(format!("to start at {}", Zone::local().format(start))),
            Answer::NoRoom(words) => return no(words),
            Answer::Unclear(words) => verdict = Verdict::Unknown(words),
        }
    }
    Ok(verdict)
}

fn pending(client: Client, number: u32) -> Result<Answer> {
    read(client.run_for_messages("srun", &["--test-only", JOB_NAME, &format!("--jobid={number}"), "true"]))
}

fn estimate(client: Client, number: u32) -> Result<Option<Time>> {
    match client
        .run("squeue", &["-h", "-j", &number.to_string(), "-O", "JobID,StartTime:30"])
        .map_err(classify)
    {
        Err(ExecError::NoAnswer(problem)) => Err(problem),
        listed => Ok(decode(&listed.unwrap_or_default()).lines().find_map(|line| {
            let (id, start) = line.split_once(' ')?;
            time(start.trim()).filter(|_| id == number.to_string())
        })),
    }
}

/// Asks as much like the job's owner as Slurm lets us.
fn rebuilt(client: Client, test: &WillRun, component: &ComponentTest) -> Result<Answer> {
    let ask = |identity: &[(&str, &str)]| {
        let fixed =
            ["--test-only", TOP_PRIORITY, JOB_NAME, "--output=/dev/null", "--wrap=true"].map(String::from);
        let given = identity.iter().filter(|(_, value)| !value.is_empty());
        let identity = Vec::from_iter(given.map(|(name, value)| format!("--{name}={value}")));
        read(request_in(client, &test.fence, "sbatch", &[&fixed[..], &identity, &component.options].concat()))
    };
    let (account, qos) = (("account", component.account.as_str()), ("qos", component.qos.as_str()));
    let as_owner = (own_uid() == Some(0)).then(|| vec![("uid", test.user.as_str()), account, qos]);
    let as_preemptor =
        test.preemptor_account.as_ref().map(|own| vec![("account", own.as_str()), ("qos", PREEMPTOR)]);
    let mut answer = Answer::Unclear(String::new());
    for identity in as_owner.into_iter().chain([vec![account, qos], vec![qos]]).chain(as_preemptor) {
        answer = ask(&identity)?;
        if !matches!(answer, Answer::Unclear(_)) {
            return Ok(answer);
        }
    }
    // Our default QOS may preempt other jobs than the job's, but shows a request that can never fit.
    Ok(Some(ask(&[])?).filter(|it| matches!(it, Answer::NoRoom(_))).unwrap_or(answer))
}

fn read(outcome: std::result::Result<String, CommandError>) -> Result<Answer> {
    let error = match outcome {
        Ok(said) => {
            let start = said.rsplit_once(" to start at ").and_then(|(_, rest)| time(rest.split(' ').next()?));
            return Ok(start.map_or_else(|| Answer::Unclear(said.trim().to_owned()), Answer::StartsAt));
        }
        Err(error) if error.failure == Failure::NotInstalled => {
            return Ok(Answer::Unclear(error.to_string()));
        }
        Err(error) => error,
    };
    let words = error.failure.to_string();
    match classify(error) {
        ExecError::NoAnswer(problem) => Err(problem),
        _ if NO_ROOM.iter().any(|sign| words.to_lowercase().contains(sign)) => Ok(Answer::NoRoom(words)),
        _ => Ok(Answer::Unclear(words)),
    }
}

fn time(text: &str) -> Option<Time> {
    Zone::Utc.parse(text.trim_end_matches('Z'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_answer_about_the_nodes_is_a_no() {
        let refused = |words: &str| {
            read(Err(CommandError { command: "sbatch".into(), failure: Failure::Refused(words.into()) }))
        };
        let said =
            "sbatch: Job 9 to start at 1970-01-01T00:01:00Z a using 2 processors\nsbatch:   Preempts: 2";
        assert_eq!(read(Ok(said.into())), Ok(Answer::StartsAt(60)));
        let no_room = refused("allocation failure: Requested node configuration is not available");
        assert!(matches!(no_room, Ok(Answer::NoRoom(_))));
        let foreign =
            refused("allocation failure: Invalid account or account/partition combination specified");
        assert!(matches!(foreign, Ok(Answer::Unclear(_))));
        assert!(refused("Unable to contact slurm controller (connect failure)").is_err());
    }
}
