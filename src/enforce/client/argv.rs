//! Spells each command as the arguments of scontrol or scancel.

use crate::enforce::command::{Command, JobUpdate, PreemptOp};
use crate::hostlist;
use crate::model::Time;
use crate::slurm::Zone;

/// Keeps a command far below the kernel's limit on arguments.
const JOBS_PER_COMMAND: usize = 1000;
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
            Self::Together(commands) => return commands.iter().flat_map(Self::argv).collect(),
            Self::Preempt(op, runs) => {
                let ids: Vec<String> = runs.iter().map(|run| run.job.to_string()).collect();
                return ids.chunks(JOBS_PER_COMMAND).flat_map(|ids| preempt_argv(*op, ids)).collect();
            }
        };
        vec![words(&["scontrol"], &arguments)]
    }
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
    texts.chain(fields.begin.map(|begin| start_at(Some(begin))))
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
