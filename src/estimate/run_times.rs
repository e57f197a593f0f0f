//! How long a job is likely to run, going by its owner's recent like jobs.

use super::history::{History, PastJob, Traits};
use crate::model::{Cluster, Job, Seconds, Time, UNLIMITED_RUN};

pub const QUANTILES: usize = 32;
/// How many of the owner's latest jobs are looked at.
const OWN_JOBS: usize = 64;
/// The weight of the owner's job is halved once so many like jobs have come after it.
const HALF_WEIGHT_AFTER: f32 = 3.0;
/// How many jobs of the whole site are looked at, and how many lie between two of them.
const SITE_JOBS: usize = 48;
const SITE_STRIDE: usize = 13;
/// The weight of the site's jobs together. The owner's latest job has 1, if it is just alike.
const SITE_WEIGHT: f32 = 0.3;
/// The weight of running to the time limit, which is all that is left where no job has run so long.
const LIMIT_WEIGHT: f32 = 0.01;

/// Equally likely run times, ascending.
pub type RunTimes = [Seconds; QUANTILES];

/// What another job says about a run time.
struct Observation {
    run: Seconds,
    weight: f32,
    /// It still runs, so `run` is only a lower bound.
    is_open: bool,
}

/// The run times of a job that has run for `elapsed`, from what was known at `now`.
pub fn run_times(history: &History, job: &Traits, elapsed: Seconds, now: Time) -> RunTimes {
    let mut seen = Vec::with_capacity(OWN_JOBS + SITE_JOBS + 1);
    let site = history.started(now).step_by(SITE_STRIDE).take(SITE_JOBS).filter(|other| other.end <= now);
    seen.extend(site.map(|other| observe(job, other, now, 1.0)));
    let sum: f32 = seen.iter().map(|it| it.weight).sum();
    seen.iter_mut().for_each(|it| it.weight *= SITE_WEIGHT / sum);
    let mut later = 0.0;
    for other in history.started_by(job.user, now).take(OWN_JOBS) {
        let observation = observe(job, other, now, HALF_WEIGHT_AFTER / (HALF_WEIGHT_AFTER + later));
        later += job.likeness(&other.traits).sqrt();
        seen.push(observation);
    }
    // Of n + 1 jobs, each is as likely as any other to be the longest.
    let unseen = seen.iter().map(|it| it.weight).sum::<f32>() / history.ended.max(1) as f32;
    seen.retain(|it| it.run > elapsed);
    seen.sort_unstable_by_key(|it| (it.run, !it.is_open));
    seen.push(Observation {
        run: job.limit.max(elapsed + 1),
        weight: LIMIT_WEIGHT.max(unseen),
        is_open: false,
    });
    quantiles(&seen)
}

fn observe(job: &Traits, other: &PastJob, now: Time, weight: f32) -> Observation {
    let (run, limit) = (other.end.min(now) - other.start, other.traits.limit);
    // Under another limit, it would have used the same share.
    let is_comparable = job.limit != limit && job.limit.max(limit) < UNLIMITED_RUN;
    let run = if is_comparable { run.min(limit) * job.limit / limit } else { run };
    let weight = weight * job.likeness(&other.traits);
    Observation { run: run.clamp(1, job.limit), weight, is_open: other.end > now }
}

/// Kaplan and Meier's estimate: a job that still runs hands its weight on to the longer ones.
fn quantiles(ascending: &[Observation]) -> RunTimes {
    let mut times = [ascending.last().map_or(1, |last| last.run); QUANTILES];
    let mut at_risk: f64 = ascending.iter().map(|it| f64::from(it.weight)).sum();
    let (mut surviving, mut filled) = (1.0, 0);
    for Observation { run, weight, is_open } in ascending {
        if !is_open {
            surviving *= 1.0 - f64::from(*weight) / at_risk;
        }
        at_risk -= f64::from(*weight);
        while filled < QUANTILES && (filled as f64 + 0.5) / QUANTILES as f64 <= 1.0 - surviving {
            times[filled] = *run;
            filled += 1;
        }
    }
    times
}

/// A time limit far above what the owner's like jobs have needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct AmpleLimit {
    #[serde(rename = "limit_s")]
    pub limit: Seconds,
    pub like_jobs: usize,
    /// The longest run among them.
    #[serde(rename = "longest_s")]
    pub longest: Seconds,
    /// A limit that leaves a good margin above that.
    #[serde(rename = "enough_s")]
    pub enough: Seconds,
    /// The planned start with that limit, if it is earlier.
    pub start: Option<Time>,
}

/// Goes by the owner's latest jobs with the same limit and about the same size.
pub fn ample_limit(history: &History, cluster: &Cluster, job: &Job, now: Time) -> Option<AmpleLimit> {
    const FEWEST: usize = 5;
    const MOST: usize = 50;
    const STEP: Seconds = 15 * 60;
    let Traits { user, limit, cpus } = history.traits_of(cluster, job);
    let is_alike = |other: &&PastJob| {
        other.traits.limit == limit && other.traits.cpus.max(cpus) <= 2 * other.traits.cpus.min(cpus)
    };
    let alike: Vec<_> = history.started_by(user, now).filter(is_alike).take(MOST).collect();
    let longest = alike.iter().map(|other| other.end.min(now) - other.start).max()?;
    let like_jobs = alike.iter().filter(|other| other.end <= now).count();
    let enough = (longest * 3 / 2 / STEP + 1) * STEP;
    // Jobs that all ended within a minute have most likely failed, and say nothing of the need.
    (like_jobs >= FEWEST && longest > 60 && 2 * enough <= limit).then_some(AmpleLimit {
        limit,
        like_jobs,
        longest,
        enough,
        start: None,
    })
}
