//! Spells a request as sbatch's options, so that Slurm can be asked about it.

use crate::model::{Gres, Memory, Request, Sharing};

/// The options that decide whether a request fits on nodes that are already chosen. Those that only choose
/// among nodes, such as `--constraint` and `--switches`, are left out. So is `--spread-job`, which beside
/// `--gpus` has crashed the controller of 24.11.
pub fn request_options(request: &Request) -> Vec<String> {
    let counts = [
        ("ntasks", request.tasks),
        ("ntasks-per-node", request.tasks_per_node),
        ("ntasks-per-gpu", request.tasks_per_gpu),
        ("ntasks-per-core", request.tasks_per_core),
        ("ntasks-per-socket", request.tasks_per_socket),
        ("cpus-per-task", request.cpus_per_task.filter(|_| request.cpus_per_gpu.is_none())),
        ("cpus-per-gpu", request.cpus_per_gpu),
        ("mincpus", Some(request.min_cpus_per_node).filter(|&cpus| cpus > 1)),
        ("threads-per-core", request.threads_per_core),
        ("sockets-per-node", request.sockets_per_node),
        ("segment", request.segment),
    ];
    let flags = [
        ("--use-min-nodes", request.use_min_nodes),
        ("--contiguous", request.contiguous),
        ("--gres-flags=enforce-binding", request.binds_gres),
        ("--exclusive", request.sharing == Sharing::WholeNodes),
        ("--exclusive=topo", request.sharing == Sharing::WholeTopology),
        ("--oversubscribe", request.sharing == Sharing::Oversubscribe),
    ];
    let counts = counts.into_iter().filter_map(|(name, count)| Some(format!("--{name}={}", count?)));
    let flags = flags.into_iter().filter(|&(_, is_set)| is_set).map(|(flag, _)| flag.to_owned());
    nodes(request)
        .into_iter()
        .chain(counts)
        .chain(memory(request))
        .chain(gres(request))
        .chain(flags)
        .collect()
}

fn nodes(request: &Request) -> Option<String> {
    match request.max_nodes {
        Some(most) => Some(format!("--nodes={}-{most}", request.min_nodes)),
        None if request.tasks.is_some() || !request.gres_per_job.is_empty() => None,
        None => Some(format!("--nodes={}", request.min_nodes)),
    }
}

fn memory(request: &Request) -> Option<String> {
    match request.memory? {
        Memory::PerNode(size) => Some(format!("--mem={size}M")),
        Memory::PerCpu(0) => None,
        Memory::PerCpu(size) => Some(format!("--mem-per-cpu={size}M")),
        Memory::PerGpu(size) => Some(format!("--mem-per-gpu={size}M")),
    }
}

fn gres(request: &Request) -> impl Iterator<Item = String> {
    let amount = |gres: &Gres| match &gres.kind {
        Some(kind) => format!("{kind}:{}", gres.count),
        None => gres.count.to_string(),
    };
    let gpus = |all: &[Gres]| Vec::from_iter(all.iter().filter(|it| it.name == "gpu").map(amount));
    let per_node = request.gres_per_node.iter().map(|gres| format!("{}:{}", gres.name, amount(gres)));
    let lists = [
        ("gres", per_node.collect()),
        ("gpus", gpus(&request.gres_per_job)),
        ("gpus-per-task", gpus(&request.gres_per_task)),
        ("gpus-per-socket", gpus(&request.gres_per_socket)),
    ];
    let given = lists.into_iter().filter(|(_, list)| !list.is_empty());
    given.map(|(name, list)| format!("--{name}={}", list.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_spelt_as_it_was_submitted() {
        let gpus =
            |kind: Option<&str>| vec![Gres { name: "gpu".into(), kind: kind.map(Into::into), count: 2 }];
        let bound = Request {
            min_nodes: 2,
            max_nodes: Some(4),
            memory: Some(Memory::PerNode(0)),
            gres_per_node: gpus(Some("a100")),
            binds_gres: true,
            ..Request::default()
        };
        let spelt = |request| request_options(request).join(" ");
        assert_eq!(spelt(&bound), "--nodes=2-4 --mem=0M --gres=gpu:a100:2 --gres-flags=enforce-binding");
        let free = Request { tasks: Some(3), gres_per_task: gpus(None), ..Request::default() };
        assert_eq!(spelt(&free), "--ntasks=3 --gpus-per-task=2");
    }
}
