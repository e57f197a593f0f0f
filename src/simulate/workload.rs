//! The jobs to replay, in a form that is small enough for millions of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::model::{
    Cluster, Component, Gres, Job, JobId, JobState, Memory, Request, Seconds, Time, UNLIMITED_RUN,
    preempt_rules,
};
use crate::problem::{Problem, Result};

/// The most jobs in one replay.
pub const MAX_JOBS: usize = 10_000_000;
/// The most array tasks that a snapshot may have pending.
const MAX_TASKS: usize = 200_000;
/// The QOS of a job that names none.
pub const DEFAULT_QOS: &str = "normal";

/// An interned user, account, QOS or partition name.
pub type Name = Arc<str>;

/// Keeps one copy of each name.
#[derive(Default)]
pub struct Names(FxHashSet<Name>);

impl Names {
    pub fn get(&mut self, text: &str) -> Name {
        if let Some(name) = self.0.get(text) {
            return name.clone();
        }
        let name = Name::from(text);
        self.0.insert(name.clone());
        name
    }
}

index_vec::define_index_type! {
    /// A position in `Workload::records`, which identifies a job throughout a replay.
    pub struct WorkloadIdx = u32;
    DEFAULT = WorkloadIdx::from_raw(0);
}

/// All jobs of a replay.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// The jobs of `present` first, then the trace's by their arrival.
    pub records: Vec<TraceJob>,
    /// The jobs of the snapshot, which are there when the replay begins.
    pub present: Vec<Job>,
    /// When the replay begins.
    pub start: Time,
    /// What an SWF header says of the machine.
    pub size: Option<MachineSize>,
    /// The dump has no time limits, so each job has its run time for one.
    pub lacks_limits: bool,
    /// How many jobs or rows were left out, by cause.
    pub dropped: BTreeMap<&'static str, u64>,
    /// What had to be assumed, one sentence each.
    pub notes: Vec<String>,
}

/// The `MaxProcs` and `MaxNodes` of an SWF header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MachineSize {
    pub processors: u32,
    pub nodes: Option<u32>,
}

/// One job of a trace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceJob {
    /// The id in the trace, which need not be unique.
    pub id: JobId,
    pub user: Name,
    pub account: Name,
    pub qos: Name,
    /// When it became eligible.
    pub arrival: Time,
    pub time_limit: Option<Seconds>,
    /// How long it runs if nothing stops it.
    pub run_time: Seconds,
    /// When its last run really began.
    pub recorded_start: Option<Time>,
    /// It had not ended when the trace was made.
    pub still_runs: bool,
    /// One for each component.
    pub components: Vec<TraceComponent>,
}

/// One component of a trace's job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TraceComponent {
    pub shape: Shape,
    /// Where it really ran, as a host list.
    pub recorded_nodes: Option<Name>,
}

/// The total resources that one component asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// A comma-separated list, or empty for the default partition.
    pub partitions: Name,
    /// `None` takes CPUs wherever they are.
    pub nodes: Option<u32>,
    pub cpus: u32,
    pub gpus: u32,
    pub memory_mb: Option<u64>,
}

impl TraceJob {
    pub fn is_hetjob(&self) -> bool {
        self.components.len() > 1
    }

    pub fn cpus(&self) -> u64 {
        self.components.iter().map(|component| u64::from(component.shape.cpus)).sum()
    }

    /// The pending job. `number` gives the id of the component at each offset.
    pub fn job(&self, default_partition: &str, number: impl Fn(usize) -> u32) -> Job {
        let component = |(offset, component): (usize, &TraceComponent)| Component {
            number: number(offset),
            account: self.account.as_ref().to_owned(),
            qos: self.qos.as_ref().to_owned(),
            partitions: match component.shape.partitions.as_ref() {
                "" => vec![default_partition.to_owned()],
                names => names.split(',').map(str::to_owned).collect(),
            },
            priority: 1,
            request: component.shape.request(),
            time_limit: self.time_limit,
            eligible_time: Some(self.arrival),
            requeueable: true,
            batch: true,
            ..Component::default()
        };
        Job {
            id: number(0).into(),
            user: self.user.as_ref().to_owned(),
            submit_time: self.arrival,
            components: self.components.iter().enumerate().map(component).collect(),
            ..Job::default()
        }
    }

    /// A job that runs, as a dump would show it.
    pub fn running(job: &Job) -> Option<Self> {
        let (leader, start) = (job.leader(), job.run_id()?.start);
        let component = |component: &Component| {
            let shares = || component.run.iter().flat_map(|run| &run.allocation);
            let (cpus, gpus) = preempt_rules::allocated_cpus_and_gpus(component);
            let shape = Shape {
                partitions: component.partitions.join(",").into(),
                nodes: Some(shares().map(|share| share.nodes.len() as u32).sum()),
                cpus: cpus.try_into().unwrap_or(u32::MAX),
                gpus: gpus.try_into().unwrap_or(u32::MAX),
                memory_mb: Some(
                    shares()
                        .map(|it| it.nodes.len().saturating_mul(it.each.memory_mb))
                        .fold(0, u64::saturating_add),
                ),
            };
            TraceComponent { shape, recorded_nodes: None }
        };
        Some(Self {
            id: job.id,
            user: job.user.as_str().into(),
            account: leader.account.as_str().into(),
            qos: leader.qos.as_str().into(),
            // A scenario may give no time of submission.
            arrival: job
                .begin_time()
                .or(Some(job.submit_time))
                .filter(|&time| time > 0)
                .map_or(start, |time| time.min(start)),
            time_limit: leader.time_limit,
            run_time: 0,
            recorded_start: Some(start),
            still_runs: true,
            components: job.components.iter().map(component).collect(),
        })
    }

