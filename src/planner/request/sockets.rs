//! Rules about the sockets of a node on which a component's cores and GPUs must lie.

use std::cmp::Reverse;

use crate::model::{Cluster, Component, Gres, MAX_SOCKETS, Request, Settings};
use crate::planner::node_classes::NodeClass;

/// The default asks nothing of sockets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SocketRules<'c> {
    binding: Binding,
    gpu_kind: Option<&'c str>,
    /// The CPUs that each GPU needs on its own socket; 0 where one core serves them all.
    cpus_per_gpu: u32,
    /// The GPUs of the whole job, if it names a total. Slurm offers a node sockets for that many.
    job_gpus: u32,
    gpus_per_socket: u32,
    min_sockets: u32,
    tasks_per_socket: u32,
    /// Slurm passes over a node without room for the tasks of one socket or core, however few it needs.
    min_tasks: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Binding {
    #[default]
    None,
    /// Nobody asked for it, but Slurm counts only the GPUs that have their CPUs beside them.
    Implied,
    /// Slurm does so at times. That is reason to preempt enough for it, but not to preempt at all.
    Possible,
    Enforced,
}

/// What one socket has free.
#[derive(Clone, Copy, Default)]
pub struct Socket {
    pub cpus: u32,
    pub gpus: u32,
}

pub type Sockets = [Socket; MAX_SOCKETS];

/// What a component wants on one node.
pub struct SocketDemand {
    pub tasks: u32,
    pub cpus_per_task: u32,
    pub gpus: u32,
    /// The CPUs that it may use, and how many of those each core gives it.
    pub cpus: u32,
    pub threads: u32,
}

fn gpus(list: &[Gres]) -> Option<&Gres> {
    list.iter().find(|gres| gres.name == "gpu" && gres.count > 0)
}

fn count(gres: Option<&Gres>) -> u32 {
    gres.map_or(0, |gres| u32::try_from(gres.count).unwrap_or(u32::MAX))
}

impl<'c> SocketRules<'c> {
    /// `cpus_per_gpu` is the job's own figure or the default, and else 0.
    pub fn new(settings: &Settings, request: &'c Request, cpus_per_gpu: u32) -> Self {
        if settings.whole_nodes {
            return Self::default();
        }
        let spreads_tasks = request.tasks_per_node.is_none();
        let least = request.tasks_per_socket.or(request.tasks_per_core).filter(|&n| n > 1 && spreads_tasks);
        let mut rules = Self {
            gpus_per_socket: count(gpus(&request.gres_per_socket)),
            min_sockets: request.sockets_per_node.filter(|&sockets| sockets > 1).unwrap_or(0),
            tasks_per_socket: request.tasks_per_socket.unwrap_or(0),
            min_tasks: least.unwrap_or(0),
            ..Self::default()
        };
        let lists =
            [&request.gres_per_job, &request.gres_per_task, &request.gres_per_node, &request.gres_per_socket];
        let asked = lists.into_iter().find_map(|list| gpus(list));
        if asked.is_none() && request.tasks_per_gpu.is_none() {
            return rules;
        }
        let (tasks, per_task) = (request.tasks.unwrap_or(0), request.cpus_per_task.unwrap_or(1));
        let job_gpus = match (asked, request.tasks_per_gpu) {
            (None, Some(each)) => tasks / each.max(1),
            _ => count(gpus(&request.gres_per_job))
                .max(count(gpus(&request.gres_per_task)).saturating_mul(tasks)),
        };
        let beside = match request.tasks_per_gpu {
            _ if cpus_per_gpu > 0 => cpus_per_gpu,
            Some(each) => each.saturating_mul(per_task),
            None => even_cpus_per_gpu(tasks, per_task, job_gpus),
        };
        let is_open = request.max_nodes != Some(request.min_nodes);
        let is_one_named_node = request.max_nodes == Some(1) && !request.required_nodes.is_empty();
        let is_24 = settings.is_before((25, 5)) && !settings.is_before((23, 2));
        let implied = is_open || (is_24 && cpus_per_gpu > 0 && is_one_named_node);
        let may_bind = job_gpus > 0 && beside > 0 && !settings.is_before((23, 2));
        if request.binds_gres || settings.binds_gres {
            rules.binding = Binding::Enforced;
        } else if may_bind && implied {
            rules.binding = Binding::Implied;
        } else if may_bind
            && request.min_nodes > 1
            && gpus(&request.gres_per_job).is_some()
            && request.tasks_per_gpu.is_none()
        {
            rules.binding = Binding::Possible;
        }
        if rules.binding != Binding::None {
            (rules.cpus_per_gpu, rules.job_gpus) = (beside, job_gpus);
        }
        if rules.minds_gpus() {
            rules.gpu_kind = asked.and_then(|gres| gres.kind.as_deref());
        }
        rules
    }

    /// Whether Slurm may well start the job wherever its counts fit.
    pub fn are_only_possible(&self) -> bool {
        self.binding == Binding::Possible
            && self.tasks_per_socket | self.min_sockets | self.gpus_per_socket == 0
    }

    fn minds_gpus(&self) -> bool {
        self.binding != Binding::None || self.gpus_per_socket > 0
    }

    /// Whether it matters on such a node which cores and GPUs are free.
    pub fn need_layout(&self, class: &NodeClass) -> bool {
        (2..=MAX_SOCKETS as u32).contains(&class.node.sockets)
            && (self.tasks_per_socket > 0
                || self.min_sockets > 0
                || (self.minds_gpus() && !class.node.gpu_sockets.is_empty()))
    }

