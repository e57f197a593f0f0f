//! The differences from Slurm that hetplan.conf(5) lists, and how to tell each from a fault.

use std::fs;

use super::probe::Probe;
use super::site::Site;
use super::trial::Case;
use crate::harness::project_file;

/// A heading under DIFFERENCES FROM SLURM.
pub type Difference = &'static str;

const FIRST_CHOICE: Difference = "Slurm tries one choice of nodes";
const PREFERENCE: Difference = "An impossible preference";
const EQUAL_NODES: Difference = "Equal nodes";
const LINEAR_MEMORY: Difference = "All memory under select/linear";

/// For a job that hetplan would run and Slurm would not: a difference, and the job without what
/// that difference hangs on. It is the cause only if Slurm runs that one.
pub fn rephrasing(case: &Case) -> Option<(Difference, Probe)> {
    if case.probe.has("--prefer") && case.job.is_none() {
        return Some((PREFERENCE, case.probe.without("--prefer")));
    }
    let planned = &case.hetplan.placements;
    (!planned.is_empty()).then(|| (FIRST_CHOICE, case.probe.without("--prefer").placed(planned)))
}

pub fn difference(site: &Site, case: &Case) -> Option<Difference> {
    let Case { probe, slurm, hetplan, .. } = case;
    let island = &site.islands[probe.island];
    let both_start = slurm.verdict.is_now() && hetplan.verdict.is_now();
    case.shown.or(match () {
        () if probe.has("--array") && both_start && placed_apart(&slurm.started_on, &hetplan.started_on) => {
            Some(EQUAL_NODES)
        }
        () if site.selector == "select/linear CR_Memory"
            && probe.has("--mem=0")
            && !slurm.verdict.is_now()
            && !hetplan.placements.is_empty()
            && island.has_unequal_memory() =>
        {
            Some(LINEAR_MEMORY)
        }
        () => None,
    })
}

/// Whether the side that starts fewer tasks puts one where the other puts none.
fn placed_apart(one: &[Vec<String>], other: &[Vec<String>]) -> bool {
    let (fewer, more) = if one.len() < other.len() { (one, other) } else { (other, one) };
    let count = |tasks: &[Vec<String>], nodes| tasks.iter().filter(|task| *task == nodes).count();
    fewer.iter().any(|nodes| count(fewer, nodes) > count(more, nodes))
}

#[test]
fn the_manual_lists_every_difference_that_is_excused() {
    let manual = fs::read_to_string(project_file("man/hetplan.conf.5")).unwrap();
    let section =
        manual.split("\n.SH ").find(|section| section.starts_with("DIFFERENCES FROM SLURM")).unwrap();
    for difference in [FIRST_CHOICE, PREFERENCE, EQUAL_NODES, LINEAR_MEMORY] {
        assert!(section.contains(&format!(".B {difference}\n")), "{difference}");
    }
}
