//! The differences from Slurm that hetplan-slurm(7) lists, and how to tell each from a fault.

use std::fs;

use super::probe::Probe;
use super::site::{MAX_CPUS_PER_NODE, Site};
use super::trial::Case;
use super::verdict::Verdict;
use crate::harness::project_file;

/// The title of a row in the table under DIFFERENCES FROM SLURM.
pub type Difference = &'static str;

const FIRST_CHOICE: Difference = "Slurm tries one choice of nodes";
const SOCKETS: Difference = "Cores and sockets";
const DEADLINE: Difference = "A deadline behind other jobs";
const EQUAL_NODES: Difference = "Equal nodes";
const LINEAR_MEMORY: Difference = "All memory under select/linear";
const FEWER_CPUS: Difference = "Fewer CPUs than asked";
const PAST_CAP: Difference = "More CPUs than MaxCPUsPerNode";
const WHOLE_SOCKETS: Difference = "More sockets than needed";
const DEFAULT_MEMORY: Difference = "DefMemPerCPU beside \\-\\-mem\\-per\\-gpu";
const NODE_WITHOUT_GPU: Difference = "More nodes than GPUs";
const THREADS: Difference = "Threads against a limit";
const UNEQUAL_SOCKETS: Difference = "Sockets of unequal size";
const CAP_AND_OWNER: Difference = "MaxCPUsPerNode beside \\-\\-exclusive=user";
const CAP_AND_PREEMPTION: Difference = "Preemption for MaxCPUsPerNode";
const SHARED_CORES: Difference = "Preemption on shared cores";

/// The differences that a second submission can show to be the cause.
pub const REPHRASINGS: [Difference; 6] =
    [SOCKETS, FIRST_CHOICE, WHOLE_SOCKETS, UNEQUAL_SOCKETS, DEFAULT_MEMORY, CAP_AND_OWNER];

/// A job that hetplan would run and Slurm would not, without what this difference hangs on. The
/// difference is the cause only if Slurm starts that one.
pub fn rephrased(site: &Site, case: &Case, difference: Difference) -> Option<Probe> {
    let Case { probe, hetplan, .. } = case;
    match difference {
        SOCKETS if probe.has("--gpus-per-socket") || probe.has("enforce-binding") => {
            Some(probe.on_any_socket())
        }
        FIRST_CHOICE if !hetplan.placements.is_empty() => {
            Some(probe.without("--prefer").placed(&hetplan.placements))
        }
        WHOLE_SOCKETS if site.selector.contains("CR_Socket") && !hetplan.placements.is_empty() => {
            Some(probe.on_any_socket().on_few_sockets(&hetplan.placements))
        }
        UNEQUAL_SOCKETS if site.selector.contains("CR_Socket") && spans_unequal_sockets(site, case) => {
            Some(probe.with_memory_per_node(&hetplan.placements).placed(&hetplan.placements).on_whole_nodes())
        }
        CAP_AND_OWNER if probe.has("--exclusive=user") && is_capped(site, probe) => {
            Some(probe.without("--exclusive=user"))
        }
        DEFAULT_MEMORY if probe.has("--mem-per-gpu") && !hetplan.placements.is_empty() => {
            Some(probe.with_memory_per_node(&hetplan.placements))
        }
        _ => None,
    }
}

fn is_capped(site: &Site, probe: &Probe) -> bool {
    site.islands[probe.island].partitions_with(&["MaxCPUsPerNode"]).any(|name| probe.has(name))
}

fn spans_unequal_sockets(site: &Site, case: &Case) -> bool {
    let island = &site.islands[case.probe.island];
    let differ = |pair: &[String]| island.cpus_per_socket(&pair[0]) != island.cpus_per_socket(&pair[1]);
    case.hetplan.placements.iter().any(|placement| placement.nodes.windows(2).any(differ))
}

pub fn difference(site: &Site, case: &Case) -> Option<Difference> {
    let Case { probe, slurm, hetplan, .. } = case;
    let island = &site.islands[probe.island];
    let both_start = slurm.verdict.is_now() && hetplan.verdict.is_now();
    let is_capped = is_capped(site, probe);
    let takes_sockets = site.selector.contains("CR_Socket");
    let is_large = |node: &String| takes_sockets && island.cpus_per_socket(node) > MAX_CPUS_PER_NODE;
    let passes_cap = slurm.sizes.iter().any(|&(cpus, nodes)| cpus > MAX_CPUS_PER_NODE * nodes)
        || slurm.started_on.iter().flatten().any(is_large);
    let takes_more = |&(cpus, nodes): &(u32, u32)| u64::from(cpus / nodes) > hetplan.placements[0].cpus;
    let meets_shared_cores = island
        .partitions_with(&["OverSubscribe=FORCE", "OverSubscribe=YES"])
        .any(|name| probe.has(name) || case.neighbours.iter().any(|neighbour| neighbour.has(name)));
    let misses_deadline = hetplan.words.contains("to end by its deadline");
    let meets_limit_on_cpus = hetplan.words.contains("CPUs, against the limit")
        || (hetplan.words.contains("waits for usage to fall below the limit")
            && hetplan.words.contains(" CPUs on "));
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
        () if probe.cpus_asked().zip(&slurm.sizes).any(|(asked, &(given, _))| given < asked) => {
            Some(FEWER_CPUS)
        }
        () if is_capped && !hetplan.verdict.is_now() && passes_cap => Some(PAST_CAP),
        () if takes_sockets
            && both_start
            && slurm.verdict < hetplan.verdict
            && slurm.sizes.iter().any(takes_more) =>
        {
            Some(WHOLE_SOCKETS)
        }
        () if probe
            .gpus_asked()
            .zip(&slurm.sizes)
            .any(|(gpus, &(_, nodes))| gpus.is_some_and(|gpus| gpus < nodes)) =>
        {
            Some(NODE_WITHOUT_GPU)
        }
        () if probe.has("--array")
            && both_start
            && slurm.verdict < hetplan.verdict
            && slurm.words.contains("NodeLimit") =>
        {
            Some(FIRST_CHOICE)
        }
        () if site.selector.contains("CR_CPU")
            && island.conf.contains("ThreadsPerCore=2")
            && !slurm.sizes.is_empty()
            && meets_limit_on_cpus =>
        {
            Some(THREADS)
        }
        () if slurm.has_preempted
            && (hetplan.verdict == Verdict::Later || misses_deadline)
            && meets_shared_cores =>
        {
            Some(SHARED_CORES)
        }
        () if slurm.has_preempted && hetplan.verdict == Verdict::Later && is_capped => {
            Some(CAP_AND_PREEMPTION)
        }
        () if slurm.verdict == Verdict::Later
            && misses_deadline
            && probe.deadline().is_some_and(|deadline| slurm.ends_after.is_none_or(|end| end > deadline)) =>
        {
            Some(DEADLINE)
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
    let manual = fs::read_to_string(project_file("man/hetplan-slurm.7")).unwrap();
    let section =
        manual.split("\n.SH ").find(|section| section.starts_with("DIFFERENCES FROM SLURM")).unwrap();
    for difference in REPHRASINGS.into_iter().chain([
        EQUAL_NODES,
        DEADLINE,
        LINEAR_MEMORY,
        FEWER_CPUS,
        PAST_CAP,
        NODE_WITHOUT_GPU,
        THREADS,
        SHARED_CORES,
        CAP_AND_PREEMPTION,
    ]) {
        assert!(section.contains(&format!("\\fB{difference}.\\fR")), "{difference}");
    }
}
