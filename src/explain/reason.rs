//! Puts the planner's reasons into words.

use super::words::{count, exact_length};
use crate::hostlist;
use crate::model::{
    Cluster, Entry, FilterReason, Gres, Infeasible, Limit, Obstacle, PendingReason, PreemptionBlocker,
    ReleaseCause, Request, Seconds, Shield, Stop, Time, Why,
};

/// Formats a time for the reader.
pub type FormatTime<'a> = &'a dyn Fn(Time) -> String;

/// The caveat on every start that depends on when other jobs end.
pub const FULL_LIMITS: &str = ", assuming that jobs run for their full time limits";

/// Why the entry has its state, in one sentence.
pub fn sentence(entry: &Entry, cluster: &Cluster, clock: FormatTime) -> String {
    match &entry.why {
        Why::FitsNow => "It fits now.".to_owned(),
        Why::NodesClear => "The nodes that it is committed to are clear.".to_owned(),
        Why::Victims { left: 0 } => {
            "It waits for other jobs to end on the nodes that are kept for it.".to_owned()
        }
        Why::Victims { left } => {
            format!("It waits for {} to leave its nodes.", count(*left, "preempted job"))
        }
        Why::Waits { obstacle, will_preempt, blocker } => {
            waits(obstacle, *will_preempt, blocker.as_ref(), clock)
        }
        Why::Blocked(PendingReason::Held(reason)) => {
            format!("It is held until someone releases or corrects it ({reason}).")
        }
        Why::Blocked(PendingReason::Limit(reason)) => {
            format!("Slurm holds it back for a limit that hetplan cannot see ({reason}).")
        }
        Why::Blocked(PendingReason::Unknown(reason)) => {
            format!("Slurm holds it back for a time that is not known ({reason}).")
        }
        Why::PartlyRunning => "Some of its components have started or are being rolled back.".to_owned(),
        Why::Dependency { on, impossible } => {
            let parent = on.map_or("an earlier job of its name".to_owned(), |job| format!("job {job}"));
            match impossible {
                true => format!("Its dependency on {parent} can never be met."),
                false => format!("It depends on {parent}, and hetplan cannot tell when that will be met."),
            }
        }
        Why::Infeasible { component, cause } => {
            let job = &cluster.jobs[entry.job];
            let subject = match (job.is_hetjob(), *component > 0 && adds_up(cause)) {
                (false, _) => "It".to_owned(),
                (true, false) => format!("Its component {component}"),
                (true, true) => format!("Together with those before it, its component {component}"),
            };
            let request = &job.components[*component].request;
            format!("{subject} {}{}.", infeasible(cause), absent_features(cause, request, cluster))
        }
        Why::ComponentsClash { optimal: true } => {
            "Its components cannot all have nodes of their own at once.".to_owned()
        }
        Why::ComponentsClash { optimal: false } => {
            "The search gave up on finding each of its components nodes of its own.".to_owned()
        }
        Why::MissesDeadline(end) => {
            format!("By time limits, it cannot start in time to end by its deadline, {}.", clock(*end))
        }
        Why::BeyondWindow => {
            let window = exact_length(cluster.settings.backfill.window);
            format!("It has no start within the next {window} (bf_window).")
        }
        Why::LicenseHeldElsewhere { name, wanted, held, total } => {
            let wanted = count(*wanted, &format!("{name} license"));
            format!(
                "It needs {wanted}, but no visible job will free the {held} of {total} that are in use elsewhere."
            )
        }
        Why::NotBefore(cause, time) => {
            format!("It waits for {} until {}, which is beyond bf_window.", obstacle(cause), clock(*time))
        }
        Why::PreemptionBlocked(cause) => {
            let cause = blocker(cause, clock);
            format!("It has no start within bf_window, and does not preempt because {cause}.")
        }
        Why::NoReserve(option) => {
            format!("It cannot start now, and under {option} it gets no backfill reservation.")
        }
        Why::Untested(option) => format!("It was not tested, because {option} had been reached."),
        Why::OutOfBudget(limit) => format!("It was not tested, because {} ended the cycle.", stop(*limit)),
    }
}

