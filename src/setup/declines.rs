//! The settings, limits and options for which `run` would leave jobs to Slurm.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Finding, QueueShare, Status, Topic};
use crate::enforce::Config;
use crate::model::{
    Association, Cluster, Component, Job, OverSubscribe, PreemptAction, PreemptRule, Sharing,
};

/// More owners of one setting than this are counted, not named.
const MAX_NAMED: usize = 3;
const UNSUPPORTED: &str = "remove it, or accept that Slurm alone serves these jobs; see hetplan-slurm(7)";

/// The pending jobs, and those among them that each cause touches.
struct Tally<'c> {
    cluster: &'c Cluster,
    config: &'c Config,
    pending: Vec<&'c Job>,
    /// By the name of a setting: who has it, and the indices in `pending` of the jobs that it touches.
    causes: BTreeMap<String, (Vec<String>, BTreeSet<usize>)>,
}

pub fn judge(cluster: &Cluster, config: &Config) -> Vec<Finding> {
    let pending = cluster.jobs.iter().filter(|job| job.is_pending()).collect();
    let mut tally = Tally { cluster, config, pending, causes: BTreeMap::new() };
    tally.partitions_and_reservations();
    if cluster.settings.enforces_limits {
        tally.limits();
    }
    tally.options();
    let everybody = tally.share(0..tally.pending.len());
    let of_cluster = cluster.settings.unmodelled.iter().map(|name| Finding {
        status: Status::Missing,
        ..declined(format!("{name} is not modelled, so nobody is preempted"), UNSUPPORTED, everybody)
    });
    let of_some = tally.causes.iter().map(|(name, (owners, jobs))| {
        let message = format!("{name}{} is not modelled", of_owners(owners));
        declined(message, UNSUPPORTED, tally.share(jobs.iter().copied()))
    });
    let mut findings: Vec<_> = of_cluster.chain(of_some).chain(tally.too_wide()).collect();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.touches.map(|share| share.jobs)));
    findings.extend(spared_victims(cluster));
    if findings.is_empty() {
        findings.push(Topic::Declined.ok("no setting, limit or pending job's option leaves a job to Slurm"));
    }
    findings
}

impl Tally<'_> {
    fn add(&mut self, name: &str, owner: Option<String>, touches: impl Fn(&Component) -> bool) {
        let (owners, jobs) = self.causes.entry(name.to_owned()).or_default();
        owners.extend(owner);
        jobs.extend(
            (0..self.pending.len()).filter(|&index| self.pending[index].components.iter().any(&touches)),
        );
    }

    fn partitions_and_reservations(&mut self) {
        let (cluster, config) = (self.cluster, self.config);
        let in_scope = |name| config.partitions().is_none_or(|names| names.contains(name));
        for partition in cluster.partitions.iter().filter(|partition| in_scope(&partition.name)) {
            let owner = || Some(format!("partition {}", partition.name));
            let is_there = |component: &Component| component.partitions.contains(&partition.name);
            partition.unmodelled.iter().for_each(|name| self.add(name, owner(), is_there));
            let shares = |component: &Component| component.request.sharing == Sharing::Oversubscribe;
            match partition.oversubscribe {
                OverSubscribe::Force(2..) => {
                    self.add("preemption under OverSubscribe=FORCE", owner(), is_there)
                }
                OverSubscribe::Yes(2..) => {
                    self.add("--oversubscribe", None, |each| is_there(each) && shares(each))
                }
                _ => {}
            }
        }
        self.causes.retain(|_, (owners, jobs)| !owners.is_empty() || !jobs.is_empty());
        for reservation in &cluster.reservations {
            let is_in_it = |component: &Component| component.reservation.as_ref() == Some(&reservation.name);
            for name in &reservation.unmodelled {
                self.add(name, Some(format!("reservation {}", reservation.name)), is_in_it);
            }
        }
    }

    fn limits(&mut self) {
        let cluster = self.cluster;
        for qos in &cluster.qos {
            let applies = |component: &Component| {
                let mut partitions = component.partitions.iter().filter_map(|name| cluster.partition(name));
                component.qos == qos.name
                    || partitions.any(|partition| partition.qos.as_ref() == Some(&qos.name))
            };
            qos.limits
                .unmodelled
                .iter()
                .for_each(|name| self.add(name, Some(format!("QOS {}", qos.name)), applies));
        }
        // A site has thousands of associations, so each job looks up its own.
        let mut by_name = BTreeMap::<(&str, Option<&str>), Vec<&Association>>::new();
        for each in &cluster.associations {
            by_name.entry((&each.account, each.user.as_deref())).or_default().push(each);
            let owner =
                each.user.as_ref().map_or(format!("account {}", each.account), |user| format!("user {user}"));
            for name in &each.limits.unmodelled {
                self.causes.entry(name.clone()).or_default().0.push(owner.clone());
            }
        }
        let named = |account, user| by_name.get(&(account, user)).into_iter().flatten().copied();
        for (index, job) in self.pending.iter().enumerate() {
            for component in &job.components {
                let parent = |each: &&Association| {
                    by_name.get(&(each.parent_account.as_deref()?, None))?.first().copied()
                };
                let above = std::iter::successors(named(&component.account, None).next(), parent);
                let all = named(&component.account, Some(&job.user)).chain(above.take(by_name.len()));
                for name in all.flat_map(|each| &each.limits.unmodelled) {
                    self.causes.entry(name.clone()).or_default().1.insert(index);
                }
            }
        }
    }

    fn options(&mut self) {
        for (index, job) in self.pending.iter().enumerate() {
            for name in job.components.iter().flat_map(|component| &component.unmodelled) {
                self.causes.entry(name.clone()).or_default().1.insert(index);
            }
        }
    }

    /// The jobs with more nodes than one commitment may fence.
    fn too_wide(&self) -> Option<Finding> {
        let policy = &self.config.policy;
        let caps = [("Plan", policy.per_plan), ("Owner", policy.per_owner), ("Hour", policy.per_hour)];
        let (cap, over) = caps.iter().filter_map(|(over, caps)| Some((caps.fenced_nodes?, over))).min()?;
        let nodes =
            |job: &Job| job.components.iter().map(|each| u64::from(each.request.min_nodes)).sum::<u64>();
        let share = self.share((0..self.pending.len()).filter(|&index| nodes(self.pending[index]) > cap));
        let message = format!("MaxFencedNodesPer{over}={cap} rules out jobs with more nodes");
        (cap < self.cluster.nodes.len() as u64).then(|| declined(message, "raise it in hetplan.conf", share))
    }

    fn share(&self, jobs: impl Iterator<Item = usize> + Clone) -> QueueShare {
        let is_served = |&index: &usize| self.config.policy.scope.covers(self.cluster, self.pending[index]);
        let in_scope = jobs.clone().filter(is_served).count();
        QueueShare { jobs: jobs.count(), in_scope, pending: self.pending.len() }
    }
}

