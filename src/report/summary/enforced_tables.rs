//! The figures and tables of what was enforced.

use rustc_hash::{FxHashMap, FxHashSet};

use super::enforced::Enforced;
use super::outline::{Figure, Listing, Part, UNKNOWN, by_class, declined_jobs, duration, hours, name};
use super::waits::Waits;
use crate::explain::words::count;
use crate::model::Seconds;
use crate::slurm::Zone;
use crate::slurm::units::format_duration;
use crate::store::{CommitmentCost, Tally, VictimOutcome};

impl Enforced {
    pub fn part(&self, zone: Zone) -> Part {
        let mut tables =
            Vec::from([self.by_day(), self.losses(), self.served_users()].map(Listing::with_bars));
        tables.push(by_class(&self.declined));
        tables.extend([self.served_jobs(zone), self.releases(zone), self.preempted_jobs(zone)]);
        tables.push(declined_jobs(&self.declined, zone));
        Part { title: "What hetplan did", figures: self.figures(), tables }
    }

    fn figures(&self) -> Vec<Figure> {
        let totals = &self.totals;
        let figure = |label, value, detail| Figure { label, value, detail };
        let waits = self.waits.map_or(String::new(), |Waits { median_s, p90_s, max_s, .. }| {
            let [median, most, longest] = [median_s, p90_s, max_s].map(format_duration);
            format!("from submission to start: median {median}, 9 in 10 within {most}, longest {longest}")
        });
        let declined = FxHashSet::from_iter(self.declined.iter().map(|it| &it.job));
        let served_too =
            FxHashSet::from_iter(self.served.iter().map(|it| &it.job).filter(|it| declined.contains(it)));
        let ended = self.evictions.iter().filter(|it| it.outcome == VictimOutcome::Ended).count();
        let manual = self.evictions.iter().filter(|it| it.for_job.is_none()).count();
        let of_them = |parts: &[(usize, &str)]| {
            let parts =
                parts.iter().filter(|(jobs, _)| *jobs > 0).map(|(jobs, what)| format!("{jobs} {what}"));
            Vec::from_iter(parts).join(", ")
        };
        let in_hours = |label, cpu_s, gpu_s| {
            let gpu = if gpu_s > 0 { format!("{} GPU hours", hours(gpu_s)) } else { String::new() };
            figure(label, format!("{} CPU hours", hours(cpu_s)), gpu)
        };
        let is_old = self.is_unmeasured();
        let if_logged = |it: Figure| if is_old { Figure { value: "unknown".into(), ..it } } else { it };
        let declines = figure(
            "Jobs declined",
            declined.len().to_string(),
            of_them(&[(served_too.len(), "also served")]),
        );
        let released = format!("{} released", count(totals.released, "commitment"));
        vec![
            figure("Jobs served", totals.served.to_string(), waits),
            if declined.is_empty() { if_logged(declines) } else { declines },
            figure(
                "Preemptions",
                totals.evictions.to_string(),
                of_them(&[(ended, "not requeued"), (manual, "by an operator")]),
            ),
            if_logged(figure("Wasted preemptions", totals.wasted_evictions.to_string(), released)),
            in_hours("Work lost", totals.lost_cpu_s, totals.lost_gpu_s),
            if_logged(in_hours("Idle behind fences", totals.idle_cpu_s, totals.idle_gpu_s)),
        ]
    }

    /// Whether all its commitments were logged by 0.1.0.
    fn is_unmeasured(&self) -> bool {
        self.unmeasured() == (self.served.len() + self.released.len()).max(1)
    }

    fn by_day(&self) -> Listing {
        let is_old = self.is_unmeasured();
        let row = |(date, it): (&String, &Tally)| {
            let [_, idle_cpu, idle_gpu] = total_cost(it, is_old);
            let [served, declined, evictions] =
                [it.served, it.declined.values().sum(), it.evictions].map(|it| it.to_string());
            let [cpu, gpu] = [it.lost_cpu_s, it.lost_gpu_s].map(hours);
            [date.clone(), served, declined, evictions, cpu, gpu, idle_cpu, idle_gpu]
        };
        let columns = &[
            "Date",
            ">Served",
            ">Declines",
            ">Preemptions",
            ">Lost CPU h",
            ">Lost GPU h",
            ">Idle CPU h",
            ">Idle GPU h",
        ];
        Listing::new("By day", columns, self.days.iter().map(row))
    }

