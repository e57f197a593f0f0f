//! Recovers what a job asked for, from fields in which Slurm also shows its own estimates.

use super::unsupported::UnsupportedFeatures;
use crate::model::{Gres, Memory, PendingReason, Request, Seconds, Sharing, SwitchLimit, UNLIMITED_RUN};
use crate::problem::Result;
use crate::slurm::release::Release;
use crate::slurm::snapshot::node::{NodeTable, gres_of_tres};
use crate::slurm::snapshot::record::Record;
use crate::slurm::snapshot::values::{number, tres_item};
use crate::slurm::units::{self, Parsed, is_among, quoted};

/// `nodes_held` is 0 for a pending job. A started job shows the nodes that it got, not its request.
pub fn read_request(
    record: &Record,
    nodes_held: u32,
    node_table: &NodeTable,
    unsupported: &mut UnsupportedFeatures,
) -> Result<Request> {
    let mut request = Request {
        min_cpus_per_node: record.positive("MinCPUsNode")?.unwrap_or(1),
        tmp_disk_mb: record.parse("MinTmpDiskNode", units::megabytes)?.unwrap_or(0),
        sockets_per_node: record.positive("Socks/Node")?,
        constraint: unsupported.parse(record, "Features", units::constraint)?.flatten(),
        prefer: unsupported.parse(record, "Prefer", units::constraint)?.flatten(),
        contiguous: record.flag("Contiguous")?.unwrap_or(false),
        use_min_nodes: record.lists("Flags", &["USE_MIN_NODES", "PREFER_MINIMUM_NODE_COUNT"])
            || (!record.has("Flags")
                && record.text("SubmitLine").is_some_and(|it| it.contains(" --use-min-nodes"))),
        spread_job: is_set(record, "SpreadJob", &["SPREAD_JOB"])?,
        binds_gres: is_set(record, "GresEnforceBind", &["GRES_ENFORCE_BIND", "GRES_BINDING_ENFORCED"])?,
        switches: read_switches(record)?,
        segment: record.positive("SegmentSize")?,
        sharing: read_sharing(record, unsupported)?,
        ..Request::default()
    };
    let mut missing = false;
    let required =
        unsupported.parse(record, "ReqNodeList", |list| node_table.resolve(list, |_| missing = true))?;
    if missing {
        unsupported.blocked_reason = Some(PendingReason::Unknown("ReqNodeNotAvail".into()));
    }
    let excluded = unsupported.parse(record, "ExcNodeList", |list| node_table.resolve(list, |_| ()))?;
    (request.required_nodes, request.excluded_nodes) =
        (required.unwrap_or_default(), excluded.unwrap_or_default());
    read_gres(&mut request, record, unsupported)?;
    read_node_count(&mut request, record, nodes_held, unsupported)?;
    request.memory = read_memory(record, request.min_nodes, unsupported)?;
    read_task_layout(&mut request, record, unsupported)?;
    read_tasks(&mut request, record, nodes_held > 0)?;
    // `a|b` is either license.
    unsupported.add(record.text("Licenses").is_some_and(|list| list.contains('|')), "a choice of licenses");
    let first_choice = |list: &str| units::license_list(list.split('|').next().unwrap_or(list));
    let key = if nodes_held > 0 && record.has("LicensesAlloc") { "LicensesAlloc" } else { "Licenses" };
    request.licenses = unsupported.parse(record, key, first_choice)?.unwrap_or_default();
    note_other_unsupported(record, &request, unsupported)?;
    Ok(request)
}

/// Reads one amount in the TRES list `key`. Before 23.02 there is only one such list, `TRES`.
pub fn tres_field<T>(
    record: &Record,
    key: &str,
    name: &str,
    read: impl FnOnce(&str) -> Parsed<T>,
) -> Result<Option<T>> {
    let key = if record.has(key) { key } else { "TRES" };
    Ok(record.parse(key, |list| tres_item(list, name).map(read).transpose())?.flatten())
}

