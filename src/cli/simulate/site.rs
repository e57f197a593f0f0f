//! From the options to the workload, and to one cluster for each point of a sweep.

use std::fs::File;
use std::io;
use std::path::Path;

use super::Arguments;
use crate::cli::output::tell;
use crate::model::Cluster;
use crate::problem::{Problem, Result};
use crate::simulate::{Mix, Workload, machine, screen, trace};
use crate::slurm::conf::Conf;
use crate::slurm::{self, Loaded, Source, Zone};

/// The default of `--grace`.
const GRACE: u32 = 60;

pub struct Site {
    pub workload: Workload,
    /// One for each point of the sweep.
    pub clusters: Vec<Cluster>,
    pub zone: Zone,
    /// The machine is that of an SWF header.
    pub poolable: bool,
    pub notes: Vec<String>,
}

/// `points` holds the swept settings of each cluster, and is never empty.
pub fn prepare(arguments: &Arguments, points: &[Vec<String>]) -> Result<Site> {
    let has_snapshot = !arguments.source.snapshots.is_empty();
    // A snapshot knows the zone of the trace, and the trace tells whether a conf is looked for.
    let early = has_snapshot.then(|| load_all(arguments, points, None)).transpose()?;
    let zone = early.as_ref().map_or_else(Zone::local, |loaded| loaded[0].zone);
    let read = |path| read_trace(path, arguments.columns.as_deref(), &zone);
    let mut workload = arguments.trace.as_deref().map(read).transpose()?.unwrap_or_default();
    let loaded = early.map_or_else(|| load_all(arguments, points, Some(&workload)), Ok)?;
    let now = loaded[0].now;
    let mut clusters: Vec<Cluster> = loaded.into_iter().map(|loaded| loaded.cluster).collect();

    let mut notes = std::mem::take(&mut workload.notes);
    let is_inferred = clusters[0].nodes.is_empty();
    if is_inferred {
        let described: Result<Vec<String>> =
            clusters.iter_mut().map(|each| machine::infer(each, &workload)).collect();
        notes.extend(described?.pop());
    }
    if has_snapshot && !clusters[0].jobs.is_empty() && workload.follows(now) {
        workload.begin_with(&clusters[0], now)?;
        notes.extend(clusters[0].notes.iter().cloned());
        notes.push(
            "The jobs of the snapshot run to their time limits. Those that run already have no wait.".into(),
        );
    } else {
        if !clusters[0].jobs.is_empty() {
            notes.push(
                "The trace is older than the snapshot, which gives only the nodes and the rules.".into(),
            );
        }
        clusters.iter_mut().for_each(machine::empty);
    }

    let (hetjobs, preemptible) = (arguments.hetjobs, arguments.preemptible);
    if arguments.grace.is_some() && preemptible == 0.0 {
        notes.push("--grace has no effect without --preemptible.".into());
    }
    let mix =
        Mix { hetjobs, preemptible, grace: arguments.grace.unwrap_or(GRACE).into(), seed: arguments.seed };
    mix.vary(&mut workload, &clusters[0]);
    clusters.iter_mut().for_each(|cluster| mix.add_qos(cluster, &workload));
    screen(&mut workload, &clusters[0]);
    workload.require_jobs()?;
    for doubt in clusters.iter().flat_map(|cluster| machine::doubts(cluster, &workload)) {
        if !notes.contains(&doubt) {
            notes.push(doubt);
        }
    }
    Ok(Site { poolable: is_inferred && workload.size.is_some(), workload, clusters, zone, notes })
}

fn read_trace(path: &Path, columns: Option<&str>, zone: &Zone) -> Result<Workload> {
    if path == Path::new("-") {
        return trace::read(io::stdin().lock(), "standard input", columns, zone);
    }
    let file = File::open(path).map_err(|error| Problem::io("read", path, &error))?;
    trace::read(file, &path.display().to_string(), columns, zone)
}

/// Loads the snapshot, or just the conf for `trace_alone`. Each warning is told once.
fn load_all(
    arguments: &Arguments,
    points: &[Vec<String>],
    trace_alone: Option<&Workload>,
) -> Result<Vec<Loaded>> {
    let mut told = Vec::new();
    let load = |point: &Vec<String>| {
        let source = Source { overrides: [&arguments.set[..], point].concat(), ..arguments.source.source() };
        let loaded =
            trace_alone.map_or_else(|| slurm::load(&source), |workload| load_conf(&source, workload))?;
        tell(loaded.warnings.iter().filter(|warning| !told.contains(*warning)));
        told.extend(loaded.warnings.iter().cloned());
        Ok(loaded)
    };
    points.iter().map(load).collect()
}

/// An SWF header describes another site than this one, so only a conf that is named overrules it.
fn load_conf(source: &Source, workload: &Workload) -> Result<Loaded> {
    let path = if workload.size.is_some() { source.conf.clone() } else { Conf::find(source.conf.as_deref()) };
    let mut conf = path.as_deref().map(Conf::read).transpose()?.unwrap_or_default();
    source.overrides.iter().try_for_each(|setting| conf.set(setting))?;
    Ok(Loaded {
        cluster: conf.cluster(),
        now: workload.start,
        zone: Zone::local(),
        warnings: conf.findings().to_vec(),
        conf: None,
    })
}
