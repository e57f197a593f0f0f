use std::fs;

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
    let folder = tempfile::tempdir().unwrap();
    Store::update(folder.path(), Some("lab"), |_| ((), ledger)).unwrap();
    folder
}

fn refusal_of(folder: &Path) -> String {
    let before = fs::read(folder.join(STATE_FILE)).unwrap();
    let problem = Store::update(folder, Some("lab"), |_| ((), Ledger::default())).unwrap_err();
    assert_eq!(fs::read(folder.join(STATE_FILE)).unwrap(), before);
    assert!(problem.hint.is_some());
    problem.to_string()
}

#[test]
fn a_ledger_comes_back_whole() {
    let folder = store_with(full_ledger());
    assert_eq!(Store::read(folder.path(), Some("lab")).unwrap(), full_ledger());
}

#[test]
fn reading_an_absent_store_creates_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let absent = folder.path().join("state");
    assert_eq!(Store::read(&absent, None).unwrap(), Ledger::default());
    assert!(!absent.exists());
}

#[test]
fn another_cluster_is_refused() {
    let folder = store_with(full_ledger());
    let problem = Store::read(folder.path(), Some("other")).unwrap_err();
    assert!(problem.cause.contains(r#"belongs to the cluster "lab", not to "other""#), "{problem}");
    assert!(Store::read(folder.path(), Some("LAB")).is_ok() && Store::read(folder.path(), None).is_ok());
}

#[test]
fn plan_only_reads_the_store_of_run() {
    let folder = store_with(full_ledger());
    Store::at(folder.path(), None).change(|state| state.owner = Owner::Run).unwrap();
    let seen = Store::update(folder.path(), None, |ledger| (ledger.clone(), Ledger::default())).unwrap();
    assert_eq!((seen, Store::read(folder.path(), None).unwrap()), (full_ledger(), full_ledger()));
}

#[test]
fn damaged_and_newer_files_are_refused_and_kept() {
    let folder = store_with(full_ledger());
    let path = folder.path().join(STATE_FILE);
    let sound = fs::read_to_string(&path).unwrap();
    for (content, cause) in [
        (String::new(), "damaged"),
        ("[]".to_owned(), "no format number"),
        ("[".repeat(100_000), "damaged"),
        (sound.replace("2800", "2900"), "checksum"),
        (sound.replace(r#""format":1"#, r#""format":2"#), "format 2, newer"),
    ] {
        fs::write(&path, content).unwrap();
        let refusal = refusal_of(folder.path());
        assert!(refusal.contains(cause) && refusal.contains(STATE_FILE), "{refusal}");
    }
}

#[test]
fn no_cut_or_flipped_bit_opens_as_another_state() {
    let state = Stored { ledger: full_ledger(), ..Stored::default() };
    let sound = file::encode(&state).unwrap();
    for at in 0..sound.len() {
        let mut flipped = sound.clone();
        flipped[at] ^= 1 << (at % 8);
        for bytes in [&sound[..at], &flipped] {
            assert!(file::decode(bytes).ok().is_none_or(|opened| opened == state), "at byte {at}");
        }
    }
}

#[test]
fn layout_and_line_ends_do_not_matter() {
    let state = Stored { ledger: full_ledger(), ..Stored::default() };
    let document: serde_json::Value = serde_json::from_slice(&file::encode(&state).unwrap()).unwrap();
    let edited = format!("\u{feff}{document:#}\n\n").replace('\n', "\r\n");
    assert_eq!(file::decode(edited.as_bytes()).unwrap(), state);
}

#[test]
fn a_failed_write_leaves_the_old_state() {
    let folder = store_with(full_ledger());
    fs::create_dir(folder.path().join("state.json.new")).unwrap();
    let problem = Store::update(folder.path(), None, |_| ((), Ledger::default())).unwrap_err();
    assert!(problem.cause.contains("cannot write"), "{problem}");
    assert_eq!(Store::read(folder.path(), None).unwrap(), full_ledger());
}

#[test]
fn the_draft_of_a_killed_writer_does_no_harm() {
    let folder = store_with(full_ledger());
    fs::write(folder.path().join("state.json.new"), "{\"format\":1,\"cr").unwrap();
    assert_eq!(Store::read(folder.path(), None).unwrap(), full_ledger());
    Store::update(folder.path(), None, |_| ((), Ledger::default())).unwrap();
    assert_eq!(Store::read(folder.path(), None).unwrap(), Ledger::default());
}

#[test]
fn concurrent_updates_are_all_kept_and_readers_see_each_whole() {
    let folder = store_with(Ledger::default());
    let count_up = |ledger: &Ledger| ((), Ledger { as_of: ledger.as_of + 1, ..full_ledger() });
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..10 {
                    Store::update(folder.path(), None, count_up).unwrap();
                    assert_eq!(Store::read(folder.path(), None).unwrap().evictions.len(), 1);
                }
            });
        }
    });
    assert_eq!(Store::read(folder.path(), None).unwrap().as_of, 40);
}

