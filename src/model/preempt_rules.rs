//! Slurm's rules for who may preempt whom.

use crate::model::{
    Cluster, Component, Eviction, Job, JobState, Partition, PreemptAction, PreemptRule, Seconds, Stage, Time,
    nodes_of,
};

/// All that the rules ask about a component that would preempt.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Preemptor<'c> {
    qos: &'c str,
    tier: u32,
    /// `None` where the rules do not compare priorities.
    priority: Option<u32>,
}

fn partition_of<'c>(cluster: &'c Cluster, component: &Component) -> Option<&'c Partition> {
    cluster.partition(component.partitions.first()?)
}

impl<'c> Preemptor<'c> {
    /// `None` for a component that may preempt nobody.
    pub fn of(cluster: &'c Cluster, component: &'c Component, partition: &Partition) -> Option<Self> {
        let preemption = &cluster.settings.preemption;
        let mode = preemption.mode;
        match preemption.rule {
            _ if mode.action == PreemptAction::Off => None,
            PreemptRule::None => None,
            PreemptRule::PartitionTier => {
                let priority = mode.priority.then_some(component.priority);
                Some(Self { qos: "", tier: partition.priority_tier, priority })
            }
            PreemptRule::Qos => {
                let qos = cluster.qos(&component.qos)?;
                let within = mode.within || qos.preempt_mode.within;
                let priority =
                    (within || mode.priority || qos.preempt_mode.priority).then_some(component.priority);
                (within || !qos.preempts.is_empty()).then_some(Self { qos: &qos.name, tier: 0, priority })
            }
        }
    }

    /// Whether it outranks every component of `victim`, and they would end rather than be suspended.
    pub fn can_preempt(&self, cluster: &Cluster, victim: &Job) -> bool {
        victim.components.iter().all(|component| self.outranks(cluster, component))
            && matches!(action(cluster, victim), PreemptAction::Cancel | PreemptAction::Requeue)
    }

    /// Whether Slurm would suspend `victim` for it, which hetplan does not plan.
    pub fn would_suspend(&self, cluster: &Cluster, victim: &Job) -> bool {
        self.outranks(cluster, victim.leader()) && action(cluster, victim) == PreemptAction::Suspend
    }

    fn outranks(&self, cluster: &Cluster, victim: &Component) -> bool {
        let mode = cluster.settings.preemption.mode;
        if cluster.settings.preemption.rule == PreemptRule::PartitionTier {
            return partition_of(cluster, victim)
                .is_some_and(|partition| partition.priority_tier < self.tier)
                && own_action(cluster, victim) != PreemptAction::Off
                && self.priority.is_none_or(|priority| priority >= victim.priority);
        }
        let Some(qos) = cluster.qos(self.qos) else { return false };
        let is_ahead = self.priority.is_some_and(|priority| priority > victim.priority);
        if qos.name == victim.qos {
            (mode.within || qos.preempt_mode.within) && is_ahead
        } else {
            qos.preempts.contains(&victim.qos) && (is_ahead || !(mode.priority || qos.preempt_mode.priority))
        }
    }
}

fn own_action(cluster: &Cluster, victim: &Component) -> PreemptAction {
    let preemption = &cluster.settings.preemption;
    let own = match preemption.rule {
        PreemptRule::PartitionTier => {
            partition_of(cluster, victim).and_then(|partition| partition.preempt_mode)
        }
        // A QOS cannot tell OFF from "as the cluster", but one with only a modifier is off.
        _ => cluster.qos(&victim.qos).map(|qos| qos.preempt_mode).filter(|mode| *mode != Default::default()),
    };
    own.unwrap_or(preemption.mode).action
}

pub fn action(cluster: &Cluster, victim: &Job) -> PreemptAction {
    let any =
        |action: &PreemptAction| victim.components.iter().any(|each| own_action(cluster, each) == *action);
    let strongest = [PreemptAction::Suspend, PreemptAction::Requeue].into_iter().find(any);
    strongest.unwrap_or_else(|| own_action(cluster, victim.leader()))
}

/// The QOS priority or partition tier, and the grace time, of one component.
pub fn priority_and_grace(cluster: &Cluster, victim: &Component) -> (u32, Seconds) {
    let priority_and_grace = match cluster.settings.preemption.rule {
        PreemptRule::PartitionTier => {
            partition_of(cluster, victim).map(|own| (own.priority_tier, own.grace_time))
        }
        _ => cluster.qos(&victim.qos).map(|qos| (qos.priority, qos.grace_time)),
    };
    priority_and_grace.unwrap_or_default()
}

/// The highest QOS priority or partition tier among the job's components.
pub fn preempt_priority(cluster: &Cluster, victim: &Job) -> u32 {
    victim.components.iter().map(|component| priority_and_grace(cluster, component).0).max().unwrap_or(0)
}

/// The sort key of Slurm's own list of preemption candidates: the leader's QOS priority or partition tier,
/// then its node count. Under `preempt_youngest_first` it is the latest start.
pub fn slurm_candidate_rank(cluster: &Cluster, victim: &Job) -> (u32, i64) {
    let Some(run) = &victim.leader().run else { return (0, 0) };
    match cluster.settings.preemption.youngest_first {
        true => (0, -run.start),
        false => (priority_and_grace(cluster, victim.leader()).0, nodes_of(&run.allocation).len() as i64),
    }
}

