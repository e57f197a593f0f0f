//! Waits for the next pass.

use std::time::{Duration, SystemTime};

use crate::model::Time;

/// Sleeps until `time`, or until `is_woken`. A clock that steps back does not prolong it.
pub fn sleep_until(time: Time, is_woken: impl Fn() -> bool) {
    const NAP: Duration = Duration::from_millis(100);
    let wake = SystemTime::UNIX_EPOCH + Duration::from_secs(time.max(0).unsigned_abs());
    let left = || wake.duration_since(SystemTime::now()).unwrap_or_default();
    for _ in 0..=left().div_duration_f32(NAP) as u32 {
        if !is_woken() {
            std::thread::sleep(left().min(NAP));
        }
    }
}
