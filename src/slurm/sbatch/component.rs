//! Builds one component from its options, and refuses what slurmctld would refuse.

use super::conflicts::{check_tasks_per_gpu, refuse_conflicts};
use super::defaults::{Guess, guess_defaults};
use super::options::{GivenOption, OptionSet};
use super::request::request;
use crate::model::{Cluster, Component, Dependency, DependsOn, PendingReason, Seconds, Time, UNLIMITED_RUN};
use crate::problem::{Problem, Result};
use crate::slurm::spelling::{closest, did_you_mean};
use crate::slurm::units::{self, Parsed, quoted};
use crate::slurm::zone::Zone;

/// Who submits a job, to which cluster, and when.
pub struct Submitter<'a> {
    pub cluster: &'a Cluster,
    /// The owner, unless `--uid` names another.
    pub user: &'a str,
    pub now: Time,
    pub zone: &'a Zone,
}

/// Returns the component, and the guesses that went into it.
pub fn component(
    options: &OptionSet,
    number: u32,
    user: &str,
    by: &Submitter,
) -> Result<(Component, Vec<Guess>)> {
    let cluster = by.cluster;
    let partitions = partitions(options, cluster)?;
    let defaults = guess_defaults(options, user, &partitions, cluster)?;
    refuse_conflicts(options, cluster)?;
    let mut unmodelled = options.0.iter().filter_map(GivenOption::unsupported).collect();
    let request = request(options, cluster, &mut unmodelled)?;
    check_tasks_per_gpu(options, &request)?;
    let licenses = request.licenses.iter().map(|(name, _)| name.as_str());
    must_exist(options, "licenses", licenses, cluster.licenses.iter().map(|license| license.name.as_str()))?;
    let reservations = cluster.reservations.iter().map(|reservation| reservation.name.as_str());
    must_exist(options, "reservation", options.first_listed("reservation"), reservations)?;
    if !cluster.qos.is_empty() {
        must_exist(options, "qos", [defaults.qos.as_str()], cluster.qos.iter().map(|qos| qos.name.as_str()))?;
    }
    let is_held = options.has("hold") || defaults.priority == 0;
    let requeue = options.last_of(&["requeue", "no-requeue"]);
    let component = Component {
        number,
        account: defaults.account,
        qos: defaults.qos,
        partitions,
        priority: if is_held { 0 } else { defaults.priority },
        request,
        time_limit: options.read("time", time_limit)?,
        time_min: options.read("time-min", time_limit)?,
        deadline: options.read("deadline", |text| parse_time(text, by))?,
        eligible_time: options.read("begin", |text| parse_time(text, by))?.max(Some(by.now)),
        dependency: options.read("dependency", |text| dependency(text, cluster))?.unwrap_or_default(),
        reservation: options.first_listed("reservation").map(str::to_owned),
        blocked_reason: is_held.then(|| PendingReason::Held("JobHeldUser".into())),
        requeueable: requeue.is_none_or(|given| given.spec.name == "requeue"),
        batch: true,
        dies_with_dependency: options
            .text("kill-on-invalid-dep")
            .is_some_and(|text| text.eq_ignore_ascii_case("yes")),
        comment: options.text("comment").unwrap_or("").to_owned(),
        unmodelled,
        ..Component::default()
    };
    Ok((component, defaults.guesses))
}

fn partitions(options: &OptionSet, cluster: &Cluster) -> Result<Vec<String>> {
    let Some(list) = options.text("partition") else {
        let default = cluster.partitions.iter().find(|partition| partition.is_default);
        let missing = || Problem::error("the cluster has no default partition").hint("name one with -p");
        return default.map(|partition| vec![partition.name.clone()]).ok_or_else(missing);
    };
    let known = cluster.partitions.iter().map(|partition| partition.name.as_str());
    must_exist(options, "partition", list.split(','), known)?;
    Ok(list.split(',').map(str::to_owned).collect())
}

/// Refuses an option that names something the cluster does not have.
fn must_exist<'a>(
    options: &OptionSet,
    option: &str,
    names: impl IntoIterator<Item = &'a str>,
    known: impl Iterator<Item = &'a str>,
) -> Result<()> {
    let known: Vec<_> = known.collect();
    let unknown = names.into_iter().find(|name| !known.contains(name));
    let Some((given, name)) = options.get(option).zip(unknown) else { return Ok(()) };
    let hint = match closest(name, known.iter().copied()) {
        Some(meant) => did_you_mean(meant),
        None if known.is_empty() => "the snapshot lists none".to_owned(),
        None => format!("it has {}", known.join(", ")),
    };
    Err(given.error(format!("the cluster has none called {}", quoted(name))).hint(hint))
}

/// To sbatch a limit of 0 is no limit.
fn time_limit(text: &str) -> Parsed<Seconds> {
    Ok(units::time_limit(text)?.filter(|&limit| limit > 0).unwrap_or(UNLIMITED_RUN))
}

fn parse_time(text: &str, by: &Submitter) -> Parsed<Time> {
    const DAY: Seconds = 86_400;
    let on = |day, clock: &str| by.zone.parse(&format!("{}T{clock}", by.zone.format_as(by.now + day, "%F")));
    let next = |clock: &str| on(0, clock).filter(|&time| time >= by.now).or_else(|| on(DAY, clock));
    let time = match text.to_ascii_lowercase().as_str() {
        "today" => on(0, "00:00"),
        "tomorrow" | "midnight" => on(DAY, "00:00"),
        "noon" => next("12:00"),
        _ if text.find(':') == Some(1) => next(&format!("0{text}")),
        _ => next(text).or_else(|| by.zone.parse_from(by.now, text)),
    };
    let forms = "16:00, now+1hour, tomorrow or 2026-01-31T16:00";
    time.ok_or_else(|| format!("{} is not a time such as {forms}", quoted(text)))
}

/// Iterates over the ids in use, of jobs and of their components.
pub fn job_numbers(cluster: &Cluster) -> impl Iterator<Item = u32> {
    cluster.jobs.iter().flat_map(|job| job.components.iter().map(|one| one.number).chain([job.id.number]))
}

fn dependency(text: &str, cluster: &Cluster) -> Parsed<Dependency> {
    use DependsOn::*;
    let dependency = units::dependency(text)?;
    let listed: roaring::RoaringBitmap = job_numbers(cluster).collect();
    for condition in &dependency.conditions {
        if let Start(job, _) | End(job) | Success(job) | Failure(job) | Impossible(job) = condition
            && !listed.contains(job.number)
        {
            return Err(format!("there is no job {job}"));
        }
    }
    Ok(dependency)
}