    fn losses(&self) -> Listing {
        let mut ended = FxHashMap::<&str, usize>::default();
        for it in self.evictions.iter().filter(|it| it.outcome == VictimOutcome::Ended) {
            *ended.entry(&it.user).or_default() += 1;
        }
        let mut users = Vec::from_iter(self.users.iter().filter(|(_, it)| it.evictions > 0));
        users.sort_by_key(|(_, it)| std::cmp::Reverse((it.lost_gpu_s, it.lost_cpu_s)));
        let row = |(user, it): (&String, &Tally)| {
            let ended = ended.get(user.as_str()).unwrap_or(&0).to_string();
            [name(user), it.evictions.to_string(), ended, hours(it.lost_cpu_s), hours(it.lost_gpu_s)]
        };
        let columns = &["User", ">Preemptions", ">Not requeued", ">Lost CPU h", ">Lost GPU h"];
        let remark = "A victim loses all that its run had used, unless it saves its progress.";
        Listing { remark, ..Listing::new("Who lost work", columns, users.into_iter().map(row)) }
    }

    fn served_users(&self) -> Listing {
        let mut waits = FxHashMap::<&str, Vec<Seconds>>::default();
        self.served.iter().for_each(|job| waits.entry(&job.user).or_default().extend(job.wait_s));
        let mut users = Vec::from_iter(self.users.iter().filter(|(_, it)| it.served + it.released > 0));
        users.sort_by_key(|(_, it)| std::cmp::Reverse(it.served));
        let is_old = self.is_unmeasured();
        let row = |(user, it): (&String, &Tally)| {
            let waits = Waits::of(waits.get(user.as_str()).into_iter().flatten().copied());
            let [median, longest] = [waits.map(|it| it.median_s), waits.map(|it| it.max_s)].map(duration);
            let [wasted, cpu, gpu] = total_cost(it, is_old);
            [name(user), it.served.to_string(), median, longest, it.released.to_string(), wasted, cpu, gpu]
        };
        let columns = &[
            "User",
            ">Served",
            ">Median wait",
            ">Longest wait",
            ">Released",
            ">Wasted",
            ">Idle CPU h",
            ">Idle GPU h",
        ];
        Listing::new("Who was served", columns, users.into_iter().map(row))
    }

    fn served_jobs(&self, zone: Zone) -> Listing {
        let rows = self.served.iter().rev().map(|it| {
            let [wasted, cpu, gpu] = cost(it.cost.as_ref());
            let start = zone.format(it.times.map_or(it.time, |times| times.started_at));
            let committed = format_duration(it.committed_s);
            [
                start,
                it.job.clone(),
                name(&it.user),
                duration(it.wait_s),
                committed,
                wasted,
                cpu,
                gpu,
                it.nodes.clone(),
            ]
        });
        let columns = &[
            "Start",
            "Job",
            "User",
            ">Wait",
            ">Committed for",
            ">Wasted",
            ">Idle CPU h",
            ">Idle GPU h",
            "Nodes",
        ];
        Listing::new("Served jobs", columns, rows).detail()
    }

    fn releases(&self, zone: Zone) -> Listing {
        let rows = self.released.iter().rev().map(|it| {
            let [wasted, cpu, gpu] = cost(it.cost.as_ref());
            [zone.format(it.time), it.job.clone(), name(&it.user), wasted, cpu, gpu, it.cause.clone()]
        });
        let columns = &["Time", "Job", "User", ">Wasted", ">Idle CPU h", ">Idle GPU h", "Cause"];
        Listing::new("Released commitments", columns, rows).detail()
    }

    fn preempted_jobs(&self, zone: Zone) -> Listing {
        let rows = self.evictions.iter().rev().map(|it| {
            let for_job = it.for_job.clone().unwrap_or_else(|| "an operator".to_owned());
            let fate = if it.outcome == VictimOutcome::Requeued { "requeued" } else { "ended" }.to_owned();
            let (ran, cpus, gpus) = (format_duration(it.ran_s), it.cpus.to_string(), it.gpus.to_string());
            [zone.format(it.time), it.job.clone(), name(&it.user), ran, cpus, gpus, for_job, fate]
        });
        let columns = &["Time", "Job", "User", ">Had run", ">CPUs", ">GPUs", "Preempted for", "Then"];
        Listing::new("Preempted jobs", columns, rows).detail()
    }
}

fn total_cost(it: &Tally, is_unmeasured: bool) -> [String; 3] {
    let known = [it.wasted_evictions.to_string(), hours(it.idle_cpu_s), hours(it.idle_gpu_s)];
    if is_unmeasured { cost(None) } else { known }
}

fn cost(cost: Option<&CommitmentCost>) -> [String; 3] {
    let known = cost.map(|it| [it.wasted.len().to_string(), hours(it.idle_cpu_s), hours(it.idle_gpu_s)]);
    known.unwrap_or_else(|| [UNKNOWN; 3].map(str::to_owned))
}
