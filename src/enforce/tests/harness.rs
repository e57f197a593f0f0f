//! Connects the enforcer to the fake slurmctld and a disk in memory. It injects faults between them, and
//! checks the safety rules at every command.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeSet;
use std::rc::Rc;

use super::slurmctld::{NODE_CPUS, Slurmctld};
use crate::enforce::client::{Candidates, ClusterSnapshot, ExecError, Timer};
use crate::enforce::command::{Allocation, PreemptOp, Verdict, WillRun};
use crate::enforce::footprint::{ReservationName, Role};
use crate::enforce::real_preemption::PREEMPTOR;
use crate::enforce::{Command, Config, Freshness, LoopError, PollSchedule, Reconciler, SlurmClient};
use crate::model::*;
use crate::problem::{Problem, Result};
use crate::store::{EventKind, StateStore, Store, StoredState};

pub const EPOCH: Time = 1_767_225_600;
pub const GRACE: Seconds = 10;
pub const HETJOB: u32 = 100;
pub const SITE_COMMENT: &str = "ticket 12";

/// What goes wrong at one call to the controller or the disk. A crash is `kill -9` and a later restart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InjectedFault {
    Refused,
    NoAnswer { took_effect: bool },
    Crash { took_effect: bool, downtime: Seconds },
}

/// Everything outside the enforcer's process, which survives its crash.
#[derive(Clone, Default)]
pub struct TestSite {
    pub slurm: Slurmctld,
    pub state: StoredState,
    pub calls: usize,
    pub faults: Vec<(usize, InjectedFault)>,
    /// The commands that the controller always refuses.
    pub refuses: Option<fn(&Command) -> bool>,
    /// Runs once, between a fetch and the last check before a signal.
    pub before_check: Option<fn(&mut Slurmctld)>,
    pub fetches: usize,
    pub polls: usize,
    /// Every run that we have signalled or ended.
    pub hit: BTreeSet<RunId>,
    /// Every run that a stored plan has named as a victim.
    pub chosen: BTreeSet<RunId>,
    /// How long a fetch takes, and the commands that are to run meanwhile.
    pub reading_time: Seconds,
    pub timed: Vec<(Time, Command)>,
    pub dead_until: Option<Time>,
}

impl TestSite {
    /// Partitions `a` and `b` of three nodes each, and a QOS `high` that may preempt `low`.
    pub fn empty() -> Self {
        let capacity = Resources { cpus: NODE_CPUS, memory_mb: 1000, gres: Vec::new() };
        let node = |name: &str| Node { name: name.into(), capacity: capacity.clone(), ..Node::default() };
        let partition = |name: &str, first| Partition {
            name: name.into(),
            nodes: (first..first + 3).collect(),
            ..Partition::default()
        };
        let mut cluster = Cluster {
            nodes: ["a1", "a2", "a3", "b1", "b2", "b3"].map(node).into(),
            partitions: index_vec::index_vec![partition("a", 0), partition("b", 3)],
            qos: vec![
                Qos { name: "low".into(), priority: 1, grace_time: GRACE, ..Qos::default() },
                Qos { name: "high".into(), priority: 9, preempts: vec!["low".into()], ..Qos::default() },
            ],
            ..Cluster::default()
        };
        let settings = &mut cluster.settings;
        (settings.preemption.rule, settings.preemption.mode.action) =
            (PreemptRule::Qos, PreemptAction::Requeue);
        (settings.kill_wait, settings.backfill.interval, settings.backfill.max_time) = (2, 2, 2);
        (settings.backfill.sticky_timeout, settings.backfill.sticky_retry_delay) = (150, 3000);
        let mut site = Self::default();
        (site.slurm.cluster, site.slurm.now) = (cluster, EPOCH);
        site
    }

    /// Jobs 1 to 6 fill a node each, and the hetjob wants one node of each partition.
    pub fn full() -> Self {
        let mut site = Self::empty();
        (0..6).for_each(|node| site.run_low((node + 1).into(), &[node], NODE_CPUS));
        site.submit(HETJOB.into(), "high", &[("a", 1), ("b", 1)], NODE_CPUS);
        site
    }

    /// Does what `hetplan setup` does.
    pub fn set_up_preemption(&mut self) {
        let preempt_mode =
            PreemptMode { action: PreemptAction::Cancel, priority: true, ..PreemptMode::default() };
        let qos =
            Qos { name: PREEMPTOR.into(), preempts: vec!["low".into()], preempt_mode, ..Qos::default() };
        self.slurm.cluster.qos.push(qos);
        self.slurm.cluster.settings.release = Some((26, 5));
    }

    fn pass_time(&mut self, seconds: Seconds) {
        for _ in 0..seconds {
            self.slurm.tick();
            for (_, command) in Vec::from_iter(self.timed.extract_if(.., |(time, _)| *time <= self.slurm.now))
            {
                self.slurm.execute(&command).unwrap();
            }
        }
    }

