//! Reads `SchedulerParameters` into `BackfillParams`, with Slurm's ranges.

use super::diagnostics::Diagnostics;
use super::options::OptionList;
use crate::model::{BackfillParams, HetjobPriority};
use crate::slurm::units::quoted;

pub const STICKY_TIMEOUT: &str = "bf_hetjob_sticky_preempt_timeout";
const STICKY_RETRY_DELAY: &str = "bf_hetjob_sticky_retry_delay";
/// The most that Slurm's `int` holds.
pub const INT_MAX: i64 = i32::MAX as i64;

pub fn read_backfill(options: &OptionList, diagnostics: &mut Diagnostics) -> BackfillParams {
    let default = BackfillParams::default();
    let hetjob_prio = hetjob_priority(options, diagnostics);
    let sticky_timeout = options.seconds(STICKY_TIMEOUT, default.sticky_timeout, diagnostics);
    let sticky_retry_delay = options.seconds(STICKY_RETRY_DELAY, default.sticky_retry_delay, diagnostics);
    let enabled = options.find("bf_interval").is_none_or(|found| found.value != "-1");
    let mut number = |name, range| options.number(name, range, diagnostics);
    let interval = enabled.then(|| number("bf_interval", 1..=10_800)).flatten().unwrap_or(default.interval);
    let count = |number: Option<i64>| number.map(|number| number as u32);
    let cap = |number| count(number).filter(|&cap| cap > 0);
    let max_job_assoc = cap(number("bf_max_job_assoc", 0..=INT_MAX));
    BackfillParams {
        enabled,
        interval,
        main_interval: number("sched_interval", -1..=INT_MAX)
            .filter(|&period| period >= 0)
            .unwrap_or(default.main_interval),
        max_time: number("bf_max_time", 1..=3600).unwrap_or(interval),
        window: number("bf_window", 1..=BackfillParams::LONGEST_WINDOW / 60)
            .map_or(default.window, |minutes| minutes * 60),
        resolution: number("bf_resolution", 1..=3600).unwrap_or(default.resolution),
        max_job_test: count(number("bf_max_job_test", 1..=1_000_000)).unwrap_or(default.max_job_test),
        max_job_start: cap(number("bf_max_job_start", 0..=10_000)),
        max_job_part: cap(number("bf_max_job_part", 0..=INT_MAX)),
        max_job_user: cap(number("bf_max_job_user", 0..=INT_MAX)).filter(|_| max_job_assoc.is_none()),
        max_job_user_part: cap(number("bf_max_job_user_part", 0..=INT_MAX)),
        max_job_assoc,
        max_job_array_resv: count(number("bf_max_job_array_resv", 0..=1000))
            .unwrap_or(default.max_job_array_resv),
        job_part_count_reserve: cap(number("bf_job_part_count_reserve", 0..=100_000)),
        min_age_reserve: number("bf_min_age_reserve", 0..=2_592_000).unwrap_or(0),
        min_prio_reserve: count(number("bf_min_prio_reserve", 0..=u32::MAX.into())).unwrap_or(0),
        max_switch_wait: number("max_switch_wait", 0..=INT_MAX).unwrap_or(default.max_switch_wait),
        busy_nodes: options.flag("bf_busy_nodes"),
        time_min_as_soft_limit: options.flag("time_min_as_soft_limit"),
        hetjob_prio,
        sticky_timeout,
        sticky_retry_delay,
    }
}

fn hetjob_priority(options: &OptionList, diagnostics: &mut Diagnostics) -> Option<HetjobPriority> {
    let chosen = options.find("bf_hetjob_prio").and_then(|found| match &*found.value.to_ascii_lowercase() {
        "min" => Some(HetjobPriority::Min),
        "avg" => Some(HetjobPriority::Average),
        "max" => Some(HetjobPriority::Max),
        _ => {
            let cause = format!("bf_hetjob_prio cannot be {}, so it is ignored", quoted(found.value));
            diagnostics.report(found.warning(cause).hint("write min, avg or max"));
            None
        }
    });
    chosen.or(options.flag("bf_hetjob_immediate").then_some(HetjobPriority::Min))
}
