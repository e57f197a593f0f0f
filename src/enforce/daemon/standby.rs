//! Decides when a standby takes over from the instance that holds the lease.

use std::time::Duration;

use tracing::{info, warn};

use crate::model::{Seconds, Time};
use crate::problem::Result;
use crate::store::{Lease, Renewal, Store};

pub const LOOK_PERIOD: Duration = Duration::from_millis(500);
/// How many looks must find the lease unchanged: 10 s. Looks are counted rather than seconds, so that neither
/// a clock nor a file server that stalls both instances can cause a takeover.
const SILENT_LOOKS: u32 = 20;
/// How many more are needed after an outage of the controller, to let the holder try again: 30 s.
const LOOKS_AFTER_OUTAGE: u32 = 60;
/// A difference between the clocks that a renewal's age and the rounding can explain.
const CLOCK_NOISE: Seconds = 2;

/// What a standby has seen of the lease.
#[derive(Default)]
pub struct Standby {
    last: Option<Renewal>,
    looks_left: u32,
    after_outage: bool,
    /// How far our clock is ahead of the holder's.
    clock_lead: Seconds,
}

impl Standby {
    /// Looks once, and returns the lease if its holder has ended or is silent. Until then it writes nothing.
    pub fn look(
        &mut self,
        store: &Store,
        now: Time,
        controller_answers: impl FnOnce() -> bool,
    ) -> Result<Option<Lease>> {
        let lease = match store.is_running() {
            Some(true) if !self.is_silent(store, now, controller_answers) => None,
            Some(true) => store.break_lease()?,
            _ => store.take_lease()?,
        };
        if let Some(lease) = lease.as_ref().filter(|_| self.clock_lead > CLOCK_NOISE) {
            // The stored times are by the holder's clock, and no grace may end early.
            lease.store.change(|state| {
                let graces = state.enforcer.preemptions.iter_mut().filter_map(|it| it.grace_from.as_mut());
                graces.for_each(|from| *from = from.saturating_add(self.clock_lead));
            })?;
        }
        Ok(lease)
    }

    fn is_silent(&mut self, store: &Store, now: Time, controller_answers: impl FnOnce() -> bool) -> bool {
        let seen = store.renewal();
        let Some(renewal) = seen.as_ref().filter(|_| seen == self.last) else {
            self.note_renewal(seen, now);
            return false;
        };
        self.looks_left = self.looks_left.saturating_sub(1);
        if self.looks_left > 0 {
            return false;
        }
        let answers = controller_answers();
        if std::mem::replace(&mut self.after_outage, !answers) || !answers {
            self.looks_left = SILENT_LOOKS + if answers { LOOKS_AFTER_OUTAGE } else { 0 };
            return false;
        }
        let is_silent = store.renewal() == seen;
        if is_silent {
            warn!("{} holds the lock, but no longer renews the lease", renewal.holder.escape_debug());
        }
        is_silent
    }

    fn note_renewal(&mut self, seen: Option<Renewal>, now: Time) {
        match (&self.last, &seen) {
            (Some(last), Some(seen)) if last.holder == seen.holder => {
                let lead = now - seen.time;
                if lead.abs() > CLOCK_NOISE && self.clock_lead.abs() <= CLOCK_NOISE {
                    let side = if lead > 0 { "ahead of" } else { "behind" };
                    warn!("this host's clock is {} s {side} that of the active instance", lead.abs());
                }
                self.clock_lead = lead;
            }
            (_, Some(seen)) => {
                info!("the active instance is {}", seen.holder.escape_debug());
                self.clock_lead = 0;
            }
            (_, None) => {}
        }
        (self.last, self.looks_left, self.after_outage) = (seen, SILENT_LOOKS, false);
    }
}