fn read_gres(request: &mut Request, record: &Record, unsupported: &mut UnsupportedFeatures) -> Result<()> {
    let mut list = |key| unsupported.parse(record, key, units::requested_gres).map(Option::unwrap_or_default);
    request.gres_per_node = list("TresPerNode")?;
    request.gres_per_task = list("TresPerTask")?;
    request.gres_per_socket = list("TresPerSocket")?;
    request.gres_per_job = list("TresPerJob")?;
    if record.is_scenario() && all_gres(request).next().is_none() {
        let key = if record.has("ReqTRES") { "ReqTRES" } else { "TRES" };
        request.gres_per_job = record.parse(key, gres_of_tres)?.unwrap_or_default();
    }
    request.cpus_per_gpu = per_gpu(record, "CpusPerTres", unsupported)?.and_then(|cpus| cpus.try_into().ok());
    Ok(())
}

pub fn all_gres(request: &Request) -> impl Iterator<Item = &Gres> {
    let lists =
        [&request.gres_per_node, &request.gres_per_task, &request.gres_per_socket, &request.gres_per_job];
    lists.into_iter().flatten()
}

/// Reads the number in `gres/gpu:3`.
fn per_gpu(record: &Record, key: &str, unsupported: &mut UnsupportedFeatures) -> Result<Option<u64>> {
    let list = unsupported.parse(record, key, units::gres_list)?.unwrap_or_default();
    unsupported.add(list.iter().any(|gres| gres.name != "gpu"), key);
    Ok(list.iter().find(|gres| gres.name == "gpu").map(|gres| gres.count))
}

fn read_memory(record: &Record, nodes: u32, unsupported: &mut UnsupportedFeatures) -> Result<Option<Memory>> {
    // 22.05 shows the default per CPU beside the amount per GPU that replaces it.
    if let Some(size) = per_gpu(record, "MemPerTres", unsupported)? {
        if !overrides_default_per_gpu(record, size)? {
            return Ok(Some(Memory::PerGpu(size)));
        }
        // 26.05 then shows the default in place of the job's own amount.
        let per_node = record.parse("MinMemoryNode", units::megabytes)?;
        if !record.has("MinMemoryCPU") && per_node.is_none_or(|shown| shown == size) {
            return memory_from_total(record, nodes);
        }
    }
    if let Some(size) = record.parse("MinMemoryCPU", units::megabytes)? {
        return Ok(Some(if size == 0 { Memory::PerNode(0) } else { Memory::PerCpu(size) }));
    }
    if let Some(size) = record.parse("MinMemoryNode", units::megabytes)? {
        return Ok(Some(Memory::PerNode(size)));
    }
    memory_from_total(record, nodes)
}

/// Slurm shows `DefMemPerGPU`, without the `gres` of a request, even if the job's own memory wins.
fn overrides_default_per_gpu(record: &Record, size: u64) -> Result<bool> {
    if record.is_scenario() || record.text("MemPerTres").is_some_and(|list| list.starts_with("gres")) {
        return Ok(false);
    }
    if record.has("Flags") || !record.has("MinMemoryTRES") {
        return Ok(record.lists("Flags", &["JOB_MEM_SET", "EXACT_MEMORY_REQUESTED"]));
    }
    let gpus = tres_field(record, "ReqTRES", "gres/gpu", number::<u64>)?.flatten();
    let total = tres_field(record, "ReqTRES", "mem", units::megabytes)?;
    Ok(gpus.zip(total).is_some_and(|(gpus, total)| gpus.saturating_mul(size) != total))
}

/// The total is taken to be so much for each node, unless the submit line has an amount per CPU that fits it.
fn memory_from_total(record: &Record, nodes: u32) -> Result<Option<Memory>> {
    let Some(total) = tres_field(record, "ReqTRES", "mem", units::megabytes)? else { return Ok(None) };
    let cpus = tres_field(record, "ReqTRES", "cpu", number::<u64>)?.flatten().unwrap_or(0);
    let words = record.text("SubmitLine").unwrap_or("").split([' ', '=']);
    let given = words.clone().zip(words.skip(1)).filter(|(option, _)| *option == "--mem-per-cpu");
    let mut sizes = given.filter_map(|(_, size)| units::megabytes(size).ok());
    let per_cpu = sizes.find(|size| size.saturating_mul(cpus) == total && total > 0);
    Ok(Some(per_cpu.map_or(Memory::PerNode(total.div_ceil(nodes.into())), Memory::PerCpu)))
}

