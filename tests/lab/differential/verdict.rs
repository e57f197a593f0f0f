//! What becomes of a job: as slurmctld shows by its deeds, and as hetplan says.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::site::YIELD_MICROSECONDS;
use crate::harness::{Lab, await_some};

/// A hetjob that Slurm started in part and rolled back is tried again after the lab's `cred_expire`.
const ROLLBACK: Duration = Duration::from_secs(18);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It starts now, by preemption if need be. Of an array, so many tasks do.
    Now(usize),
    Later,
    Never,
    /// Slurm does not start it and has not looked at whether it ever could.
    NotNow,
}

impl Verdict {
    pub fn is_now(self) -> bool {
        matches!(self, Self::Now(_))
    }
}

#[derive(Clone, Debug)]
pub struct Placement {
    pub partition: String,
    pub nodes: Vec<String>,
    /// Both on the node where it has most.
    pub cpus: u64,
    pub memory_mb: u64,
}

/// The names in a host list of one island, such as `a[1-2,4]`.
fn node_names(list: &str) -> Vec<String> {
    let (island, numbers) = list.split_at(1);
    let ranges = numbers.trim_matches(['[', ']']).split(',');
    let numbers = ranges.flat_map(|range| range.chars().next().unwrap()..=range.chars().last().unwrap());
    numbers.map(|number| format!("{island}{number}")).collect()
}

fn placements(entry: &Value) -> Vec<Placement> {
    let most = |component: &Value, key: &str| {
        let shares = component["allocation"].as_array().unwrap();
        shares.iter().fold(0, |most, share| share[key].as_u64().unwrap().max(most))
    };
    let placement = |component: &Value| Placement {
        partition: component["partition"].as_str().unwrap().to_owned(),
        nodes: node_names(component["nodes"].as_str().unwrap()),
        cpus: most(component, "cpus"),
        memory_mb: most(component, "memory_mb"),
    };
    entry["components"].as_array().unwrap().iter().map(placement).collect()
}

/// A verdict, and its giver's words.
#[derive(Clone, Debug)]
pub struct Opinion {
    pub verdict: Verdict,
    pub words: String,
    /// Where hetplan puts each component of the job, or of its first task.
    pub placements: Vec<Placement>,
    /// The node lists of the tasks that start now.
    pub started_on: Vec<Vec<String>>,
    /// The CPUs and nodes that Slurm gave each component or task, when it started the job at once or alone.
    pub sizes: Vec<(u32, u32)>,
    /// Slurm ended other jobs to start it.
    pub has_preempted: bool,
    /// Slurm's own estimate of the seconds from its submission to its end.
    pub ends_after: Option<u64>,
}

impl Opinion {
    /// From a plan's entries for this job or its tasks.
    pub fn of_plan(plan: &Value, job: &str) -> Self {
        let is_job = |entry: &&Value| entry["id"].as_str().unwrap().split('_').next() == Some(job);
        let entries: Vec<&Value> = plan["jobs"].as_array().unwrap().iter().filter(is_job).collect();
        let first = entries.first().unwrap_or_else(|| panic!("the plan lacks job {job}: {plan}"));
        let starts =
            entries.iter().filter(|entry| entry["state"] == "start" || entry["state"] == "preempting");
        let started_on: Vec<_> = starts.map(|entry| placements(entry).swap_remove(0).nodes).collect();
        let verdict = match started_on.len() {
            0 if first["state"] == "blocked" => Verdict::Never,
            0 => Verdict::Later,
            count => Verdict::Now(count),
        };
        let words = format!("{} {} {}", first["state"], first["reason"], first["components"]);
        Self {
            verdict,
            words,
            placements: placements(first),
            started_on,
            sizes: Vec::new(),
            has_preempted: false,
            ends_after: None,
        }
    }

    pub fn agrees_with(&self, plan: &Self) -> bool {
        match self.verdict {
            Verdict::NotNow => !plan.verdict.is_now(),
            verdict => verdict == plan.verdict,
        }
    }
}

/// One line of `squeue`: a job, a component or a task.
struct Row {
    job: u32,
    is_component: bool,
    is_pending: bool,
    reason: String,
    nodes: String,
    cpus: u32,
    has_reservation: bool,
    ends_after: Option<u64>,
}

pub struct Queue {
    rows: Vec<Row>,
    /// The controller's, read after the rows.
    log: String,
}

impl Queue {
    pub fn read(lab: &Lab) -> Self {
        let row = |line: &str| {
            let fields: Vec<&str> = line.splitn(8, '|').collect();
            let [id, state, nodes, cpus, reservation, submitted, end, reason] = fields[..] else {
                panic!("squeue printed {line:?}")
            };
            Row {
                job: id.split(['_', '+']).next().unwrap().parse().unwrap(),
                is_component: id.contains('+'),
                is_pending: state == "PENDING",
                reason: reason.to_owned(),
                nodes: nodes.to_owned(),
                cpus: cpus.parse().unwrap(),
                has_reservation: reservation != "(null)",
                ends_after: end.parse::<u64>().ok().map(|end| end - submitted.parse::<u64>().unwrap()),
            }
        };
        let rows = lab.slurm("squeue -h -r -t PD,R,CF -o %i|%T|%N|%C|%v|%V|%e|%r").lines().map(row).collect();
        Self { rows, log: lab.controller_log() }
    }

