//! Warns of settings that are valid one by one, but do not work well together.

use super::backfill::STICKY_TIMEOUT;
use super::config::Conf;
use crate::model::{BackfillParams, PreemptAction, PreemptRule, Qos};
use crate::problem::{Level, Problem};
use crate::slurm::units::{format_duration, preempt_mode, quoted};

impl Conf {
    /// Returns the diagnostics that only `check` shows. `qos` is the cluster's QOS table, if it is known.
    pub fn advice(&self, qos: &[Qos]) -> Vec<Problem> {
        let of_backfill = [backfill_off(self), short_window(self), short_timeout(self, qos)];
        let others = [preemption_half_on(self), ignored_grace(self), unmodelled(self), unlisted_nodes(self)];
        let is_read_whole = !self.diagnostics.has_too_many_errors();
        let together = of_backfill.into_iter().chain(others).flatten().filter(|_| is_read_whole);
        self.diagnostics.advice.iter().cloned().chain(together).collect()
    }

    /// Returns a problem for `check` if the file has no error, but describes no cluster.
    pub fn emptiness(&self) -> Option<Problem> {
        let is_own = self.path().is_some_and(|path| path.ends_with("hetplan.conf"));
        // With MaxNodeCount, nodes may join while Slurm runs.
        let has_nodes =
            !self.definitions.nodes.is_empty() || self.parameters.keys.get("MaxNodeCount").is_some();
        if is_own || has_nodes || self.diagnostics.has_errors() {
            return None;
        }
        let problem =
            match self.parameters.keys.pairs().is_empty() && self.definitions.partitions.is_empty() {
                true => Problem::error("the file has no setting of Slurm's")
                    .hint("name the cluster's slurm.conf with -f"),
                false => Problem::warning("no node is defined")
                    .hint("add the NodeName lines, or an Include of them"),
            };
        Some(self.in_file(problem))
    }
}

/// Builds a warning that points at an option, or else at `SchedulerParameters`, or else at the file.
fn at_option(conf: &Conf, option: &str, cause: String) -> Problem {
    match conf.parameters.scheduler_options().find(option) {
        Some(found) => found.warning(cause),
        None => conf.problem_at("SchedulerParameters", Level::Warning, cause),
    }
}

fn backfill_off(conf: &Conf) -> Option<Problem> {
    let cause = "backfill is turned off, so Slurm starts no hetjob".to_owned();
    let problem = match conf.parameters.keys.plugin("SchedulerType").filter(|name| name != "backfill") {
        Some(_) => conf.problem_at("SchedulerType", Level::Warning, cause).hint("write sched/backfill"),
        None => {
            at_option(conf, "bf_interval", cause).hint("give bf_interval a number of seconds, such as 30")
        }
    };
    (!conf.settings.backfill.enabled).then_some(problem)
}

fn short_window(conf: &Conf) -> Option<Problem> {
    let window = conf.settings.backfill.window;
    let open = conf.definitions.partitions.iter().filter(|partition| partition.starts_jobs);
    let (longest, name) = open.filter_map(|partition| Some((partition.max_time?, &partition.name))).max()?;
    let minutes = longest.min(BackfillParams::LONGEST_WINDOW) / 60;
    let cause = format!(
        "bf_window ({}) is shorter than the MaxTime of partition {} ({}), so a large job may get no backfill reservation and starve",
        format_duration(window),
        quoted(name),
        format_duration(longest),
    );
    (window < minutes * 60)
        .then(|| at_option(conf, "bf_window", cause).hint(format!("write bf_window={minutes}")))
}

fn short_timeout(conf: &Conf, qos: &[Qos]) -> Option<Problem> {
    let (settings, timeout) = (&conf.settings, conf.settings.backfill.sticky_timeout);
    if timeout == 0 {
        let cause = format!("{STICKY_TIMEOUT}=0 turns stickiness off, and `hetplan run` refuses to start");
        return Some(Problem { level: Level::Note, ..at_option(conf, STICKY_TIMEOUT, cause) });
    }
    let by_qos = settings.preemption.rule == PreemptRule::Qos;
    let grace = match by_qos {
        true => qos.iter().map(|qos| qos.grace_time).max(),
        false => conf.definitions.partitions.iter().map(|partition| partition.grace_time).max(),
    };
    let unseen = if by_qos && grace.is_none() { ", plus the longest GraceTime of a QOS" } else { "" };
    let grace = grace.unwrap_or(0);
    let (kill_wait, cycle) = (settings.kill_wait, settings.backfill.interval);
    let needed = grace + kill_wait + cycle;
    let cause = format!(
        "{STICKY_TIMEOUT} ({timeout} s) is below GraceTime ({grace} s), KillWait ({kill_wait} s) and a \
         backfill cycle ({cycle} s) together, so a plan can run out before its victims are gone"
    );
    let hint = format!("raise it to at least {needed}{unseen}, plus the time of the epilog");
    (timeout < needed).then(|| at_option(conf, STICKY_TIMEOUT, cause).hint(hint))
}

fn preemption_half_on(conf: &Conf) -> Option<Problem> {
    // A mode that cannot be read is an error already, and only looks like OFF.
    conf.parameters.keys.read("PreemptMode", preempt_mode).ok()?;
    let preemption = &conf.settings.preemption;
    let has_mode = preemption.mode.action != PreemptAction::Off;
    let (key, cause, hint) = match (conf.parameters.keys.plugin("PreemptType").is_some(), has_mode) {
        (true, false) => ("PreemptType", "PreemptMode is OFF", "set PreemptMode to REQUEUE or CANCEL"),
        (false, true) => {
            ("PreemptMode", "there is no PreemptType", "set it to preempt/qos or preempt/partition_prio")
        }
        _ => return None,
    };
    Some(conf.problem_at(key, Level::Warning, format!("{key} has no effect while {cause}")).hint(hint))
}

fn ignored_grace(conf: &Conf) -> Option<Problem> {
    let partition = conf.definitions.partitions.iter().find(|partition| partition.grace_time > 0)?;
    let cause = format!("preempt/qos ignores the GraceTime of partition {}", quoted(&partition.name));
    let problem = conf.problem_at("PreemptType", Level::Warning, cause).hint("set GraceTime on the QOS");
    (conf.settings.preemption.rule == PreemptRule::Qos).then_some(problem)
}

fn unmodelled(conf: &Conf) -> Option<Problem> {
    let partitions = conf.cluster().partitions;
    let of_partitions = partitions.iter().flat_map(|partition| {
        partition.unmodelled.iter().map(|name| format!("{name} of partition {}", partition.name))
    });
    let names: Vec<_> = conf.settings.unmodelled.iter().cloned().chain(of_partitions).collect();
    let cause =
        format!("hetplan preempts nobody where these apply, as it does not model them: {}", names.join(", "));
    (!names.is_empty()).then(|| conf.in_file(Problem::warning(cause)))
}

fn unlisted_nodes(conf: &Conf) -> Option<Problem> {
    Some(conf.problem_at(
        "TopologyPlugin",
        Level::Note,
        conf.topology.unlisted_nodes(&conf.definitions.nodes)?,
    ))
}
