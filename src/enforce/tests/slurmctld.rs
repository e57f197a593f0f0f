//! The fake slurmctld: what it does by itself each second, and which commands it accepts.

use std::collections::{BTreeMap, BTreeSet};

use crate::enforce::command::{Allocation, Command, JobRecordId, JobUpdate, PreemptOp, Verdict, WillRun};
use crate::model::*;

pub const NODE_CPUS: u32 = 4;
const CLEANUP: Seconds = 3;

/// A controller with first-fit backfill, reservations, preemption and `afterok`.
#[derive(Clone, Default)]
pub struct Slurmctld {
    pub cluster: Cluster,
    pub now: Time,
    /// The jobs that exit with status 0 on their first signal.
    pub exit_on_signal: BTreeSet<JobId>,
    /// The jobs that never finish cleaning up.
    pub stuck: BTreeSet<JobId>,
    /// It starts no hetjob, for a reason that the planner cannot see.
    pub ignores_hetjobs: bool,
    /// The nodes on which its will-run test fails, for a reason that the planner cannot see.
    pub refused_nodes: Vec<&'static str>,
    /// When each run first had a signal.
    pub signalled: BTreeMap<RunId, Time>,
    /// `SchedulerParameters=defer`, and the allocations that wait for its scheduler.
    pub defers: bool,
    pub queued: Vec<Allocation>,
    /// The runs that it has preempted for an allocation.
    pub taken: BTreeSet<RunId>,
    pub fixed_priorities: BTreeSet<JobId>,
    /// A job that exits during Slurm's grace has reached `MaxBatchRequeue`.
    pub holds_requeued: bool,
    /// It runs no backfill cycle, as during `CompleteWait`.
    pub skips_backfill: bool,
    pub last_backfill: Time,
    cleaning: BTreeMap<JobId, Completing>,
    /// How many commands it has been given.
    pub commands: usize,
}

/// A job that is cleaning up.
#[derive(Clone, Copy)]
struct Completing {
    until: Time,
    next_state: JobState,
    exited_at: Option<Time>,
}

/// Success, or Slurm's error message.
pub type Response = Result<(), String>;

fn refuse_unless(condition: bool, words: &str) -> Response {
    if condition { Ok(()) } else { Err(words.to_owned()) }
}

impl Slurmctld {
    pub fn job(&self, id: impl Into<JobId>) -> &Job {
        let id = id.into();
        self.cluster.jobs.iter().find(|job| job.id == id).unwrap()
    }

    pub fn job_mut(&mut self, id: impl Into<JobId>) -> &mut Job {
        let id = id.into();
        self.cluster.jobs.iter_mut().find(|job| job.id == id).unwrap()
    }

    /// Adds a reservation of the site's own, on every node.
    pub fn reserve_all(&mut self, name: &str, start: Time, duration: Seconds) {
        let (name, end, nodes) =
            (name.into(), start + duration, (0..).take(self.cluster.nodes.len()).collect());
        self.cluster.reservations.push(Reservation { name, start, end, nodes, ..Reservation::default() });
    }

    pub fn start(&mut self, id: JobId, nodes: &[NodeSet]) {
        let now = self.now;
        for (component, nodes) in self.job_mut(id).components.iter_mut().zip(nodes) {
            let each =
                Resources { cpus: component.request.min_cpus_per_node, memory_mb: 1, gres: Vec::new() };
            let allocation = vec![Share { nodes: nodes.clone(), each }];
            let end = now + component.time_limit.unwrap();
            component.run = Some(Run { start: now, end, allocation, ..Run::default() });
            component.state = JobState::Running;
        }
    }

    /// Ends a job, which comes to `state` after its cleanup.
    pub fn end(&mut self, id: JobId, state: JobState, exited: bool) {
        let now = self.now;
        self.cleaning.insert(
            id,
            Completing { until: now + CLEANUP, next_state: state, exited_at: exited.then_some(now) },
        );
        for component in &mut self.job_mut(id).components {
            component.state = if component.run.is_some() { JobState::Completing } else { state };
            component.restarts += u32::from(state == JobState::Pending);
        }
        if state != JobState::Pending {
            self.settle_dependents(id, state);
        }
    }

