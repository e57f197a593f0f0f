//! Loads a `Cluster` from a conf and a snapshot, or from the live cluster.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::client::Client;
use super::conf::Conf;
use super::snapshot::{self, IfForeign, InputDocument, RawSnapshot, Reply, SnapshotInput, TimeSources};
use super::units::quoted;
use super::zone::Zone;
use crate::model::{Cluster, Time};
use crate::problem::{Level, Problem, Result};

/// Where to read the cluster from.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// With `None`, the conf is looked for where Slurm looks.
    pub conf: Option<PathBuf>,
    /// Files, directories or `-`. With none, the live cluster is asked.
    pub snapshots: Vec<PathBuf>,
    pub now: Option<String>,
    /// `KEY=VALUE`, applied to the conf.
    pub overrides: Vec<String>,
}

/// A cluster, with its time and what it was read from.
#[derive(Debug)]
pub struct Loaded {
    pub cluster: Cluster,
    pub now: Time,
    pub zone: Zone,
    /// The conf that was read, else the snapshot's own configuration.
    pub conf: Option<Conf>,
    /// Warnings about the input. Assumptions are in `Cluster::notes`.
    pub warnings: Vec<Problem>,
}

pub fn wall_clock() -> Time {
    chrono::Utc::now().timestamp()
}

pub fn load(source: &Source) -> Result<Loaded> {
    let conf = read_conf(source)?;
    Inputs::from(source)?.build(source, conf)
}

/// Loads one snapshot twice: first without `source.overrides`, and then with them.
pub fn load_both_ways(source: &Source) -> Result<(Loaded, Loaded)> {
    let conf = read_conf(source)?;
    let inputs = Inputs::from(source)?;
    let plain = inputs.build(&Source { overrides: Vec::new(), ..source.clone() }, conf.clone())?;
    Ok((plain, inputs.build(source, conf)?))
}

/// The content of the snapshot's files, or the replies of the live cluster.
struct Inputs {
    inputs: Vec<SnapshotInput>,
    taken: Option<Time>,
    warnings: Vec<Problem>,
}

impl Inputs {
    fn from(source: &Source) -> Result<Self> {
        let mut warnings = Vec::new();
        if source.snapshots.is_empty() {
            let replies = snapshot::capture(&Client::default(), false, &mut warnings)?;
            let inputs =
                replies.into_iter().map(|reply| SnapshotInput { reply, if_foreign: IfForeign::Refuse });
            return Ok(Self { inputs: inputs.collect(), taken: Some(wall_clock()), warnings });
        }
        Ok(Self { inputs: snapshot::read_paths(&source.snapshots)?, taken: None, warnings })
    }

    fn build(&self, source: &Source, conf: Option<Conf>) -> Result<Loaded> {
        let replies = self.inputs.iter().map(|input| (&input.reply, input.if_foreign));
        build(source, conf, replies, self.taken, self.warnings.clone())
    }
}

/// Builds the cluster from replies taken at `now`, each of which must be whole.
pub fn load_replies(conf: Option<Conf>, replies: &[Reply], now: Time) -> Result<Loaded> {
    build(
        &Source::default(),
        conf,
        replies.iter().map(|reply| (reply, IfForeign::Refuse)),
        Some(now),
        Vec::new(),
    )
}

fn read_conf(source: &Source) -> Result<Option<Conf>> {
    Conf::find(source.conf.as_deref()).map(|path| Conf::read(&path)).transpose()
}

