//! What an installed binary can do with no checkout at hand.

use std::fs;

use crate::support::{Run, hetplan, project};

#[test]
fn it_plans_the_example_whatever_conf_the_machine_has() {
    let elsewhere = tempfile::tempdir().unwrap();
    let built_in = hetplan(["example"]).current_dir(&elsewhere).env("SLURM_CONF", "absent").run().success();
    assert_eq!(built_in, hetplan(["plan", "--snapshot", "conf/example"]).run().success());
    assert!(built_in.contains("preempting"), "{built_in}");
    assert_eq!(fs::read_dir(elsewhere.path()).unwrap().count(), 0);
}

#[test]
fn the_example_overwrites_nothing() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("slurm.conf"), "ClusterName=mine").unwrap();
    assert!(hetplan(["example"]).arg(directory.path()).run().failure(1).contains("would be overwritten"));
    assert_eq!(fs::read_to_string(directory.path().join("slurm.conf")).unwrap(), "ClusterName=mine");
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn it_writes_every_man_page() {
    let directory = tempfile::tempdir().unwrap();
    hetplan(["man"]).arg(directory.path()).run().success();
    for page in fs::read_dir(project("man")).unwrap().map(|page| page.unwrap().path()) {
        let section = directory.path().join(format!("man{}", page.extension().unwrap().display()));
        assert_eq!(fs::read(section.join(page.file_name().unwrap())).unwrap(), fs::read(&page).unwrap());
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = hetplan(["completions", "bash"]).run().success();
    let asking = "COMP_WORDS=(hetplan plan --sn) COMP_CWORD=2; _hetplan hetplan --sn plan; echo $COMPREPLY";
    let ran = std::process::Command::new("bash").run_with_input(format!("{script}\n{asking}"));
    assert_eq!(ran.success(), "--snapshot\n");
}
