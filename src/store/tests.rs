//! The state directory: round trips, damage, crashes, locks and format 1.

use std::fs;
use std::path::Path;

use strum::VariantNames;

use super::directory::STATE_FILE;
use super::*;
use crate::model::*;

const FORMAT_1: &[u8] = include_bytes!("format-1/state.json");

/// A state in which no field has its default, so that a lost field shows.
fn full_state() -> StoredState {
    state_file::decode(FORMAT_1).unwrap()
}

fn full_ledger() -> Ledger {
    full_state().ledger
}

fn store_with(ledger: Ledger) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    Store::update(directory.path(), Some("lab"), |_| ((), ledger)).unwrap();
    directory
}

fn refusal_of(directory: &Path) -> String {
    let before = fs::read(directory.join(STATE_FILE)).unwrap();
    let problem = Store::update(directory, Some("lab"), |_| ((), Ledger::default())).unwrap_err();
    assert_eq!(fs::read(directory.join(STATE_FILE)).unwrap(), before);
    assert!(problem.hint.is_some());
    problem.to_string()
}

#[test]
fn a_ledger_comes_back_whole() {
    let directory = store_with(full_ledger());
    assert_eq!(Store::read(directory.path(), Some("lab")).unwrap(), full_ledger());
}

#[test]
fn reading_an_absent_store_creates_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let absent = directory.path().join("state");
    assert_eq!(Store::read(&absent, None).unwrap(), Ledger::default());
    assert!(!absent.exists());
}

#[test]
fn times_from_disk_are_clamped() {
    let directory = store_with(Ledger { as_of: Time::MAX, ..Ledger::default() });
    assert_eq!(Store::read(directory.path(), None).unwrap().as_of, NEVER);
}

#[test]
fn another_cluster_is_refused() {
    let directory = store_with(full_ledger());
    let problem = Store::read(directory.path(), Some("other")).unwrap_err();
    assert!(problem.cause.contains(r#"belongs to the cluster "lab", not to "other""#), "{problem}");
    assert!(
        Store::read(directory.path(), Some("LAB")).is_ok() && Store::read(directory.path(), None).is_ok()
    );
}

#[test]
fn plan_only_reads_the_store_of_run() {
    let directory = store_with(full_ledger());
    Store::at(directory.path(), None).change(|state| state.owner = Owner::Run).unwrap();
    let seen = Store::update(directory.path(), None, |ledger| (ledger.clone(), Ledger::default())).unwrap();
    assert_eq!((seen, Store::read(directory.path(), None).unwrap()), (full_ledger(), full_ledger()));
}

#[test]
fn damaged_and_newer_files_are_refused_and_kept() {
    let directory = store_with(full_ledger());
    let path = directory.path().join(STATE_FILE);
    let sound = fs::read_to_string(&path).unwrap();
    for (content, cause) in [
        (String::new(), "damaged"),
        ("[]".to_owned(), "no format number"),
        ("[".repeat(100_000), "damaged"),
        (sound.replace("2800", "2900"), "checksum"),
        (sound.replace(r#""format":1"#, r#""format":2"#), "format 2, newer"),
    ] {
        fs::write(&path, content).unwrap();
        let refusal = refusal_of(directory.path());
        assert!(refusal.contains(cause) && refusal.contains(STATE_FILE), "{refusal}");
    }
}

#[test]
fn no_cut_or_flipped_bit_opens_as_another_state() {
    let state = full_state();
    for at in 0..FORMAT_1.len() {
        let mut flipped = FORMAT_1.to_vec();
        flipped[at] ^= 1 << (at % 8);
        for bytes in [&FORMAT_1[..at], &flipped] {
            assert!(state_file::decode(bytes).ok().is_none_or(|opened| opened == state), "at byte {at}");
        }
    }
}

#[test]
fn layout_and_line_ends_do_not_matter() {
    let state = full_state();
    let document: serde_json::Value = serde_json::from_slice(FORMAT_1).unwrap();
    let edited = format!("\u{feff}{document:#}\n\n").replace('\n', "\r\n");
    assert_eq!(state_file::decode(edited.as_bytes()).unwrap(), state);
}

#[test]
fn a_failed_write_leaves_the_old_state() {
    let directory = store_with(full_ledger());
    fs::create_dir(directory.path().join("state.json.new")).unwrap();
    let problem = Store::update(directory.path(), None, |_| ((), Ledger::default())).unwrap_err();
    assert!(problem.cause.contains("cannot write"), "{problem}");
    assert_eq!(Store::read(directory.path(), None).unwrap(), full_ledger());
}

#[test]
fn the_temporary_file_of_a_killed_writer_does_no_harm() {
    let directory = store_with(full_ledger());
    fs::write(directory.path().join("state.json.new"), "{\"format\":1,\"cr").unwrap();
    assert_eq!(Store::read(directory.path(), None).unwrap(), full_ledger());
    Store::update(directory.path(), None, |_| ((), Ledger::default())).unwrap();
    assert_eq!(Store::read(directory.path(), None).unwrap(), Ledger::default());
}

#[test]
fn concurrent_updates_are_all_kept_and_readers_see_each_whole() {
    let directory = store_with(Ledger::default());
    let count_up = |ledger: &Ledger| ((), Ledger { as_of: ledger.as_of + 1, ..full_ledger() });
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..10 {
                    Store::update(directory.path(), None, count_up).unwrap();
                    assert_eq!(Store::read(directory.path(), None).unwrap().evictions.len(), 1);
                }
            });
        }
    });
    assert_eq!(Store::read(directory.path(), None).unwrap().as_of, 40);
}