    #[inline]
    pub fn bear_on(&self, class: &NodeClass) -> bool {
        let minds_cores = self.min_tasks | self.tasks_per_socket | self.min_sockets > 0;
        (minds_cores || self.minds_gpus() && self.need_layout(class))
            && class.node.sockets as usize <= MAX_SOCKETS
    }

    /// The sockets of a node on which the GPUs in the mask `taken` are in use, and no cores.
    pub fn sockets(&self, class: &NodeClass, taken: u64) -> Sockets {
        let (node, mut sockets) = (class.node, Sockets::default());
        let (per_core, count) = (node.cpus_per_core.max(1), node.sockets.max(1));
        let cores = node.capacity.cpus / per_core;
        for (at, socket) in (0..count).zip(&mut sockets) {
            socket.cpus = (cores / count + u32::from(at < cores % count)) * per_core;
        }
        let kinds = node.capacity.gres.iter().filter(|gres| gres.name == "gpu");
        let kinds = kinds.flat_map(|gres| (0..gres.count).map(|_| gres.kind.as_deref()));
        for (at, (&socket, kind)) in node.gpu_sockets.iter().zip(kinds).enumerate() {
            let serves = taken >> at & 1 == 0 && (self.gpu_kind.is_none() || self.gpu_kind == kind);
            sockets[usize::from(socket)].gpus += u32::from(serves);
        }
        sockets
    }

    /// The fewest cores that reach this many GPUs: one on each of their sockets.
    pub fn min_cores(&self, class: &NodeClass, gpus: u32) -> u32 {
        if self.binding != Binding::Enforced || !self.need_layout(class) {
            return 0;
        }
        let most = self.sockets(class, 0).iter().map(|socket| socket.gpus).max();
        most.filter(|&most| most > 0).map_or(0, |most| gpus.div_ceil(most))
    }

    /// The option that `free` does not meet, if any.
    pub fn broken(&self, class: &NodeClass, free: &Sockets, wanted: &SocketDemand) -> Option<&'static str> {
        let (per_core, is_tied) = (class.node.cpus_per_core.max(1), !class.node.gpu_sockets.is_empty());
        let usable = |sockets: &Sockets| {
            sockets.map(|socket| Socket { cpus: socket.cpus / per_core * wanted.threads, ..socket })
        };
        let (free, empty) = (usable(free), self.sockets(class, 0));
        let sum = |most: u32| free.iter().map(|socket| socket.cpus.min(most)).sum::<u32>();
        let with_gpus = |gpus: u32| free.iter().filter(|it| it.cpus > 0 && it.gpus >= gpus).count() as u32;
        let per_socket = self.tasks_per_socket;
        let cpus_per_socket = per_socket.saturating_mul(wanted.cpus_per_task).div_ceil(wanted.threads);
        if per_socket > 0
            && (per_socket > empty[0].cpus
                || sum(per_socket) < wanted.tasks
                || sum(cpus_per_socket.saturating_mul(wanted.threads)) < wanted.cpus)
        {
            return Some("--ntasks-per-socket");
        }
        if sum(u32::MAX) < self.min_tasks.saturating_mul(wanted.cpus_per_task) {
            return Some(if per_socket > 0 { "--ntasks-per-socket" } else { "--ntasks-per-core" });
        }
        if with_gpus(0) < self.min_sockets {
            return Some("--sockets-per-node");
        }
        if is_tied && with_gpus(self.gpus_per_socket) < self.min_sockets.max(1) {
            return Some("--gpus-per-socket");
        }
        let is_unbound = match self.binding {
            _ if !is_tied => false,
            Binding::None => false,
            Binding::Implied | Binding::Possible => {
                self.reach(free, wanted).gpus < wanted.gpus
                    && self.reach(usable(&empty), wanted).gpus >= wanted.gpus
            }
            Binding::Enforced => {
                let reached = self.reach(free, wanted);
                reached.gpus < wanted.gpus || reached.cpus < wanted.cpus
            }
        };
        is_unbound.then_some("the binding of GPUs to cores")
    }

    /// What Slurm gets by taking sockets for their GPUs, the one with the most free cores first.
    fn reach(&self, mut free: Sockets, wanted: &SocketDemand) -> Socket {
        free.sort_by_key(|socket| Reverse(socket.cpus));
        let mut reached = Socket::default();
        for socket in free.iter().filter(|socket| socket.cpus > 0) {
            let gpus = socket.gpus.min(socket.cpus.checked_div(self.cpus_per_gpu).unwrap_or(u32::MAX));
            if gpus > 0 && reached.gpus < wanted.gpus.max(self.job_gpus) {
                reached = Socket { cpus: reached.cpus + socket.cpus, gpus: reached.gpus + gpus };
            }
        }
        reached
    }
}

/// A test for the nodes on which it matters to the component which cores are free. `None` if there can be none.
pub fn minds_sockets(cluster: &Cluster, component: &Component) -> Option<impl Fn(&NodeClass) -> bool> {
    let request = &component.request;
    let rules = SocketRules::new(&cluster.settings, request, request.cpus_per_gpu.unwrap_or(0));
    (rules != SocketRules::default()).then_some(move |class: &NodeClass| rules.need_layout(class))
}

/// The CPUs that fall to each GPU if whole tasks and GPUs divide evenly, and else 0.
fn even_cpus_per_gpu(tasks: u32, cpus_per_task: u32, gpus: u32) -> u32 {
    let cpus = tasks.saturating_mul(cpus_per_task);
    let is_even = (tasks.is_multiple_of(gpus) || gpus.is_multiple_of(tasks)) && cpus.is_multiple_of(gpus);
    cpus.checked_div(gpus).filter(|_| is_even).unwrap_or(0)
}
