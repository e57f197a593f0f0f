//! Sums up many plays of one moment.

use super::history::{History, Traits};
use super::moment::{Moment, TaskState};
use super::play::play;
use super::site::Site;
use crate::model::{NEVER, Time};

/// How hard to try: the plays stop at `most`, or once they have done `work`.
#[derive(Clone, Copy)]
pub struct Effort {
    pub fewest: usize,
    pub most: usize,
    pub work: u64,
}

/// What the plays and the recent past say about one job, before any correction.
#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    /// When it becomes eligible, in the median play.
    pub eligible: Time,
    /// The start that a tenth, half and nine tenths of the plays reach.
    pub starts: [Time; 3],
    pub traits: Traits,
    /// How long like jobs have waited of late, in seconds.
    pub recent_wait: f64,
}

/// A forecast for each task that is wanted and starts in most plays, and the work that they took.
pub fn forecast(site: &Site, moment: &Moment, effort: Effort, seed: u64) -> (Vec<Option<Forecast>>, u64) {
    let (mut plays, mut work) = (Vec::new(), 0);
    // With nothing to draw from, all plays are the same.
    let effort = if site.history.span.is_some() { effort } else { Effort { fewest: 1, most: 1, ..effort } };
    while plays.len() < effort.fewest || (plays.len() < effort.most && work < effort.work) {
        let played = play(site, moment, plays.len(), seed);
        work += played.work;
        plays.push(played.times);
    }
    let of_task = |at: usize| {
        let task = &moment.tasks[at];
        matches!(task.state, TaskState::Waiting { wanted: true, .. }).then_some(())?;
        let (mut eligible, mut starts): (Vec<_>, Vec<_>) = plays.iter().map(|times| times[at]).unzip();
        eligible.sort_unstable();
        starts.sort_unstable();
        starts.truncate(starts.partition_point(|&start| start < NEVER));
        (2 * starts.len() > plays.len()).then(|| Forecast {
            eligible: quantile(&eligible, 0.5),
            starts: [0.1, 0.5, 0.9].map(|share| quantile(&starts, share)),
            traits: task.traits,
            recent_wait: recent_wait(site.history, &task.traits, moment.now),
        })
    };
    ((0..moment.tasks.len()).map(of_task).collect(), work)
}

/// The value below which a further draw falls with the chance `share`.
fn quantile(ascending: &[Time], share: f64) -> Time {
    let place = (share * (ascending.len() + 1) as f64 - 1.0).clamp(0.0, (ascending.len() - 1) as f64);
    let (below, above) = (ascending[place.floor() as usize], ascending[place.ceil() as usize]);
    below + ((above - below) as f64 * place.fract()) as Time
}

/// A geometric mean over the latest jobs that had to wait, in which like jobs and the owner's weigh most.
fn recent_wait(history: &History, job: &Traits, now: Time) -> f64 {
    let others = history.started(now).take(100).map(|other| (other, 0.2));
    let own = history.started_by(job.user, now).take(20).map(|other| (other, 1.0));
    let (mut sum, mut weights) = (0.0, 0.0);
    for (other, weight) in own.chain(others).filter(|(other, _)| other.start - other.arrival > 60) {
        let weight = weight * job.likeness(&other.traits).sqrt();
        sum += weight * ((other.start - other.arrival) as f32).ln();
        weights += weight;
    }
    if weights > 0.0 { (sum / weights).exp().into() } else { 0.0 }
}
