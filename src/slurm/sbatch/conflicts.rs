//! The options that sbatch refuses together.

use super::options::OptionSet;
use crate::model::Cluster;
use crate::problem::Result;

/// Each option excludes those listed with it.
const EXCLUSIONS: [(&str, &[&str]); 4] = [
    ("mem", &["mem-per-cpu", "mem-per-gpu"]),
    ("mem-per-cpu", &["mem-per-gpu"]),
    ("cpus-per-gpu", &["cpus-per-task"]),
    ("ntasks-per-gpu", &["gpus-per-socket", "gpus-per-task", "ntasks-per-node", "tres-per-task"]),
];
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
