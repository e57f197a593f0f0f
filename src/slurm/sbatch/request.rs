//! Reads what a component asks of its nodes.

use rustc_hash::FxHashMap;

use super::options::OptionSet;
use crate::hostlist;
use crate::model::{Cluster, Gres, Memory, NodeSet, Request, Sharing, SwitchLimit};
use crate::problem::Result;
use crate::slurm::units::{self, Parsed, quoted};

pub const MEMORY_OPTIONS: [&str; 3] = ["mem", "mem-per-cpu", "mem-per-gpu"];

/// Adds to `unmodelled` the values that a `Request` cannot hold.
pub fn request(options: &OptionSet, cluster: &Cluster, unmodelled: &mut Vec<String>) -> Result<Request> {
    let count = |name| options.read(name, positive);
    let gpus = |name| options.read(name, gpu_list).map(Option::unwrap_or_default);
    let (cpus_of_tres, gres_of_tres) = options.read("tres-per-task", tres_per_task)?.unwrap_or_default();
    let one_thread =
        options.text("hint").is_some_and(|hint| hint.split(',').any(|word| word == "nomultithread"));
    let mut request = Request {
        use_min_nodes: options.has("use-min-nodes"),
        tasks: count("ntasks")?,
        tasks_per_node: count("ntasks-per-node")?.or(count("tasks-per-node")?),
        cpus_per_task: count("cpus-per-task")?.or(cpus_of_tres),
        min_cpus_per_node: count("mincpus")?.unwrap_or(1),
        threads_per_core: count("threads-per-core")?.or(one_thread.then_some(1)),
        memory: memory(options)?,
        tmp_disk_mb: options.read("tmp", size)?.unwrap_or(0),
        gres_per_node: [options.read("gres", units::gres_list)?.unwrap_or_default(), gpus("gpus-per-node")?]
            .concat(),
        gres_per_task: Some(gpus("gpus-per-task")?).filter(|gpus| !gpus.is_empty()).unwrap_or(gres_of_tres),
        gres_per_job: gpus("gpus")?,
        gres_per_socket: gpus("gpus-per-socket")?,
        sockets_per_node: count("sockets-per-node")?,
        cpus_per_gpu: count("cpus-per-gpu")?,
        sharing: sharing(options, unmodelled)?,
        required_nodes: options.read("nodelist", |list| nodes_named(cluster, list))?.unwrap_or_default(),
        excluded_nodes: options.read("exclude", |list| nodes_named(cluster, list))?.unwrap_or_default(),
        constraint: options.read("constraint", units::constraint)?.flatten(),
        prefer: options.read("prefer", units::constraint)?.flatten(),
        contiguous: options.has("contiguous"),
        switches: options.read("switches", |text| switch_limit(text, cluster))?,
        licenses: options.read("licenses", units::license_list)?.unwrap_or_default(),
        ..Request::default()
    };
    if let Some(tasks) = count("ntasks-per-gpu")? {
        tie_tasks_to_gpus(&mut request, tasks, unmodelled);
    }
    count_nodes(&mut request, options.read("nodes", node_range)?, cluster);
    let mut gres = request.gres_per_node.iter().chain(&request.gres_per_task);
    if gres.any(|gres| matches!(&*gres.name, "mps" | "shard")) {
        unmodelled.push("a share of a GPU".into());
    }
    if request.sockets_per_node.is_some() && request.gres_per_socket.is_empty() {
        unmodelled.push("--sockets-per-node".into());
    }
    Ok(request)
}

/// The nodes of a host list, each of which the cluster must have.
pub fn nodes_named(cluster: &Cluster, list: &str) -> Parsed<NodeSet> {
    let ids: FxHashMap<&str, u32> = cluster.nodes.iter().map(|node| node.name.as_str()).zip(0..).collect();
    let (mut nodes, mut unknown) = (NodeSet::new(), None);
    let visit = |name: &str| match ids.get(name) {
        Some(&id) => _ = nodes.insert(id),
        None => _ = unknown.get_or_insert_with(|| quoted(name)),
    };
    hostlist::for_each(list, visit).map_err(|error| error.to_string())?;
    unknown.map_or(Ok(nodes), |name| Err(format!("the cluster has no node {name}")))
}

fn positive(text: &str) -> Parsed<u32> {
    let number = units::count(text).ok().filter(|_| !text.contains('.'));
    let number = number.and_then(|number| i32::try_from(number).ok()).filter(|&number| number > 0);
    number.map(i32::unsigned_abs).ok_or_else(|| format!("{} is not a whole number above 0", quoted(text)))
}

fn size(text: &str) -> Parsed<u64> {
    let size = units::megabytes(text)?;
    match text.contains('.') {
        true => Err(format!("sbatch takes no fraction, so write {size}M")),
        false => Ok(size),
    }
}