fn waits(cause: &Obstacle, preempts: bool, blocked: Option<&PreemptionBlocker>, clock: FormatTime) -> String {
    use Obstacle::{BeginTime, Cleanup, OwnReservation, Preemption, Reservation, Switches};
    let assumes_limits =
        !matches!(cause, Cleanup | Reservation(_) | OwnReservation(_) | BeginTime | Switches | Preemption);
    let mut text = String::with_capacity(128);
    text.push_str("It waits for ");
    text.push_str(&obstacle(cause));
    if preempts && *cause != Preemption {
        text.push_str(" and would then preempt");
    }
    if assumes_limits {
        text.push_str(FULL_LIMITS);
    }
    if let Some(blocked) = blocked {
        text.push_str(match preempts && blocked.leaves_it_to_slurm() {
            true => "; it is left to Slurm, which chooses its own victims, because ",
            false => "; nobody is preempted for it now because ",
        });
        text.push_str(&blocker(blocked, clock));
    }
    text.push('.');
    text
}

/// The option that ended a cycle.
pub fn stop(limit: Stop) -> &'static str {
    match limit {
        Stop::MaxTime => "bf_max_time",
        Stop::MaxJobTest => "bf_max_job_test",
        Stop::MaxJobStart => "bf_max_job_start",
    }
}

/// What a job waits for, as a noun.
pub fn obstacle(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::Running(job) => format!("running job {job}"),
        Obstacle::Planned(job) => format!("job {job} ahead of it"),
        Obstacle::Fence(job) => format!("committed job {job}"),
        Obstacle::Cleanup => "nodes that are cleaning up".to_owned(),
        Obstacle::Reservation(name) => format!("the end of reservation {name}"),
        Obstacle::OwnReservation(name) => format!("the start of its reservation {name}"),
        Obstacle::BeginTime => "its begin time".to_owned(),
        Obstacle::Dependency(job) => format!("its dependency on job {job}"),
        Obstacle::License(name) => format!("free {name} licenses"),
        Obstacle::ArrayThrottle(tasks) => {
            format!("its array's limit of {} at a time", count(*tasks, "task"))
        }
        Obstacle::Limit(each) => format!("usage to fall below {}", limit(each)),
        Obstacle::Switches => "its --switches request to time out".to_owned(),
        Obstacle::Preemption => "the time when it can preempt".to_owned(),
    }
}

fn limit(limit: &Limit) -> String {
    format!("the limit of {} on {} ({})", amount(limit.allowed, &limit.unit), limit.owner, limit.name)
}

fn near_limit(each: &Limit) -> String {
    format!("the job needs {}, and Slurm would kill it at {}", amount(each.wanted, &each.unit), limit(each))
}

fn amount(number: u64, unit: &str) -> String {
    match unit {
        "jobs" => count(number, "running job"),
        "minutes" => exact_length(number.saturating_mul(60).min(i64::MAX as u64) as Seconds),
        "cpu" => count(number, "CPU"),
        "node" => count(number, "node"),
        "mem" => format!("{number} MiB"),
        "gres/gpu" => count(number, "GPU"),
        other => format!("{number} {other}"),
    }
}