    fn settle_dependents(&mut self, id: JobId, state: JobState) {
        let all = self.cluster.jobs.iter_mut().flat_map(|job| &mut job.components);
        for dependent in all.filter(|it| it.dependency.conditions == [DependsOn::Success(id)]) {
            (dependent.dependency.conditions, dependent.dependency_text) = match state {
                JobState::Completed => (Vec::new(), String::new()),
                _ => (vec![DependsOn::Impossible(id)], format!("afterok:{id}(failed)")),
            };
        }
    }

    pub fn preempt(&mut self, id: JobId) {
        let (now, grace, run) = (self.now, self.cluster.qos[0].grace_time, self.job(id).run_id().unwrap());
        self.signalled.entry(run).or_insert(now);
        for run in self.job_mut(id).components.iter_mut().filter_map(|it| it.run.as_mut()) {
            if run.preempt_time.is_none() {
                (run.preempt_time, run.end) = (Some(now), now + grace);
            }
        }
    }

    pub fn tick(&mut self) {
        self.now += 1;
        let now = self.now;
        if now % 2 == 0 && !self.skips_backfill {
            self.last_backfill = now;
            self.queued.clone().iter().for_each(|allocation| _ = self.allocate(allocation));
        }
        for id in Vec::from_iter(self.cluster.jobs.iter().map(|job| job.id)) {
            let leader = self.job(id).leader();
            let is_due = leader.run.as_ref().is_some_and(|run| run.preempt_time.is_some() && run.end <= now);
            match leader.state {
                JobState::Running if is_due && now % 30 == 0 => {
                    let state = if leader.requeueable { JobState::Pending } else { JobState::Failed };
                    self.end(id, state, false);
                }
                JobState::Completing if !self.stuck.contains(&id) && self.cleaning[&id].until <= now => {
                    self.clean(id)
                }
                JobState::Pending if now == self.last_backfill => self.backfill(id),
                _ => {}
            }
        }
        self.cluster.reservations.retain(|reservation| reservation.end > now);
        self.queued.retain(|it| self.cluster.reservations.iter().any(|own| own.name == it.reservation));
        self.forget_lost_attachments();
    }

    pub fn forget_lost_attachments(&mut self) {
        let Cluster { jobs, reservations, .. } = &mut self.cluster;
        for component in jobs.iter_mut().flat_map(|job| &mut job.components) {
            component.reservation.take_if(|name| reservations.iter().all(|it| it.name != *name));
        }
    }

    fn clean(&mut self, id: JobId) {
        let (Completing { next_state: state, exited_at, .. }, now) = (self.cleaning[&id], self.now);
        for component in &mut self.job_mut(id).components {
            (component.state, component.run, component.exited_at) = (state, None, exited_at);
            component.eligible_time = Some(now + 11);
        }
    }

    pub fn reservation(&self, name: &str) -> Option<&Reservation> {
        self.cluster.reservations.iter().find(|reservation| reservation.name == name)
    }

    pub fn jobs_on(&self, node: NodeId) -> impl Iterator<Item = (&Job, u32)> {
        self.cluster.jobs.iter().filter_map(move |job| {
            let mut shares =
                job.components.iter().filter_map(|it| it.run.as_ref()).flat_map(|it| &it.allocation);
            shares.find(|share| share.nodes.contains(node)).map(|share| (job, share.each.cpus))
        })
    }

    /// The nodes that a component may use now, were they empty.
    fn allowed(&self, component: &Component) -> NodeSet {
        let own = component.reservation.as_deref().and_then(|name| self.reservation(name));
        let mut nodes = self.cluster.partition(&component.partitions[0]).unwrap().nodes.clone();
        let end = self.now + component.time_limit.unwrap();
        match own {
            Some(own) if own.start > self.now => nodes.clear(),
            Some(own) => nodes &= &own.nodes,
            None => {}
        }
        for other in self.cluster.reservations.iter().filter(|it| it.start < end) {
            if own.is_none_or(|own| own.name != other.name && !own.flags.overlap) {
                nodes -= &other.nodes;
            }
        }
        nodes.iter().filter(|&node| self.cluster.nodes[node as usize].state.outage.is_none()).collect()
    }

