//! What a component takes on one node, given the tasks that it puts there.

use super::admit::cpus_for_all_memory;
use super::sockets::{SocketDemand, SocketRules, Sockets};
use crate::model::{
    Cluster, Component, CpuUnit, FilterReason, Gres, Job, Memory, OverSubscribe, Partition, Resources,
    Sharing,
};
use crate::planner::node_classes::{NodeClass, has_nodes_to_itself};
use crate::planner::resources::{
    Amount, CPUS, DIMS, FIRST_GRES, GPUS, MEMORY, NodeAlloc, ResourceVec, to_dim,
};

#[derive(Clone, Debug, PartialEq)]
pub struct NodeRequest<'c> {
    pub class: RequestClass<'c>,
    pub cpus_per_task: u32,
    pub min_cpus: u32,
    /// In MiB, for each of what `class.memory` names.
    pub memory: u64,
    tmp_disk_mb: u64,
}

/// A `NodeRequest` without its sizes. Of two requests of one class, the one with larger figures takes more.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RequestClass<'c> {
    pub gres: Vec<GresWanted<'c>>,
    memory: MemoryBasis,
    counts_memory: bool,
    /// Only Slurm's backfill starts it, as it does a hetjob.
    needs_backfill: bool,
    cpus_per_gpu: u32,
    threads_per_core: u32,
    /// 0 is no limit.
    tasks_per_core: u32,
    /// If not 0, the tasks on a node follow from its GPUs.
    tasks_per_gpu: u32,
    pub sockets: SocketRules<'c>,
    whole_sockets: bool,
    whole_node: bool,
    /// With the whole node come its GRES, unless select/linear lets other jobs share the node.
    all_gres: bool,
    /// How much of the CPU dimension each CPU uses up; 0 inside a reservation of cores, which holds them already.
    pub cpu_weight: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GresWanted<'c> {
    pub name: &'c str,
    pub kind: Option<&'c str>,
    pub per_node: u64,
    pub per_task: u64,
    /// Whether it has a total for the job, as with `--gpus`, which is spread over the nodes.
    pub job_gres: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum MemoryBasis {
    Node,
    Cpu,
    Gpu,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeDemand {
    pub alloc: NodeAlloc,
    /// A GRES of any type on a node that has several: their slots as bits, and the amount.
    untyped_gres: Option<(u8, i32)>,
}

impl<'c> NodeRequest<'c> {
    pub fn new(
        cluster: &Cluster,
        job: &Job,
        component: &'c Component,
        partition: &Partition,
        gres: Vec<GresWanted<'c>>,
        cpu_weight: u32,
    ) -> Self {
        let (request, settings) = (&component.request, &cluster.settings);
        let consumable = partition.consumes(settings);
        let (own, shared) = (&partition.defaults, &settings.defaults);
        // select/linear has no defaults per GPU.
        let wants_gpus = gres.iter().any(|gres| gres.name == "gpu") && !settings.whole_nodes;
        let per_gpu = own.memory_per_gpu.or(shared.memory_per_gpu).filter(|_| wants_gpus).map(Memory::PerGpu);
        let asked = request.memory.or(per_gpu).or(own.memory).or(shared.memory).unwrap_or(Memory::PerNode(0));
        let takes_default = wants_gpus && request.cpus_per_task.is_none();
        let default_cpus = own.cpus_per_gpu.or(shared.cpus_per_gpu).filter(|_| takes_default);
        let (basis, memory) = match asked {
            Memory::PerNode(0) if consumable.memory => (MemoryBasis::All, 0),
            Memory::PerNode(amount) => (MemoryBasis::Node, amount),
            Memory::PerCpu(amount) => (MemoryBasis::Cpu, amount),
            Memory::PerGpu(amount) => (MemoryBasis::Gpu, amount),
        };
        let whole_node = match partition.oversubscribe {
            OverSubscribe::Exclusive => true,
            OverSubscribe::Force(jobs) if jobs > 1 => settings.whole_nodes,
            _ => settings.whole_nodes || request.sharing == Sharing::WholeNodes,
        };
        // select/linear counts every thread, whatever the job or the conf says about cores.
        let minds_cores = !settings.whole_nodes;
        let threads_per_core = request.threads_per_core.filter(|_| minds_cores);
        let cpus_per_gpu = request.cpus_per_gpu.or(default_cpus).unwrap_or(0);
        // Under CR_ONE_TASK_PER_CORE, the CPUs for GPUs are still threads.
        let tasks_per_core = match settings.one_task_per_core {
            true if wants_gpus && cpus_per_gpu > 0 => 0,
            by_default => request.tasks_per_core.unwrap_or(by_default.into()),
        };
        let class = RequestClass {
            gres,
            memory: basis,
            counts_memory: consumable.memory,
            needs_backfill: job.is_hetjob(),
            cpus_per_gpu,
            threads_per_core: threads_per_core.unwrap_or(u32::MAX).max(1),
            tasks_per_core: if minds_cores { tasks_per_core } else { 0 },
            tasks_per_gpu: request.tasks_per_gpu.unwrap_or(0),
            sockets: SocketRules::new(settings, request, cpus_per_gpu),
            whole_sockets: consumable.unit == CpuUnit::Socket,
            whole_node,
            all_gres: has_nodes_to_itself(partition, settings, request.sharing),
            cpu_weight,
        };
        let cpus_per_task = request.cpus_per_task.unwrap_or(1).max(1);
        let min_cpus = request.min_cpus_per_node.max(cpus_for_all_memory(cluster, component, partition));
        let mut node_request =
            Self { class, cpus_per_task, min_cpus, memory, tmp_disk_mb: request.tmp_disk_mb };
        node_request.apply_max_mem(partition.max_memory(settings));
        node_request
    }

    /// Applies `MaxMemPer*`. Slurm gives more CPUs to a job that asks too much memory for each.
    fn apply_max_mem(&mut self, max_memory: Option<Memory>) {
        let times = |amount: u64, most: u64| u32::try_from(amount.div_ceil(most)).unwrap_or(u32::MAX);
        match (self.class.memory, max_memory) {
            (MemoryBasis::All, Some(Memory::PerNode(most @ 1..))) => {
                (self.class.memory, self.memory) = (MemoryBasis::Node, most);
            }
            (MemoryBasis::Node, Some(Memory::PerCpu(most @ 1..))) => {
                self.min_cpus = self.min_cpus.max(times(self.memory, most));
            }
            (MemoryBasis::Cpu, Some(Memory::PerCpu(most @ 1..))) if self.memory > most => {
                let factor = times(self.memory, most);
                self.cpus_per_task = self.cpus_per_task.saturating_mul(factor);
                self.memory = self.memory.div_ceil(u64::from(factor));
            }
            _ => {}
        }
    }

    /// What `tasks` tasks and `job_gres` of the job's GRES take on such a node, or why it can never hold them.
    pub fn demand(&self, class: &NodeClass, tasks: u32, job_gres: u32) -> Result<NodeDemand, FilterReason> {
        let mut demand = NodeDemand::default();
        let mut gpus = 0_u64;
        for wanted in &self.class.gres {
            let count = wanted.count(tasks, job_gres);
            demand.add_gres(class, wanted, count)?;
            if wanted.name == "gpu" {
                // On a whole node it needs the CPUs and memory for every GPU of its type.
                let all = || class.slots("gpu", wanted.kind).map(|slot| class.gres[slot].count).sum();
                gpus = gpus.saturating_add(if self.class.all_gres { all() } else { count });
            }
        }
        let has = &class.node.capacity;
        let (mut min_cores, mut all_tasks) = (0, tasks);
        if self.class.tasks_per_gpu > 0 || self.class.sockets.bear_on(class) {
            let wanted = self.socket_demand(class, tasks, job_gres);
            (min_cores, all_tasks) = (self.class.sockets.min_cores(class, wanted.gpus), wanted.tasks);
        }
        let (mut cpus, usable_cpus) = self.cpus(class, all_tasks, gpus, min_cores)?;
        if self.class.sockets.bear_on(class) {
            let (empty, wanted) =
                (self.class.sockets.sockets(class, 0), self.socket_demand(class, tasks, job_gres));
            self.class
                .sockets
                .broken(class, &empty, &wanted)
                .map(FilterReason::Sockets)
                .map_or(Ok(()), Err)?;
        }
        let mut memory = match self.class.memory {
            MemoryBasis::Node => self.memory,
            MemoryBasis::Cpu => self.memory.saturating_mul(usable_cpus),
            MemoryBasis::Gpu => self.memory.saturating_mul(gpus),
            MemoryBasis::All => has.memory_mb,
        };
        let (checked, allowed) = match self.class.counts_memory {
            true => (memory, has.memory_mb),
            false => (self.unconsumed_memory(), has.memory_mb + class.node.specialised_memory_mb),
        };
        if checked > allowed {
            return Err(FilterReason::TooLittleMemory(checked));
        }
        if self.tmp_disk_mb > class.node.tmp_disk_mb {
            return Err(FilterReason::TooLittleDisk(self.tmp_disk_mb));
        }
        if self.class.all_gres {
            (demand.alloc.resources, demand.untyped_gres) = (class.capacity, None);
        }
        if self.class.whole_node {
            cpus = has.cpus;
            if self.class.memory == MemoryBasis::Cpu {
                let per_core = class.node.cpus_per_core.max(1);
                let usable = cpus / per_core * per_core.min(self.class.threads_per_core);
                memory = self.memory.saturating_mul(usable.into());
                if self.class.counts_memory && memory > has.memory_mb {
                    return Err(FilterReason::TooLittleMemory(memory));
                }
            }
        }
        demand.alloc.resources.0[CPUS] = to_dim(u64::from(cpus) * u64::from(self.class.cpu_weight));
        demand.alloc.resources.0[MEMORY] = if self.class.counts_memory { to_dim(memory) } else { 0 };
        (demand.alloc.cpus, demand.alloc.memory_mb) = (cpus, memory);
        Ok(demand)
    }

    /// Whether the free cores and GPUs lie on the sockets as such a share needs them.
    pub fn meets_sockets(&self, class: &NodeClass, free: &Sockets, tasks: u32, job_gres: u32) -> bool {
        self.class.sockets.broken(class, free, &self.socket_demand(class, tasks, job_gres)).is_none()
    }

    fn socket_demand(&self, class: &NodeClass, tasks: u32, job_gres: u32) -> SocketDemand {
        let gpus = self.class.gres.iter().filter(|wanted| wanted.name == "gpu");
        let gpus = gpus.map(|wanted| wanted.count(tasks, job_gres)).fold(0, u64::saturating_add);
        let gpus = u32::try_from(gpus).unwrap_or(u32::MAX);
        let tasks = tasks.max(gpus.saturating_mul(self.class.tasks_per_gpu));
        let cpus = tasks.saturating_mul(self.cpus_per_task).max(gpus.saturating_mul(self.class.cpus_per_gpu));
        let (cpus_per_task, threads) = (self.cpus_per_task, self.offered_threads(class));
        SocketDemand { tasks, cpus_per_task, gpus, cpus: cpus.max(self.min_cpus), threads }
    }

    /// How many threads of each core serve tasks. With few tasks to a core, the others serve nobody.
    fn offered_threads(&self, class: &NodeClass) -> u32 {
        let threads = class.node.cpus_per_core.max(1).min(self.class.threads_per_core);
        match self.class.tasks_per_core {
            0 => threads,
            most => threads.min(most.saturating_mul(self.cpus_per_task)),
        }
    }

    /// What Slurm compares with RealMemory where memory is not consumed. Only its backfill counts CPUs.
    fn unconsumed_memory(&self) -> u64 {
        match self.class.needs_backfill && self.class.memory == MemoryBasis::Cpu {
            true => self.memory.saturating_mul(self.min_cpus.max(self.cpus_per_task).into()),
            false => self.memory,
        }
    }

    /// What a stored allocation takes on such a node.
    pub fn alloc_of(&self, class: &NodeClass, held: &Resources) -> NodeAlloc {
        let mut alloc = class.alloc_of(held, self.class.cpu_weight);
        alloc.resources.0[MEMORY] *= i32::from(self.class.counts_memory);
        alloc
    }

    /// The CPUs that are allocated, in whole cores or sockets, and those of them that the job may use.
    fn cpus(
        &self,
        class: &NodeClass,
        tasks: u32,
        gpus: u64,
        min_cores: u32,
    ) -> Result<(u32, u64), FilterReason> {
        let node = class.node;
        let per_core = u64::from(node.cpus_per_core.max(1));
        let threads = per_core.min(self.class.threads_per_core.into());
        let (tasks, per_task) = (u64::from(tasks), u64::from(self.cpus_per_task));
        let for_gpus = gpus.saturating_mul(self.class.cpus_per_gpu.into());
        let wanted = (tasks * per_task).max(for_gpus).max(self.min_cpus.into());
        let offered = u64::from(self.offered_threads(class));
        let mut cores = if offered == 1 { wanted } else { wanted.div_ceil(offered) };
        cores = cores.max(min_cores.into());
        if self.class.tasks_per_core == 1 {
            cores = cores.max(tasks * per_task.div_ceil(threads));
        }
        let has = u64::from(node.capacity.cpus);
        if cores.saturating_mul(per_core) > has {
            return Err(FilterReason::TooFewCpus(u32::try_from(wanted).unwrap_or(u32::MAX)));
        }
        if self.class.whole_sockets {
            let per_socket = (has / per_core).div_ceil(node.sockets.max(1).into());
            cores = cores.next_multiple_of(per_socket.max(1)).min(has / per_core);
        }
        Ok(((cores * per_core) as u32, cores * threads))
    }
}

impl GresWanted<'_> {
    fn count(&self, tasks: u32, job_gres: u32) -> u64 {
        let for_tasks = self.per_task.saturating_mul(tasks.into());
        self.per_node.max(for_tasks).max(if self.job_gres { job_gres.into() } else { 0 })
    }
}

