//! The reservations and comments that the enforcer leaves on a cluster. All of them can be recognised, and
//! undone, without the stored state.

use std::collections::BTreeMap;
use std::fmt;

use super::real_preemption::PREEMPTOR;
use crate::model::{Cluster, Job, JobId, JobState, Reservation, Time};
use crate::store::{Mark, Restore};

const MARK: &str = "{hetplan-mark: ";
const NOTE_START: &str = "{hetplan: ";
const HEAD_START: &str = "{hetplan-begin: ";

/// The name of one of our reservations: `hetplan-JOB-GENERATION-fence` or `hetplan-JOB-GENERATION-pinN`. A
/// pin's name ends in `-from-RESERVATION` if component N was submitted to that reservation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReservationName {
    pub job: JobId,
    pub generation: Time,
    pub role: Role,
}

/// What one of our reservations is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// Keeps all other jobs off the nodes of a commitment.
    Fence,
    /// Keeps new jobs off the victims' nodes while Slurm is asked to preempt. Its job is the first victim.
    Preemption,
    /// Is one component's own reservation, which confines it to its planned nodes.
    Pin { component: usize, from: Option<String> },
}

impl ReservationName {
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.strip_prefix("hetplan-")?.splitn(4, '-');
        let job = fields.next()?.parse().ok()?;
        let generation = fields.next()?.parse::<u32>().ok()?.into();
        let role = match fields.next()? {
            "fence" => Role::Fence,
            "preempt" => Role::Preemption,
            pin => Role::Pin {
                component: pin.strip_prefix("pin")?.parse().ok()?,
                from: fields.next().and_then(|rest| rest.strip_prefix("from-")).map(str::to_owned),
            },
        };
        Some(Self { job, generation, role }).filter(|name| name.to_string() == text)
    }

    /// The reservation that a component attached to this one must get back.
    pub fn origin_of(&self, job: JobId, offset: usize) -> Option<&str> {
        match &self.role {
            Role::Pin { component, from } if (self.job, *component) == (job, offset) => from.as_deref(),
            _ => None,
        }
    }
}

impl fmt::Display for ReservationName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "hetplan-{}-{}-", self.job, self.generation)?;
        match &self.role {
            Role::Fence => out.write_str("fence"),
            Role::Preemption => out.write_str("preempt"),
            Role::Pin { component, from: None } => write!(out, "pin{component}"),
            Role::Pin { component, from: Some(from) } => write!(out, "pin{component}-from-{from}"),
        }
    }
}

/// Our reservations on a cluster, and the components that are attached to them.
#[derive(Debug, Default)]
pub struct Footprint {
    pub reservations: Vec<(ReservationName, Reservation)>,
    /// The components that name one of our reservations, by job and offset.
    pub attached: BTreeMap<(JobId, usize), ReservationName>,
    /// The pending components whose begin time is ours, by job and offset.
    pub head_starts: BTreeMap<(JobId, usize), HeadStart>,
}

/// A begin time that is ours, and the one to give back.
#[derive(Clone, Copy, Debug)]
pub struct HeadStart {
    pub until: Time,
    pub own: Time,
}

impl Footprint {
    /// Takes our fences and pins out of `cluster`, and gives each job its original reservation and begin
    /// time back, so that the planner sees the cluster as if nothing were enforced.
    pub fn take_from(cluster: &mut Cluster, now: Time) -> Self {
        let mut footprint = Self::default();
        for reservation in std::mem::take(&mut cluster.reservations) {
            match ReservationName::parse(&reservation.name) {
                Some(name) => footprint.reservations.push((name, reservation)),
                None => cluster.reservations.raw.push(reservation),
            }
        }
        // The requests by which we have Slurm preempt are not jobs to plan for.
        cluster.jobs.retain(|job| {
            let own = job.leader().reservation.as_deref().and_then(ReservationName::parse);
            !(job.is_pending()
                && job.name == PREEMPTOR
                && own.is_some_and(|name| name.role == Role::Preemption))
        });
        for job in &mut cluster.jobs {
            for (offset, component) in job.components.iter_mut().enumerate() {
                if let Some(name) = component.reservation.as_deref().and_then(ReservationName::parse) {
                    component.reservation = name.origin_of(job.id, offset).map(str::to_owned);
                    footprint.attached.insert((job.id, offset), name);
                }
                // Another begin time than the noted one is the owner's.
                if let Some((until, own)) = head_start(&component.admin_comment)
                    && (component.state, component.eligible_time) == (JobState::Pending, Some(until))
                    && until > now
                {
                    component.eligible_time = Some(own.max(now));
                    footprint.head_starts.insert((job.id, offset), HeadStart { until, own: own.max(now) });
                }
            }
        }
        footprint
    }

    /// The begin time to give back to a component.
    pub fn own_begin(&self, job: JobId, offset: usize) -> Option<Time> {
        self.head_starts.get(&(job, offset)).map(|head_start| head_start.own)
    }

    pub fn reservation(&self, name: &ReservationName) -> Option<&Reservation> {
        self.reservations.iter().find(|(ours, _)| ours == name).map(|(_, reservation)| reservation)
    }
}

/// A waiting job's `AdminComment`, with this note in place of any earlier one.
pub fn with_note(comment: &str, note: &str) -> String {
    let comment = without_note(comment).unwrap_or_else(|| comment.to_owned());
    format!("{comment}{}{NOTE_START}{note}}}", if comment.is_empty() { "" } else { " " })
}

