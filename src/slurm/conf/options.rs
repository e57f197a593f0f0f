//! The lists of options in `SchedulerParameters` and `PreemptParameters`.
//!
//! Slurm never splits such a list. It looks for each name anywhere in the text, takes the first
//! place, and reads the digits that follow. So does this, and warns where that would surprise.

use std::ops::RangeInclusive;

use super::diagnostics::Diagnostics;
use super::keys::KeyTable;
use super::line::Pair;
use super::pair_set::boolean;
use crate::problem::Problem;
use crate::slurm::key_value;
use crate::slurm::units::{is_listed, quoted};

/// `SchedulerParameters` or `PreemptParameters`, with the values that override it.
pub struct OptionList<'a> {
    /// Earlier layers override later ones. Each is a whole list, or one option given as a key.
    layers: Vec<&'a Pair>,
    list: &'static str,
    keys: &'static KeyTable,
}

/// The text of an option's value, and the pair that contains it.
pub struct OptionValue<'a> {
    pair: &'a Pair,
    pub value: &'a str,
}

impl OptionValue<'_> {
    pub fn warning(&self, cause: impl Into<String>) -> Problem {
        self.pair.warning(self.value, cause)
    }
}

impl<'a> OptionList<'a> {
    /// Earlier `pairs` override later ones. Those that belong to another list are left out.
    pub fn new(list: &'static str, keys: &'static KeyTable, pairs: impl Iterator<Item = &'a Pair>) -> Self {
        Self { layers: pairs.filter(|pair| pair.is(list) || keys.has(pair.key())).collect(), list, keys }
    }

    /// Returns what follows the first `text` in a list, up to the next comma.
    fn after(&self, pair: &'a Pair, text: &str) -> Option<&'a str> {
        let list = pair.is(self.list).then(|| pair.value())?;
        let start = list.to_ascii_lowercase().find(text)? + text.len();
        list[start..].split(',').next()
    }

    pub fn find(&self, name: &str) -> Option<OptionValue<'a>> {
        debug_assert!(self.keys.honours(name), "{name} must be listed, and so documented");
        self.layers.iter().find_map(|&pair| {
            let value = if pair.is(name) { pair.value() } else { self.after(pair, &format!("{name}="))? };
            Some(OptionValue { pair, value })
        })
    }