impl NodeDemand {
    fn add_gres(&mut self, class: &NodeClass, wanted: &GresWanted, count: u64) -> Result<(), FilterReason> {
        let asked = || Gres { name: wanted.name.to_owned(), kind: wanted.kind.map(str::to_owned), count };
        let slots = class.slots(wanted.name, wanted.kind);
        let Some(first) = slots.clone().next() else {
            let matches = |has: &&Gres| {
                has.name == wanted.name && (wanted.kind.is_none() || has.kind.as_deref() == wanted.kind)
            };
            return match class.node.unconsumed_gres.iter().find(matches) {
                Some(has) if has.count >= count => Ok(()),
                Some(_) => Err(FilterReason::TooFewGres(asked())),
                None => Err(FilterReason::NoSuchGres(asked())),
            };
        };
        let amount = class.in_dim(first, count);
        let bits = slots.fold(0_u8, |bits, slot| bits | 1 << slot);
        if bits.count_ones() > 1 && self.untyped_gres.is_none() {
            self.untyped_gres = Some((bits, amount));
            self.alloc.resources.0[GPUS] += if wanted.name == "gpu" { amount } else { 0 };
        } else {
            class.add_gres(&mut self.alloc.resources, first, amount);
        }
        if self.fits(&class.capacity) { Ok(()) } else { Err(FilterReason::TooFewGres(asked())) }
    }

    pub fn fits(&self, free: &ResourceVec) -> bool {
        free.covers(&self.alloc.resources)
            && (self.untyped_gres.is_none() || self.resolve_gres_types(free).is_some())
    }

    /// Chooses types for an untyped GRES from what is free.
    pub fn resolve_gres_types(&self, free: &ResourceVec) -> Option<NodeAlloc> {
        let mut alloc = self.alloc;
        let (slots, mut left) = self.untyped_gres.unwrap_or_default();
        for dim in (FIRST_GRES..DIMS).filter(|dim| slots >> (dim - FIRST_GRES) & 1 == 1) {
            let amount = left.min(free.0[dim] - alloc.resources.0[dim]).max(0);
            alloc.resources.0[dim] += amount;
            left -= amount;
        }
        (left == 0).then_some(alloc)
    }
}
