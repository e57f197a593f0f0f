//! Lists the whole queue in columns that hold only numbers, and names that Slurm has checked.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use super::squeue::Squeue;
use crate::input::decode;
use crate::model::{Component, Job, JobId, JobState, PendingReason};
use crate::problem::{Problem, Result};
use crate::slurm::snapshot::job::state_named;
use crate::slurm::snapshot::values::is_given;
use crate::slurm::units::{self, quoted};
use crate::slurm::zone::Zone;

/// `EndTime` and `PriorityLong` come first, because they drift while a job waits. The columns after
/// `RestartCnt` only show that a job has changed.
const COLUMNS: &str = "EndTime PriorityLong JobID ArrayJobID ArrayTaskID HetJobID State UserID SubmitTime Partition \
    QOS Dependency Reservation ReqSwitch OverSubscribe Exclusive RestartCnt PreemptTime EligibleTime TimeLimit \
    NumNodes NumCPUs MinMemory Requeue NodeList";

/// A job, a whole hetjob, an array task that has started, or all the waiting tasks of an array.
pub struct ListedJob {
    /// Only what the columns show. `user` is a number, and an array's waiting tasks are not named.
    pub job: Job,
    /// This changes when the job does, but not when its priority drifts.
    pub digest: u64,
    pub rows: Vec<ListedRecord>,
}

/// What the listing adds to one record in JSON.
pub struct ListedRecord {
    pub number: u32,
    pub priority: u32,
    /// The fields of an `OptionsOf` record, for what this release's JSON hides.
    pub options: String,
}

impl ListedJob {
    pub fn is_array(&self) -> bool {
        self.job.id.task.is_some() || self.job.pending_tasks.is_some()
    }

    pub fn holds_resources(&self) -> bool {
        let holds = |state| matches!(state, JobState::Running | JobState::Suspended | JobState::Completing);
        self.job.components.iter().any(|component| holds(component.state))
    }
}

pub fn list(squeue: Squeue) -> Result<Vec<ListedJob>> {
    let shows_exclusive = squeue.release >= Some((26, 5));
    let columns = COLUMNS.split_ascii_whitespace();
    // An older squeue has no such column, so another keeps its place.
    let columns = columns.map(|name| if name == "Exclusive" && !shows_exclusive { "Requeue" } else { name });
    let format = Vec::from_iter(columns.map(|name| format!("{name}:|"))).join(",");
    let output = squeue.run(&["-h", "--states=all", "--sort=i", "-O", &format])?;
    parse_listing(&decode(&output), squeue)
}

/// Each job is listed once, in the order of its first row.
fn parse_listing(text: &str, squeue: Squeue) -> Result<Vec<ListedJob>> {
    let (mut jobs, mut places) = (Vec::<ListedJob>::new(), FxHashMap::default());
    let width = COLUMNS.split_ascii_whitespace().count();
    for line in text.lines().filter(|line| !line.is_empty()) {
        let cells = Vec::from_iter(line.split_terminator('|'));
        let row = (cells.len() >= width && line.ends_with('|')).then(|| read_row(&cells, squeue)).flatten();
        let row = row.ok_or_else(|| Problem::error(format!("squeue listed a job as {}", quoted(line))))?;
        let place = *places.entry(row.job.id).or_insert(jobs.len());
        match jobs.get_mut(place) {
            Some(known) => merge(known, row),
            None => jobs.push(row),
        }
    }
    Ok(jobs)
}

fn read_row(cells: &[&str], squeue: Squeue) -> Option<ListedJob> {
    let &[_, priority, number, array, task, leader, state, user, submitted, ref rest @ ..] = cells else {
        return None;
    };
    let &[partitions, qos, dependency, reservation, switches, shares, exclusive, restarts, ..] = rest else {
        return None;
    };
    let (number, priority) = (number.parse().ok()?, priority.parse().ok()?);
    let state = state_named(state).unwrap_or(JobState::Pending);
    let is_pending = state == JobState::Pending;
    let id = match (is_given(task), leader.parse::<u32>()) {
        (true, _) => JobId { number: array.parse().ok()?, task: task.parse().ok().filter(|_| !is_pending) },
        (false, Ok(leader @ 1..)) => leader.into(),
        (false, _) => JobId::from(number),
    };
    let component = Component {
        number,
        state,
        priority,
        partitions: partitions.split(',').map(str::to_owned).collect(),
        qos: qos.split(',').next()?.to_owned(),
        dependency: is_given(dependency)
            .then(|| units::dependency(dependency).ok())
            .flatten()
            .unwrap_or_default(),
        reservation: is_given(reservation).then(|| reservation.to_owned()),
        blocked_reason: (is_pending && priority == 0).then(|| PendingReason::Held(String::new())),
        restarts: restarts.parse().ok()?,
        ..Component::default()
    };
    let job = Job {
        id,
        user: user.to_owned(),
        submit_time: Zone::Utc.parse(submitted)?,
        pending_tasks: (is_given(task) && id.task.is_none()).then(Default::default),
        components: vec![component],
        ..Job::default()
    };
    let options = match squeue.release {
        release if release >= Some((26, 5)) => format!("Exclusive={exclusive} OverSubscribe={shares}"),
        release if release < Some((23, 2)) => format!("Switches={switches}"),
        _ => String::new(),
    };
    let mut hasher = DefaultHasher::new();
    (priority == 0, &cells[if is_pending { 2 } else { 0 }..]).hash(&mut hasher);
    Some(ListedJob { job, digest: hasher.finish(), rows: vec![ListedRecord { number, priority, options }] })
}