    /// Lets the schedulers act on what is eligible now, until they have nothing more to do.
    pub fn settled(lab: &Lab) -> Self {
        let mut seen = lab.controller_log().len();
        let (mut rolled_back, mut held, mut rounds) = (BTreeMap::new(), BTreeSet::new(), 0);
        await_some("the schedulers have settled", || {
            let passes = main_passes(lab);
            await_backfill_cycle(lab);
            // Backfill refuses some jobs that the main scheduler starts.
            await_some("a main pass has ended", || (main_passes(lab) > passes).then_some(()));
            let queue = Self::read(lab);
            let news = &queue.log[std::mem::replace(&mut seen, queue.log.len())..];
            for line in news.split("Deallocate JobId=").skip(1) {
                let job: u32 = line.split(['+', ' ']).next().unwrap().parse().unwrap();
                rolled_back.entry(job).or_insert_with(Instant::now);
            }
            let will_retry = |row: &Row| {
                // A cycle may start one task of an array, and leave the others to the next.
                let has_begun = ["Started", "Allocate"]
                    .iter()
                    .any(|verb| news.contains(&format!("{verb} JobId={}_", row.job)));
                row.is_pending
                    && (has_begun
                        || rolled_back.get(&row.job).is_some_and(|since| since.elapsed() < ROLLBACK))
            };
            if let Some(job) = endless_hetjob(news).filter(|job| held.insert(*job)) {
                lab.shell(&format!("scontrol hold {job} || :"));
                rounds = 0;
                return None;
            }
            // Some jobs never get a reason, so this waits for a few rounds only.
            rounds += 1;
            let is_untried = |job: u32| {
                let mut rows = queue.rows.iter().filter(|row| row.job == job);
                rounds < 3 && rows.all(|row| row.is_pending && row.reason == "None")
            };
            let is_busy = news.contains("preempted")
                || queue.rows.iter().any(will_retry)
                || queue.jobs().any(is_untried);
            (!is_busy).then_some(queue)
        })
    }

    pub fn jobs(&self) -> impl Iterator<Item = u32> {
        self.rows.iter().map(|row| row.job)
    }

    pub fn runs_whole(&self, job: u32) -> bool {
        let mut rows = self.rows.iter().filter(|row| row.job == job).peekable();
        rows.peek().is_some() && rows.all(|row| !row.is_pending)
    }

    /// From sbatch's answer. A job that waits is `Later` until it has been tried alone.
    pub fn opinion(&self, answer: &Result<u32, String>) -> Opinion {
        let rows: Vec<&Row> = self.rows.iter().filter(|row| answer == &Ok(row.job)).collect();
        let started_on: Vec<_> =
            rows.iter().filter(|row| !row.is_pending).map(|row| node_names(&row.nodes)).collect();
        let verdict = match rows.first() {
            None => Verdict::Never,
            Some(row) if row.is_component && started_on.len() == rows.len() => Verdict::Now(1),
            Some(row) if !row.is_component && !started_on.is_empty() => Verdict::Now(started_on.len()),
            Some(row) if row.reason == "Dependency" => Verdict::NotNow,
            Some(row) if row.reason == "Reservation" && row.has_reservation => Verdict::NotNow,
            _ => Verdict::Later,
        };
        let words = rows.iter().map(|row| if row.is_pending { row.reason.as_str() } else { &row.nodes });
        let words = answer.clone().err().unwrap_or_else(|| words.collect::<Vec<_>>().join(" + "));
        let size = |row: &&Row| (row.cpus, node_names(&row.nodes).len() as u32);
        let sizes = rows.iter().filter(|row| !row.is_pending).map(size).collect();
        let reclaimed =
            |job: &u32| ["\n", "+"].map(|end| format!("to reclaim resources for JobId={job}{end}"));
        let has_preempted =
            verdict.is_now() && answer.iter().flat_map(reclaimed).any(|words| self.log.contains(&words));
        let ends_after = rows.first().and_then(|row| row.ends_after);
        Opinion { verdict, words, placements: Vec::new(), started_on, sizes, has_preempted, ends_after }
    }
}

/// With blocks, the backfill of 24.11 may test one hetjob until it has to yield, and so never reaches the
/// other islands' jobs. It is the last that such a cycle names.
fn endless_hetjob(log: &str) -> Option<u32> {
    log.split("_attempt_backfill: beginning").find_map(|cycle| {
        let (tests, end) = cycle.split_once("completed testing")?;
        let microseconds: u64 = end.split_once("usec=")?.1.lines().next()?.parse().ok()?;
        let job = tests.rsplit_once(" Hetjob ")?.1.split(' ').next()?.parse().ok()?;
        (microseconds >= YIELD_MICROSECONDS).then_some(job)
    })
}

fn main_passes(lab: &Lab) -> u64 {
    let statistics = lab.slurm("sdiag");
    // The main scheduler's figures come before backfill's.
    let count = statistics.lines().find_map(|line| line.trim().strip_prefix("Total cycles:"));
    count.expect("sdiag counts cycles").trim().parse().unwrap()
}

/// Waits for the end of a backfill cycle that begins after this call.
fn await_backfill_cycle(lab: &Lab) {
    let (from, mut poked) = (lab.controller_log().len(), None::<Instant>);
    await_some("a backfill cycle has ended", || {
        if poked.is_none_or(|poked| poked.elapsed() > Duration::from_secs(2)) {
            // Backfill runs only after a change.
            lab.slurm("scontrol update PartitionName=amain State=UP");
            poked = Some(Instant::now());
        }
        let log = lab.controller_log();
        let cycle = log[from..].split_once("_attempt_backfill: beginning")?.1;
        (cycle.contains("completed testing") || cycle.contains("no jobs to backfill")).then_some(())
    });
}
