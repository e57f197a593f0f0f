//! The figures side by side, as rows for both the terminal and the HTML report.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::view::SimulationReport;
use crate::explain::words::count;
use crate::report::text::{BOLD, Colour, DIM, PLAIN, Table, safe};
use crate::simulate::{Costs, Durations, Measures};
use crate::slurm::units::format_duration;

/// A titled group of rows.
pub struct FigureGroup {
    pub title: String,
    /// A label, and a cell for each column.
    pub rows: Vec<(&'static str, Vec<String>)>,
}

type Select<'a, T> = &'a dyn Fn(&Measures) -> Option<&T>;
type Figure<'a, T> = (&'static str, Cell<'a, T>);
type Cell<'a, T> = &'a dyn Fn(&T) -> Option<String>;

pub fn length(seconds: f64) -> String {
    format_duration(seconds.round() as i64)
}

impl SimulationReport<'_> {
    pub(super) fn sections(&self) -> Vec<FigureGroup> {
        let measures = || self.experiment.results().map(|result| &result.measures);
        let mut sections = vec![self.waits("All jobs".into(), &|all| Some(&all.waits))];
        if measures().any(|all| all.hetjob_waits.count() > 0) {
            sections.push(self.waits("Hetjobs".into(), &|all| Some(&all.hetjob_waits)));
        }
        let qos: BTreeSet<&String> = measures().flat_map(|all| all.qos_waits.keys()).collect();
        if qos.len() > 1 {
            for qos in qos {
                sections.push(self.waits(format!("QOS {qos}"), &|all| all.qos_waits.get(qos)));
            }
        }
        sections.extend([self.service(), self.costs(), self.estimates()]);
        sections
    }

    fn section<T>(&self, title: String, select: Select<T>, rows: &[Figure<T>]) -> FigureGroup {
        let cells = |cell: Cell<T>| {
            let texts = self.experiment.results().map(|result| select(&result.measures).and_then(cell));
            texts.map(|text| text.unwrap_or("-".into())).collect()
        };
        FigureGroup { title, rows: rows.iter().map(|&(label, cell)| (label, cells(cell))).collect() }
    }

    fn waits(&self, title: String, select: Select<Durations>) -> FigureGroup {
        let rows: &[Figure<Durations>] = &[
            ("jobs", &|waits| Some(waits.count().to_string())),
            ("mean wait", &|waits| waits.mean().map(length)),
            ("median", &|waits| waits.percentile(50).map(format_duration)),
            ("95th percentile", &|waits| waits.percentile(95).map(format_duration)),
            ("worst", &|waits| waits.percentile(100).map(format_duration)),
        ];
        self.section(title, select, rows)
    }

    fn service(&self) -> FigureGroup {
        let rows: &[Figure<Measures>] = &[
            ("mean bounded slowdown", &|all| Some(format!("{:.2}", all.mean_bounded_slowdown?))),
            ("utilization", &|all| Some(format!("{:.1}%", 100.0 * all.utilization?))),
            ("jobs never started", &|all| Some(all.never_started.to_string())),
            ("jobs cancelled", &|all| Some(all.costs.as_ref()?.cancelled.to_string())),
        ];
        self.section("Service".into(), &|all| Some(all), rows)
    }

    fn costs(&self) -> FigureGroup {
        let rows: &[Figure<Costs>] = &[
            ("preemptions", &|costs| Some(costs.evictions.to_string())),
            ("wasted preemptions", &|costs| Some(costs.wasted_evictions.to_string())),
            ("CPU-hours lost", &|costs| Some(format!("{:.1}", costs.cpu_hours_lost))),
            ("GPU-hours lost", &|costs| Some(format!("{:.1}", costs.gpu_hours_lost))),
            ("components rolled back", &|costs| Some(costs.rollbacks.to_string())),
            ("commitments released", &|costs| Some(costs.releases.to_string())),
            ("node-hours idle behind fences", &|costs| Some(format!("{:.2}", costs.fenced_idle_node_hours))),
        ];
        self.section("Costs".into(), &|all| all.costs.as_ref(), rows)
    }

    fn estimates(&self) -> FigureGroup {
        let rows: &[Figure<Durations>] = &[
            ("jobs given one", &|errors| Some(errors.count().to_string())),
            ("mean error", &|errors| errors.mean().map(length)),
            ("95th percentile", &|errors| errors.percentile(95).map(format_duration)),
        ];
        self.section("Start estimates".into(), &|all| Some(&all.costs.as_ref()?.estimate_errors), rows)
    }

    /// For each swept option, its name and its value in each column.
    pub(super) fn swept(&self) -> Vec<(&str, Vec<&str>)> {
        // Only sticky has the keys of `hetplan run`.
        let all = self.experiment.replays.iter().map(|replay| &replay.settings[..]);
        let settings = all.max_by_key(|settings| settings.len()).unwrap_or_default();
        let values = |key: &str| {
            let given = self.experiment.results().map(|result| {
                result.settings.iter().find_map(|setting| setting.strip_prefix(key)?.strip_prefix('='))
            });
            given.map(|value| value.unwrap_or("-")).collect()
        };
        let keys = settings.iter().map(|setting| setting.split('=').next().unwrap_or(setting));
        keys.map(|key| (key, values(key))).collect()
    }

    /// How many jobs were replayed from when, and what was left out.
    pub(super) fn summary(&self) -> String {
        let (jobs, start) = (count(self.workload.records.len(), "job"), (self.clock)(self.workload.start));
        match self.workload.dropped.is_empty() {
            true => format!("Replayed {jobs} from {start}."),
            false => format!("Replayed {jobs} from {start}. Dropped: {}.", self.workload.causes()),
        }
    }

    pub fn write_table(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        let names = self.experiment.results().map(|result| format!(">{}", result.name));
        let titles: Vec<String> = [String::new()].into_iter().chain(names).collect();
        let mut table = Table::new(&titles.iter().map(String::as_str).collect::<Vec<_>>());
        for (key, values) in self.swept() {
            table.row(BOLD, [key].into_iter().chain(values));
        }
        for FigureGroup { title, rows } in self.sections() {
            table.row(BOLD, [title]);
            for (label, cells) in rows {
                table.row(PLAIN, [format!("  {label}")].into_iter().chain(cells));
            }
        }
        table.write(out, colour)?;
        writeln!(out, "\n{}", self.summary())?;
        self.notes
            .iter()
            .try_for_each(|note| writeln!(out, "{}", colour.paint(DIM, format_args!("Note: {}", safe(note)))))
    }
}