    /// A snapshot does not tell how long a job will run, so it runs to its limit.
    fn of(job: &Job, now: Time, names: &mut Names) -> Self {
        let leader = job.leader();
        let component = |component: &Component| {
            let cpus = least_cpus(&component.request).try_into().unwrap_or(u32::MAX);
            TraceComponent { shape: Shape { cpus, ..Shape::default() }, recorded_nodes: None }
        };
        Self {
            id: job.id,
            user: names.get(&job.user),
            account: names.get(&leader.account),
            qos: names.get(&leader.qos),
            arrival: leader.eligible_time.map_or(now, |eligible| eligible.max(now)),
            time_limit: leader.time_limit,
            run_time: leader.time_limit.unwrap_or(UNLIMITED_RUN),
            recorded_start: None,
            still_runs: false,
            components: job.components.iter().map(component).collect(),
        }
    }
}

/// No placement of this request takes fewer CPUs.
pub fn least_cpus(request: &Request) -> u64 {
    u64::from(request.tasks.unwrap_or(request.min_nodes)) * u64::from(request.cpus_per_task.unwrap_or(1))
}

impl Shape {
    fn request(&self) -> Request {
        let nodes = self.nodes.unwrap_or(1).max(1);
        let gpus = |count: u32| vec![Gres { name: "gpu".into(), kind: None, count: count.into() }];
        let mut request = Request {
            min_nodes: nodes,
            max_nodes: self.nodes,
            tasks: Some(self.cpus.max(nodes)),
            memory: self.memory_mb.map(|all| Memory::PerNode((all / u64::from(nodes)).max(1))),
            ..Request::default()
        };
        match self.gpus {
            0 => {}
            all if self.nodes.is_some() && all.is_multiple_of(nodes) => {
                request.gres_per_node = gpus(all / nodes)
            }
            all => request.gres_per_job = gpus(all),
        }
        request
    }
}

impl Workload {
    pub fn job(&self, index: WorkloadIdx) -> &TraceJob {
        &self.records[index.index()]
    }

    pub fn drop_one(&mut self, cause: &'static str) {
        *self.dropped.entry(cause).or_default() += 1;
    }

    /// The records that come from a trace.
    pub fn arrivals(&self) -> &[TraceJob] {
        &self.records[self.present.len()..]
    }

    /// Whether a snapshot taken at `now` shows the state from which this trace goes on.
    pub fn follows(&self, now: Time) -> bool {
        self.records.get(self.records.len() / 2).is_none_or(|median| median.arrival >= now)
    }

    /// Begins the replay at `now`, with the jobs of a snapshot.
    pub fn begin_with(&mut self, cluster: &Cluster, now: Time) -> Result<()> {
        let earlier = self.records.partition_point(|record| record.arrival < now);
        (0..earlier).for_each(|_| self.drop_one("submitted before the snapshot"));
        let mut number = cluster.jobs.iter().flat_map(|job| &job.components).map(|each| each.number).max();
        for job in &cluster.jobs {
            let has_allocation = |component: &Component| {
                component.run.is_some() && matches!(component.state, JobState::Running | JobState::Completing)
            };
            if job.all_are(JobState::Pending) {
                let mut job = job.clone();
                // Without an eligible time, the `--switches` wait would restart in every cycle.
                for waits in job.components.iter_mut().filter(|each| each.request.switches.is_some()) {
                    waits.eligible_time.get_or_insert(now);
                }
                self.add_pending(job, number.get_or_insert(0))?;
            } else if job.components.iter().any(has_allocation) {
                self.present.push(job.clone());
            } else if job.leader().state == JobState::Suspended {
                self.drop_one("suspended");
            }
        }
        let mut names = Names::default();
        self.records.splice(..earlier, self.present.iter().map(|job| TraceJob::of(job, now, &mut names)));
        self.start = now;
        Ok(())
    }

    /// Gives each task of an array a record of its own, numbered from `last_number` on.
    fn add_pending(&mut self, job: Job, last_number: &mut u32) -> Result<()> {
        let Some(tasks) = &job.pending_tasks else {
            self.present.push(job);
            return Ok(());
        };
        if self.present.len() + tasks.iter().take(MAX_TASKS + 1).count() > MAX_TASKS {
            let cause =
                format!("with array {}, the snapshot has more than {MAX_TASKS} jobs and tasks", job.id);
            return Err(Problem::error(cause).hint("take that array out of the snapshot"));
        }
        for task in tasks.iter() {
            let mut own =
                Job { id: JobId { task: Some(task), ..job.id }, pending_tasks: None, ..job.clone() };
            *last_number = last_number.wrapping_add(1);
            own.components[0].number = *last_number;
            self.present.push(own);
        }
        Ok(())
    }

    /// Why jobs were dropped, such as `3 never started, 1 listed twice`.
    pub fn causes(&self) -> String {
        let causes: Vec<String> =
            self.dropped.iter().map(|(cause, count)| format!("{count} {cause}")).collect();
        causes.join(", ")
    }

    /// Fails when no job is left to replay.
    pub fn require_jobs(&self) -> Result<()> {
        match (self.records.is_empty(), self.dropped.is_empty()) {
            (false, _) => Ok(()),
            (true, true) => Err(Problem::error("there is no job to replay")),
            (true, false) => Err(Problem::error(format!("no job is left to replay: {}", self.causes()))),
        }
    }
}