    /// A flag that was given as a key of its own can be turned off; one in a list cannot.
    pub fn flag(&self, name: &str) -> bool {
        debug_assert!(self.keys.honours(name), "{name} must be listed, and so documented");
        let state = |pair: &&'a Pair| match pair.is(name) {
            true => Some(boolean(pair.value()).unwrap_or(true)),
            false => self.after(pair, name).map(|_| true),
        };
        self.layers.iter().find_map(state).unwrap_or(false)
    }

    /// Returns `None` if the option is absent or out of range, so that the default applies.
    pub fn number(
        &self,
        name: &str,
        range: RangeInclusive<i64>,
        diagnostics: &mut Diagnostics,
    ) -> Option<i64> {
        let found = self.find(name)?;
        let text = found.value.trim();
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        let tail = digits.trim_start_matches(|next: char| next.is_ascii_digit());
        let too_long = if digits.len() > tail.len() { i64::MAX } else { 0 };
        let number = text[..text.len() - tail.len()].parse().unwrap_or(too_long);
        let unit = unit_of(name);
        let hint = format!("write a plain number{unit} from {} to {}", range.start(), range.end());
        if !range.contains(&number) {
            let cause = format!("{name} cannot be {}, so its default is used", quoted(text));
            diagnostics.report(found.warning(cause).hint(hint));
            return None;
        }
        if !tail.is_empty() || digits.is_empty() {
            let cause = format!("{name} is {}, which Slurm reads as {number}", quoted(text));
            diagnostics.report(found.warning(cause).hint(hint));
        }
        Some(number)
    }

    /// Reads one of hetplan's own durations. Unlike Slurm, it does not read `10m` as 10, but uses the
    /// default.
    pub fn seconds(&self, name: &str, default: i64, diagnostics: &mut Diagnostics) -> i64 {
        let Some(found) = self.find(name) else { return default };
        found.value.trim().parse::<u32>().map(i64::from).unwrap_or_else(|_| {
            let cause =
                format!("{name} cannot be {}, so its default of {default} s is used", quoted(found.value));
            diagnostics.report(found.warning(cause).hint("write a plain number of seconds, 0 or more"));
            default
        })
    }

    /// Warns of the items that do not mean what they seem to.
    pub fn lint(&self, diagnostics: &mut Diagnostics) {
        for &pair in &self.layers {
            if !pair.is(self.list) {
                if is_flag(pair.key()) && boolean(pair.value()).is_err() {
                    let cause = format!("{} is a flag, and is taken to be on", pair.key());
                    diagnostics.report(pair.warning(pair.value(), cause).hint("write YES or NO"));
                }
                continue;
            }
            let mut seen: Vec<&str> = Vec::new();
            for item in pair.items() {
                let name = key_value::split_option(item).0;
                if seen.iter().any(|earlier| earlier.eq_ignore_ascii_case(name)) {
                    let cause = format!("{name} is given twice, and Slurm takes the first");
                    diagnostics.advise(pair.warning(item, cause).hint("keep one"));
                } else if self.keys.has(name) {
                    seen.push(name);
                    lint_known(pair, item, name, self.keys, diagnostics);
                } else {
                    self.lint_unknown(pair, name, diagnostics);
                }
            }
        }
    }

    fn lint_unknown(&self, pair: &Pair, name: &str, diagnostics: &mut Diagnostics) {
        let (keys, lower) = (self.keys, name.to_ascii_lowercase());

        if lower == "max_job_bf" {
            let problem =
                pair.warning(name, "max_job_bf is ignored, and a current Slurm refuses to start with it");
            diagnostics.report(problem.hint("write bf_max_job_test"));
        } else if let Some(flag) = keys.all().find(|key| is_flag(key) && lower.contains(key)) {
            let problem =
                pair.warning(name, format!("{} turns {flag} on, because it holds that name", quoted(name)));
            warn_of_flag(problem, keys.honours(flag), diagnostics);
        } else {
            diagnostics.report_unknown(pair, name, keys);
        }
    }
}

fn lint_known(pair: &Pair, item: &str, name: &str, keys: &KeyTable, diagnostics: &mut Diagnostics) {
    match key_value::split_option(item).1 {
        Some(value) if is_flag(name) && boolean(value) != Ok(true) => {
            let problem =
                pair.warning(item, format!("{name} is on whenever it is named, whatever its value"));
            warn_of_flag(problem, keys.honours(name), diagnostics);
        }
        None if keys.honours(name) && !is_flag(name) => {
            let problem = pair.warning(item, format!("{name} has no value, and is ignored"));
            diagnostics.report(problem.hint(format!("write {name}=VALUE")));
        }
        _ => {}
    }
}

fn warn_of_flag(problem: Problem, affects_plan: bool, diagnostics: &mut Diagnostics) {
    let problem = problem.hint("to turn a flag off, leave it out");
    if affects_plan { diagnostics.report(problem) } else { diagnostics.advise(problem) }
}

/// Whether this option of backfill or preemption takes no value.
pub fn is_flag(name: &str) -> bool {
    const FLAGS: &str = "assoc_limit_stop bf_allow_magnetic_slot bf_busy_nodes bf_continue \
    bf_hetjob_immediate bf_licenses bf_one_resv_per_job bf_running_job_reserve bf_topopt_enable \
    pack_serial_at_end preempt_strict_order preempt_youngest_first reclaim_licenses send_user_signal \
    strict_order time_min_as_soft_limit youngest_first";
    is_listed(name, FLAGS)
}

fn unit_of(name: &str) -> &'static str {
    match name {
        "bf_window" => " of minutes",
        "bf_interval" | "bf_max_time" | "bf_resolution" | "bf_min_age_reserve" => " of seconds",
        "max_switch_wait" | "requeue_delay" => " of seconds",
        _ => "",
    }
}