    fn backfill(&mut self, id: JobId) {
        let job = self.job(id);
        let is_blocked = |it: &Component| {
            it.blocked_reason.is_some()
                || it.eligible_time > Some(self.now)
                || !it.dependency.conditions.is_empty()
        };
        if job.components.iter().any(is_blocked)
            || job.pending_tasks.is_some()
            || (job.is_hetjob() && self.ignores_hetjobs)
        {
            return;
        }
        let (mut chosen, mut in_the_way) = (Vec::new(), BTreeSet::new());
        for component in &job.components {
            let (allowed, request) = (self.allowed(component), &component.request);
            let fits = |&node: &NodeId| {
                self.jobs_on(node).map(|(_, cpus)| cpus).sum::<u32>() + request.min_cpus_per_node <= NODE_CPUS
                    && self.jobs_on(node).all(|(job, _)| job.leader().state != JobState::Completing)
            };
            if allowed.len() < request.min_nodes.into() {
                return;
            }
            let free: NodeSet = allowed.iter().filter(fits).take(request.min_nodes as usize).collect();
            if free.len() == u64::from(request.min_nodes) {
                chosen.push(free);
            } else if allowed.iter().all(|node| {
                let running =
                    self.jobs_on(node).filter(|(job, _)| job.leader().state != JobState::Completing);
                running.map(|(_, cpus)| cpus).sum::<u32>() + request.min_cpus_per_node <= NODE_CPUS
            }) {
                continue;
            } else if component.reservation.as_ref().is_some_and(|name| name.starts_with("hetplan")) {
                let jobs_on = allowed.iter().flat_map(|node| self.jobs_on(node)).map(|(job, _)| job);
                in_the_way.extend(jobs_on.filter(|it| it.all_are(JobState::Running)).map(|it| it.id));
            }
        }
        if chosen.len() == job.components.len() {
            self.start(id, &chosen);
        }
        in_the_way.into_iter().for_each(|victim| self.preempt(victim));
    }

    pub fn set_nice(&mut self, id: JobId, nice: i64) {
        self.update_priority(id, &JobUpdate { nice: Some(nice), ..JobUpdate::default() });
    }

    pub fn fix_priority(&mut self, id: JobId, priority: u32) {
        self.update_priority(id, &JobUpdate { priority: Some(priority), ..JobUpdate::default() });
    }

    pub fn will_run(&self, test: &WillRun) -> Verdict {
        let is_refused = |node: &String| self.refused_nodes.contains(&node.as_str());
        let refused = test.components.iter().position(|it| it.nodes.iter().any(is_refused));
        refused.map_or(Verdict::Yes, |component| Verdict::No { component, words: "no room".into() })
    }

    pub fn execute(&mut self, command: &Command) -> Response {
        self.commands += 1;
        let now = self.now;
        match command {
            Command::CreateFence { name, nodes, end } => self.create(name, nodes, "root", now, *end),
            Command::CreatePin { name, nodes, user, start, duration } => {
                self.create(name, nodes, user, *start, start + duration)
            }
            Command::ExtendFence { name, end } => self.reservation_mut(name).map(|fence| fence.end = *end),
            Command::MovePin { name, start } => {
                let (pin, start) = (self.reservation_mut(name)?, start.unwrap_or(now));
                refuse_unless(pin.start > now, "Invalid time specified")?;
                (pin.start, pin.end) = (start, pin.end + start - pin.start);
                Ok(())
            }
            Command::Delete { name } => {
                self.reservation_mut(name)?;
                let uses = |job: &Job| job.components.iter().any(|it| it.reservation.as_ref() == Some(name));
                let mut users = self.cluster.jobs.iter().filter(|job| uses(job));
                refuse_unless(users.all(|job| self.is_finished(job.id)), "Requested reservation is in use")?;
                self.cluster.reservations.retain(|reservation| reservation.name != *name);
                Ok(())
            }
            Command::Update(record, fields) => self.update(record, fields),
            Command::Notify(..) | Command::NotifyAll(_) => Ok(()),
            Command::Release(records) => {
                records.iter().for_each(|record| self.release(record.job));
                Ok(())
            }
            Command::Allocate(allocation) => {
                refuse_unless(!self.defers, "Immediate execution impossible")?;
                self.allocate(allocation)
            }
            Command::Submit(allocation) => {
                self.queued.push(allocation.clone());
                Ok(())
            }
            Command::Withdraw { reservation } => {
                self.queued.retain(|allocation| allocation.reservation != *reservation);
                Ok(())
            }
            Command::Together(commands) => {
                commands.iter().map(|it| self.execute(it)).fold(Ok(()), Response::and)
            }
            Command::Preempt(op, runs) => {
                runs.iter().map(|run| self.apply(*op, run.job)).fold(Ok(()), Response::and)
            }
        }
    }

