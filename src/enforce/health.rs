//! What `status --check` judges.

use super::footprint::Name;
use super::hold::is_held;
use crate::model::{Seconds, Time};
use crate::store::{Pulse, Stored};

/// On top of three intervals: one command may take this long.
const SLOW_TURN: Seconds = 60;

/// Why the loop is not doing its work, if it is not. `is_running` is `None` where that is unknown.
pub fn stale_loop(pulse: Option<&Pulse>, is_running: Option<bool>, now: Time) -> Option<String> {
    let Some(pulse) = pulse.filter(|_| is_running != Some(false)) else {
        return Some("the loop is stale: `hetplan run` is not running".to_owned());
    };
    let trouble = pulse.trouble.as_ref().map(|trouble| format!(": {trouble}")).unwrap_or_default();
    match pulse.last_success.map(|time| now.saturating_sub(time)) {
        Some(age) if age <= pulse.interval_s.saturating_mul(3).saturating_add(SLOW_TURN) => None,
        Some(age) => Some(format!("the loop is stale: no turn has gone through for {age} s{trouble}")),
        None => Some(format!("the loop is stale: no turn has gone through yet{trouble}")),
    }
}

pub fn overdue_commitments(stored: &Stored, now: Time) -> impl Iterator<Item = String> {
    let overdue = stored.ledger.commitments.iter().filter(move |commitment| commitment.deadline < now);
    overdue
        .map(move |it| format!("the commitment of hetjob {} is overdue by {} s", it.job, now - it.deadline))
}

/// Those of `reservations` that are ours and serve no commitment.
pub fn orphans<'a>(stored: &'a Stored, reservations: &'a [String]) -> impl Iterator<Item = &'a String> {
    let serves = |name: &Name| stored.ledger.commitment(name.job).is_some() && is_held(stored, name);
    reservations.iter().filter(move |text| Name::parse(text).is_some_and(|name| !serves(&name)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Commitment;
    use crate::store::Hold;

    #[test]
    fn a_loop_is_stale_when_it_is_gone_silent_or_failing() {
        let pulse = Pulse { time: 1000, last_success: Some(1000), interval_s: 5, trouble: None };
        assert_eq!(stale_loop(Some(&pulse), None, 1075), None);
        assert!(stale_loop(Some(&pulse), Some(false), 1001).unwrap().contains("not running"));
        assert!(stale_loop(None, None, 1001).unwrap().contains("not running"));
        let failing = Pulse { time: 1076, trouble: Some("no answer".into()), ..pulse };
        assert!(stale_loop(Some(&failing), Some(true), 1076).unwrap().ends_with("for 76 s: no answer"));
    }

    #[test]
    fn only_our_unneeded_reservations_are_orphans() {
        let mut stored = Stored::default();
        stored.ledger.commitments.push(Commitment { job: 7.into(), deadline: 100, ..Commitment::default() });
        stored.enforcer.holds.push(Hold { job: 7.into(), stamp: 2, ..Hold::default() });
        let names =
            ["hetplan-7-2-fence", "hetplan-7-1-fence", "hetplan-8-2-pin0", "maintenance"].map(String::from);
        assert!(orphans(&stored, &names).eq(&names[1..3]));
        assert_eq!([100, 101].map(|now| overdue_commitments(&stored, now).count()), [0, 1]);
    }
}