/// Completes the sentence "nobody is preempted because ...".
pub fn blocker(blocker: &PreemptionBlocker, clock: FormatTime) -> String {
    match blocker {
        PreemptionBlocker::EndsSoonAnyway => {
            "time limits free the resources no later than the grace time would".to_owned()
        }
        PreemptionBlocker::BackingOff(Some(until)) => {
            format!("its last commitment was released, and it backs off until {}", clock(*until))
        }
        PreemptionBlocker::BackingOff(None) => {
            "its last commitment was released, and it waits for `hetplan resume`".to_owned()
        }
        PreemptionBlocker::Paused => "hetplan is paused".to_owned(),
        PreemptionBlocker::OutOfScope => "it is outside hetplan's scope".to_owned(),
        PreemptionBlocker::StaleSnapshot => "the snapshot is older than the state directory".to_owned(),
        PreemptionBlocker::GraceTooLong { needed, timeout } => {
            format!(
                "grace and KillWait take {needed} s, more than bf_hetjob_sticky_preempt_timeout ({timeout} s)"
            )
        }
        PreemptionBlocker::Shielded(job, shield) => match shield {
            Shield::ExemptTime(until) => {
                format!("job {job} is exempt until {} (PreemptExemptTime)", clock(*until))
            }
            Shield::Priority => format!("job {job} is exempt by its priority (min_exempt_priority)"),
            Shield::Policy => format!("job {job} is protected"),
            Shield::Suspension => format!("Slurm would suspend job {job}, which hetplan does not plan"),
        },
        PreemptionBlocker::Unsupported(what) => what.clone(),
        PreemptionBlocker::NearLimit(each) => near_limit(each),
        PreemptionBlocker::Refused(words) => format!("Slurm refuses the nodes that it could have: {words}"),
        PreemptionBlocker::Cap { what, over, allowed, wanted } => {
            format!("that would make {wanted} {what} for {over}, and the cap is {allowed}")
        }
    }
}

/// Whether the amount that is too large is a sum over a hetjob's components.
fn adds_up(cause: &Infeasible) -> bool {
    match cause {
        Infeasible::Limit(limit) => {
            !["PerJob", "PerNode", "MaxWall"].iter().any(|end| limit.name.ends_with(end))
        }
        _ => matches!(cause, Infeasible::License { total: 1.., .. }),
    }
}

/// Names the features that a job asks for and no node has, which are often typos.
fn absent_features(cause: &Infeasible, request: &Request, cluster: &Cluster) -> String {
    let (Infeasible::TooFewNodes { usable: 0, .. }, Some(constraint)) = (cause, &request.constraint) else {
        return String::new();
    };
    let mut absent = constraint.features();
    absent.retain(|name| !cluster.nodes.iter().flat_map(|node| &node.features).any(|has| has == name));
    match absent.is_empty() {
        true => String::new(),
        false => format!("; no node has the feature {}", absent.join(" or ")),
    }
}

/// Completes the sentence "It ..." for a job that cannot start.
fn infeasible(cause: &Infeasible) -> String {
    match cause {
        Infeasible::UnknownPartition(name) if name.is_empty() => {
            "names no partition, and there is no default".to_owned()
        }
        Infeasible::UnknownPartition(name) => format!("asks for partition {name}, which is not known"),
        Infeasible::PartitionDown(name) => format!("is in partition {name}, which starts no jobs at present"),
        Infeasible::NotAdmitted { partition, what } => {
            format!("is in partition {partition}, which does not admit its {what}")
        }
        Infeasible::PartitionBound { partition, bound, allowed, wanted } => {
            let unit = match *bound {
                "MaxTime" => "minutes",
                "MaxMemPerNode" => "mem",
                _ => "node",
            };
            let (wanted, allowed) = (amount(*wanted, unit), amount(*allowed, unit));
            format!("asks for {wanted}, but partition {partition} has a {bound} of {allowed}")
        }
        Infeasible::NeedsReservation => "needs a reservation to run in its partition or QOS".to_owned(),
        Infeasible::Reservation(name) => {
            format!("names reservation {name}, which is unknown, over or never begins")
        }
        Infeasible::License { name, wanted, total } => {
            format!("asks for {}, but the cluster has {total}", count(*wanted, &format!("{name} license")))
        }
        Infeasible::Limit(each) => {
            format!("asks for {}, against {}", amount(each.wanted, &each.unit), limit(each))
        }
        Infeasible::TooFewNodes { partition, wanted, usable, filtered } => {
            too_few(partition, *wanted, *usable, filtered)
        }
        Infeasible::NoLayout { partition, rules } => {
            format!("fits no set of nodes in partition {partition} that meets {}", rules.join(" and "))
        }
    }
}

