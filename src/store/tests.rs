//! The state directory: round trips, damage, crashes, locks and format 1.

use std::fs;
use std::path::Path;

use super::directory::STATE_FILE;
use super::enforcer::EnforcerState;
use super::*;
use crate::model::*;

fn full_ledger() -> Ledger {
    let run = RunId { job: JobId { number: 55, task: Some(3) }, restarts: 2, start: 900 };
    let gres = vec![Gres { name: "gpu".into(), kind: Some("a100".into()), count: 4 }];
    let shares = vec![(vec!["gpu1".into(), "gpu2".into()], Resources { cpus: 8, memory_mb: 8000, gres })];
    Ledger {
        as_of: 1010,
        paused: true,
        commitments: vec![Commitment {
            job: 101.into(),
            user: "user1".into(),
            made_at: 1000,
            expected_start: 1090,
            deadline: 2800,
            duration: 3600,
            components: vec![StoredPlacement { number: 101, partition: "gpu".into(), shares }],
            victims: vec![run],
            optimal: true,
            repairs: 1,
            clear_since: Some(1009),
        }],
        evictions: vec![Eviction {
            run,
            records: vec![58],
            user: "user2".into(),
            nodes: vec!["gpu1".into()],
            cpus: 8,
            gpus: 4,
            for_job: Some(101.into()),
            asked_by: "user1".into(),
            message: "Preempted by user1 - job 101".into(),
            action: PreemptAction::Requeue,
            grace: 60,
            decided_at: 1000,
            signalled_at: Some(1002),
            preempted_by_slurm: true,
            stage: Stage::InGrace,
        }],
        backoffs: vec![Backoff { job: 90.into(), releases: 2, until: Some(1600) }],
        stuck_nodes: vec![StuckNode { node: "cpu4".into(), run: Some(run) }],
        recent_fences: vec![(1000, 2)],
    }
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
    let state = StoredState { ledger: full_ledger(), ..StoredState::default() };
    let sound = state_file::encode(&state).unwrap();
    for at in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[at] ^= 1 << (at % 8);
        for bytes in [&sound[..at], &flipped] {
            assert!(state_file::decode(bytes).ok().is_none_or(|opened| opened == state), "at byte {at}");
        }
    }
}

#[test]
fn layout_and_line_ends_do_not_matter() {
    let state = StoredState { ledger: full_ledger(), ..StoredState::default() };
    let document: serde_json::Value = serde_json::from_slice(&state_file::encode(&state).unwrap()).unwrap();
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
fn the_draft_of_a_killed_writer_does_no_harm() {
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

fn victim() -> VictimRecord {
    VictimRecord {
        job: "55_3".into(),
        records: vec![58],
        user: "user2".into(),
        nodes: "gpu1".into(),
        cpus: 8,
        gpus: 4,
        for_job: Some("101".into()),
        asked_by: "user1".into(),
        message: "Preempted by user1 - job 101".into(),
    }
}

fn every_event() -> Vec<Event> {
    let (job, nodes, by) = (String::from("101"), String::from("gpu[1-2]"), String::from("user1"));
    let decision = CommitmentRecord {
        job: job.clone(),
        user: by.clone(),
        nodes: nodes.clone(),
        victims: vec!["55_3".into()],
        deadline: 2800,
        snapshot: snapshot_name(1000),
    };
    let all = [
        EventKind::Committed(decision.clone()),
        EventKind::Repaired(decision),
        EventKind::Started { job: job.clone(), nodes, waited_s: 90 },
        EventKind::Released { job: job.clone(), cause: "the job is gone".into() },
        EventKind::Signalled(victim()),
        EventKind::Adopted(victim()),
        EventKind::Evicted { victim: victim(), outcome: VictimOutcome::Requeued, ran_s: 7200 },
        EventKind::Spared(victim()),
        EventKind::Paused { by: by.clone() },
        EventKind::Resumed { by, job: Some(job) },
    ];
    (1000..).zip(all).map(|(time, kind)| Event { time, kind }).collect()
}

/// A state in which no field has its default, so that a lost field shows.
fn full_state() -> StoredState {
    let ledger = full_ledger();
    let eviction = ledger.evictions[0].clone();
    let enforcer = EnforcerState {
        reservation_sets: vec![ReservationSet {
            job: 101.into(),
            generation: 1000,
            own_reservations: vec![Some("course".into()), None],
            pins_start_at: 1150,
            tries: 1,
            refusal: Some("Access denied".into()),
        }],
        deferrals: vec![Deferral {
            job: 60.into(),
            component: 1,
            dependency: "afterok:55_3(unfulfilled)".into(),
            own_begin: Some(1200),
            until: 1660,
            victims: vec![eviction.run],
            needs_restore: true,
            tries: 2,
        }],
        preemptions: vec![Preemption {
            eviction,
            notified: true,
            signal_tried_at: Some(1001),
            grace_from: Some(1003),
            tries: 3,
        }],
        fitting_since: vec![(120, 990)],
        last_generation: 1000,
        totals: [("committed".to_owned(), 4)].into(),
    };
    StoredState {
        cluster: Some("lab".into()),
        owner: Owner::Run,
        ledger,
        enforcer,
        unlogged: every_event().split_off(9),
    }
}

/// State directories of this format are in use, so the fixture must never change. A field that is added to
/// or renamed in any stored type fails this test.
#[test]
fn format_1_is_read_and_written_byte_for_byte() {
    let store = Store::at(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/format-1"), Some("lab"));
    let state = store.state().unwrap();
    assert_eq!(state, full_state());
    assert_eq!(state_file::encode(&state).unwrap(), include_bytes!("format-1/state.json"));
    let history = store.history(&state).unwrap();
    assert_eq!((history.events, history.unreadable_lines), (every_event(), Vec::new()));
}

#[test]
fn each_event_is_logged_under_its_kind() {
    for event in every_event() {
        assert_eq!(serde_json::to_value(&event).unwrap()["event"], event.kind.name());
    }
}

#[test]
fn an_event_is_logged_once_wherever_its_writer_died() {
    let line = serde_json::to_string(&every_event()[9]).unwrap();
    for (log, torn) in [(String::new(), 0), (line[..20].to_owned(), 1), (format!("{line}\n"), 0)] {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::at(directory.path(), None);
        state_file::write(&directory.path().join(STATE_FILE), &full_state()).unwrap();
        fs::write(store.log_path(), log).unwrap();
        store.change(|_| ()).unwrap();
        let state = store.state().unwrap();
        let history = store.history(&state).unwrap();
        assert!(state.unlogged.is_empty());
        assert_eq!((&history.events[..], history.unreadable_lines.len()), (&every_event()[9..], torn));
    }
}

#[test]
fn a_store_takes_one_enforcer_at_a_time() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::at(directory.path(), None);
    assert_eq!(store.is_running(), Some(false));
    let _lock = store.lock_instance().unwrap();
    assert_eq!(store.is_running(), Some(true));
    assert!(store.lock_instance().is_err_and(|problem| problem.cause.contains("already running")));
}

#[test]
fn the_newest_snapshots_are_kept() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["999", "1000", "1001", "notes"] {
        fs::create_dir_all(directory.path().join("snapshots").join(name)).unwrap();
    }
    assert_eq!(
        Store::at(directory.path(), None).old_snapshots(2),
        [directory.path().join(snapshot_name(999))]
    );
}
