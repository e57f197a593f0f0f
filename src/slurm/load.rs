//! Loads a `Cluster` from a conf and a snapshot, or from the live cluster.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::client::Client;
use super::conf::{Conf, ConfFiles};
use super::release;
use super::snapshot::queue::{JobRecords, Squeue, supplement};
use super::snapshot::{self, InputDocument, ParsedJob, Query, RawSnapshot, Reply, TimeSources};
use super::units::quoted;
use super::zone::Zone;
use crate::model::{Cluster, Time};
use crate::problem::{Level, Problem, Result};

/// Where to read the cluster from.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// With `None`, the conf is looked for where Slurm looks.
    pub conf: Option<PathBuf>,
    /// A hetplan.conf, in place of the one beside the conf. See `ConfFiles::find`.
    pub own_conf: Option<PathBuf>,
    /// Files, directories or `-`. With none, the live cluster is asked.
    pub snapshots: Vec<PathBuf>,
    pub now: Option<String>,
    /// `KEY=VALUE`, applied to the conf.
    pub overrides: Vec<String>,
}

impl Source {
    pub fn conf_files(&self) -> ConfFiles {
        ConfFiles::find(self.conf.as_deref(), self.own_conf.as_deref())
    }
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
    fetch(source, &read_conf(source)?)?.1
}

/// Loads one snapshot twice: first without `source.overrides`, and then with them.
pub fn load_both_ways(source: &Source) -> Result<(Loaded, Loaded)> {
    let (conf, plain) = (read_conf(source)?, Source { overrides: Vec::new(), ..source.clone() });
    let (input, plain) = fetch(&plain, &conf)?;
    Ok((plain?, input.build(source, conf)?))
}

/// Builds the cluster from replies taken at `now`, each of which must be whole, and from jobs read apart.
pub fn load_replies(conf: Option<Conf>, replies: &[Reply], jobs: &JobRecords, now: Time) -> Result<Loaded> {
    let options = jobs.options_reply();
    build(
        &Source::default(),
        conf,
        replies.iter().chain(&options),
        Some(&jobs.records),
        Some(now),
        Vec::new(),
    )
}

/// Asks the live cluster for a snapshot to save. One that cannot be planned is returned all the same.
pub fn capture() -> Result<Input> {
    let (input, _) = fetch(&Source::default(), &None)?;
    snapshot::check_whole(&input.replies).map(|()| input)
}

/// A snapshot's files, or the live cluster's replies.
#[derive(Default)]
pub struct Input {
    pub replies: Vec<Reply>,
    /// When the live cluster was asked.
    pub taken: Option<Time>,
    pub warnings: Vec<Problem>,
}

impl Input {
    fn build(&self, source: &Source, conf: Option<Conf>) -> Result<Loaded> {
        build(source, conf, self.replies.iter(), None, self.taken, self.warnings.clone())
    }
}

/// Reads the snapshot's files, or else asks the live cluster, and builds the cluster from them.
fn fetch(source: &Source, conf: &Option<Conf>) -> Result<(Input, Result<Loaded>)> {
    let mut input = Input::default();
    if !source.snapshots.is_empty() {
        input.replies = snapshot::read_paths(&source.snapshots)?;
        let loaded = input.build(source, conf.clone());
        return Ok((input, loaded));
    }
    let client = Client::default();
    input.replies = snapshot::capture(&client, false, &mut input.warnings)?;
    let squeue = Squeue { client, release: snapshot::release_in(&input.replies) };
    let text = snapshot::ask(&client, Query::JobsAsText)?;
    let (text_name, tables) = (text.name.clone(), input.replies.len());
    input.replies.push(text);
    input.taken = Some(wall_clock());
    let mut loaded = input.build(source, conf.clone());
    let may_be_forged = match &loaded {
        Ok(loaded) => loaded.cluster.settings.unmodelled.iter().any(|name| name == snapshot::FORGED_LIST),
        Err(problem) => problem.place.as_ref().is_some_and(|place| place.file == text_name),
    };
    // Slurm may have been built without JSON.
    let as_json = may_be_forged.then(|| supplement::all_jobs(squeue).ok()).flatten();
    let is_text = as_json.is_none();
    if let Some(jobs) = as_json {
        input.replies.splice(tables.., jobs.to_replies());
        loaded = input.build(source, conf.clone());
    }
    let options = loaded.as_ref().map(|it| supplement::options(squeue, &it.cluster, is_text, wall_clock()));
    if let Some(options) = options.ok().filter(|options| !options.is_empty()) {
        match input.replies.iter_mut().find(|reply| reply.name == "options.txt") {
            Some(reply) => reply.bytes.extend(options.bytes()),
            None => input.replies.push(Reply::new("options.txt", options)),
        }
        loaded = input.build(source, conf.clone());
    }
    Ok((input, loaded))
}