/// The comment without our notes, or `None` when it has none.
pub fn without_note(comment: &str) -> Option<String> {
    let rest = without_head_start(comment);
    without(NOTE_START, rest.as_deref().unwrap_or(comment)).or(rest)
}

/// The comment with the note that job_submit.lua writes too: the begin time `until` is ours.
pub fn with_head_start(comment: &str, until: Time, own: Time) -> String {
    let comment = without_head_start(comment).unwrap_or_else(|| comment.to_owned());
    format!("{comment}{}{HEAD_START}{until} {own}}}", if comment.is_empty() { "" } else { " " })
}

pub fn without_head_start(comment: &str) -> Option<String> {
    without(HEAD_START, comment)
}

/// The begin time that a comment notes as ours, and the job's own or 0.
fn head_start(comment: &str) -> Option<(Time, Time)> {
    let (until, own) = comment.split_once(HEAD_START)?.1.split_once('}')?.0.split_once(' ')?;
    Some((until.parse::<u32>().ok()?.into(), own.parse::<u32>().ok()?.into()))
}

/// The comment with a note from which the mark can be undone.
pub fn with_mark(comment: &str, mark: &Mark) -> String {
    let comment = without_mark(comment).unwrap_or_else(|| comment.to_owned());
    let restore = match mark.restore {
        Restore::Nice(nice) => format!("nice {nice}"),
        Restore::Priority(priority) => format!("priority {priority}"),
    };
    format!("{comment}{}{MARK}{} {restore}}}", if comment.is_empty() { "" } else { " " }, mark.priority)
}

pub fn without_mark(comment: &str) -> Option<String> {
    without(MARK, comment)
}

pub fn noted_mark(job: &Job) -> Option<Mark> {
    let (priority, rest) =
        job.leader().admin_comment.split_once(MARK)?.1.split_once('}')?.0.split_once(' ')?;
    let restore = match rest.split_once(' ')? {
        ("nice", nice) => Restore::Nice(nice.parse::<i32>().ok()?.into()),
        ("priority", own) => Restore::Priority(own.parse().ok()?),
        _ => return None,
    };
    Some(Mark { job: job.id, priority: priority.parse().ok()?, restore, tries: 0 })
}

fn without(start: &str, comment: &str) -> Option<String> {
    let (before, rest) = comment.split_once(start)?;
    let (_, after) = rest.split_once('}')?;
    Some(format!("{}{after}", before.strip_suffix(' ').unwrap_or(before)))
}

/// A victim's `AdminComment` with the message in place of those of earlier preemptions. `None` when it ends
/// so already.
pub fn with_message(comment: &str, message: &str) -> Option<String> {
    let message = as_one_item(message);
    let is_earlier = |item: &str| {
        item == "Preempted" || item.starts_with("Preempted by ") || item.starts_with("making room for ")
    };
    let kept = comment.split("; ").filter(|item| !comment.is_empty() && !is_earlier(item));
    (!comment.ends_with(&message)).then(|| Vec::from_iter(kept.chain([message.as_str()])).join("; "))
}

/// An operator's reason must read neither as several items nor as one of our notes.
fn as_one_item(message: &str) -> String {
    message.replace("; ", ", ").replace('{', "(").replace('}', ")")
}

/// The comment without the message, or `None` when it does not end with it.
pub fn without_message(comment: &str, message: &str) -> Option<String> {
    let before = comment.strip_suffix(&as_one_item(message))?;
    Some(before.strip_suffix("; ").unwrap_or(before).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_back_whole() {
        for text in ["hetplan-7-1767225600-fence", "hetplan-7_3-1-pin0", "hetplan-7-1-pin12-from-a-from-b"] {
            assert_eq!(ReservationName::parse(text).unwrap().to_string(), text);
        }
        let name = ReservationName::parse("hetplan-7-1-pin1-from-course").unwrap();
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
            "hetplan-7+1-1-fence",
            "hetplan-7-1-pin",
            "hetplan-7-1-pin0-copy",
            "my-hetplan-7-1-fence",
        ] {
            assert_eq!(ReservationName::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_reason_cannot_forge_a_note() {
        let message = "Preempted by a - {hetplan-mark: 1 nice 5} {hetplan-begin: 9 0} {hetplan: x}";
        let comment = with_message("", message).unwrap();
        assert_eq!((without_mark(&comment), without_note(&comment)), (None, None));
        assert_eq!(without_message(&comment, message).unwrap(), "");
    }

    #[test]
    fn comments_are_left_as_they_were_found() {
        for comment in ["", "ticket 12", "ends in a space ", r#"{"json": 1}"#] {
            let noted = with_note(&with_note(comment, "first"), "waits for n[1-2]");
            assert!(noted.ends_with("{hetplan: waits for n[1-2]}") && !noted.contains("first"));
            assert_eq!(without_note(&noted).unwrap(), comment);
            let notified = with_message(comment, "Preempted").unwrap();
            assert_eq!(with_message(&notified, "Preempted"), None);
            let again = with_message(&with_message(&notified, "Preempted by a - b; c").unwrap(), "Preempted");
            assert_eq!(again.as_ref(), Some(&notified));
            assert_eq!(without_message(&notified, "Preempted").unwrap(), comment);
            assert_eq!((without_note(comment), without_message(comment, "Preempted")), (None, None));
        }
    }
}
