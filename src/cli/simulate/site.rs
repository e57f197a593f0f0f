//! Builds the workload, and one cluster for each point of a sweep, from the options.

use std::fs::File;
use std::io;
use std::path::Path;

use super::arguments::Arguments;
use crate::cli::output::tell;
use crate::enforce::Config;
use crate::model::{Cluster, Policy, Scope};
use crate::problem::{Problem, Result};
use crate::simulate::{Synthesis, Workload, drop_infeasible, machine, trace};
use crate::slurm::conf::Conf;
use crate::slurm::{self, Loaded, Source, Zone};

/// The default of `--grace`.
const GRACE: u32 = 60;

/// The simulated site: its workload and its clusters.
pub struct SimSite {
    pub workload: Workload,
    /// One for each point of the sweep.
    pub clusters: Vec<Cluster>,
    /// That of `sticky`, for each point of the sweep.
    pub policies: Vec<Policy>,
    pub zone: Zone,
    /// The machine is that of an SWF header.
    pub poolable: bool,
    pub notes: Vec<String>,
}

/// `points` holds the swept settings of each cluster, and is never empty.
pub fn prepare(arguments: &Arguments, points: &[Vec<String>]) -> Result<SimSite> {
    let has_snapshot = !arguments.source.snapshots.is_empty();
    // A snapshot is loaded before the trace, since it gives the trace's time zone. Without one, the trace
    // comes first, since it decides whether to look for a slurm.conf.
    let early = has_snapshot.then(|| load_all(arguments, points, None)).transpose()?;
    let zone = early.as_ref().map_or_else(Zone::local, |loaded| loaded[0].zone);
    let read = |path| read_trace(path, arguments.columns.as_deref(), &zone);
    let mut workload = arguments.trace.as_deref().map(read).transpose()?.unwrap_or_default();
    let loaded = early.map_or_else(|| load_all(arguments, points, Some(&workload)), Ok)?;
    let now = loaded[0].now;
    let policies = loaded.iter().map(|it| policy(it.conf.as_ref())).collect::<Result<Vec<_>>>()?;
    let mut clusters: Vec<Cluster> = loaded.into_iter().map(|loaded| loaded.cluster).collect();

    let mut notes = std::mem::take(&mut workload.notes);
    if policies.iter().any(|policy| policy.scope != Scope::EveryJob) {
        notes.push(
            "sticky keeps to the scope and the caps of `hetplan run`, and leaves the other jobs to stock."
                .into(),
        );
    }
    let is_inferred = clusters[0].nodes.is_empty();
    if is_inferred {
        let described: Result<Vec<String>> =
            clusters.iter_mut().map(|each| machine::infer_nodes(each, &workload)).collect();
        notes.extend(described?.pop());
    }
    if has_snapshot && !arguments.backtest && !clusters[0].jobs.is_empty() && workload.follows(now) {
        workload.begin_with(&clusters[0], now)?;
        notes.extend(clusters[0].notes.iter().cloned());
        let note = "The jobs of the snapshot run to their time limits. Those that run already have no wait.";
        notes.push(note.into());
    } else {
        if !clusters[0].jobs.is_empty() {
            let note = "The trace is older than the snapshot, which gives only the nodes and the rules.";
            notes.push(note.into());
        }
        clusters.iter_mut().for_each(machine::clear_state);
    }

    let (hetjobs, preemptible) = (arguments.hetjobs, arguments.preemptible);
    if arguments.grace.is_some() && preemptible == 0.0 {
        notes.push("--grace has no effect without --preemptible.".into());
    }
    let grace = arguments.grace.unwrap_or(GRACE).into();
    let synthesis = Synthesis { hetjobs, preemptible, grace, seed: arguments.seed };
    synthesis.convert_jobs(&mut workload, &clusters[0]);
    clusters.iter_mut().for_each(|cluster| synthesis.add_qos(cluster, &workload));
    drop_infeasible(&mut workload, &clusters[0]);
    workload.require_jobs()?;
    for caveat in clusters.iter().flat_map(|cluster| machine::caveats(cluster, &workload)) {
        if !notes.contains(&caveat) {
            notes.push(caveat);
        }
    }
    Ok(SimSite {
        poolable: is_inferred && workload.size.is_some(),
        workload,
        clusters,
        policies,
        zone,
        notes,
    })
}

/// The policy of `hetplan run`. Where nothing gives a scope or a cap, every job is served without caps.
fn policy(conf: Option<&Conf>) -> Result<Policy> {
    let Some(conf) = conf else { return Ok(Policy::default()) };
    let mut config = Config::from_conf(conf)?;
    let patience = config.policy.patience;
    if conf.value("Jobs").is_none() && config.policy == (Policy { patience, ..Config::default().policy }) {
        return Ok(Policy { patience, ..Policy::default() });
    }
    if !config.has_scope() {
        config.set_scope("ALL");
    }
    Ok(config.policy)
}

/// The key and the value, if `setting` is for a key of `hetplan run`.
pub fn own_setting(setting: &str) -> Option<(&str, &str)> {
    let (key, value) = setting.split_once('=')?;
    Config::has_key(key.trim()).then(|| (key.trim(), value.trim().trim_matches('"')))
}

fn read_trace(path: &Path, columns: Option<&str>, zone: &Zone) -> Result<Workload> {
    if path == Path::new("-") {
        return trace::read(io::stdin().lock(), "standard input", columns, zone);
    }
    let file = File::open(path).map_err(|error| Problem::io("read", path, &error))?;
    trace::read(file, &path.display().to_string(), columns, zone)
}

/// Loads the snapshot for each point, or only slurm.conf with `trace_alone`. Each warning is printed once.
fn load_all(
    arguments: &Arguments,
    points: &[Vec<String>],
    trace_alone: Option<&Workload>,
) -> Result<Vec<Loaded>> {
    let mut printed = Vec::new();
    let load = |point: &Vec<String>| {
        let settings = || arguments.set.iter().chain(point);
        let overrides = settings().filter(|it| own_setting(it).is_none()).cloned().collect();
        let source = Source { overrides, ..arguments.source.source() };
        let mut loaded =
            trace_alone.map_or_else(|| slurm::load(&source), |workload| load_conf(&source, workload))?;
        for (key, value) in settings().filter_map(|it| own_setting(it)) {
            loaded.conf.get_or_insert_default().set_own(key, value);
        }
        tell(loaded.warnings.iter().filter(|warning| !printed.contains(*warning)));
        printed.extend(loaded.warnings.iter().cloned());
        Ok(loaded)
    };
    points.iter().map(load).collect()
}

/// An SWF header describes another site than this one, so only a conf that is named overrules it.
fn load_conf(source: &Source, workload: &Workload) -> Result<Loaded> {
    let mut files = source.conf_files();
    files.slurm.take_if(|_| workload.size.is_some() && source.conf.is_none());
    let mut conf = files.read()?.unwrap_or_default();
    source.overrides.iter().try_for_each(|setting| conf.set(setting))?;
    Ok(Loaded {
        cluster: conf.cluster(),
        now: workload.start,
        zone: Zone::local(),
        warnings: conf.diagnostics().to_vec(),
        conf: Some(conf),
    })
}
