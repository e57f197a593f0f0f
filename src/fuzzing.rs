//! The bodies of the fuzz targets in fuzz/. Each must survive any input.
//!
//! An input is several files, with a form feed between them.

use std::fs;
use std::io::sink;
use std::path::{Path, PathBuf};

use crate::hostlist;
use crate::model::{Cluster, Ledger, Policy, Stop};
use crate::planner;
use crate::report::check::Checked;
use crate::report::plan::PlanView;
use crate::report::text::Colour;
use crate::simulate::{
    self, Conditions, Replay, ReplaySetup, SchedulerKind, Synthesis, Workload, machine, trace,
};
use crate::slurm::conf::Conf;
use crate::slurm::sbatch::{Submission, Submitter};
use crate::slurm::{self, Loaded, Source, Zone, units};
use crate::store::Store;

/// 2026-01-01T00:00:00Z.
const NOW: i64 = 1_767_225_600;

fn files_in<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut files = input.splitn(N, |&byte| byte == b'\x0c');
    std::array::from_fn(|_| files.next().unwrap_or_default())
}

/// Removes every slash, so that no input can name a file outside its directory.
fn without_slashes(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().copied().filter(|&byte| byte != b'/').collect()
}

fn write_file(directory: &Path, name: &str, bytes: &[u8]) -> PathBuf {
    let path = directory.join(name);
    fs::write(&path, bytes).expect("the directory takes files");
    path
}

/// Fuzzes the conf and sbatch readers. The first file has lines that are tried as every kind of value, as
/// `--submit` and as `--set`. Then come slurm.conf, topology.conf, hetplan.conf and a batch script.
pub fn conf(input: &[u8]) {
    let [values, slurm, topology, own, script] = files_in(input);
    let values = crate::input::decode(values);
    values.lines().for_each(try_as_value);
    if slurm.is_empty() {
        return;
    }
    let directory = tempfile::tempdir().expect("a directory can be made");
    write_file(directory.path(), "topology.conf", &without_slashes(topology));
    write_file(directory.path(), "hetplan.conf", &without_slashes(own));
    let path = write_file(directory.path(), "slurm.conf", &without_slashes(slurm));
    let mut conf = Conf::inspect(&path);
    let cluster = conf.cluster();
    let by = Submitter { cluster: &cluster, user: "user1", now: NOW, zone: &Zone::local() };
    let mut lines = values.lines();
    let options = lines.next().unwrap_or("").replace('/', "");
    for submission in [
        Submission::from_command_line(&options),
        Submission::from_script(&write_file(directory.path(), "job", script)),
    ] {
        let _ = submission.and_then(|submission| submission.job(&by));
    }
    let _ = lines.next().map(|assignment| conf.set(assignment));
    let checked = Checked::new(&path, cluster, [conf.diagnostics(), &conf.advice(&[])].concat());
    checked.write(&mut sink(), Colour::Off).unwrap();
    checked.json();
}

fn try_as_value(text: &str) {
    if let Ok(names) = hostlist::expand(text) {
        assert_eq!(hostlist::expand(&hostlist::fold(names.iter().map(String::as_str))).as_ref(), Ok(&names));
    }
    if let Ok(Some(length)) = units::duration(text) {
        assert_eq!(units::duration(&units::format_duration(length)), Ok(Some(length)));
    }
    if let Ok((tasks, _)) = units::task_set(text) {
        assert!(tasks.iter().take(1000).is_sorted_by(|earlier, later| earlier < later));
    }
    let _ = (units::megabytes(text), units::gres_list(text), units::tres(text), units::constraint(text));
    let _ = (units::preempt_mode(text), units::dependency(text), units::license_list(text));
}

/// Fuzzes the snapshot reader and two cycles of the planner. The first file is slurm.conf, or empty.
pub fn snapshot(input: &[u8]) {
    let Some(loaded) = load(input) else { return };
    plan(&loaded, &plan(&loaded, &Ledger::default()));
}

fn load(input: &[u8]) -> Option<Loaded> {
    let directory = tempfile::tempdir().expect("a directory can be made");
    let [conf, files @ ..] = files_in::<8>(input);
    let conf = (!conf.is_empty()).then(|| write_file(directory.path(), "slurm.conf", &without_slashes(conf)));
    let snapshot = directory.path().join("snapshot");
    fs::create_dir(&snapshot).expect("a directory can be made");
    for (number, bytes) in files.into_iter().enumerate().filter(|(_, bytes)| !bytes.is_empty()) {
        write_file(&snapshot, &number.to_string(), bytes);
    }
    slurm::load(&Source { conf, snapshots: vec![snapshot], ..Source::default() }).ok()
}

/// Runs one cycle, and renders it in every form.
fn plan(Loaded { cluster, now, zone, .. }: &Loaded, ledger: &Ledger) -> Ledger {
    let mut polls = 0..20_000;
    let mut budget = |_| polls.next().is_none().then_some(Stop::MaxTime);
    let (plan, ledger) = planner::cycle(cluster, &Policy::default(), ledger, *now, &mut budget);
    let clock = |time| zone.format(time);
    let view = PlanView::new(cluster, &plan, &clock);
    view.write_table(&mut sink(), Colour::Off).unwrap();
    serde_json::to_writer(sink(), &view.json()).unwrap();
    view.page(zone.utc_offset(*now), None);
    ledger
}

/// Fuzzes a replay and the state file. The files are a trace, a state, and those that `snapshot` takes.
pub fn stored(input: &[u8]) {
    let [log, state, snapshot] = files_in(input);
    if let Ok(workload) = trace::read(log, "trace", None, &Zone::local()) {
        replay(workload);
    }
    if state.is_empty() {
        return;
    }
    let directory = tempfile::tempdir().expect("a directory can be made");
    let state = with_valid_checksum(state).unwrap_or_else(|| state.to_owned());
    write_file(directory.path(), "state.json", &state);
    if let (Ok(ledger), Some(loaded)) = (Store::read(directory.path(), None), load(snapshot)) {
        plan(&loaded, &ledger);
    }
}

fn replay(mut workload: Workload) {
    let mut cluster = Cluster::default();
    workload.records.truncate(12);
    if machine::infer_nodes(&mut cluster, &workload).is_err() || cluster.nodes.len() > 200 {
        return;
    }
    let synthesis = Synthesis { hetjobs: 0.3, preemptible: 0.3, grace: 30, seed: 1 };
    synthesis.convert_jobs(&mut workload, &cluster);
    synthesis.add_qos(&mut cluster, &workload);
    simulate::drop_infeasible(&mut workload, &cluster);
    let poolable = workload.size.is_some();
    let conditions = Conditions {
        seed: 1,
        cleanup: 0..=5,
        faults: Vec::new(),
        length: Some(7200),
        poolable,
        logged: true,
        shortcuts: true,
        policy: Default::default(),
    };
    let setup = ReplaySetup { cluster: &cluster, workload: &workload, conditions: &conditions };
    for &policy in <SchedulerKind as clap::ValueEnum>::value_variants() {
        simulate::compare(&[Replay { policy, settings: &[], setup }], &|_| ());
    }
}

/// Corrects the checksum of a state file, which a fuzzer could not do by chance.
fn with_valid_checksum(file: &[u8]) -> Option<Vec<u8>> {
    let mut document: serde_json::Value = serde_json::from_slice(file).ok()?;
    let mut checksum = flate2::Crc::new();
    checksum.update(document.get("state")?.to_string().as_bytes());
    document["crc32"] = checksum.sum().into();
    serde_json::to_vec(&document).ok()
}