fn build<'a>(
    source: &Source,
    conf: Option<Conf>,
    replies: impl Iterator<Item = (&'a Reply, IfForeign)>,
    taken: Option<Time>,
    mut warnings: Vec<Problem>,
) -> Result<Loaded> {
    let documents: Vec<_> =
        replies.map(|(reply, if_foreign)| (InputDocument::new(reply), if_foreign)).collect();
    let mut snapshot = RawSnapshot::default();
    for (document, if_foreign) in &documents {
        snapshot.add(document, *if_foreign, &mut warnings)?;
    }
    if !snapshot.describes_a_cluster() {
        let problem = Problem::error("there is no snapshot here")
            .hint("name the directory or the files that hold Slurm's output");
        return Err(source.snapshots.iter().fold(problem, |problem, path| problem.in_file(path.display())));
    }
    let conf = choose_conf(source, conf, &snapshot, &mut warnings)?;
    warnings.extend(conf.iter().flat_map(Conf::findings).cloned());

    let (recorded, zone) = snapshot.recorded()?;
    let zone = zone.unwrap_or_else(Zone::local);
    let stated = recorded.or(taken).or_else(|| zone.parse(source.now.as_deref()?));
    let nearby = if stated.is_none() { time_beside(source) } else { None };
    let times = TimeSources { zone, stated, nearby, wall_clock: wall_clock() };
    let (cluster, taken) = snapshot.assemble(conf.as_ref(), &times, &mut warnings)?;
    let now = source.now.as_deref().map_or(Ok(taken), |text| {
        let problem = || Problem::error(format!("--now {} is not a time", quoted(text)));
        let hint = "give Unix seconds, 2026-01-31T09:00:00 with or without an offset, or now+1hour";
        zone.parse_from(taken, text).ok_or_else(|| problem().hint(hint))
    })?;
    Ok(Loaded { cluster, now, zone, conf, warnings })
}

/// Picks the conf, or else the snapshot's configuration, and applies a scenario's settings and `--set`.
fn choose_conf(
    source: &Source,
    mut conf: Option<Conf>,
    snapshot: &RawSnapshot,
    warnings: &mut Vec<Problem>,
) -> Result<Option<Conf>> {
    if let Some(found) = &mut conf {
        let names = found.settings().cluster_name.as_deref().zip(snapshot.setting("ClusterName"));
        let is_renamed = names.is_some_and(|(ours, theirs)| !ours.eq_ignore_ascii_case(theirs));
        // A conf that was only found belongs to this machine, but the snapshot may come from anywhere.
        if source.conf.is_none() && (is_renamed || has_other_nodes(found, snapshot)?) {
            let cause = "not used, since the snapshot is of another cluster";
            warnings.push(
                found.problem_at("", Level::Note, cause).hint("name it with -f to use it all the same"),
            );
            conf = None;
        } else {
            if is_renamed {
                warnings.push(found.problem_at(
                    "ClusterName",
                    Level::Warning,
                    "the snapshot is of another cluster",
                ));
            }
            snapshot.setting("SLURM_VERSION").into_iter().for_each(|version| found.set_version(version));
        }
    }
    if conf.is_none() {
        conf = snapshot.printed_conf()?;
    }
    snapshot.apply_settings(&mut conf)?;
    source.overrides.iter().try_for_each(|assignment| conf.get_or_insert_default().set(assignment))?;
    Ok(conf)
}

fn has_other_nodes(conf: &Conf, snapshot: &RawSnapshot) -> Result<bool> {
    if snapshot.setting("SLURM_VERSION").is_some() {
        return Ok(false);
    }
    let names: BTreeSet<_> = conf.cluster().nodes.into_iter().map(|node| node.name).collect();
    Ok(!names.is_empty() && snapshot.has_other_nodes_than(|name| names.contains(name))?)
}

/// Reads the file `now` one level up, which the text and JSON forms of a snapshot may share.
fn time_beside(source: &Source) -> Option<Time> {
    let path = source.snapshots.first()?.join("../now");
    let reply = path.is_file().then(|| snapshot::read_file(&path).ok())??;
    let (document, mut beside) = (InputDocument::new(&reply), RawSnapshot::default());
    beside.add(&document, IfForeign::Refuse, &mut Vec::new()).ok()?;
    beside.recorded().ok()?.0
}