fn declined(message: String, cure: &str, share: QueueShare) -> Finding {
    Finding { touches: Some(share), ..Topic::Declined.warning(message, cure) }
}

fn of_owners(owners: &[String]) -> String {
    match owners.len() {
        0 => String::new(),
        1..=MAX_NAMED => format!(" ({})", owners.join(", ")),
        count => format!(" ({} and {} more)", owners[..MAX_NAMED].join(", "), count - MAX_NAMED),
    }
}

/// The QOS or partitions whose jobs Slurm would preempt, and hetplan does not.
fn spared_victims(cluster: &Cluster) -> Vec<Finding> {
    let settings = &cluster.settings;
    let by_qos = settings.preemption.rule == PreemptRule::Qos;
    let preemptible = crate::enforce::real_preemption::preemptible_qos(cluster);
    let of_qos =
        cluster.qos.iter().filter(|qos| by_qos && preemptible.contains(&qos.name.as_str())).map(|qos| {
            let mode = Some(qos.preempt_mode).filter(|mode| *mode != Default::default());
            (format!("QOS {}", qos.name), mode, qos.grace_time)
        });
    let partitions =
        cluster.partitions.iter().filter(|_| settings.preemption.rule == PreemptRule::PartitionTier);
    let of_partitions =
        partitions.map(|each| (format!("partition {}", each.name), each.preempt_mode, each.grace_time));
    let (mut suspended, mut slow) = (Vec::new(), Vec::new());
    let timeout = settings.backfill.sticky_timeout;
    for (owner, mode, grace) in of_qos.chain(of_partitions) {
        match mode.unwrap_or(settings.preemption.mode).action {
            PreemptAction::Off => {}
            PreemptAction::Suspend => suspended.push(owner),
            _ => slow.extend((timeout > 0 && grace + settings.kill_wait > timeout).then_some(owner)),
        }
    }
    let too_slow =
        format!("have a GraceTime that, with KillWait, exceeds the commitment timeout of {timeout} s");
    let kinds = [
        (suspended, "have PreemptMode=SUSPEND".to_owned(), "use REQUEUE or CANCEL"),
        (slow, too_slow, "raise bf_hetjob_sticky_preempt_timeout in hetplan.conf"),
    ];
    let warn = |(owners, what, cure): (Vec<String>, String, &str)| {
        let message = format!("jobs that {what}{} are never victims", of_owners(&owners));
        (!owners.is_empty()).then(|| Topic::Declined.warning(message, cure))
    };
    kinds.into_iter().filter_map(warn).collect()
}