pub fn grace(cluster: &Cluster, victim: &Job) -> Seconds {
    victim.components.iter().map(|component| priority_and_grace(cluster, component).1).max().unwrap_or(0)
}

/// Whether some component is not running, or is shielded by its priority or by `PreemptExemptTime`.
pub fn is_exempt(cluster: &Cluster, victim: &Job, now: Time) -> bool {
    exempt_until(cluster, victim).is_none_or(|time| now < time)
}

/// When the job's `PreemptExemptTime` runs out. `None` if it is exempt for another reason.
pub fn exempt_until(cluster: &Cluster, victim: &Job) -> Option<Time> {
    let preemption = &cluster.settings.preemption;
    victim.components.iter().try_fold(Time::MIN, |latest, component| {
        let run = component.run.as_ref().filter(|_| component.state == JobState::Running)?;
        preemption.min_exempt_priority.is_none_or(|most| component.priority <= most).then_some(())?;
        let partition = component.partitions.first().map_or("", String::as_str);
        let mut both = cluster.qos_by_precedence(&component.qos, partition);
        let exempt_time = both.find_map(|qos| qos.exempt_time).unwrap_or(preemption.exempt_time);
        Some(if exempt_time > 0 { latest.max(run.start + exempt_time) } else { latest })
    })
}

/// Whether Slurm's rules let `preemptor` end `victim` at this moment.
pub fn may_preempt(cluster: &Cluster, preemptor: &Job, victim: &Job, now: Time) -> bool {
    let has_the_right = |component: &Component| {
        let partitions = component.partitions.iter().filter_map(|name| cluster.partition(name));
        let default =
            cluster.partitions.iter().filter(|each| each.is_default && component.partitions.is_empty());
        let mut rights =
            partitions.chain(default).filter_map(|partition| Preemptor::of(cluster, component, partition));
        rights.any(|rights| rights.can_preempt(cluster, victim))
    };
    !is_exempt(cluster, victim, now) && preemptor.components.iter().any(has_the_right)
}

/// The CPUs and the GPUs that a component holds in all.
pub fn allocated_cpus_and_gpus(component: &Component) -> (u64, u64) {
    let shares = component.run.iter().flat_map(|run| &run.allocation);
    shares.fold((0, 0), |(cpus, gpus), share| {
        let nodes = share.nodes.len();
        (
            cpus + nodes * u64::from(share.each.cpus),
            gpus.saturating_add(nodes.saturating_mul(share.each.gpus())),
        )
    })
}

/// How far the job has got towards its end.
pub fn stage(victim: &Job) -> Stage {
    let runs =
        victim.components.iter().filter_map(|component| Some((component.state, component.run.as_ref()?)));
    let stage = |(state, run): (JobState, &crate::model::Run)| match state {
        JobState::Completing => Stage::Completing,
        _ if run.preempt_time.is_some() => Stage::InGrace,
        _ => Stage::Chosen,
    };
    runs.map(stage).min().unwrap_or(Stage::Gone)
}

pub fn preempt_time(victim: &Job) -> Option<Time> {
    victim.components.iter().filter_map(|component| component.run.as_ref()?.preempt_time).min()
}

/// The record for ending the present run of `victim`, with its grace and mode. The caller says who
/// asks and why. `None` when the job holds no resources.
pub fn eviction_of(cluster: &Cluster, victim: &Job, now: Time) -> Option<Eviction> {
    let runs = victim.components.iter().filter_map(|component| component.run.as_ref());
    let nodes = runs.map(|run| nodes_of(&run.allocation)).reduce(|all, nodes| all | nodes)?;
    let requeues = action(cluster, victim) != PreemptAction::Cancel && victim.leader().requeueable;
    let (cpus, gpus) = victim
        .components
        .iter()
        .map(allocated_cpus_and_gpus)
        .fold((0, 0), |all, each| (all.0 + each.0, all.1 + each.1));
    Some(Eviction {
        run: victim.run_id()?,
        records: victim.components.iter().map(|component| component.number).collect(),
        user: victim.user.clone(),
        nodes: cluster.node_names(&nodes).map(str::to_owned).collect(),
        cpus,
        gpus,
        action: if requeues { PreemptAction::Requeue } else { PreemptAction::Cancel },
        grace: grace(cluster, victim),
        decided_at: now,
        signalled_at: preempt_time(victim),
        preempted_by_slurm: preempt_time(victim).is_some(),
        stage: stage(victim),
        ..Eviction::default()
    })
}

/// False only when no job can ever preempt this one.
pub fn may_be_preempted(cluster: &Cluster, job: &Job) -> bool {
    let preemption = &cluster.settings.preemption;
    match preemption.rule {
        PreemptRule::None => false,
        PreemptRule::PartitionTier => true,
        PreemptRule::Qos => job.components.iter().any(|component| {
            preemption.mode.within
                || cluster
                    .qos
                    .iter()
                    .any(|qos| qos.preempt_mode.within || qos.preempts.contains(&component.qos))
        }),
    }
}

/// False only when this job can never preempt.
pub fn may_preempt_any(cluster: &Cluster, job: &Job) -> bool {
    let preemption = &cluster.settings.preemption;
    let mut own = job.components.iter().filter_map(|component| cluster.qos(&component.qos));
    match preemption.rule {
        PreemptRule::None => false,
        PreemptRule::PartitionTier => true,
        PreemptRule::Qos => {
            preemption.mode.within || own.any(|qos| qos.preempt_mode.within || !qos.preempts.is_empty())
        }
    }
}
