//! The event log: finding a time in it, rotation and damage.

use std::fs;
use std::io::Write;

use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::*;
use crate::model::Time;

fn line(time: Time, number: usize) -> String {
    format!("{{\"time\":{time},\"event\":\"paused\",\"by\":\"{number}\"}}\n")
}

/// Events that are numbered as given, one an hour.
fn hourly(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| line(number as Time * 3600, number)).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap()
}

fn directory_with(files: &[(&str, Vec<u8>)]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (suffix, content) in files {
        fs::write(directory.path().join(format!("events.jsonl{suffix}")), content).unwrap();
    }
    directory
}

/// The numbers of the events, and the warnings.
fn read(directory: &TempDir, since: Time) -> (Vec<usize>, String) {
    let mut numbers = Vec::new();
    let reading = Store::at(directory.path(), None).log().read(Query::since(since), |event| {
        let EventKind::Paused { by } = event.kind else { panic!("{event:?}") };
        numbers.push(by.parse().unwrap());
    });
    (numbers, reading.unwrap().warnings.iter().map(ToString::to_string).collect())
}

#[test]
fn every_event_since_a_time_is_found_though_some_are_out_of_order() {
    let mut rng = fastrand::Rng::with_seed(1);
    let times = Vec::from_iter((0..5000).map(|number| 4000 + number * 10 - rng.i64(0..3600)));
    let log: String = times.iter().enumerate().map(|(number, &time)| line(time, number)).collect();
    let directory = directory_with(&[("", log.into())]);
    for since in (0..30).map(|_| rng.i64(0..56_000)) {
        let expected = Vec::from_iter((0..times.len()).filter(|&number| times[number] >= since));
        assert_eq!(read(&directory, since), (expected, String::new()), "{since}");
    }
}

#[test]
fn only_the_lines_that_are_needed_are_read_and_damage_is_named_by_its_line() {
    let log =
        [hourly(0..100), "damage\n".into(), hourly(100..4000), "{\"time\":1\n".into(), hourly(4000..4010)];
    let directory = directory_with(&[("", log.concat().into()), (".1", "damage".into())]);
    let (numbers, warnings) = read(&directory, 3990 * 3600);
    assert_eq!(numbers, Vec::from_iter(3990..4010));
    assert!(warnings.ends_with("events.jsonl:4002: lines that are not events were skipped: 1"), "{warnings}");
    let warnings = read(&directory, 0).1;
    assert!(
        warnings.contains(".1: no line")
            && warnings.contains(":101: lines that are not events were skipped: 2")
    );
}

#[test]
fn rotated_files_are_read_in_order_and_once() {
    for [old, middle, new] in [[".10", ".9", ".1"], ["-20260101", "-20260201", "-2026-03-01"]] {
        let (old, packed) = (format!("{old}.gz"), format!("{middle}.gz"));
        let mut files = vec![
            (new, hourly(20..30).into()),
            (&old, gzip(&hourly(0..10))),
            (middle, hourly(10..20).into()),
            // It is being compressed.
            (&packed, gzip(&hourly(10..15))),
            (".bak", hourly(5..25).into()),
        ];
        assert_eq!(read(&directory_with(&files), 0), (Vec::from_iter(0..30), String::new()));
        files.push(("", hourly(30..40).into()));
        let directory = directory_with(&files);
        for first in 0..=40 {
            assert_eq!(read(&directory, first as Time * 3600), (Vec::from_iter(first..40), String::new()));
        }
    }
}

#[test]
fn a_rotated_file_that_cannot_be_read_is_named() {
    let mut cut = gzip(&hourly(0..10));
    cut.truncate(cut.len() / 2);
    for (suffix, content, cause) in
        [(".1.gz", cut, "cannot read it"), (".1.xz", vec![0xfd], "not compressed with gzip")]
    {
        let (numbers, warnings) = read(&directory_with(&[(suffix, content), ("", hourly(10..12).into())]), 0);
        assert!(
            numbers.ends_with(&[10, 11]) && warnings.contains(suffix) && warnings.contains(cause),
            "{warnings}"
        );
    }
}

#[test]
fn an_event_is_logged_once_though_its_writer_died_before_a_rotation() {
    let directory = directory_with(&[(".1", hourly(0..3).into())]);
    let unlogged = [2, 3].map(|number| serde_json::from_str(&line(number as Time * 3600, number)).unwrap());
    let state = StoredState { unlogged: unlogged.into(), ..StoredState::default() };
    state_file::write(&directory.path().join(directory::STATE_FILE), &state, || Ok(())).unwrap();
    Store::at(directory.path(), None).change(|_| ()).unwrap();
    assert_eq!(read(&directory, 0).0, [0, 1, 2, 3]);
}
