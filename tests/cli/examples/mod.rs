//! Checks that the commands in the README and the manual work, and print what is shown.

mod documents;

use std::process::Command;

use crate::support::project;

#[test]
fn every_example_that_needs_no_slurm_works() {
    let directory = tempfile::tempdir().unwrap();
    let examples: Vec<_> = documents::examples().into_iter().filter(|example| !example.needs_slurm).collect();
    assert!(examples.len() > 10, "the examples were not found");
    for example in examples.iter().filter(|example| !example.command.starts_with("cargo ")) {
        let mut env = Command::new("/usr/bin/env");
        example.check(env.env_clear().env("TZ", "UTC").env("PATH", "/usr/bin:/bin"), directory.path());
    }
}

#[test]
fn every_cargo_command_is_one_that_ci_runs() {
    let scripts = [".ci/run", "packaging/verify"].map(|path| std::fs::read_to_string(project(path)).unwrap());
    for example in documents::examples().iter().filter(|example| example.command.starts_with("cargo ")) {
        assert!(scripts.concat().contains(&example.command), "{}: {}", example.document, example.command);
    }
}