/// For a pending job the minimum in `NumNodes` is Slurm's estimate, so the request comes from the TRES.
fn read_node_count(
    request: &mut Request,
    record: &Record,
    nodes_held: u32,
    unsupported: &mut UnsupportedFeatures,
) -> Result<()> {
    let shown = record.parse("NumNodes", node_range)?;
    let asked = tres_field(record, "ReqTRES", "node", number::<u32>)?.flatten();
    (request.min_nodes, request.max_nodes) = match (shown, asked) {
        _ if nodes_held > 0 => (nodes_held, Some(nodes_held)),
        // In a scenario, a single number means an exact count, as with `-N`.
        (Some((least, most)), _) if record.is_scenario() => (least, most.or(Some(least))),
        (Some((least, most)), _) => (asked.unwrap_or(least), most.or(record.positive("MaxNodes")?)),
        (None, Some(asked)) => (asked, Some(asked)),
        (None, None) => (request.required_nodes.len() as u32, None),
    };
    request.min_nodes = request.min_nodes.max(1);
    request.max_nodes = request.max_nodes.map(|most| most.max(request.min_nodes));
    let is_list = record.text("NumNodes").is_some_and(|sizes| sizes.contains([',', ':']));
    if is_list && nodes_held == 0 {
        // The smallest of the sizes is one that Slurm would accept.
        request.max_nodes = Some(request.min_nodes);
        unsupported.add(true, "a list of node counts");
    }
    Ok(())
}

/// From 26.05 on, `-n4` without `-N` shows as one to four nodes, and Slurm still takes the fewest. Only
/// v0.0.45 has a flag for that. Elsewhere it is assumed, unless the submit line shows a range.
pub fn drop_implicit_maximum(request: &mut Request, record: &Record, release: Option<Release>) {
    let has_range = || {
        let words = record.text("SubmitLine").unwrap_or("").split([' ', '=']);
        let is_range =
            |word: &str| word.split_once('-').is_some_and(|(least, _)| least.parse::<u32>().is_ok());
        let pairs = words.clone().zip(words.skip(1).chain([""]));
        pairs.into_iter().any(|(word, next)| match word {
            "-N" | "--nodes" => is_range(next),
            _ => word.strip_prefix("-N").is_some_and(is_range),
        })
    };
    // Text has flags only from an `OptionsOf` record, which the release's own parser gave.
    let has_flags = record
        .origin()
        .map_or(record.has("Flags"), |origin| origin.parser >= Some(45) || record.has("since_v45"));
    let looks_implicit = release >= Some((26, 5))
        && !has_flags
        && request.max_nodes.is_some_and(|most| most > request.min_nodes && Some(most) == request.tasks)
        && !request.spread_job;
    let is_flagged = record.lists("Flags", &["JOB_IMPLICIT_MAX_NODES"]) && !record.has("NodeList");
    if is_flagged || (looks_implicit && !has_range()) {
        request.max_nodes = None;
    }
}

/// Reads `2`, `2-4`, and the ends of a list of sizes such as `2,4,8` or `2-8:2`.
fn node_range(text: &str) -> Parsed<(u32, Option<u32>)> {
    if let Ok(count) = text.parse() {
        return Ok((count, None));
    }
    let count = |piece: &str| units::count(piece).ok()?.try_into().ok();
    let sizes = text.split(':').next().unwrap_or(text);
    let mut ends = sizes.split([',', '-']);
    match (ends.next().and_then(count), ends.next_back().map(count)) {
        (Some(least), None) => Ok((least, None)),
        (Some(least), Some(Some(most))) => Ok((least, Some(most))),
        _ => Err(format!("{} is not a number of nodes such as 2 or 2-4", quoted(text))),
    }
}

/// Reads a field such as `NtasksPerN:B:S:C=8:0:*:*`, in which 0 and `*` mean "not set".
fn four_counts(text: &str) -> Parsed<[Option<u32>; 4]> {
    let mut counts = [None; 4];
    if text != "0:0:*:*" {
        for (count, piece) in counts.iter_mut().zip(text.split(':')) {
            *count = number(piece)?.filter(|&count| count > 0);
        }
    }
    Ok(counts)
}

