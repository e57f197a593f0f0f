//! What holds for every subcommand: exit statuses, pipes and colour.

use crate::support::{Run, hetplan};

#[test]
fn wrong_usage_is_status_2() {
    assert!(hetplan(["no-such-command"]).run().failure(2).contains("Usage: hetplan"));
    assert!(hetplan(["--help"]).run().success().contains("Usage: hetplan"));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = hetplan(["completions", "bash"]).stdout(writer).run();
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
}

#[test]
fn a_full_disk_is_an_error() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let stderr = hetplan(["completions", "bash"]).stdout(full).run().failure(1);
    assert!(stderr.starts_with("error: cannot write the output: No space left"), "{stderr}");
}
