//! `hetplan simulate --backtest`.

use super::arguments::Arguments;
use super::site::SimSite;
use crate::cli::output::{Outcome, Output, save};
use crate::estimate::{History, backtest};
use crate::problem::Problem;
use crate::report::backtest::BacktestReport;

pub fn run(arguments: &Arguments, site: SimSite, out: &mut Output) -> Outcome {
    let SimSite { mut workload, mut clusters, notes, .. } = site;
    crate::simulate::trace::require_history(&workload)?;
    let cluster = &mut clusters[0];
    crate::simulate::machine::clear_state(cluster);
    let history = History::whole(std::mem::take(&mut workload.records), cluster);
    let backtest = backtest(cluster, &history, arguments.samples as usize, arguments.seed);
    if backtest.jobs.is_empty() {
        let problem =
            Problem::error("no job in this trace had to wait for resources, so there is nothing to test");
        return Err(problem.hint("give a longer trace").into());
    }
    let report = BacktestReport::new(&backtest, &notes);
    arguments.report.iter().try_for_each(|path| save(path, report.page()))?;
    arguments.plot.iter().try_for_each(|path| save(path, report.plot()))?;
    Ok(if arguments.format.json { out.json(&report.json()) } else { report.write_table(out, out.colour) }?)
}