/// The conf that goes with these replies: the files, or else the controller's own with hetplan.conf.
pub fn conf_of(files: &ConfFiles, replies: &[Reply], now: Time) -> Result<Option<Conf>> {
    if files.slurm.is_some() || files.own.is_none() {
        return files.read();
    }
    let mut conf = load_replies(None, replies, &JobRecords::default(), now)?.conf.unwrap_or_default();
    files.own.iter().try_for_each(|path| conf.add_own_file(path))?;
    Ok(Some(conf))
}

/// Without a slurm.conf, hetplan.conf is read later, on top of the snapshot's configuration.
fn read_conf(source: &Source) -> Result<Option<Conf>> {
    let files = source.conf_files();
    if files.slurm.is_some() { files.read() } else { Ok(None) }
}

fn build<'a>(
    source: &Source,
    conf: Option<Conf>,
    replies: impl Iterator<Item = &'a Reply>,
    jobs: Option<&[Arc<ParsedJob>]>,
    taken: Option<Time>,
    mut warnings: Vec<Problem>,
) -> Result<Loaded> {
    let documents: Vec<_> = replies.map(InputDocument::new).collect();
    let job_list = Reply::new("squeue --json", "");
    let job_list = InputDocument::new(&job_list);
    let mut snapshot = RawSnapshot::default();
    documents.iter().try_for_each(|document| snapshot.add(document, &mut warnings))?;
    jobs.into_iter().for_each(|jobs| snapshot.add_jobs(&job_list, jobs));
    if !snapshot.describes_a_cluster() {
        let problem = Problem::error("there is no snapshot here").hint(format!(
            "name the directory or the files that hold Slurm's output: {}",
            snapshot::HOW_TO_SAVE
        ));
        return Err(source.snapshots.iter().fold(problem, |problem, path| problem.in_file(path.display())));
    }
    let conf = choose_conf(source, conf, &snapshot, &mut warnings)?;
    warnings.extend(conf.iter().flat_map(Conf::diagnostics).cloned());

    let (recorded, zone) = snapshot.recorded()?;
    let zone = zone.unwrap_or_else(Zone::local);
    let stated = recorded.or(taken).or_else(|| zone.parse(source.now.as_deref()?));
    let nearby = if stated.is_none() { time_beside(source) } else { None };
    let times = TimeSources { zone, stated, nearby, wall_clock: wall_clock() };
    let (cluster, taken) = snapshot.assemble(conf.as_ref(), &times, &mut warnings)?;
    warnings.extend(release::warn_if_newer(cluster.settings.release));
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
                let cause = "the snapshot is of another cluster";
                warnings.push(found.problem_at("ClusterName", Level::Warning, cause));
            }
            snapshot.setting("SLURM_VERSION").into_iter().for_each(|version| found.set_version(version));
        }
    }
    if conf.is_none() {
        conf = snapshot.printed_conf()?;
        source.own_conf.iter().try_for_each(|path| conf.get_or_insert_default().add_own_file(path))?;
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
    RawSnapshot::of(&InputDocument::new(&reply)).ok()?.recorded().ok()?.0
}
