//! Puts all findings about a cluster together.

use super::finding::{Finding, Topic};
use super::head_start::{self, HeadStart};
use super::site::Site;
use super::{declines, preemption};
use crate::enforce::{Config, require_stickiness};
use crate::explain::words;
use crate::problem::{Level, Problem};

pub fn review(site: &Site, config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    if site.has_rights() {
        findings.push(Topic::Rights.ok("this user may manage reservations and other users' jobs"));
    }
    findings.extend(site.rights.iter().map(|problem| from_problem(Topic::Rights, problem)));
    findings.push(Topic::Scope.ok(words::scope(&config.policy.scope)));
    findings.extend(preemption::judge(site, config));
    let wanted = HeadStart::wanted(&site.cluster, config);
    findings.push(head_start::judge(&site.head_start, &wanted, config.interval, site.read_time));
    findings.push(backfill(site));
    findings.extend(require_stickiness(&site.cluster).err().map(|it| from_problem(Topic::Declined, &it)));
    findings.extend(declines::judge(&site.cluster, config));
    findings
}

fn from_problem(topic: Topic, problem: &Problem) -> Finding {
    let message = Problem { hint: None, ..problem.clone() }.to_string();
    let finding = match problem.level {
        Level::Error => topic.missing(message, ""),
        _ => topic.warning(message, ""),
    };
    Finding { cure: problem.hint.clone(), ..finding }
}

fn backfill(site: &Site) -> Finding {
    if !site.cluster.settings.backfill.enabled {
        let cure = "set SchedulerType=sched/backfill, with a bf_interval above 0";
        Topic::Backfill.missing("backfill is off, so Slurm starts no hetjob", cure)
    } else if site.lists("SchedulerParameters", "bf_hetjob_immediate") {
        Topic::Backfill.ok("bf_hetjob_immediate starts a hetjob at the beginning of a cycle")
    } else {
        Topic::Backfill.warning(
            "a hetjob starts only at the end of a whole backfill cycle, which a busy controller may never reach",
            "add bf_hetjob_immediate to SchedulerParameters in slurm.conf, and reconfigure",
        )
    }
}
