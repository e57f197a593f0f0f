//! The checks of `hetplan status --check`.

use crate::enforce::footprint::ReservationName;
use crate::enforce::reconcile::reservations::is_current;
use crate::explain::words::kind_of_job;
use crate::model::{Seconds, Time};
use crate::store::{Heartbeat, StoredState};

/// A pass may be late by three intervals and this, which is the timeout of one command.
const SLOW_PASS: Seconds = 60;

/// Says why the loop is not doing its work, or `None` if it is. `is_running` is `None` when unknown.
pub fn stale_loop(heartbeat: Option<&Heartbeat>, is_running: Option<bool>, now: Time) -> Option<String> {
    let Some(heartbeat) = heartbeat.filter(|_| is_running != Some(false)) else {
        return Some("the loop is stale: `hetplan run` is not running".to_owned());
    };
    let error = heartbeat.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
    match heartbeat.last_success.map(|time| now.saturating_sub(time)) {
        Some(age) if age <= heartbeat.interval_s.saturating_mul(3).saturating_add(SLOW_PASS) => None,
        Some(age) => Some(format!("the loop is stale: no iteration has succeeded for {age} s{error}")),
        None => Some(format!("the loop is stale: no iteration has succeeded yet{error}")),
    }
}

pub fn overdue_commitments(state: &StoredState, now: Time) -> impl Iterator<Item = String> {
    let overdue = state.ledger.commitments.iter().filter(move |commitment| commitment.deadline < now);
    overdue.map(move |it| {
        format!(
            "the commitment of {} {} is overdue by {} s",
            kind_of_job(it.components.len() == 1),
            it.job,
            now - it.deadline
        )
    })
}

/// Those of `reservations` that are ours and serve no commitment.
pub fn orphans<'a>(state: &'a StoredState, reservations: &'a [String]) -> impl Iterator<Item = &'a String> {
    let serves =
        |name: &ReservationName| state.ledger.commitment(name.job).is_some() && is_current(state, name);
    reservations.iter().filter(move |text| ReservationName::parse(text).is_some_and(|name| !serves(&name)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Commitment;
    use crate::store::ReservationSet;

    #[test]
    fn a_loop_is_stale_when_it_is_gone_silent_or_failing() {
        let heartbeat = Heartbeat { time: 1000, last_success: Some(1000), interval_s: 5, error: None };
        assert_eq!(stale_loop(Some(&heartbeat), None, 1075), None);
        assert!(stale_loop(Some(&heartbeat), Some(false), 1001).unwrap().contains("not running"));
        assert!(stale_loop(None, None, 1001).unwrap().contains("not running"));
        let failing = Heartbeat { time: 1076, error: Some("no answer".into()), ..heartbeat };
        assert!(stale_loop(Some(&failing), Some(true), 1076).unwrap().ends_with("for 76 s: no answer"));
    }

    #[test]
    fn only_our_unneeded_reservations_are_orphans() {
        let mut state = StoredState::default();
        state.ledger.commitments.push(Commitment { job: 7.into(), deadline: 100, ..Commitment::default() });
        let set = ReservationSet { job: 7.into(), generation: 2, ..ReservationSet::default() };
        state.enforcer.reservation_sets.push(set);
        let names =
            ["hetplan-7-2-fence", "hetplan-7-1-fence", "hetplan-8-2-pin0", "maintenance"].map(String::from);
        assert!(orphans(&state, &names).eq(&names[1..3]));
        assert_eq!([100, 101].map(|now| overdue_commitments(&state, now).count()), [0, 1]);
    }
}