    pub fn submit(&mut self, id: JobId, qos: &str, components: &[(&str, u32)], cpus: u32) -> &mut Job {
        let component = |(offset, &(partition, nodes)): (u32, &(&str, u32))| Component {
            number: id.number + offset + id.task.unwrap_or(0),
            qos: qos.into(),
            partitions: vec![partition.into()],
            priority: if qos == "high" { 900 } else { 100 },
            request: Request {
                min_nodes: nodes,
                max_nodes: Some(nodes),
                min_cpus_per_node: cpus,
                cpus_per_task: Some(cpus),
                memory: Some(Memory::PerNode(1)),
                ..Request::default()
            },
            time_limit: Some(if qos == "high" { 3600 } else { 36_000 }),
            requeueable: true,
            batch: true,
            admin_comment: SITE_COMMENT.into(),
            reason: "Resources".into(),
            ..Component::default()
        };
        let user = if qos == "high" { "user1" } else { "user2" }.into();
        let components = (0..).zip(components).map(component).collect();
        let (name, submit_time) = (format!("job{id}"), self.slurm.now);
        self.slurm.cluster.jobs.push(Job { id, name, user, submit_time, components, ..Job::default() });
        self.slurm.job_mut(id)
    }

    /// A preemptible job with a component on each of these nodes. Later ones have run for less long.
    pub fn run_low(&mut self, id: JobId, nodes: &[NodeId], cpus: u32) {
        let components: Vec<_> = nodes.iter().map(|&node| (if node < 3 { "a" } else { "b" }, 1)).collect();
        self.submit(id, "low", &components, cpus);
        self.slurm.start(id, &Vec::from_iter(nodes.iter().map(|&node| NodeSet::from([node]))));
        self.slurm.now += 1;
    }

    pub fn submit_dependent(&mut self, id: u32, on: JobId) -> &mut Component {
        let dependent = &mut self.submit(id.into(), "low", &[("a", 1)], 0).components[0];
        dependent.dependency.conditions = vec![DependsOn::Success(on)];
        dependent.dependency_text = format!("afterok:{on}(unfulfilled)");
        dependent
    }

    pub fn events(&self, name: &str) -> Vec<&EventKind> {
        self.state.unlogged.iter().map(|event| &event.kind).filter(|kind| kind.name() == name).collect()
    }

    /// Whether the enforcer has left nothing behind, on the cluster or in its state.
    pub fn is_clean(&self) -> bool {
        self.state.enforcer.is_idle() && self.ours().next().is_none()
    }

    pub fn ours(&self) -> impl Iterator<Item = (ReservationName, &Reservation)> {
        self.slurm.cluster.reservations.iter().filter_map(|it| Some((ReservationName::parse(&it.name)?, it)))
    }

    /// Makes one call, with the fault that is scheduled for it.
    fn call<T>(&mut self, effect: impl FnOnce(&mut Self) -> T) -> std::result::Result<T, ExecError> {
        let silence = || ExecError::NoAnswer(Problem::error("no answer"));
        if self.dead_until.is_some() {
            return Err(silence());
        }
        self.calls += 1;
        let took_effect = match self.faults.iter().find(|(call, _)| *call == self.calls) {
            None => return Ok(effect(self)),
            Some((_, InjectedFault::Refused)) => return Err(ExecError::Refused("refused".into())),
            Some(&(_, InjectedFault::NoAnswer { took_effect })) => took_effect,
            Some(&(_, InjectedFault::Crash { took_effect, downtime })) => {
                self.dead_until = Some(self.slurm.now + downtime);
                took_effect
            }
        };
        if took_effect {
            effect(self);
        }
        Err(silence())
    }

    fn check(&mut self, command: &Command) {
        match command {
            Command::Preempt(op, runs) => runs.iter().for_each(|&run| self.check_op(*op, run)),
            Command::CreateFence { name, .. } | Command::CreatePin { name, .. } => {
                let ReservationName { job, generation, role } = ReservationName::parse(name).unwrap();
                let is_stored = match role {
                    Role::Preemption => self.state.enforcer.last_generation == generation,
                    _ => self.state.ledger.commitment(job).is_some(),
                };
                assert!(is_stored, "{name} is made before it is stored");
            }
            Command::ExtendFence { name, .. } | Command::MovePin { name, .. } | Command::Delete { name } => {
                assert!(ReservationName::parse(name).is_some(), "{name} is not ours");
            }
            Command::Together(commands) => commands.iter().for_each(|command| self.check(command)),
            Command::Update(record, fields) if fields.priority.is_some() || fields.nice.is_some() => {
                let is_stored = self.state.enforcer.marks.iter().any(|mark| mark.job == record.job);
                assert!(
                    is_stored || fields.priority < Some(1 << 31),
                    "{record} is marked before that is stored"
                );
            }
            Command::Allocate(allocation) | Command::Submit(allocation) => {
                for number in self.slurm.candidates(allocation).unwrap() {
                    let job =
                        self.slurm.cluster.jobs.iter().find(|job| job.leader().number == number).unwrap();
                    let run = job.run_id().unwrap();
                    let is_manual =
                        self.state.enforcer.preemption(run).is_some_and(|it| it.eviction.for_job.is_none());
                    let is_doomed = preempt_rules::preempt_time(job).is_some();
                    assert!(
                        is_doomed || is_manual || self.is_for_a_ready_commitment(run),
                        "{run:?} is exposed"
                    );
                }
            }
            Command::Update(..)
            | Command::Notify(..)
            | Command::NotifyAll(_)
            | Command::Release(_)
            | Command::Withdraw { .. } => {}
        }
    }

