//! Reads what a component asks of its nodes.

use rustc_hash::FxHashMap;

use super::options::OptionSet;
use crate::hostlist;
use crate::model::{Cluster, Gres, Memory, NodeSet, Request, Sharing, SwitchLimit};
use crate::problem::Result;
use crate::slurm::units::{self, Parsed, quoted};

const MEMORY_OPTIONS: [&str; 3] = ["mem", "mem-per-cpu", "mem-per-gpu"];
const HINTS: &str = "compute_bound memory_bound multithread nomultithread";
const GRES_FLAGS: &str = "disable-binding enforce-binding multiple-tasks-per-sharing one-task-per-sharing";

/// Adds to `unmodelled` the values that a `Request` cannot hold.
pub fn request(options: &OptionSet, cluster: &Cluster, unmodelled: &mut Vec<String>) -> Result<Request> {
    let count = |name| options.read(name, positive);
    let gpus = |name| options.read(name, gpu_list).map(Option::unwrap_or_default);
    let (cpus_of_tres, gres_of_tres) = options.read("tres-per-task", tres_per_task)?.unwrap_or_default();
    let hints = options.read("hint", |text| words_among(text, HINTS))?.unwrap_or_default();
    let one_thread = hints.last().is_some_and(|&hint| hint != "multithread");
    let gres_flags = options.read("gres-flags", |text| words_among(text, GRES_FLAGS))?.unwrap_or_default();
    let mut request = Request {
        min_nodes: 1,
        max_nodes: None,
        use_min_nodes: options.has("use-min-nodes"),
        tasks: count("ntasks")?,
        tasks_per_node: count("ntasks-per-node")?.or(count("tasks-per-node")?),
        tasks_per_gpu: count("ntasks-per-gpu")?.or(count("ntasks-per-tres")?),
        tasks_per_core: count("ntasks-per-core")?,
        tasks_per_socket: count("ntasks-per-socket")?,
        spread_job: options.has("spread-job"),
        cpus_per_task: count("cpus-per-task")?.or(cpus_of_tres),
        min_cpus_per_node: count("mincpus")?.unwrap_or(1),
        threads_per_core: count("threads-per-core")?.or(one_thread.then_some(1)),
        memory: memory(options)?,
        tmp_disk_mb: options.read("tmp", size)?.unwrap_or(0),
        gres_per_node: gres_per_node(options)?,
        gres_per_task: Some(gpus("gpus-per-task")?).filter(|gpus| !gpus.is_empty()).unwrap_or(gres_of_tres),
        gres_per_job: gpus("gpus")?,
        gres_per_socket: gpus("gpus-per-socket")?,
        sockets_per_node: count("sockets-per-node")?,
        cpus_per_gpu: count("cpus-per-gpu")?,
        binds_gres: gres_flags.contains(&"enforce-binding")
            || (cluster.settings.binds_gres && !gres_flags.contains(&"disable-binding")),
        sharing: sharing(options)?,
        required_nodes: options.read("nodelist", |list| nodes_named(cluster, list))?.unwrap_or_default(),
        excluded_nodes: options.read("exclude", |list| nodes_named(cluster, list))?.unwrap_or_default(),
        constraint: options.read("constraint", units::constraint)?.flatten(),
        prefer: options.read("prefer", units::constraint)?.flatten(),
        checks_prefer: options.has("prefer"),
        contiguous: options.has("contiguous"),
        switches: options.read("switches", |text| switch_limit(text, cluster))?,
        segment: count("segment")?,
        licenses: options.read("licenses", first_licenses)?.unwrap_or_default(),
    };
    count_nodes(&mut request, options.read("nodes", node_range)?, cluster);
    imply_tasks(&mut request, options);
    if let Some((given, size)) = options.get("segment").zip(request.segment)
        && request.min_nodes > size
        && !request.min_nodes.is_multiple_of(size)
    {
        return Err(given.error(format!("{} nodes are no multiple of {size}", request.min_nodes)));
    }
    if hints.contains(&"multithread") && cluster.settings.one_task_per_core {
        unmodelled.push("--hint=multithread".into());
    }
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

pub fn positive(text: &str) -> Parsed<u32> {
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

/// The words of a list with commas, each of which must be in `known`.
fn words_among(text: &str, known: &'static str) -> Parsed<Vec<&'static str>> {
    let find = |word| {
        let found = known.split(' ').find(|each| each.eq_ignore_ascii_case(word));
        found.ok_or_else(|| format!("{} is not one of {}", quoted(word), known.replace(' ', ", ")))
    };
    text.split(',').map(find).collect()
}

/// sbatch sends `--gpus-per-node` and then `--gres` as one list.
fn gres_per_node(options: &OptionSet) -> Result<Vec<Gres>> {
    options.read("gpus-per-node", gpu_list)?;
    let gpus = options.text("gpus-per-node").map(as_gres).unwrap_or_default();
    let both = options.read("gres", |list| requested_gres(&format!("{gpus},{list}")))?;
    Ok(both.or_else(|| requested_gres(&gpus).ok()).unwrap_or_default())
}

fn requested_gres(text: &str) -> Parsed<Vec<Gres>> {
    let list = units::requested_gres(text)?;
    let is_typed = |name: &str| list.iter().any(|gres| gres.name == name && gres.kind.is_some());
    match list.iter().find(|gres| gres.kind.is_none() && is_typed(&gres.name)) {
        Some(gres) => Err(format!("Slurm refuses {} both with and without a type", quoted(&gres.name))),
        None => Ok(list),
    }
}

fn as_gres(gpus: &str) -> String {
    gpus.split(',').map(|item| format!("gpu:{item}")).collect::<Vec<_>>().join(",")
}

/// Reads `2` or `a100:2,v100:1`.
fn gpu_list(text: &str) -> Parsed<Vec<Gres>> {
    requested_gres(&as_gres(text)).map_err(|_| format!("{} is not of the form 2 or a100:2", quoted(text)))
}

/// Of `a|b`, which is either license, it takes the first.
fn first_licenses(text: &str) -> Parsed<Vec<(String, u64)>> {
    units::license_list(text.split('|').next().unwrap_or(text))
}

fn tres_per_task(text: &str) -> Parsed<(Option<u32>, Vec<Gres>)> {
    let cpus = text.split(',').find_map(|item| item.strip_prefix("cpu=").or(item.strip_prefix("cpu:")));
    if text.contains("license") {
        return Err("hetplan counts licenses for the whole job, so give them with --licenses".into());
    }
    Ok((cpus.map(positive).transpose()?, requested_gres(text)?))
}

fn sharing(options: &OptionSet) -> Result<Sharing> {
    let Some(given) = options.last_of(&["exclusive", "oversubscribe"]) else { return Ok(Sharing::Ordinary) };
    match (given.spec.name, given.value.text.to_ascii_lowercase().as_str()) {
        ("oversubscribe", _) | (_, "oversubscribe") => Ok(Sharing::Oversubscribe),
        (_, "" | "exclusive" | "allocation" | "node") => Ok(Sharing::WholeNodes),
        (_, "user" | "mcs") => Ok(Sharing::SameUser),
        (_, "topo") => Ok(Sharing::WholeTopology),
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
        // The first of a list of sizes is one that Slurm would accept.
        return positive(text.split([',', '-', ':']).next().unwrap_or(text)).map(|size| (size, size));
    }
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    match (positive(least)?, positive(most)?) {
        (least, most) if least <= most => Ok((least, most)),
        _ => Err(format!("the range {} runs backwards", quoted(text))),
    }
}

/// Sets the number of tasks where sbatch or slurmctld derives it from other options.
fn imply_tasks(request: &mut Request, options: &OptionSet) {
    if request.tasks.is_some() || request.tasks_per_node.is_some() {
        return;
    }
    let gpus = |list: &[Gres]| {
        let counts = list.iter().filter(|gres| gres.name == "gpu").map(|gres| gres.count);
        u32::try_from(counts.sum::<u64>()).unwrap_or(u32::MAX)
    };
    let is_fixed = options.last_of(&["nodes", "nodelist"]).is_some()
        && request.max_nodes.is_none_or(|most| most == request.min_nodes);
    let per_node =
        request.sockets_per_node.unwrap_or(1).saturating_mul(request.threads_per_core.unwrap_or(1));
    let tasks = match request.tasks_per_gpu {
        _ if is_fixed && per_node > 1 => request.min_nodes.saturating_mul(per_node),
        Some(per_gpu) => {
            let nodes = request.max_nodes.filter(|_| is_fixed).unwrap_or(0);
            let of_nodes = gpus(&request.gres_per_node).saturating_mul(nodes);
            gpus(&request.gres_per_job).max(of_nodes).saturating_mul(per_gpu)
        }
        None => 0,
    };
    request.tasks = Some(tasks).filter(|&tasks| tasks > 0);
}

fn count_nodes(request: &mut Request, range: Option<(u32, u32)>, cluster: &Cluster) {
    let listed = request.required_nodes.len() as u32;
    // sbatch never asks for more nodes than tasks.
    let tasks = request.tasks.unwrap_or(u32::MAX);
    let range = range.or((tasks < listed).then_some((tasks, tasks)));
    let Some((least, most)) = range else { return request.min_nodes = listed.max(1) };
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
