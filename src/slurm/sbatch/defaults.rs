//! Guesses a new job's account, QOS and priority, which a snapshot does not show.

use super::options::OptionSet;
use crate::model::{Cluster, Component, JobState};
use crate::problem::Result;
use crate::slurm::units::{Parsed, quoted};

/// The highest priority that Slurm gives.
const TOP: u32 = u32::MAX - 1;
/// What `--nice` means without a value.
const PLAIN_NICE: i64 = 100;

/// The values that Slurm would look up when the job is submitted.
pub struct SubmitDefaults {
    pub account: String,
    pub qos: String,
    pub priority: u32,
    pub guesses: Vec<Guess>,
}

/// A value that had to be guessed, in words for the user.
pub struct Guess {
    /// What was guessed, such as "account physics".
    pub value: String,
    /// Why it was chosen, such as "that of the user's newest job".
    pub basis: String,
}

pub fn guess_defaults(
    options: &OptionSet,
    user: &str,
    partitions: &[String],
    cluster: &Cluster,
) -> Result<SubmitDefaults> {
    let mut guesses = Vec::new();
    let mut given_or = |name, label, guess: Option<(String, &str)>| match (options.first_listed(name), guess)
    {
        (Some(given), _) => given.to_lowercase(),
        (None, Some((guess, basis))) => {
            guesses.push(Guess { value: format!("{label} {guess}"), basis: basis.to_owned() });
            guess
        }
        (None, None) => String::new(),
    };
    let account = given_or("account", "account", guess_account(user, cluster));
    let qos = given_or("qos", "QOS", Some(guess_qos(user, &account, cluster)));
    let priority = match options.read("priority", priority)? {
        Some(priority) => priority,
        None => {
            let (base, basis) = guess_priority(&qos, partitions, cluster);
            let nice = options.read("nice", nice)?.unwrap_or(0);
            let less = if nice == 0 { "" } else { ", less --nice" };
            let priority = (i64::from(base) - nice).clamp(1, TOP.into()) as u32;
            guesses.push(Guess { value: format!("priority {priority}"), basis: format!("{basis}{less}") });
            priority
        }
    };
    Ok(SubmitDefaults { account, qos, priority, guesses })
}

fn guess_account(user: &str, cluster: &Cluster) -> Option<(String, &'static str)> {
    let own = cluster.jobs.iter().filter(|job| job.user == user && !job.leader().account.is_empty());
    let newest = own.max_by_key(|job| (job.submit_time, job.id));
    let first = || cluster.associations.iter().find(|association| association.user.as_deref() == Some(user));
    newest
        .map(|job| (job.leader().account.clone(), "that of the user's newest job"))
        .or_else(|| first().map(|association| (association.account.clone(), "the user's first")))
}

fn guess_qos(user: &str, account: &str, cluster: &Cluster) -> (String, &'static str) {
    let mut associations = cluster.associations.iter();
    let own = associations.find(|one| one.user.as_deref() == Some(user) && one.account == account);
    match own.map_or(&[][..], |association| &association.qos) {
        open @ [first, ..] if open.iter().all(|qos| qos != "normal") => (first.clone(), "the user's first"),
        _ => ("normal".to_owned(), "Slurm's usual default"),
    }
}

/// A new job has no age, so it gets the lowest priority among the jobs that are most like it.
fn guess_priority(qos: &str, partitions: &[String], cluster: &Cluster) -> (u32, &'static str) {
    type Similarity<'a> = &'a dyn Fn(&Component) -> bool;
    let weighs_qos = cluster.settings.priority.are_given && cluster.settings.priority.qos > 0;
    let own = cluster.priority_from_qos(qos);
    let as_if_in_qos = |other: &Component| {
        let gain = if weighs_qos { own - cluster.priority_from_qos(&other.qos) } else { 0.0 };
        (f64::from(other.priority) + gain).round() as u32
    };
    let lowest = |alike: Similarity| {
        let components = cluster.jobs.iter().flat_map(|job| &job.components);
        components.filter(|other| other.priority > 0 && alike(other)).map(as_if_in_qos).min()
    };
    let waits = |other: &Component| other.state == JobState::Pending;
    let shares = |other: &Component| other.partitions.iter().any(|name| partitions.contains(name));
    let bases: [(Similarity, _); 4] = [
        (
            &|other| waits(other) && other.qos == qos && shares(other),
            "the lowest pending in its QOS and partition",
        ),
        (&|other| waits(other) && other.qos == qos, "the lowest pending in its QOS"),
        (&|other| other.qos == qos, "the lowest in its QOS"),
        (&waits, if weighs_qos { "the lowest pending, weighed for its QOS" } else { "the lowest pending" }),
    ];
    let found = bases.into_iter().find_map(|(alike, basis)| Some((lowest(alike)?, basis)));
    found.unwrap_or((1, "there is no job to compare it with"))
}

fn priority(text: &str) -> Parsed<u32> {
    match text.eq_ignore_ascii_case("TOP") {
        true => Ok(TOP),
        false => text.parse().map_err(|_| format!("{} is neither a whole number nor TOP", quoted(text))),
    }
}

fn nice(text: &str) -> Parsed<i64> {
    let number = if text.is_empty() { Ok(PLAIN_NICE) } else { text.parse::<i32>().map(i64::from) };
    number.map_err(|_| format!("{} is not a whole number", quoted(text)))
}
