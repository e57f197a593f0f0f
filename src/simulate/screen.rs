//! Takes out the jobs that could not start even on the empty cluster.

use rustc_hash::FxHashMap;

use super::machine;
use super::workload::{Record, Workload};
use crate::model::{Cluster, Infeasible, Ledger, Policy, Why};
use crate::planner;

/// The jobs that are tried in one cycle.
const BATCH: usize = 256;

pub fn screen(workload: &mut Workload, cluster: &Cluster) {
    let mut bare = cluster.clone();
    machine::empty(&mut bare);
    // Only the verdict is wanted, so little time goes into finding slots.
    bare.settings.backfill =
        crate::model::BackfillParams { job_part_count_reserve: Some(1), ..Default::default() };
    let (kinds, examples) = kinds_of(workload.arrivals());
    let causes: Vec<_> =
        examples.chunks(BATCH).flat_map(|batch| causes(&mut bare, batch, workload.start)).collect();
    let mut verdicts =
        std::iter::repeat_n(None, workload.present.len()).chain(kinds.iter().map(|&kind| causes[kind]));
    let dropped = &mut workload.dropped;
    workload.records.retain(|_| {
        verdicts.next().flatten().inspect(|cause| *dropped.entry(cause).or_default() += 1).is_none()
    });
}

/// Which kind each job is of, and one job of each kind.
fn kinds_of(records: &[Record]) -> (Vec<usize>, Vec<&Record>) {
    let mut known = FxHashMap::default();
    let mut examples = Vec::new();
    let mut kinds = Vec::with_capacity(records.len());
    for record in records {
        let others: Vec<_> = record.parts[1..].iter().map(|part| &part.shape).collect();
        let key = (&record.parts[0].shape, others, record.time_limit, &record.qos, &record.account);
        kinds.push(*known.entry(key).or_insert_with(|| {
            examples.push(record);
            examples.len() - 1
        }));
    }
    (kinds, examples)
}

fn causes(bare: &mut Cluster, batch: &[&Record], now: i64) -> Vec<Option<&'static str>> {
    let mut next_number = 1;
    let job = |record: &&Record| {
        let first = next_number;
        next_number += record.parts.len() as u32;
        let mut job = record.job(machine::default_partition(bare), |offset| first + offset as u32);
        job.components.iter_mut().for_each(|component| component.eligible_time = None);
        job
    };
    bare.jobs = batch.iter().map(job).collect();
    let (plan, _) = planner::cycle(bare, &Policy::default(), &Ledger::default(), now, &mut |_| None);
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
