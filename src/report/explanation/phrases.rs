//! Puts a suggested edit into words, and its command into shell syntax.

use crate::explain::edit::Edit;
use crate::explain::words::{count, exact_length};
use crate::model::Job;

/// How a sentence about an edited job begins.
pub fn edit(edit: &Edit, job: &Job) -> String {
    let of =
        |offset: usize| if job.is_hetjob() { format!(" for {}+{offset}", job.id) } else { String::new() };
    match edit {
        Edit::TimeLimit(limit) => format!("With a time limit of {}", exact_length(*limit)),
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
    fn a_command_survives_the_shell() {
        let arguments = ["scontrol", "JobId=16_[1-5]", "Partition=a b;$(x)"].map(String::from);
        assert_eq!(shlex::split(&command_line(&arguments)).unwrap(), arguments);
        assert!(command_line(&arguments).starts_with("scontrol 'JobId=16_[1-5]' '"));
    }
}