    fn is_finished(&self, id: JobId) -> bool {
        match self.job(id).leader().state {
            JobState::Completing => self.cleaning[&id].next_state != JobState::Pending,
            state => matches!(state, JobState::Completed | JobState::Failed),
        }
    }

    fn reservation_mut(&mut self, name: &str) -> Result<&mut Reservation, String> {
        let found = self.cluster.reservations.iter_mut().find(|reservation| reservation.name == name);
        found.ok_or_else(|| "Requested reservation is invalid".to_owned())
    }

    fn create(&mut self, name: &str, nodes: &[String], user: &str, start: Time, end: Time) -> Response {
        refuse_unless(self.reservation(name).is_none(), "Duplicate reservation name")?;
        refuse_unless(end > self.now.max(start), "Invalid time specified")?;
        let ids = (0..).zip(&self.cluster.nodes).filter(|(_, node)| nodes.contains(&node.name));
        self.cluster.reservations.push(Reservation {
            name: name.to_owned(),
            start,
            end,
            nodes: ids.map(|(id, _)| id).collect(),
            users: Access::Only(vec![user.to_owned()]),
            flags: ReservationFlags { overlap: true, ..ReservationFlags::default() },
            ..Reservation::default()
        });
        Ok(())
    }

    /// Gives a task that shares the record of its array one of its own.
    fn split(&mut self, id: JobId) {
        let Some(task) = id.task.filter(|_| self.cluster.jobs.iter().all(|job| job.id != id)) else { return };
        let array = self.job_mut(id.number);
        let rest = array.pending_tasks.take().unwrap();
        array.pending_tasks =
            Some(TaskSet(rest.iter().filter(|&it| it != task).map(|it| (it..=it, 1)).collect()));
        let mut own = Job { id, pending_tasks: None, ..array.clone() };
        own.components[0].number += task;
        self.cluster.jobs.push(own);
        self.cluster.jobs.retain(|job| job.pending_tasks.as_ref().is_none_or(|tasks| !tasks.0.is_empty()));
    }

    fn update(&mut self, record: &JobRecordId, fields: &JobUpdate) -> Response {
        self.split(record.job);
        let is_hetjob = self.job(record.job).is_hetjob();
        assert_eq!(record.offset.is_some(), is_hetjob, "{record} is not one record");
        refuse_unless(!self.is_finished(record.job), "Job has already finished")?;
        if let Some(name) = fields.reservation.as_ref().filter(|name| !name.is_empty()) {
            self.reservation_mut(name)?;
        }
        self.update_priority(record.job, fields);
        let component = &mut self.job_mut(record.job).components[record.offset.unwrap_or(0)];
        if let Some(name) = &fields.reservation {
            component.reservation = Some(name.clone()).filter(|name| !name.is_empty());
        }
        if let Some(comment) = &fields.admin_comment {
            component.admin_comment.clone_from(comment);
        }
        if let Some(text) = &fields.dependency {
            let parent = text.strip_prefix("afterok:").unwrap().parse().unwrap();
            component.dependency.conditions = vec![DependsOn::Success(parent)];
            component.dependency_text = format!("{text}(unfulfilled)");
        }
        component.eligible_time = fields.begin.or(component.eligible_time);
        Ok(())
    }

    fn apply(&mut self, op: PreemptOp, id: JobId) -> Response {
        let (job, now) = (self.job(id), self.now);
        let is_running = job.all_are(JobState::Running);
        match op {
            PreemptOp::Signal => {
                refuse_unless(is_running, "Job/step already completing or completed")?;
                self.signalled.entry(job.run_id().unwrap()).or_insert(now);
                if self.exit_on_signal.remove(&id) {
                    self.end(id, JobState::Completed, true);
                }
            }
            PreemptOp::Cancel => self.end(id, JobState::Failed, false),
            PreemptOp::Requeue | PreemptOp::RequeueFinished => {
                refuse_unless(job.leader().requeueable, "Requested operation is presently disabled")?;
                if is_running || op == PreemptOp::RequeueFinished {
                    self.end(id, JobState::Pending, false);
                }
                if op == PreemptOp::RequeueFinished {
                    self.clean(id);
                }
            }
        }
        Ok(())
    }
}