/// State directories of this format are in use, so the fixture must never change. A field that is added to
/// or renamed in any stored type fails this test.
#[test]
fn format_1_is_read_and_written_byte_for_byte() {
    let store = Store::at(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/format-1"), Some("lab"));
    let state = store.state().unwrap();
    assert_eq!(state_file::encode(&state).unwrap(), FORMAT_1);
    let mut events = Vec::new();
    store.history(&state, Query::default(), |event| events.push(event)).unwrap();
    assert_eq!(Vec::from_iter(events.iter().map(|event| event.kind.name())), EventKind::VARIANTS[..10]);
    for (event, line) in events.iter().zip(include_str!("format-1/events.jsonl").lines()) {
        assert_eq!(serde_json::to_string(event).unwrap(), line);
        assert_eq!(serde_json::to_value(event).unwrap()["event"], event.kind.name());
    }
}

/// A round trip would not show that two fields of one type had swapped their names on disk.
#[test]
fn fields_with_another_name_on_disk_keep_their_meaning() {
    let StoredState { ledger, enforcer, .. } = full_state();
    let set = &enforcer.reservation_sets[0];
    assert_eq!((set.generation, set.pins_start_at, enforcer.last_generation), (1000, 1150, 1000));
    assert!(enforcer.preemptions[0].notified && enforcer.deferrals[0].needs_restore);
    assert!(ledger.commitments[0].optimal && ledger.evictions[0].preempted_by_slurm);
    assert_eq!(ledger.backoffs, [Backoff { job: 90.into(), releases: 2, failures: 0, until: Some(1600) }]);
}

#[test]
fn an_event_is_logged_once_wherever_its_writer_died() {
    let unlogged = full_state().unlogged;
    let line = serde_json::to_string(&unlogged[0]).unwrap();
    for (log, torn) in [(String::new(), 0), (line[..20].to_owned(), 1), (format!("{line}\n"), 0)] {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::at(directory.path(), None);
        state_file::write(&directory.path().join(STATE_FILE), &full_state(), || Ok(())).unwrap();
        fs::write(store.log().path(), log).unwrap();
        store.change(|_| ()).unwrap();
        let state = store.state().unwrap();
        let mut events = Vec::new();
        let reading = store.history(&state, Query::default(), |event| events.push(event)).unwrap();
        assert!(state.unlogged.is_empty());
        assert_eq!((&events[..], reading.warnings.len()), (&unlogged[..], torn));
    }
}

#[test]
fn a_store_takes_one_enforcer_at_a_time() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::at(directory.path(), None);
    assert_eq!(store.is_running(), Some(false));
    let _lock = store.take_lease().unwrap().unwrap();
    assert_eq!(store.is_running(), Some(true));
    assert!(store.take_lease().unwrap().is_none());
}

#[test]
fn a_write_that_was_begun_with_the_lease_fails_without_it() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::at(directory.path(), None);
    let old = store.take_lease().unwrap().unwrap();
    let outcome = old.store.change(|state| {
        let new = store.break_lease().unwrap().unwrap();
        new.store.change(|state| state.ledger.as_of = 2).unwrap();
        state.ledger.as_of = 1;
    });
    assert!(outcome.unwrap_err().cause.contains("has taken over"));
    assert_eq!(store.state().unwrap().ledger.as_of, 2);
}

#[test]
fn the_newest_snapshots_are_kept() {
    let directory = tempfile::tempdir().unwrap();
    let paths = ["999", "1000", "1001", "notes"].map(|name| directory.path().join("snapshots").join(name));
    paths.iter().for_each(|path| fs::create_dir_all(path).unwrap());
    Store::at(directory.path(), None).save_snapshot(&[], 1001, Default::default(), 2).unwrap();
    assert_eq!(paths.map(|path| path.exists()), [false, true, true, true]);
}
