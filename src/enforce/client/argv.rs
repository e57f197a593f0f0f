//! Spells each command as the arguments of Slurm's programs.

use std::collections::BTreeMap;

use crate::enforce::command::{Allocation, Command, JobRecordId, JobUpdate, PreemptOp};
use crate::enforce::real_preemption::{PREEMPTOR, REQUEST_PRIORITY};
use crate::hostlist;
use crate::model::Time;
use crate::slurm::Zone;

/// Keeps a command far below the kernel's limit on arguments.
const JOBS_PER_COMMAND: usize = 1000;
/// scontrol sends one request after the other, so a few programs side by side are quicker than one.
const JOBS_PER_UPDATE: usize = 50;
const FENCE_FLAGS: &str = "Flags=IGNORE_JOBS,OVERLAP";
const PIN_FLAGS: &str = "Flags=IGNORE_JOBS,OVERLAP,PURGE_COMP=00:01:00,NO_HOLD_JOBS_AFTER_END";

impl Command {
    /// The programs that carry it out, each with its arguments.
    pub fn argv(&self) -> Vec<Vec<String>> {
        let named = |name: &str| format!("ReservationName={name}");
        let create = |name: &str, nodes: &[String], start, end, user: &str, flags: &str| {
            let nodes = format!("Nodes={}", hostlist::fold(nodes.iter().map(String::as_str)));
            vec!["create".into(), named(name), nodes, start, end, format!("Users={user}"), flags.into()]
        };
        let end_at = |end: &Time| format!("EndTime={}", Zone::Utc.format(*end));
        let arguments: Vec<String> = match self {
            Self::CreateFence { name, nodes, end } => {
                create(name, nodes, start_at(None), end_at(end), "root", FENCE_FLAGS)
            }
            Self::CreatePin { name, nodes, user, start, duration } => {
                let minutes = format!("Duration={}", (duration + 59) / 60);
                create(name, nodes, start_at(Some(*start)), minutes, user, PIN_FLAGS)
            }
            Self::ExtendFence { name, end } => vec!["update".into(), named(name), end_at(end)],
            Self::MovePin { name, start } => vec!["update".into(), named(name), start_at(*start)],
            Self::Delete { name } => vec!["delete".into(), named(name)],
            Self::Update(record, fields) => {
                ["update".into(), format!("JobId={record}")].into_iter().chain(assignments(fields)).collect()
            }
            // The prefix also keeps scontrol from reading the text as an option.
            Self::Notify(number, text) => {
                vec!["notify".into(), number.to_string(), format!("hetplan: {text}")]
            }
            Self::NotifyAll(all) => {
                return all
                    .iter()
                    .flat_map(|(number, text)| Self::Notify(*number, text.clone()).argv())
                    .collect();
            }
            Self::Together(commands) => return batched(commands),
            Self::Release(records) => {
                let release =
                    |records: &[JobRecordId]| words(&["scontrol", "release"], &[list(records.iter())]);
                return records.chunks(JOBS_PER_COMMAND).map(release).collect();
            }
            Self::Allocate(allocation) => {
                let options = [allocation.options(), vec![allocation.within(), "true".to_owned()]].concat();
                return vec![words(&["salloc", "--immediate", "--no-bell"], &options)];
            }
            Self::Submit(allocation) => {
                let options = [allocation.options(), vec![allocation.within()]].concat();
                return vec![words(
                    &["sbatch", "--no-requeue", "--output=/dev/null", "--wrap=true"],
                    &options,
                )];
            }
            Self::Withdraw { reservation } => {
                return vec![words(
                    &["scancel"],
                    &[format!("--reservation={reservation}"), format!("--name={PREEMPTOR}")],
                )];
            }
            Self::Preempt(op, runs) => {
                let ids: Vec<String> = runs.iter().map(|run| run.job.to_string()).collect();
                return ids.chunks(JOBS_PER_COMMAND).flat_map(|ids| preempt_argv(*op, ids)).collect();
            }
        };
        vec![words(&["scontrol"], &arguments)]
    }
}

impl Allocation {
    fn within(&self) -> String {
        format!("--reservation={}", self.reservation)
    }

    /// All but the reservation.
    pub(super) fn options(&self) -> Vec<String> {
        let values = [
            ("job-name", Some(PREEMPTOR.to_owned())),
            ("priority", Some(REQUEST_PRIORITY.to_string())),
            ("partition", Some(self.partition.clone())),
            ("qos", self.qos.map(str::to_owned)),
            ("account", self.account.clone()),
            ("nodelist", Some(hostlist::fold(self.nodes.iter().map(String::as_str)))),
            ("nodes", Some(self.nodes.len().to_string())),
            ("ntasks", self.cpus.map(|cpus| cpus.to_string())),
            ("ntasks-per-core", self.tasks_per_core.map(|tasks| tasks.to_string())),
        ];
        let values = values.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        let whole = self.cpus.is_none().then_some("--exclusive");
        values.chain(["--mem=1", "--time=1"].into_iter().chain(whole).map(str::to_owned)).collect()
    }
}

/// Updates that set the same values share one program.
fn batched(commands: &[Command]) -> Vec<Vec<String>> {
    let (mut lines, mut updates) = (Vec::new(), BTreeMap::<Vec<String>, Vec<&JobRecordId>>::new());
    for command in commands {
        match command {
            Command::Update(record, fields) => {
                updates.entry(assignments(fields).collect()).or_default().push(record)
            }
            other => lines.extend(other.argv()),
        }
    }
    for (fields, records) in &updates {
        for records in records.chunks(JOBS_PER_UPDATE) {
            lines.push(words(
                &["scontrol", "update", &format!("JobId={}", list(records.iter().copied()))],
                fields,
            ));
        }
    }
    lines
}

fn list<'a>(records: impl Iterator<Item = &'a JobRecordId>) -> String {
    Vec::from_iter(records.map(JobRecordId::to_string)).join(",")
}

fn start_at(start: Option<Time>) -> String {
    format!("StartTime={}", start.map_or("now".to_owned(), |start| Zone::Utc.format(start)))
}

fn assignments(fields: &JobUpdate) -> impl Iterator<Item = String> {
    let texts = [
        ("ReservationName", &fields.reservation),
        ("AdminComment", &fields.admin_comment),
        ("Dependency", &fields.dependency),
    ];
    let texts = texts.into_iter().filter_map(|(key, text)| Some(format!("{key}={}", text.as_ref()?)));
    let priority = fields.priority.map(|priority| format!("Priority={priority}"));
    let nice = fields.nice.map(|nice| format!("Nice={nice}"));
    texts.chain(fields.begin.map(|begin| start_at(Some(begin)))).chain(priority).chain(nice)
}

fn preempt_argv(op: PreemptOp, ids: &[String]) -> Vec<Vec<String>> {
    match op {
        // Never `--full`: that also hits srun, which kills its step at once.
        PreemptOp::Signal => {
            vec![words(&["scancel", "--signal=CONT"], ids), words(&["scancel", "--signal=TERM"], ids)]
        }
        PreemptOp::Cancel => vec![words(&["scancel"], ids)],
        PreemptOp::Requeue => vec![words(&["scontrol", "requeue", "Incomplete"], &[ids.join(",")])],
        PreemptOp::RequeueFinished => vec![words(&["scontrol", "requeue"], &[ids.join(",")])],
    }
}

fn words(fixed: &[&str], rest: &[String]) -> Vec<String> {
    fixed.iter().map(|&word| word.to_owned()).chain(rest.iter().cloned()).collect()
}
