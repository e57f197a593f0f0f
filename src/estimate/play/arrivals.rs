//! The jobs that will arrive: those of some days ago come again, at the same time of day.

use crate::estimate::history::{DAY, History};
use crate::model::{Seconds, Time};

/// How many days back each play goes. Whole weeks keep the day of the week, and the latest days have
/// today's users.
const DAYS_BACK: [i64; 12] = [7, 1, 14, 2, 21, 3, 7, 4, 28, 5, 14, 6];

/// An endless stream of past jobs.
pub struct Arrivals<'a> {
    history: &'a History,
    /// The jobs that come again and again.
    jobs: std::ops::Range<usize>,
    period: Seconds,
    next: usize,
    shift: Seconds,
}

impl<'a> Arrivals<'a> {
    pub fn new(history: &'a History, now: Time, play: usize) -> Self {
        let [first, last] = history.span.unwrap_or([now; 2]);
        // A dump that ends days ago is moved up to the present.
        let gap = (now - last).max(0) / DAY * DAY;
        let days = (now - gap - first) / DAY;
        let period = ((DAYS_BACK[play % DAYS_BACK.len()] - 1) % days.max(1) + 1) * DAY;
        let from = if history.span.is_some() { now - gap - period } else { now };
        let jobs = history.arrived_before(from)..history.arrived_before(now - gap);
        Self { history, next: jobs.start, jobs, period, shift: gap + period }
    }

    /// When the next job arrives, and its place in the history.
    pub fn peek(&self) -> Option<(Time, usize)> {
        self.jobs.contains(&self.next).then(|| (self.history.jobs[self.next].arrival + self.shift, self.next))
    }

    pub fn advance(&mut self) {
        self.next += 1;
        if self.next == self.jobs.end {
            (self.next, self.shift) = (self.jobs.start, self.shift + self.period);
        }
    }
}