fn read_task_layout(
    request: &mut Request,
    record: &Record,
    unsupported: &mut UnsupportedFeatures,
) -> Result<()> {
    let [per_node, _, per_socket, per_core] =
        record.parse("NtasksPerN:B:S:C", four_counts)?.unwrap_or_default();
    let [_, _, cores, threads] = record.parse("ReqB:S:C:T", four_counts)?.unwrap_or_default();
    request.tasks_per_node = per_node.or(record.positive("NtasksPerNode")?);
    request.threads_per_core = threads.or(record.positive("ThreadsPerCore")?);
    request.tasks_per_socket = per_socket.or(record.positive("NtasksPerSocket")?);
    request.tasks_per_gpu = record.positive("NtasksPerTRES")?;
    // `--hint=nomultithread` sets this together with one thread per core, which says as much.
    let per_core = per_core.or(record.positive("NtasksPerCore")?);
    request.tasks_per_core = per_core.filter(|_| per_core != request.threads_per_core);
    unsupported.add(cores.or(record.positive("CoresPerSocket")?).is_some(), "--cores-per-socket");
    unsupported
        .add(request.sockets_per_node.is_some() && request.gres_per_socket.is_empty(), "--sockets-per-node");
    Ok(())
}

fn read_tasks(request: &mut Request, record: &Record, has_started: bool) -> Result<()> {
    let cpus =
        record.parse("NumCPUs", |text| number::<u32>(text.split('-').next().unwrap_or(text)))?.flatten();
    let (tasks, per_task) = (record.positive("NumTasks")?, record.positive("CPUs/Task")?);
    if record.is_scenario() {
        let cpus =
            cpus.or(tres_field(record, "ReqTRES", "cpu", number::<u32>)?.flatten()).filter(|&cpus| cpus > 0);
        request.cpus_per_task = per_task.or(cpus.zip(tasks).map(|(cpus, tasks)| cpus.div_ceil(tasks)));
        request.tasks = tasks.or(cpus.map(|cpus| cpus.div_ceil(per_task.unwrap_or(1))));
        return Ok(());
    }
    let (nodes, per_node) = (request.min_nodes, request.tasks_per_node.unwrap_or(1));
    let is_range = request.max_nodes.is_some_and(|most| most > nodes);
    let per_task_given = record.lists("Flags", &["JOB_CPUS_SET", "EXACT_CPU_COUNT_REQUESTED"])
        || record.text("TresPerTask").is_some_and(|list| tres_item(list, "cpu").is_some());
    // If the job gave no task count, Slurm shows the count for its minimum number of nodes.
    let tasks = tasks.filter(|&tasks| {
        let may_grow = is_range || (request.max_nodes.is_none() && !request.gres_per_job.is_empty());
        let is_placeholder = (may_grow && tasks == nodes.saturating_mul(per_node))
            || (tasks == nodes && per_node > 1 && cpus.is_some_and(|cpus| cpus / nodes >= per_node));
        !is_placeholder || record.lists("Flags", &["EXACT_TASK_COUNT_REQUESTED"])
    });
    // v0.0.38 omits `--cpus-per-task`, but the total and the minimum per node are multiples of it.
    let per_task = per_task.unwrap_or_else(|| match tasks.zip(cpus) {
        _ if !per_task_given && has_started => 1,
        Some((tasks, cpus)) if !has_started => cpus / tasks,
        _ if per_task_given => request.min_cpus_per_node / per_node,
        _ => 1,
    });
    request.cpus_per_task = (per_task > 1 || per_task_given).then_some(per_task.max(1));
    request.tasks = tasks;
    // Fewer CPUs than tasks means `--overcommit`, under which the job needs one CPU per node.
    if tasks.zip(cpus).is_some_and(|(tasks, cpus)| tasks > nodes && cpus < tasks) && !has_started {
        (request.tasks, request.tasks_per_node) = (None, None);
    }
    Ok(())
}

