//! The model of the controller, a disk and the loop together, with faults between them, and the
//! rules that must hold at every command.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeSet;
use std::rc::Rc;

use super::slurmctld::{NODE_CPUS, Slurmctld};
use crate::enforce::controller::{Blow, Fault, Sight};
use crate::enforce::footprint::{Name, Role};
use crate::enforce::{Command, Config, Controller, Engine, Journal, Trouble, Watch};
use crate::model::*;
use crate::problem::{Problem, Result};
use crate::store::{Happening, Stored};

pub const EPOCH: Time = 1_767_225_600;
pub const GRACE: Seconds = 10;
pub const HETJOB: u32 = 100;
pub const SITE_COMMENT: &str = "ticket 12";

/// What goes wrong at one call to the controller or the disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Refused,
    NoAnswer {
        took_effect: bool,
    },
    /// `kill -9`, and a restart after this long.
    Crash {
        took_effect: bool,
        downtime: Seconds,
    },
}

#[derive(Clone, Default)]
pub struct Site {
    pub slurm: Slurmctld,
    pub stored: Stored,
    pub calls: usize,
    pub mishaps: Vec<(usize, Mishap)>,
    /// It refuses these commands every time.
    pub refuses: Option<fn(&Command) -> bool>,
    /// Happens once, between a look and the check before a blow.
    pub before_check: Option<fn(&mut Slurmctld)>,
    pub looks: usize,
    pub polls: usize,
    /// Every run that we have signalled or ended.
    pub struck: BTreeSet<RunId>,
    pub dead_until: Option<Time>,
}

impl Site {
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

    pub fn submit(&mut self, id: JobId, qos: &str, parts: &[(&str, u32)], cpus: u32) -> &mut Job {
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
        let components = (0..).zip(parts).map(component).collect();
        let (name, submit_time) = (format!("job{id}"), self.slurm.now);
        self.slurm.cluster.jobs.push(Job { id, name, user, submit_time, components, ..Job::default() });
        self.slurm.job_mut(id)
    }

    /// A preemptible job with a component on each of these nodes. Later ones have run for less long.
    pub fn run_low(&mut self, id: JobId, nodes: &[NodeId], cpus: u32) {
        let parts: Vec<_> = nodes.iter().map(|&node| (if node < 3 { "a" } else { "b" }, 1)).collect();
        self.submit(id, "low", &parts, cpus);
        self.slurm.start(id, &Vec::from_iter(nodes.iter().map(|&node| NodeSet::from([node]))));
        self.slurm.now += 1;
    }

    pub fn submit_dependent(&mut self, id: u32, on: JobId) -> &mut Component {
        let dependent = &mut self.submit(id.into(), "low", &[("a", 1)], 0).components[0];
        dependent.dependency.conditions = vec![DependsOn::Success(on)];
        dependent.dependency_text = format!("afterok:{on}(unfulfilled)");
        dependent
    }

    pub fn events(&self, kind: &str) -> Vec<&Happening> {
        self.stored.unlogged.iter().map(|event| &event.what).filter(|what| what.kind() == kind).collect()
    }

    pub fn ours(&self) -> impl Iterator<Item = (Name, &Reservation)> {
        self.slurm.cluster.reservations.iter().filter_map(|it| Some((Name::parse(&it.name)?, it)))
    }

    /// One call, with the mishap that is scheduled for it.
    fn call<T>(&mut self, effect: impl FnOnce(&mut Self) -> T) -> std::result::Result<T, Fault> {
        let silence = || Fault::NoAnswer(Problem::error("no answer"));
        if self.dead_until.is_some() {
            return Err(silence());
        }
        self.calls += 1;
        let took_effect = match self.mishaps.iter().find(|(call, _)| *call == self.calls) {
            None => return Ok(effect(self)),
            Some((_, Mishap::Refused)) => return Err(Fault::Refused("refused".into())),
            Some(&(_, Mishap::NoAnswer { took_effect })) => took_effect,
            Some(&(_, Mishap::Crash { took_effect, downtime })) => {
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
            Command::End(blow, runs) => runs.iter().for_each(|&run| self.check_blow(*blow, run)),
            Command::CreateFence { name, .. } | Command::CreatePin { name, .. } => {
                let job = Name::parse(name).unwrap().job;
                assert!(self.stored.ledger.commitment(job).is_some(), "{name} is made before it is stored");
            }
            Command::ExtendFence { name, .. } | Command::MovePin { name, .. } | Command::Delete { name } => {
                assert!(Name::parse(name).is_some(), "{name} is not ours");
            }
            Command::Together(commands) => commands.iter().for_each(|command| self.check(command)),
            Command::Update(..) | Command::Notify(..) => {}
        }
    }

    fn check_blow(&mut self, blow: Blow, run: RunId) {
        let (job, now) = (self.slurm.job(run.job), self.slurm.now);
        if blow == Blow::Revive {
            assert!(self.slurm.signalled.contains_key(&run), "{run:?} exited without our signal");
            return assert!(job.leader().exited_at.is_some() && job.leader().restarts == run.restarts);
        }
        assert_eq!(job.run_id(), Some(run), "another run is hit");
        let eviction = &self.stored.enforcer.ending(run).expect("the eviction is stored first").eviction;
        match self.slurm.signalled.get(&run) {
            Some(signalled) if blow != Blow::Signal => {
                assert!(now > signalled + eviction.grace, "grace is cut short")
            }
            Some(_) => {}
            None => {
                assert!(blow == Blow::Signal || eviction.grace == 0, "{run:?} had no signal");
                assert!(
                    eviction.for_job.is_none() || self.is_for_a_standing_plan(run),
                    "{run:?} is hit for nothing"
                );
            }
        }
        self.struck.insert(run);
    }

    fn is_for_a_standing_plan(&self, run: RunId) -> bool {
        let stands = |commitment: &Commitment| {
            let (cluster, now) = (&self.slurm.cluster, self.slurm.now);
            let covers = |it: &Reservation| {
                commitment.nodes().all(|node| cluster.node_names(&it.nodes).any(|name| name == node))
            };
            let is_pinned = |component: &Component| {
                self.ours()
                    .any(|(_, pin)| Some(&pin.name) == component.reservation.as_ref() && pin.start > now)
            };
            self.ours().any(|(name, it)| name.role == Role::Fence && it.start <= now && covers(it))
                && self
                    .slurm
                    .job(commitment.job)
                    .components
                    .iter()
                    .all(|it| it.state == JobState::Pending && is_pinned(it))
        };
        self.stored.ledger.commitments.iter().any(|it| it.victims.contains(&run) && stands(it))
    }
}

/// The enforcer's end of the site, as its controller and as its disk.
#[derive(Clone)]
pub struct Link(Rc<RefCell<Site>>);

impl Link {
    fn call<T>(&self, effect: impl FnOnce(&mut Site) -> T) -> Result<T> {
        self.0.borrow_mut().call(effect).map_err(|_| Problem::error("no answer"))
    }
}

impl Controller for Link {
    fn now(&self) -> Time {
        self.0.borrow().slurm.now
    }

