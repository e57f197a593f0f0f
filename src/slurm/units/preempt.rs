//! Reads `PreemptMode`.

use super::text::{is_absent, quoted};
use crate::model::{PreemptAction, PreemptMode};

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