/// Adds a hetjob's component, or more of an array's tasks. The array then has the claims of them all.
fn merge(known: &mut ListedJob, mut row: ListedJob) {
    known.digest = known.digest.wrapping_add(row.digest);
    known.rows.append(&mut row.rows);
    let Some(mut added) = row.job.components.pop() else { return };
    if !known.is_array() {
        let place = known.job.components.partition_point(|component| component.number < added.number);
        return known.job.components.insert(place, added);
    }
    let all = &mut known.job.components[0];
    if added.state == JobState::Pending && (all.state != JobState::Pending || added.priority > all.priority) {
        std::mem::swap(all, &mut added);
    }
    all.partitions
        .extend(Vec::from_iter(added.partitions.into_iter().filter(|it| !all.partitions.contains(it))));
    all.dependency.conditions.append(&mut added.dependency.conditions);
    all.dependency.conditions.dedup();
    all.reservation = all.reservation.take().or(added.reservation);
    all.restarts = all.restarts.max(added.restarts);
}

#[cfg(test)]
pub mod tests {
    use super::*;

    const SQUEUE: Squeue = Squeue {
        client: crate::slurm::client::Client { timeout: std::time::Duration::ZERO },
        release: Some((26, 5)),
    };

    /// A listing of 26.05. Each of `rows` is an id, and `Column=Value` for what differs from a waiting job.
    pub fn listed(rows: &[impl AsRef<str>]) -> Vec<ListedJob> {
        let line = |row: &str| {
            let row = format!(
                "JobID={row} State=PENDING PriorityLong=10 UserID=1 SubmitTime=9 Partition=p QOS=low RestartCnt=0 \
                 Exclusive=NO OverSubscribe=NO"
            );
            let cell = |name| row.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
            String::from_iter(
                COLUMNS.split_ascii_whitespace().flat_map(|name| [cell(name).unwrap_or("N/A"), "|"]),
            )
        };
        parse_listing(&Vec::from_iter(rows.iter().map(|row| line(row.as_ref()))).join("\n"), SQUEUE).unwrap()
    }

    #[test]
    fn rows_are_joined_into_hetjobs_and_waiting_arrays() {
        let jobs = listed(&[
            "2 HetJobID=1",
            "1 HetJobID=1",
            "5 ArrayJobID=5 ArrayTaskID=3-9%2",
            "6 ArrayJobID=5 ArrayTaskID=1 PriorityLong=20",
            "7 ArrayJobID=5 ArrayTaskID=2 State=RUNNING",
        ]);
        let shape = |it: &ListedJob| (it.job.id.to_string(), it.job.components.len(), it.job.leader().number);
        assert_eq!(
            Vec::from_iter(jobs.iter().map(shape)),
            [("1".into(), 2, 1), ("5".into(), 1, 6), ("5_2".into(), 1, 7)]
        );
    }

    #[test]
    fn a_waiting_job_has_not_changed_when_its_priority_drifts() {
        let digest = |row| listed(&[row])[0].digest;
        assert_eq!(digest("1"), digest("1 PriorityLong=11 EndTime=5"));
        for changed in ["1 PriorityLong=0", "1 TimeLimit=5", "1 Exclusive=NODE", "1 State=RUNNING"] {
            assert_ne!(digest("1"), digest(changed), "{changed}");
        }
    }

    #[test]
    fn a_row_that_is_cut_off_is_an_error() {
        assert!(parse_listing("N/A|10|1|1|N/A|", SQUEUE).is_err());
    }
}
