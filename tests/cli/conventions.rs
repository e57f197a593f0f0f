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

#[test]
fn no_output_overwrites_an_input() {
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, "NodeName=n1\n").unwrap();
    let path = input.path().to_str().unwrap();
    for command in
        [["plan", "--snapshot", path, "--report", path], ["simulate", "--snapshot", path, "--csv", path]]
    {
        assert!(hetplan(command).run().failure(1).contains("would be overwritten"));
        assert_eq!(std::fs::read_to_string(path).unwrap(), "NodeName=n1\n");
    }
}