fn memory(options: &OptionSet) -> Result<Option<Memory>> {
    let Some(name) = options.last_of(&MEMORY_OPTIONS).map(|given| given.spec.name) else { return Ok(None) };
    Ok(options.read(name, size)?.map(|size| match name {
        "mem-per-cpu" if size > 0 => Memory::PerCpu(size),
        "mem-per-gpu" if size > 0 => Memory::PerGpu(size),
        _ => Memory::PerNode(size),
    }))
}

/// Reads `2` or `a100:2,v100:1`.
fn gpu_list(text: &str) -> Parsed<Vec<Gres>> {
    let list: Vec<_> = text.split(',').map(|item| format!("gpu:{item}")).collect();
    units::gres_list(&list.join(",")).map_err(|_| format!("{} is not of the form 2 or a100:2", quoted(text)))
}

fn tres_per_task(text: &str) -> Parsed<(Option<u32>, Vec<Gres>)> {
    let cpus = text.split(',').find_map(|item| item.strip_prefix("cpu=").or(item.strip_prefix("cpu:")));
    if text.contains("license") {
        return Err("hetplan counts licenses for the whole job, so give them with --licenses".into());
    }
    Ok((cpus.map(positive).transpose()?, units::gres_list(text)?))
}

fn sharing(options: &OptionSet, unmodelled: &mut Vec<String>) -> Result<Sharing> {
    let Some(given) = options.last_of(&["exclusive", "oversubscribe"]) else { return Ok(Sharing::Ordinary) };
    match (given.spec.name, given.value.text.to_ascii_lowercase().as_str()) {
        ("oversubscribe", _) | (_, "oversubscribe") => Ok(Sharing::Oversubscribe),
        (_, "" | "exclusive" | "node") => Ok(Sharing::WholeNodes),
        (_, "user") => Ok(Sharing::SameUser),
        (_, kind @ ("mcs" | "topo")) => {
            unmodelled.push(format!("--exclusive={kind}"));
            Ok(Sharing::WholeNodes)
        }
        (_, other) => Err(given.error(format!("{} is not one of user, mcs and topo", quoted(other)))),
    }
}

fn switch_limit(text: &str, cluster: &Cluster) -> Parsed<SwitchLimit> {
    let (count, wait) = text.split_once('@').unwrap_or((text, "UNLIMITED"));
    let longest = cluster.settings.backfill.max_switch_wait;
    Ok(SwitchLimit {
        count: positive(count)?,
        wait: units::duration(wait)?.map_or(longest, |wait| wait.min(longest)),
    })
}

fn node_range(text: &str) -> Parsed<(u32, u32)> {
    if text.contains([',', ':']) {
        return Err("hetplan does not model a list of sizes, so give one size or a range such as 2-4".into());
    }
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    match (positive(least)?, positive(most)?) {
        (least, most) if least <= most => Ok((least, most)),
        _ => Err(format!("the range {} runs backwards", quoted(text))),
    }
}

/// Applies `--ntasks-per-gpu`, which derives the tasks from the GPUs or the GPUs from the tasks.
fn tie_tasks_to_gpus(request: &mut Request, per_gpu: u32, unmodelled: &mut Vec<String>) {
    let tasks_for = |list: &[Gres]| {
        let gpus = list.iter().filter(|gres| gres.name == "gpu").map(|gres| gres.count).sum::<u64>();
        u32::try_from(gpus).ok()?.checked_mul(per_gpu).filter(|&tasks| tasks > 0)
    };
    match (tasks_for(&request.gres_per_job), tasks_for(&request.gres_per_node), request.tasks) {
        (Some(tasks), None, None) => request.tasks = Some(tasks),
        (None, Some(tasks), None) => request.tasks_per_node = Some(tasks),
        (None, None, Some(tasks)) => {
            let count = tasks.div_ceil(per_gpu).into();
            request.gres_per_job.push(Gres { name: "gpu".into(), kind: None, count });
        }
        _ => unmodelled.push("--ntasks-per-gpu".into()),
    }
}

fn count_nodes(request: &mut Request, range: Option<(u32, u32)>, cluster: &Cluster) {
    let listed = request.required_nodes.len() as u32;
    let Some((least, most)) = range else { return request.min_nodes = listed.max(1) };
    // sbatch never asks for more nodes than tasks.
    let tasks = request.tasks.unwrap_or(u32::MAX);
    let (least, most) = (least.min(tasks), most.min(tasks));
    (request.min_nodes, request.max_nodes) = (least, Some(most));
    if listed > most {
        // If the list has more nodes than the job needs, Slurm picks among them.
        let all: NodeSet = (0..cluster.nodes.len() as u32).collect();
        request.excluded_nodes |= all - std::mem::take(&mut request.required_nodes);
    } else {
        request.min_nodes = least.max(listed);
    }
}
