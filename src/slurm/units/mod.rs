//! The values that Slurm spells alike in its conf, its output and its options.
//!
//! An error is a cause that quotes the text; the caller adds the place.

mod amount;
mod constraint;
mod dependency;
mod gres;
mod tasks;
#[cfg(test)]
mod tests;
mod time;

pub use amount::{count, license_list, megabytes, tres};
pub use constraint::constraint;
pub use dependency::dependency;
pub use gres::{gres_list, node_gres};
pub use tasks::task_set;
pub use time::{duration, format_duration, time_limit};

use crate::model::{PreemptAction, PreemptMode};

/// The most items in a list of GRES or licenses.
const MAX_ITEMS: usize = 1000;

/// Whether this is one of the ways in which Slurm prints "nothing".
pub fn is_absent(text: &str) -> bool {
    text.is_empty() || ["(null)", "N/A", "none"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// The start of some input, in quotes, for a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// Reads `REQUEUE`, `suspend,gang` and the like. A QOS's `cluster` is `Off`, as Slurm stores it.
pub fn preempt_mode(text: &str) -> Result<PreemptMode, String> {
    let mut mode = PreemptMode::default();
    let mut actions = Vec::new();
    for word in text.split(',').map(str::trim).filter(|word| !is_absent(word)) {
        match word.to_ascii_lowercase().as_str() {
            "gang" => mode.gang = true,
            "within" => mode.within = true,
            "priority" => mode.priority = true,
            "off" | "cluster" => actions.push(PreemptAction::Off),
            "cancel" => actions.push(PreemptAction::Cancel),
            "requeue" => actions.push(PreemptAction::Requeue),
            "suspend" | "on" => actions.push(PreemptAction::Suspend),
            _ => {
                let modes = "OFF, CANCEL, REQUEUE, SUSPEND, GANG, WITHIN or PRIORITY";
                return Err(format!("{} is not one of the preemption modes {modes}", quoted(word)));
            }
        }
    }
    match actions[..] {
        [] => Ok(mode),
        [action] => Ok(PreemptMode { action, ..mode }),
        _ => Err(format!("{} has more than one of OFF, CANCEL, REQUEUE and SUSPEND", quoted(text))),
    }
}
