//! The tables of a dry run.

use std::collections::BTreeSet;

use super::dry_run::{ComparedJob, Comparison, Side};
use super::outline::{Listing, Part, UNKNOWN, by_class, declined_jobs, duration, hours, name};
use crate::slurm::Zone;
use crate::slurm::units::format_duration;
use crate::store::LostRun;

impl Comparison {
    pub fn part(&self, zone: Zone) -> Part {
        let tables = vec![
            self.side_by_side(),
            self.losses(),
            by_class(&self.declined),
            self.compared_jobs(zone),
            declined_jobs(&self.declined, zone),
        ];
        Part { title: "Dry run", figures: Vec::new(), tables }
    }

    fn side_by_side(&self) -> Listing {
        let row = |label: &str, cell: &dyn Fn(&Side) -> String| {
            [label.to_owned(), cell(&self.hetplan), cell(&self.slurm)]
        };
        let slurms = |label: &str, jobs: usize| [label.to_owned(), UNKNOWN.to_owned(), jobs.to_string()];
        let unstarted = self.jobs.iter().filter(|job| job.slurm.started_at.is_none());
        let (left, waiting): (Vec<_>, Vec<_>) = unstarted.partition(|job| job.slurm.left_queue);
        let rows = [
            row("Jobs started", &|side| side.totals.served.to_string()),
            slurms("Left the queue unstarted", left.len()),
            slurms("Not seen to start yet", waiting.len()),
            row("Median wait", &|side| duration(side.waits.map(|it| it.median_s))),
            row("Longest wait", &|side| duration(side.waits.map(|it| it.max_s))),
            row("Preemptions", &|side| side.totals.evictions.to_string()),
            row("CPU hours lost", &|side| hours(side.totals.lost_cpu_s)),
            row("GPU hours lost", &|side| hours(side.totals.lost_gpu_s)),
            row("CPU hours idle behind fences", &|side| hours(side.totals.idle_cpu_s)),
            row("GPU hours idle behind fences", &|side| hours(side.totals.idle_gpu_s)),
        ];
        let remark = "hetplan's figures are those of its plans. The waits count only the jobs that have started since. \
            Slurm's preemptions are all those in a job's partitions while it waited, some perhaps for other jobs.";
        let columns = &["", ">hetplan would", ">Slurm did"];
        Listing {
            remark,
            ..Listing::new("The jobs that hetplan would have committed", columns, rows.into_iter())
        }
    }

    fn losses(&self) -> Listing {
        let users = BTreeSet::from_iter(self.hetplan.users.keys().chain(self.slurm.users.keys()));
        let row = |user: &String| {
            let [ours, slurms] = [&self.hetplan, &self.slurm].map(|side| {
                let it = side.users.get(user).cloned().unwrap_or_default();
                (it.evictions.to_string(), hours(it.lost_cpu_s), hours(it.lost_gpu_s))
            });
            [name(user), ours.0, slurms.0, ours.1, slurms.1, ours.2, slurms.2]
        };
        let columns = &[
            "User",
            ">hetplan victims",
            ">Slurm victims",
            ">hetplan CPU h",
            ">Slurm CPU h",
            ">hetplan GPU h",
            ">Slurm GPU h",
        ];
        Listing::new("Who would have lost work, and who did", columns, users.into_iter().map(row))
    }

    fn compared_jobs(&self, zone: Zone) -> Listing {
        let row = |ComparedJob { time, decision, expected_wait_s, slurm }: &ComparedJob| {
            let unstarted = if slurm.left_queue { "left the queue" } else { "not started" };
            let wait = slurm.wait_s.map_or(unstarted.to_owned(), format_duration);
            let (ours, slurms) = (victims(&decision.victims), victims(&slurm.preempted));
            let expected = format_duration(*expected_wait_s);
            [zone.format(*time), decision.job.clone(), name(&decision.user), expected, wait, ours, slurms]
        };
        let columns = &[
            "Decided",
            "Job",
            "User",
            ">Expected wait",
            ">Wait under Slurm",
            "hetplan's victims",
            "Slurm's victims",
        ];
        Listing::new("Job for job", columns, self.jobs.iter().rev().map(row)).detail()
    }
}

fn victims(runs: &[LostRun]) -> String {
    const SHOWN: usize = 8;
    let ids =
        runs.iter().take(SHOWN).map(|run| run.job.as_str()).chain((runs.len() > SHOWN).then_some("..."));
    if runs.is_empty() {
        "0".to_owned()
    } else {
        format!("{}: {}", runs.len(), Vec::from_iter(ids).join(", "))
    }
}
