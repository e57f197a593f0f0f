//! Reads a job's `--dependency`.

use super::text::{is_absent, quoted};
use crate::model::{Dependency, DependsOn, JobId};

/// Reads sbatch's `afterok:1:2,after:3+10` and scontrol's `afterok:1(unfulfilled)?afterany:5_*(failed)`.
pub fn dependency(text: &str) -> Result<Dependency, String> {
    if text.contains('?') && text.contains(',') {
        return Err(format!("the dependency {} mixes , and ?", quoted(text)));
    }
    let mut conditions = Vec::new();
    for item in text.split([',', '?']).map(str::trim).filter(|item| !is_absent(item) && *item != "0") {
        let unreadable = || format!("{} is not a dependency such as afterok:101 or singleton", quoted(item));
        conditions.extend(conditions_of(item).ok_or_else(unreadable)?);
    }
    Ok(Dependency { any: text.contains('?'), conditions })
}

fn conditions_of(item: &str) -> Option<Vec<DependsOn>> {
    let (item, state) = item.split_once('(').unwrap_or((item, ""));
    if item.eq_ignore_ascii_case("singleton") {
        return Some(vec![DependsOn::Singleton]);
    }
    let (kind, jobs) = item.split_once(':').unwrap_or(("afterany", item));
    let condition = |job: &str| {
        let (job, minutes) = job.split_once('+').unwrap_or((job, "0"));
        let (job, minutes) =
            (job.trim_end_matches("_*").parse::<JobId>().ok()?, minutes.parse::<u32>().ok()?);
        let condition = match kind.to_ascii_lowercase().as_str() {
            "after" => DependsOn::Start(job, i64::from(minutes) * 60),
            "afterany" => DependsOn::End(job),
            "afterok" | "aftercorr" | "afterburstbuffer" => DependsOn::Success(job),
            "afternotok" => DependsOn::Failure(job),
            _ => return None,
        };
        Some(if state == "failed)" { DependsOn::Impossible(job) } else { condition })
    };
    jobs.split(':').map(condition).collect()
}