    fn check_op(&mut self, op: PreemptOp, run: RunId) {
        let (job, now) = (self.slurm.job(run.job), self.slurm.now);
        if op == PreemptOp::RequeueFinished {
            assert!(self.slurm.signalled.contains_key(&run), "{run:?} exited without our signal");
            return assert!(job.leader().exited_at.is_some() && job.leader().restarts == run.restarts);
        }
        assert_eq!(job.run_id(), Some(run), "another run is hit");
        let eviction = &self.state.enforcer.preemption(run).expect("the eviction is stored first").eviction;
        match self.slurm.signalled.get(&run) {
            Some(signalled) if op != PreemptOp::Signal => {
                assert!(now > signalled + eviction.grace, "grace is cut short")
            }
            Some(_) => {}
            None => {
                assert!(op == PreemptOp::Signal || eviction.grace == 0, "{run:?} had no signal");
                let is_needed = eviction.for_job.is_none() || self.is_for_a_ready_commitment(run);
                assert!(is_needed, "{run:?} is hit for nothing");
            }
        }
        self.hit.insert(run);
    }

    fn is_for_a_ready_commitment(&self, run: RunId) -> bool {
        let is_ready = |commitment: &Commitment| {
            let (cluster, now) = (&self.slurm.cluster, self.slurm.now);
            let covers = |it: &Reservation| {
                commitment.nodes().all(|node| cluster.node_names(&it.nodes).any(|name| name == node))
            };
            let is_pinned = |it: &Component| {
                self.ours().any(|(_, pin)| Some(&pin.name) == it.reservation.as_ref() && pin.start > now)
            };
            let job = self.slurm.job(commitment.job);
            self.ours().any(|(name, it)| name.role == Role::Fence && it.start <= now && covers(it))
                && commitment.nodes().all(|node| !self.slurm.refused_nodes.contains(&node))
                && job.all_are(JobState::Pending)
                && job.components.iter().all(is_pinned)
        };
        self.state.ledger.commitments.iter().any(|it| it.victims.contains(&run) && is_ready(it))
    }
}

/// The enforcer's access to the site, both as its Slurm client and as its state store.
#[derive(Clone, Default)]
pub struct Connection {
    pub site: Rc<RefCell<TestSite>>,
    /// How far the enforcer's clock is ahead of the controller's.
    pub clock_lead: Seconds,
    /// Lets another enforcer act between any two calls.
    pub before_call: Option<Rc<dyn Fn()>>,
    /// Commands and writes fail once this store has lost its lease.
    pub lease_of: Option<Store>,
}

impl Connection {
    pub fn site(&self) -> RefMut<'_, TestSite> {
        self.site.borrow_mut()
    }

    fn call<T>(&self, effect: impl FnOnce(&mut TestSite) -> T) -> Result<T> {
        self.before_call.iter().for_each(|hook| hook());
        self.site().call(effect).map_err(|_| Problem::error("no answer"))
    }

    fn before_change(&self) -> Result<()> {
        self.before_call.iter().for_each(|hook| hook());
        self.lease_of.as_ref().map_or(Ok(()), Store::check_lease)
    }
}

impl SlurmClient for Connection {
    fn now(&self) -> Time {
        self.site().slurm.now + self.clock_lead
    }

    fn pending(&mut self) -> Result<BTreeSet<u32>> {
        self.call(|site| {
            site.polls += 1;
            let hetjobs = site.slurm.cluster.jobs.iter().filter(|job| job.is_hetjob());
            hetjobs.filter(|job| job.all_are(JobState::Pending)).map(|job| job.id.number).collect()
        })
    }

