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
            let holder = renewal.holder.escape_debug();
            warn!("{holder} no longer renews the lease: it hangs, is cut off, or its iterations fail");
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

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;
    use crate::store::Preemption;

    /// An instance that holds these files' locks, and renews the lease only when the test does.
    fn held(names: &[&str]) -> (tempfile::TempDir, Store, Vec<File>) {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::at(directory.path(), None);
        let preemption = Preemption { grace_from: Some(1000), ..Preemption::default() };
        store.change(|state| state.enforcer.preemptions.push(preemption)).unwrap();
        let locks = Vec::from_iter(names.iter().map(|name| File::create(store.path().join(name)).unwrap()));
        locks.iter().for_each(|file| file.lock().unwrap());
        renew(&store, 1000);
        (directory, store, locks)
    }

    fn renew(store: &Store, time: Time) {
        fs::write(store.path().join("lease"), format!("0 process 1 on ctl1\n{time} 0\n")).unwrap();
    }

    fn looks_to_take_over(
        standby: &mut Standby,
        store: &Store,
        answers: impl Fn(u32) -> bool,
    ) -> Option<u32> {
        (0..300).find(|&look| standby.look(store, 1000, || answers(look)).unwrap().is_some())
    }

    #[test]
    fn a_silent_holder_is_replaced_with_all_its_locks_unless_it_is_an_old_version() {
        for (locks, expected) in [
            (&[][..], Some(0)),
            (&["run.lock", "lease", "turn.lock", "update.lock"], Some(SILENT_LOOKS)),
            (&["run.lock"], None),
        ] {
            let (_directory, store, _locks) = held(locks);
            assert_eq!(looks_to_take_over(&mut Standby::default(), &store, |_| true), expected);
            store.lock_cluster().and_then(|_| store.change(|_| ())).unwrap();
        }
    }

    #[test]
    fn a_holder_gets_time_to_recover_from_an_outage_of_the_controller() {
        let (_directory, store, _locks) = held(&["run.lock", "lease"]);
        let looks = looks_to_take_over(&mut Standby::default(), &store, |look| look >= 100);
        assert_eq!(looks, Some(100 + LOOKS_AFTER_OUTAGE + SILENT_LOOKS));
    }

    #[test]
    fn another_clock_neither_causes_a_takeover_nor_shortens_a_grace() {
        for (lead, grace_from) in [(-500, 1000), (1, 1000), (500, 1500)] {
            let ((_directory, store, locks), mut standby) =
                (held(&["run.lock", "lease"]), Standby::default());
            for time in 1001..1100 {
                renew(&store, time);
                assert!(standby.look(&store, time + lead, || true).unwrap().is_none());
            }
            locks.iter().for_each(|file| file.unlock().unwrap());
            assert_eq!(looks_to_take_over(&mut standby, &store, |_| true), Some(0));
            assert_eq!(store.state().unwrap().enforcer.preemptions[0].grace_from, Some(grace_from));
        }
    }
}