fn victim() -> Victim {
    Victim {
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
    let decision = Decision {
        job: job.clone(),
        user: by.clone(),
        nodes: nodes.clone(),
        victims: vec!["55_3".into()],
        deadline: 2800,
        snapshot: snapshot_name(1000),
    };
    let all = [
        Happening::Committed(decision.clone()),
        Happening::Repaired(decision),
        Happening::Started { job: job.clone(), nodes, waited_s: 90 },
        Happening::Released { job: job.clone(), cause: "the job is gone".into() },
        Happening::Signalled(victim()),
        Happening::Adopted(victim()),
        Happening::Evicted { victim: victim(), fate: Fate::Requeued, ran_s: 7200 },
        Happening::Spared(victim()),
        Happening::Paused { by: by.clone() },
        Happening::Resumed { by, job: Some(job) },
    ];
    (1000..).zip(all).map(|(time, what)| Event { time, what }).collect()
}

/// No field has its default, so one that is lost shows.
fn full_state() -> Stored {
    let ledger = full_ledger();
    let eviction = ledger.evictions[0].clone();
    let enforcer = Enforcer {
        holds: vec![Hold {
            job: 101.into(),
            stamp: 1000,
            own_reservations: vec![Some("course".into()), None],
            opens_at: 1150,
            tries: 1,
            refusal: Some("Access denied".into()),
        }],
        gates: vec![Gate {
            job: 60.into(),
            component: 1,
            dependency: "afterok:55_3(unfulfilled)".into(),
            own_begin: Some(1200),
            until: 1660,
            victims: vec![eviction.run],
            rewrite: true,
            tries: 2,
        }],
        endings: vec![Ending {
            eviction,
            told: true,
            signal_tried_at: Some(1001),
            grace_from: Some(1003),
            tries: 3,
        }],
        fitting_since: vec![(120, 990)],
        last_stamp: 1000,
        totals: [("committed".to_owned(), 4)].into(),
    };
    Stored {
        cluster: Some("lab".into()),
        owner: Owner::Run,
        ledger,
        enforcer,
        unlogged: every_event().split_off(9),
    }
}

/// Stores of this format are in use, so the fixture must never change.
#[test]
fn a_store_of_format_1_opens_whole() {
    let store = Store::at(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/store/format-1"), Some("lab"));
    let state = store.state().unwrap();
    assert_eq!(state, full_state());
    let history = store.history(&state).unwrap();
    assert_eq!((history.events, history.unreadable_lines), (every_event(), Vec::new()));
}

#[test]
fn each_event_is_logged_under_its_kind() {
    for event in every_event() {
        assert_eq!(serde_json::to_value(&event).unwrap()["event"], event.what.kind());
    }
}

#[test]
fn an_event_is_logged_once_wherever_its_writer_died() {
    let line = serde_json::to_string(&every_event()[9]).unwrap();
    for (log, torn) in [(String::new(), 0), (line[..20].to_owned(), 1), (format!("{line}\n"), 0)] {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::at(folder.path(), None);
        file::write(&folder.path().join(STATE_FILE), &full_state()).unwrap();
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
    let folder = tempfile::tempdir().unwrap();
    let store = Store::at(folder.path(), None);
    assert_eq!(store.is_claimed(), Some(false));
    let _claim = store.claim().unwrap();
    assert_eq!(store.is_claimed(), Some(true));
    assert!(store.claim().is_err_and(|problem| problem.cause.contains("already running")));
}

#[test]
fn the_newest_snapshots_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["999", "1000", "1001", "notes"] {
        fs::create_dir_all(folder.path().join("snapshots").join(name)).unwrap();
    }
    assert_eq!(Store::at(folder.path(), None).old_snapshots(2), [folder.path().join(snapshot_name(999))]);
}
