//! The cluster-wide parameters as text, with the rules for which source overrides which.

use super::definitions::DefinitionReader;
use super::diagnostics::Diagnostics;
use super::keys;
use super::limits::MAX_OWN_KEYS;
use super::line::Pair;
use super::options::{self, OptionList};
use super::pair_set::PairSet;
use crate::problem::{Level, Problem, Result};
use crate::slurm::key_value;
use crate::slurm::spelling::{closest, did_you_mean};
use crate::slurm::units::{is_listed, quoted};

/// The file that a line comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConfFile {
    Slurm,
    Hetplan,
}

/// All that a conf sets, other than nodes and partitions.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    /// The year and month of Slurm's release, which decide some defaults.
    pub release: Option<(u32, u32)>,
    pub keys: PairSet,
    /// The keys of hetplan.conf that Slurm does not know.
    pub own_keys: PairSet,
    /// Options from hetplan.conf and `--set`, which override those in `keys`. The last one wins.
    overrides: Vec<Pair>,
}

impl Parameters {
    /// Applies one `--set KEY=VALUE`.
    pub fn set(&mut self, assignment: &str, diagnostics: &mut Diagnostics) -> Result<()> {
        let origin = format!("--set {}", quoted(assignment));
        let refuse = |cause: String| Problem::error(cause).in_file(&origin);
        let pair = match key_value::split_line(assignment) {
            Some((key, value)) => Pair::given(&origin, key, value.trim_matches('"')),
            None if options::is_flag(assignment) => Pair::given(&origin, assignment, "YES"),
            None => return Err(refuse("this is not of the form KEY=VALUE".into())),
        };
        let lists = [&keys::CLUSTER, &keys::SCHEDULER, &keys::PREEMPT];
        let Some(list) = lists.iter().find(|list| list.has(pair.key())) else {
            let error =
                refuse(format!("{} is no key of slurm.conf, nor an option in one", quoted(pair.key())));
            let meant = closest(pair.key(), lists.iter().flat_map(|list| list.all()));
            return Err(error.hint(meant.map_or("hetplan-slurm(7) lists them".into(), did_you_mean)));
        };
        if DefinitionReader::takes(&pair) {
            return Err(
                refuse("nodes and partitions cannot be set here".into()).hint("edit a copy of the conf")
            );
        }
        if !list.honours(pair.key()) {
            let cause = format!("{} has no effect on a plan", pair.key());
            diagnostics.report(pair.warning(pair.key(), cause));
        }
        self.override_with(pair);
        Ok(())
    }

    /// Adds a line that sets one parameter. `seen` has the earlier keys of the same file.
    pub fn add_key(
        &mut self,
        pairs: &[Pair],
        file: ConfFile,
        seen: &mut PairSet,
        diagnostics: &mut Diagnostics,
    ) -> Result<()> {
        let pair = &pairs[0];
        let is_known = keys::CLUSTER.has(pair.key());
        if file == ConfFile::Slurm && !is_known {
            match is_option(pair.key()) {
                true => diagnostics.report(misplaced_option(pair)),
                false => diagnostics.report_unknown(pair, pair.key(), &keys::CLUSTER),
            }
            return Ok(());
        }
        if let Some(second) = pairs.get(1) {
            let error =
                second.problem(Level::Error, second.key(), format!("{} takes a line to itself", pair.key()));
            return Err(error.hint("start a new line here, or remove the blank if this belongs to the value"));
        }
        if seen.pairs().len() == MAX_OWN_KEYS {
            return Err(pair.error(format!("the file has more than {MAX_OWN_KEYS} keys")));
        }
        if let Some(earlier) = seen.insert(pair.clone()).filter(|_| !is_repeatable(pair)) {
            diagnostics.report_repeated(&earlier, pair);
            self.overrides.retain(|option| !option.is(pair.key()));
        }
        match file {
            ConfFile::Hetplan if is_known || is_option(pair.key()) => self.override_with(pair.clone()),
            ConfFile::Hetplan => _ = self.own_keys.insert(pair.clone()),
            ConfFile::Slurm => _ = self.keys.insert(pair.clone()),
        }
        Ok(())
    }

    fn override_with(&mut self, pair: Pair) {
        if pair.is("SchedulerParameters") || pair.is("PreemptParameters") || is_option(pair.key()) {
            return self.overrides.push(pair);
        }
        // The per-node key takes precedence, so it must go for the per-CPU override to apply.
        for (per_cpu, per_node) in [("DefMemPerCPU", "DefMemPerNode"), ("MaxMemPerCPU", "MaxMemPerNode")] {
            if pair.is(per_cpu) {
                self.keys.remove(per_node);
            }
        }
        self.keys.insert(pair);
    }

    pub fn scheduler_options(&self) -> OptionList<'_> {
        self.options("SchedulerParameters", &keys::SCHEDULER)
    }

    pub fn preempt_options(&self) -> OptionList<'_> {
        self.options("PreemptParameters", &keys::PREEMPT)
    }

    fn options(&self, list: &'static str, names: &'static keys::KeyTable) -> OptionList<'_> {
        OptionList::new(list, names, self.overrides.iter().rev().chain(self.keys.get(list)))
    }
}

fn is_option(name: &str) -> bool {
    keys::SCHEDULER.has(name) || keys::PREEMPT.has(name)
}

/// Whether Slurm takes this key several times.
fn is_repeatable(pair: &Pair) -> bool {
    is_listed(pair.key(), "SlurmctldHost Prolog Epilog PrologSlurmctld EpilogSlurmctld PowerAction")
}

fn misplaced_option(pair: &Pair) -> Problem {
    let list = if keys::SCHEDULER.has(pair.key()) { "SchedulerParameters" } else { "PreemptParameters" };
    let cause = format!("{} is an option, not a key of slurm.conf, and is ignored here", pair.key());
    pair.warning(pair.key(), cause).hint(format!("move it into {list}, or to hetplan.conf"))
}
