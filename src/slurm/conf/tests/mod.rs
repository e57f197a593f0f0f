//! Tests of the conf reader, and their helpers.

mod corpus;
mod definitions;
mod grammar;
mod manual;
mod settings;

use std::fs;

use super::*;
use crate::problem::{Level, Problem};

/// Reads the first of these files, in a directory that holds them all.
fn inspect(files: &[(&str, &str)]) -> Conf {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    Conf::inspect(&directory.path().join(files[0].0))
}

/// Reads a conf that must draw no error or warning.
fn clean(text: &str) -> Conf {
    let conf = inspect(&[("slurm.conf", text)]);
    assert_eq!(conf.diagnostics(), [], "{text}");
    conf
}

/// Formats a problem as `FILE:LINE: [what it points at] cause; hint`.
fn describe(problem: &Problem) -> String {
    let place = problem.place.as_ref().unwrap();
    let file = place.file.rsplit('/').next().unwrap();
    let part = place.excerpt.as_ref().map_or("", |(text, span)| &text[span.clone()]);
    let bare = Problem { place: None, ..problem.clone() };
    format!("{file}:{}: [{part}] {bare}", place.line.unwrap_or(0))
}

#[track_caller]
fn assert_one(problems: &[Problem], level: Level, start: &str, words: &str) {
    let [problem] = problems else { panic!("not exactly one problem: {problems:#?}") };
    let text = describe(problem);
    assert!(problem.level == level && text.starts_with(start) && text.contains(words), "{text}");
}

#[track_caller]
fn assert_refused(text: &str, start: &str, words: &str) {
    let conf = inspect(&[("slurm.conf", text)]);
    assert_one(conf.diagnostics(), Level::Error, &format!("slurm.conf:{start}"), words);
}
