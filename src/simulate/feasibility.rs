//! Drops the jobs that could not start even on an empty cluster.

use rustc_hash::FxHashMap;

use super::machine;
use super::workload::{TraceJob, Workload};
use crate::model::{Cluster, Infeasible, Ledger, Policy, Time, Why};
use crate::planner;

/// The jobs that are tried in one cycle.
const BATCH: usize = 256;

pub fn drop_infeasible(workload: &mut Workload, cluster: &Cluster) {
    let mut empty = cluster.clone();
    machine::clear_state(&mut empty);
    // Only feasibility matters, so one backfill reservation for each partition is enough.
    empty.settings.backfill =
        crate::model::BackfillParams { job_part_count_reserve: Some(1), ..Default::default() };
    let (groups, examples) = group_alike(workload.arrivals());
    let causes: Vec<_> =
        examples.chunks(BATCH).flat_map(|batch| causes(&mut empty, batch, workload.start)).collect();
    let mut drop_causes =
        std::iter::repeat_n(None, workload.present.len()).chain(groups.iter().map(|&group| causes[group]));
    let dropped = &mut workload.dropped;
    workload.records.retain(|_| {
        drop_causes.next().flatten().inspect(|cause| *dropped.entry(cause).or_default() += 1).is_none()
    });
}

/// Groups the jobs that make the same request. Returns each job's group, and one example of each group.
fn group_alike(records: &[TraceJob]) -> (Vec<usize>, Vec<&TraceJob>) {
    let mut known = FxHashMap::default();
    let mut examples = Vec::new();
    let mut groups = Vec::with_capacity(records.len());
    for record in records {
        let others: Vec<_> = record.components[1..].iter().map(|component| &component.shape).collect();
        let key = (&record.components[0].shape, others, record.time_limit, &record.qos, &record.account);
        groups.push(*known.entry(key).or_insert_with(|| {
            examples.push(record);
            examples.len() - 1
        }));
    }
    (groups, examples)
}

fn causes(empty: &mut Cluster, batch: &[&TraceJob], now: Time) -> Vec<Option<&'static str>> {
    let mut next_number = 1;
    let job = |record: &&TraceJob| {
        let first = next_number;
        next_number += record.components.len() as u32;
        let mut job = record.job(machine::default_partition(empty), |offset| first + offset as u32);
        job.components.iter_mut().for_each(|component| component.eligible_time = None);
        job
    };
    empty.jobs = batch.iter().map(job).collect();
    let (plan, _) = planner::cycle(empty, &Policy::default(), &Ledger::default(), now, &mut |_| None);
    let mut causes = vec![None; batch.len()];
    for entry in plan.entries {
        causes[entry.job.index()] = cause(&entry.why);
    }
    causes
}

fn cause(why: &Why) -> Option<&'static str> {
    Some(match why {
        Why::Infeasible { cause: Infeasible::UnknownPartition(_), .. } => {
            "in a partition that the cluster lacks"
        }
        Why::Infeasible { cause: Infeasible::TooFewNodes { .. } | Infeasible::NoLayout { .. }, .. }
        | Why::ComponentsClash { .. } => "too large for the cluster",
        Why::Infeasible { cause: Infeasible::Limit(_), .. } => "over a limit of its QOS or account",
        Why::Infeasible { .. } => "not admitted by its partition",
        _ => return None,
    })
}
