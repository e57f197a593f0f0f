//! The options that sbatch refuses together.

use super::options::OptionSet;
use super::request::positive;
use crate::model::{Cluster, Gres, Request};
use crate::problem::Result;

/// Each option excludes those listed with it.
const EXCLUSIONS: [(&str, &[&str]); 5] = [
    ("mem", &["mem-per-cpu", "mem-per-gpu"]),
    ("mem-per-cpu", &["mem-per-gpu"]),
    ("cpus-per-gpu", &["cpus-per-task"]),
    ("ntasks-per-gpu", NOT_WITH_TASKS_PER_GPU),
    ("ntasks-per-tres", NOT_WITH_TASKS_PER_GPU),
];
const NOT_WITH_TASKS_PER_GPU: &[&str] =
    &["gpus-per-socket", "gpus-per-task", "ntasks-per-node", "tasks-per-node", "tres-per-task"];
/// This release takes the later of `--exclusive` and `--oversubscribe`.
const TAKES_EITHER_SHARING: (u32, u32) = (22, 5);
/// Earlier releases take `--gres=gpu` in place of `--gpus-per-node`.
const REFUSES_GPUS_TWICE: (u32, u32) = (26, 5);

pub fn refuse_conflicts(options: &OptionSet, cluster: &Cluster) -> Result<()> {
    let names_gpus = |name| options.text(name).is_some_and(|list| list.contains("gpu"));
    let is_strict = cluster.settings.release.is_some_and(|release| release >= REFUSES_GPUS_TWICE);
    let by_value = [
        (cluster.settings.release != Some(TAKES_EITHER_SHARING))
            .then_some(("exclusive", &["oversubscribe"][..])),
        (is_strict && names_gpus("gres")).then_some(("gpus-per-node", &["gres"][..])),
        names_gpus("tres-per-task").then_some(("gpus-per-task", &["tres-per-task"][..])),
    ];
    for (name, excluded) in EXCLUSIONS.into_iter().chain(by_value.into_iter().flatten()) {
        if let Some((given, other)) = options.get(name).zip(options.last_of(excluded)) {
            let hint = match given.spec.is_inherited() {
                true => format!("keep one; later components of a hetjob inherit --{name}"),
                false => "keep one".to_owned(),
            };
            return Err(other.error(format!("it excludes --{name}")).hint(hint));
        }
    }
    Ok(())
}

/// Refuses a `--ntasks-per-gpu` from which no whole number of GPUs, or too few for the nodes, would follow.
pub fn check_tasks_per_gpu(options: &OptionSet, request: &Request) -> Result<()> {
    let given = options.last_of(&["ntasks-per-gpu", "ntasks-per-tres"]);
    let Some((given, each)) = given.zip(request.tasks_per_gpu) else { return Ok(()) };
    if options.read("ntasks-per-tres", positive)?.is_some_and(|other| other != each) {
        return Err(given.error("--ntasks-per-gpu and --ntasks-per-tres differ").hint("keep one"));
    }
    let gpus =
        |list: &[Gres]| list.iter().filter(|gres| gres.name == "gpu").map(|gres| gres.count).sum::<u64>();
    let has_node_count = options.last_of(&["nodes", "nodelist"]).is_some()
        && request.max_nodes.is_none_or(|most| most == request.min_nodes);
    let in_all = match (gpus(&request.gres_per_job), request.tasks) {
        (in_all @ 1.., _) => in_all,
        _ if gpus(&request.gres_per_node) > 0 => return Ok(()),
        (_, Some(tasks)) if tasks.is_multiple_of(each) => (tasks / each).into(),
        (_, Some(tasks)) => return Err(given.error(format!("{tasks} tasks are no multiple of {each}"))),
        (_, None) if has_node_count => return Ok(()),
        (_, None) => {
            let problem = given.error("nothing says how many GPUs or tasks there are");
            return Err(problem.hint("add --gpus, --ntasks, or one number of --nodes"));
        }
    };
    match in_all < request.min_nodes.into() {
        true => Err(given.error(format!("{} nodes need as many GPUs, not {in_all}", request.min_nodes))),
        false => Ok(()),
    }
}