fn too_few(partition: &str, wanted: u32, usable: u32, filtered: &[(FilterReason, u32)]) -> String {
    if let (0, [(FilterReason::NoSuchGres(gres), _)]) = (usable, filtered) {
        return format!("can never start, because no node in partition {partition} has {}", gres_name(gres));
    }
    let causes: Vec<String> =
        filtered.iter().map(|(cause, nodes)| format!("{nodes} {}", filter_reason(cause))).collect();
    let causes = if causes.is_empty() { String::new() } else { format!(" ({})", causes.join(", ")) };
    format!("needs {}, but partition {partition} has {usable} that would do{causes}", count(wanted, "node"))
}

fn gres_name(gres: &Gres) -> String {
    match (gres.name.as_str(), &gres.kind) {
        ("gpu", Some(kind)) => format!("GPU type {kind}"),
        ("gpu", None) => "GPUs".to_owned(),
        (name, Some(kind)) => format!("{name}:{kind}"),
        (name, None) => name.to_owned(),
    }
}

/// Describes the nodes that a filter removed, to follow their number: "3 down or drained".
pub fn filter_reason(reason: &FilterReason) -> String {
    match reason {
        FilterReason::Excluded => "excluded by the job".to_owned(),
        FilterReason::OutsideReservation => "outside its reservation".to_owned(),
        FilterReason::Features => "without the features that it asks for".to_owned(),
        FilterReason::NoSuchGres(gres) => format!("without {}", gres_name(gres)),
        FilterReason::TooFewGres(gres) if gres.kind.is_some() => {
            format!("with fewer than {} of {}", gres.count, gres_name(gres))
        }
        FilterReason::TooFewGres(gres) => format!("with fewer than {} {}", gres.count, gres_name(gres)),
        FilterReason::TooFewCpus(cpus) => format!("with fewer than {}", count(*cpus, "usable CPU")),
        FilterReason::TooLittleMemory(size) => format!("with less than {size} MiB of memory"),
        FilterReason::TooLittleDisk(size) => format!("with less than {size} MiB of temporary disk"),
        FilterReason::Sockets(rule) => format!("whose sockets cannot meet {rule}"),
        FilterReason::OutOfService => "down or drained".to_owned(),
        FilterReason::Stuck => "still not clear after a preemption".to_owned(),
        FilterReason::HiddenJobs => "in use by jobs that cannot be seen".to_owned(),
        FilterReason::Busy => "busy with other jobs".to_owned(),
        FilterReason::Reserved => "reserved before the job would end".to_owned(),
        FilterReason::Fenced => "reserved for a job that is preempting".to_owned(),
        FilterReason::Promised => {
            "free now but promised to an earlier job before this one would end".to_owned()
        }
    }
}

/// Why a commitment was released, as a clause.
pub fn release_cause(cause: &ReleaseCause) -> String {
    let fold = |nodes: &[String]| hostlist::fold(nodes.iter().map(String::as_str));
    match cause {
        ReleaseCause::JobGone => "the job was cancelled or has ended".to_owned(),
        ReleaseCause::JobHeld => "the job was held or postponed".to_owned(),
        ReleaseCause::RequestChanged => "the job's request no longer fits its allocation".to_owned(),
        ReleaseCause::Infeasible(cause) => format!("as things stand, the job {}", infeasible(cause)),
        ReleaseCause::WaitsFor(cause) => format!("the job would have to wait for {}", obstacle(cause)),
        ReleaseCause::NearLimit(each) => near_limit(each),
        ReleaseCause::MissesDeadline => "the job can no longer end by its deadline".to_owned(),
        ReleaseCause::Unsupported(what) => what.clone(),
        ReleaseCause::OutOfScope => "the job is no longer in hetplan's scope".to_owned(),
        ReleaseCause::TimedOut(nodes) => {
            format!("the commitment timeout passed and {} never cleared", fold(nodes))
        }
        ReleaseCause::BeyondRepair(nodes) => format!("it lost {} and could not be repaired", fold(nodes)),
        ReleaseCause::Refused(words) => format!("Slurm refuses its nodes: {words}"),
        ReleaseCause::Operator => "an operator released it".to_owned(),
        ReleaseCause::NotEnforced(why) => why.clone(),
    }
}