    fn pending_hetjobs(&mut self) -> Result<BTreeSet<u32>> {
        self.call(|site| {
            site.polls += 1;
            let hetjobs = site.slurm.cluster.jobs.iter().filter(|job| job.is_hetjob());
            hetjobs.filter(|job| job.all_are(JobState::Pending)).map(|job| job.id.number).collect()
        })
    }

    fn look(&mut self, _fresh: bool) -> Result<Sight> {
        self.call(|site| {
            site.looks += 1;
            Sight { cluster: site.slurm.cluster.clone(), now: site.slurm.now, ..Sight::default() }
        })
    }

    fn jobs(&mut self) -> Result<Vec<Job>> {
        self.call(|site| {
            site.before_check.take().inspect(|happen| happen(&mut site.slurm));
            site.slurm.cluster.jobs.raw.clone()
        })
    }

    fn execute(&mut self, command: &Command) -> std::result::Result<(), Fault> {
        let outcome = self.0.borrow_mut().call(|site| {
            site.check(command);
            match site.refuses.is_some_and(|refuses| refuses(command)) {
                true => Err("Access/permission denied".to_owned()),
                false => site.slurm.execute(command),
            }
        });
        outcome?.map_err(Fault::Refused)
    }
}

impl Journal for Link {
    fn read(&self) -> Result<Stored> {
        Ok(self.0.borrow().stored.clone())
    }

    fn write<T>(&mut self, edit: impl FnOnce(&mut Stored) -> T) -> Result<T> {
        let mut stored = self.read()?;
        let result = edit(&mut stored);
        self.call(|site| site.stored = stored).map(|()| result)
    }
}

pub struct World {
    pub link: Link,
    pub config: Config,
    pub notices: BTreeSet<String>,
    process: Option<(Engine<Link, Link>, Watch)>,
    next_turn: Time,
}

impl World {
    pub fn new(site: Site) -> Self {
        let mut config = Config::default();
        config.set_scope("ALL");
        let link = Link(Rc::new(RefCell::new(site)));
        Self { link, config, notices: BTreeSet::new(), process: None, next_turn: 0 }
    }

    pub fn site(&self) -> RefMut<'_, Site> {
        self.link.0.borrow_mut()
    }

    pub fn kill(&mut self, downtime: Seconds) {
        let mut site = self.site();
        site.dead_until = Some(site.slurm.now + downtime);
    }

    /// One second: the turns that are due, then the controller's own work.
    pub fn tick(&mut self) {
        let now = self.link.now();
        if self.site().dead_until.take_if(|until| *until <= now).is_some() {
            (self.process, self.next_turn) = (None, 0);
        }
        while self.site().dead_until.is_none() && self.next_turn <= now {
            let link = &self.link;
            let (engine, watch) = self
                .process
                .get_or_insert_with(|| (Engine::new(link.clone(), link.clone()), Watch::default()));
            let (round, next) = watch.turn(engine, &self.config);
            self.next_turn = next;
            self.notices.extend(round.notices);
            if let Some(Trouble::Fatal(problem)) = round.trouble {
                self.notices.insert(problem.cause);
                self.kill(5);
            }
        }
        self.site().slurm.tick();
    }

    pub fn run_for(&mut self, seconds: Seconds) {
        (0..seconds).for_each(|_| self.tick());
    }

    /// How long it took.
    #[track_caller]
    pub fn run_until(&mut self, is_there: impl Fn(&Site) -> bool) -> Seconds {
        let took = (1..=1500).find(|_| {
            self.tick();
            is_there(&self.site())
        });
        took.unwrap_or_else(|| panic!("it never happens: {:#?}", self.site().stored))
    }
}