/// Up to 25.11, `OverSubscribe=NO` means whole nodes. Later it is the default, and `Exclusive` says so.
fn read_sharing(record: &Record, unsupported: &mut UnsupportedFeatures) -> Result<Sharing> {
    let oversubscribe = record.text("OverSubscribe").unwrap_or("OK");
    let (key, word) = match record.text("Exclusive") {
        Some(word) if is_among(word, &["NODE", "YES"]) => ("Exclusive", "EXCLUSIVE"),
        Some(word) if !is_among(word, &["NO"]) => ("Exclusive", word),
        Some(_) if is_among(oversubscribe, &["NO"]) => ("Exclusive", "OK"),
        _ => ("OverSubscribe", oversubscribe),
    };
    let is = |words: &[&str]| is_among(word, words);
    match () {
        () if is(&["OK"]) => Ok(Sharing::Ordinary),
        () if is(&["NO", "EXCLUSIVE"]) => Ok(Sharing::WholeNodes),
        () if is(&["YES"]) => Ok(Sharing::Oversubscribe),
        () if is(&["USER"]) => Ok(Sharing::SameUser),
        () if is(&["TOPO"]) => Ok(Sharing::WholeTopology),
        () if record.is_scenario() && !is(&["MCS"]) => {
            Err(record.error(key, &format!("{} is not one of OK, NO, YES, USER, MCS and TOPO", quoted(word))))
        }
        () => {
            unsupported.add(true, &format!("--exclusive={}", word.to_ascii_lowercase()));
            Ok(if is(&["MCS"]) { Sharing::SameUser } else { Sharing::WholeNodes })
        }
    }
}

fn read_switches(record: &Record) -> Result<Option<SwitchLimit>> {
    let limit = record.parse("Switches", |text| {
        let (count, wait) = text.split_once('@').map_or((text, None), |(count, wait)| (count, Some(wait)));
        Ok((number::<u32>(count)?.unwrap_or(0), wait.map(units::duration).transpose()?.flatten()))
    })?;
    let Some((count @ 1.., wait)) = limit else { return Ok(None) };
    let wait = wait.or(record.number::<u32>("SwitchWait")?.map(Seconds::from));
    Ok(Some(SwitchLimit { count, wait: wait.unwrap_or(UNLIMITED_RUN) }))
}

/// Reads an option that text shows as the field `key`, and JSON as one of `flags`.
fn is_set(record: &Record, key: &str, flags: &[&str]) -> Result<bool> {
    Ok(record.flag(key)? == Some(true) || record.lists("Flags", flags))
}

/// Whether the submit line has the long option that `prefix` abbreviates. The options end at a word that cannot be
/// the value of one, since the script's own arguments follow.
fn was_submitted_with(record: &Record, prefix: &str) -> bool {
    let Some(line) = record.text("SubmitLine").filter(|line| line.contains(prefix)) else { return false };
    let words = line.split_ascii_whitespace();
    let may_take_value = |word: &str| word.starts_with('-') && !word.contains('=');
    let is_for_slurm =
        |&(last, word): &(_, &str)| word.starts_with('-') || word == ":" || may_take_value(last);
    words.clone().zip(words.skip(1)).take_while(is_for_slurm).any(|(_, word)| word.starts_with(prefix))
}

fn note_other_unsupported(
    record: &Record,
    request: &Request,
    unsupported: &mut UnsupportedFeatures,
) -> Result<()> {
    unsupported.add(record.flag("Reboot")? == Some(true), "--reboot");
    unsupported.add(record.positive("CoreSpec")?.or(record.positive("ThreadSpec")?).is_some(), "--core-spec");
    // No field shows it.
    let is_arbitrary =
        |line: &str| line.split([' ', '=']).any(|word| word.trim_start_matches("-m") == "arbitrary");
    let is_arbitrary =
        !request.required_nodes.is_empty() && record.text("SubmitLine").is_some_and(is_arbitrary);
    unsupported.add(is_arbitrary, "--distribution=arbitrary");
    unsupported.add(record.has("Network") || was_submitted_with(record, "--net"), "--network");
    unsupported.add(was_submitted_with(record, "--resv"), "--resv-ports");
    unsupported.add(record.has("BurstBuffer"), "a burst buffer");
    unsupported.add(record.has("FedOrigin") || record.has("ClusterFeatures"), "federation");
    unsupported.add(record.has("BatchFeatures"), "--batch");
    unsupported.add(all_gres(request).any(|gres| matches!(&*gres.name, "mps" | "shard")), "a share of a GPU");
    Ok(())
}