    fn fetch(&mut self, _: Freshness) -> Result<ClusterSnapshot> {
        self.call(|site| {
            site.fetches += 1;
            let Slurmctld { cluster, now, .. } = &site.slurm;
            let snapshot = ClusterSnapshot {
                cluster: cluster.clone(),
                now: *now + self.clock_lead,
                ..ClusterSnapshot::default()
            };
            site.pass_time(site.reading_time);
            snapshot
        })
    }

    fn jobs(&mut self, ids: &[JobId]) -> Result<Vec<Job>> {
        self.call(|site| {
            site.before_check.take().inspect(|happen| happen(&mut site.slurm));
            site.slurm.cluster.jobs.iter().filter(|job| ids.contains(&job.id)).cloned().collect()
        })
    }

    fn will_run(&mut self, tests: &[WillRun]) -> Result<Vec<Verdict>> {
        tests.iter().map(|test| self.call(|site| site.slurm.will_run(test))).collect()
    }

    fn candidates(&mut self, allocation: &Allocation) -> Result<Candidates> {
        self.call(|site| site.slurm.candidates(allocation))
    }

    fn last_backfill(&mut self) -> Option<Time> {
        self.call(|site| site.slurm.last_backfill).ok()
    }

    fn execute_later(&mut self, commands: Vec<(Time, Command)>) -> Timer {
        self.site().timed = commands;
        Timer::default()
    }

    fn pause_until(&mut self, time: Time) {
        let seconds = time - self.now();
        self.site().pass_time(seconds);
    }

    fn execute(&mut self, command: &Command) -> std::result::Result<(), ExecError> {
        self.before_change().map_err(ExecError::NoAnswer)?;
        let outcome = self.site().call(|site| {
            site.check(command);
            match site.refuses.is_some_and(|refuses| refuses(command)) {
                true => Err("Access/permission denied".to_owned()),
                false => site.slurm.execute(command),
            }
        });
        outcome?.map_err(ExecError::Refused)
    }
}

impl StateStore for Connection {
    fn read(&self) -> Result<StoredState> {
        Ok(self.site().state.clone())
    }

    fn write<T>(&mut self, edit: impl FnOnce(&mut StoredState) -> T) -> Result<T> {
        self.before_change()?;
        let mut state = self.read()?;
        let result = edit(&mut state);
        let stored = self.site().call(|site| {
            site.chosen.extend(state.ledger.evictions.iter().map(|eviction| eviction.run));
            site.state = state;
        });
        stored.map(|()| result).map_err(|_| Problem::error("no answer"))
    }
}

/// An enforcer and its site, advanced second by second.
#[derive(Default)]
pub struct Harness {
    pub connection: Connection,
    pub config: Config,
    pub notices: Vec<String>,
    pub fatal_errors: Vec<String>,
    process: Option<(Reconciler<Connection, Connection>, PollSchedule)>,
    next_pass_at: Time,
}

impl Harness {
    pub fn new(site: TestSite) -> Self {
        let mut config = Config::default();
        config.set_scope("ALL");
        let connection = Connection { site: Rc::new(site.into()), ..Connection::default() };
        Self { connection, config, ..Self::default() }
    }

    pub fn site(&self) -> RefMut<'_, TestSite> {
        self.connection.site()
    }

    pub fn kill(&mut self, downtime: Seconds) {
        let mut site = self.site();
        site.dead_until = Some(site.slurm.now + downtime);
    }

    /// Advances one second: first the passes that are due, then the controller's own work.
    pub fn tick(&mut self) {
        self.run_due_passes(usize::MAX);
        self.site().slurm.tick();
    }

    pub fn run_due_passes(&mut self, at_most: usize) {
        let now = self.connection.now();
        if self.site().dead_until.take_if(|until| *until <= now).is_some() {
            (self.process, self.next_pass_at) = (None, 0);
        }
        for _ in 0..at_most {
            if self.site().dead_until.is_some() || self.next_pass_at > now {
                break;
            }
            let connection = &self.connection;
            let (reconciler, schedule) = self.process.get_or_insert_with(|| {
                (Reconciler::new(connection.clone(), connection.clone()), PollSchedule::default())
            });
            let pass = schedule.poll(reconciler, &self.config);
            self.next_pass_at = schedule.next_pass_at(&pass, connection.now(), self.config.interval);
            self.notices.extend(pass.notices);
            if let Some(LoopError::Fatal(problem)) = pass.error {
                self.fatal_errors.push(problem.cause);
                self.kill(5);
            }
        }
    }

    pub fn run_for(&mut self, seconds: Seconds) {
        (0..seconds).for_each(|_| self.tick());
    }

    /// Returns how many seconds it took.
    #[track_caller]
    pub fn run_until(&mut self, is_there: impl Fn(&TestSite) -> bool) -> Seconds {
        let took = (1..=1500).find(|_| {
            self.tick();
            is_there(&self.site())
        });
        took.unwrap_or_else(|| panic!("it never happens: {:#?}", self.site().state))
    }
}
