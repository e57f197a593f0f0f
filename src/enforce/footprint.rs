//! What the enforcer leaves on a cluster. It can all be recognised, and undone, without the store.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::{Cluster, JobId, Reservation, Time};

const NOTE_START: &str = "{hetplan: ";

/// `hetplan-JOB-STAMP-fence`, or `hetplan-JOB-STAMP-pinN` and then `-from-RESERVATION` if component N
/// came from one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    pub job: JobId,
    pub stamp: Time,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Fence,
    Pin { component: usize, from: Option<String> },
}

impl Name {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.strip_prefix("hetplan-")?.splitn(4, '-');
        let job = JobId::from(parts.next()?.parse::<u32>().ok()?);
        let stamp = parts.next()?.parse::<u32>().ok()?.into();
        let role = match parts.next()? {
            "fence" => Role::Fence,
            pin => Role::Pin {
                component: pin.strip_prefix("pin")?.parse().ok()?,
                from: parts.next().and_then(|rest| rest.strip_prefix("from-")).map(str::to_owned),
            },
        };
        Some(Self { job, stamp, role }).filter(|name| name.to_string() == text)
    }

    /// The reservation that a component attached to this one must get back.
    pub fn origin_of(&self, job: JobId, offset: usize) -> Option<&str> {
        match &self.role {
            Role::Pin { component, from } if (self.job, *component) == (job, offset) => from.as_deref(),
            _ => None,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "hetplan-{}-{}-", self.job, self.stamp)?;
        match &self.role {
            Role::Fence => out.write_str("fence"),
            Role::Pin { component, from: None } => write!(out, "pin{component}"),
            Role::Pin { component, from: Some(from) } => write!(out, "pin{component}-from-{from}"),
        }
    }
}

#[derive(Debug, Default)]
pub struct Footprint {
    pub reservations: Vec<(Name, Reservation)>,
    /// The components that name one of our reservations, by job and offset.
    pub attached: BTreeMap<(JobId, usize), Name>,
}

impl Footprint {
    /// Takes our fences and pins out of `cluster`, and gives each job its own reservation back, so
    /// that the planner sees the cluster as if nothing were held.
    pub fn take_from(cluster: &mut Cluster) -> Self {
        let mut footprint = Self::default();
        for reservation in std::mem::take(&mut cluster.reservations) {
            match Name::parse(&reservation.name) {
                Some(name) => footprint.reservations.push((name, reservation)),
                None => cluster.reservations.raw.push(reservation),
            }
        }
        for job in &mut cluster.jobs {
            for (offset, component) in job.components.iter_mut().enumerate() {
                if let Some(name) = component.reservation.as_deref().and_then(Name::parse) {
                    component.reservation = name.origin_of(job.id, offset).map(str::to_owned);
                    footprint.attached.insert((job.id, offset), name);
                }
            }
        }
        footprint
    }

    pub fn reservation(&self, name: &Name) -> Option<&Reservation> {
        self.reservations.iter().find(|(ours, _)| ours == name).map(|(_, reservation)| reservation)
    }
}

/// A waiting job's `AdminComment`, with this note in place of any earlier one.
pub fn with_note(comment: &str, note: &str) -> String {
    let comment = without_note(comment).unwrap_or_else(|| comment.to_owned());
    format!("{comment}{}{NOTE_START}{note}}}", if comment.is_empty() { "" } else { " " })
}

/// `None` when it has no note.
pub fn without_note(comment: &str) -> Option<String> {
    let (before, rest) = comment.split_once(NOTE_START)?;
    let (_, after) = rest.split_once('}')?;
    Some(format!("{}{after}", before.strip_suffix(' ').unwrap_or(before)))
}

/// A victim's `AdminComment` with the message added. `None` when it ends so already.
pub fn with_message(comment: &str, message: &str) -> Option<String> {
    let separator = if comment.is_empty() { "" } else { "; " };
    (!comment.ends_with(message)).then(|| format!("{comment}{separator}{message}"))
}

/// `None` when it does not end with the message.
pub fn without_message(comment: &str, message: &str) -> Option<String> {
    let before = comment.strip_suffix(message)?;
    Some(before.strip_suffix("; ").unwrap_or(before).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_back_whole() {
        for text in ["hetplan-7-1767225600-fence", "hetplan-7-1-pin0", "hetplan-7-1-pin12-from-a-from-b"] {
            assert_eq!(Name::parse(text).unwrap().to_string(), text);
        }
        let name = Name::parse("hetplan-7-1-pin1-from-course").unwrap();
        assert_eq!((name.origin_of(7.into(), 1), name.origin_of(8.into(), 1)), (Some("course"), None));
    }

    #[test]
    fn similar_names_are_not_ours() {
        for text in [
            "hetplan",
            "hetplan-test",
            "hetplan-7-fence",
            "hetplan-7-1-fence-2",
            "hetplan-07-1-fence",
            "hetplan-7-1-pin",
            "hetplan-7-1-pin0-copy",
            "my-hetplan-7-1-fence",
        ] {
            assert_eq!(Name::parse(text), None, "{text}");
        }
    }

    #[test]
    fn comments_are_left_as_they_were_found() {
        for comment in ["", "ticket 12", "ends in a space ", r#"{"json": 1}"#] {
            let noted = with_note(&with_note(comment, "first"), "waits for n[1-2]");
            assert!(noted.ends_with("{hetplan: waits for n[1-2]}") && !noted.contains("first"));
            assert_eq!(without_note(&noted).unwrap(), comment);
            let told = with_message(comment, "Preempted").unwrap();
            assert_eq!(with_message(&told, "Preempted"), None);
            assert_eq!(without_message(&told, "Preempted").unwrap(), comment);
            assert_eq!((without_note(comment), without_message(comment, "Preempted")), (None, None));
        }
    }
}
