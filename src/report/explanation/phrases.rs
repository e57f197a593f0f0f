//! Lengths of time, edits and commands as people say and type them.

use crate::explain::edit::Edit;
use crate::model::{Job, Seconds};
use crate::report::text::count;

/// Roughly, in two units at most: `1 minute 2 seconds`, `45 minutes`, `1 day 2 hours`.
pub fn length(seconds: Seconds) -> String {
    let seconds = if seconds < 300 { seconds } else { (seconds + 30) / 60 * 60 };
    let mut parts = units(seconds).skip_while(|&(amount, _)| amount == 0).take(2).peekable();
    if parts.peek().is_none() { count(0, "second") } else { spelt(parts) }
}

fn units(seconds: Seconds) -> impl Iterator<Item = (Seconds, &'static str)> {
    let s = seconds.max(0);
    [(s / 86_400, "day"), (s / 3600 % 24, "hour"), (s / 60 % 60, "minute"), (s % 60, "second")].into_iter()
}

fn spelt(parts: impl Iterator<Item = (Seconds, &'static str)>) -> String {
    let parts = parts.filter(|&(amount, _)| amount > 0).map(|(amount, unit)| count(amount, unit));
    parts.collect::<Vec<_>>().join(" ")
}

/// How a sentence about an edited job begins.
pub fn edit(edit: &Edit, job: &Job) -> String {
    let of =
        |offset: usize| if job.is_hetjob() { format!(" for {}+{offset}", job.id) } else { String::new() };
    match edit {
        Edit::TimeLimit(limit) => format!("With a time limit of {}", spelt(units(*limit))),
        Edit::Nodes { component, from, to } => {
            format!("With {} instead of {from}{}", count(*to, "node"), of(*component))
        }
        Edit::Partition { component, name } => format!("With partition {name}{}", of(*component)),
        Edit::Qos(name) => format!("With QOS {name}"),
        Edit::NoConstraint { component } => format!("Without the --constraint{}", of(*component)),
        Edit::NoRequiredNodes { component } => format!("Without the --nodelist{}", of(*component)),
        Edit::NoDependency => "Without its dependency".into(),
        Edit::NoBeginTime => "Without its begin time".into(),
        Edit::Release => "Released from its hold".into(),
    }
}

/// A command that is safe to paste into a shell.
pub fn command_line(arguments: &[String]) -> String {
    let is_plain = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "=+-_:.,".contains(c));
    let quoted = |word: &String| match shlex::try_quote(word) {
        Ok(quoted) if !is_plain(word) => quoted.into_owned(),
        _ => word.clone(),
    };
    arguments.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_keep_their_two_largest_units() {
        let spelt = [0, 1, 2689, 3661, 86_460, 93_600].map(length);
        assert_eq!(
            spelt,
            ["0 seconds", "1 second", "45 minutes", "1 hour 1 minute", "1 day", "1 day 2 hours"]
        );
    }

    #[test]
    fn a_command_survives_the_shell() {
        let arguments = ["scontrol", "JobId=16_[1-5]", "Partition=a b;$(x)"].map(String::from);
        assert_eq!(shlex::split(&command_line(&arguments)).unwrap(), arguments);
        assert!(command_line(&arguments).starts_with("scontrol 'JobId=16_[1-5]' '"));
    }
}
