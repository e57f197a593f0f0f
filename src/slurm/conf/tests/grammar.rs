//! Tests the syntax of a conf, and its includes.

use super::*;

#[test]
fn comments_continuations_escapes_and_quotes_are_read_in_slurms_order() {
    let conf = clean(concat!(
        "\u{feff}clustername = Lab # a comment\r\n\r\n",
        "MailProg=/bin/a\\#b\r",
        "Prolog=\"/bin/a b\"\n",
        "Epilog=one,\\  # more follows\ntwo\n",
        "TaskProlog=back\\\\\n",
        "AuthInfo=\"a=1\",\"b=2\"\n",
        "MailDomain=\"\"\n",
        "KillWait+=010\\",
    ));
    let values = ["ClusterName", "MailProg", "prolog", "Epilog", "TaskProlog", "AuthInfo", "MailDomain"];
    let expected = ["Lab", "/bin/a#b", "/bin/a b", "one,two", "back\\", "\"a=1\",\"b=2\"", ""];
    assert_eq!(values.map(|key| conf.value(key).unwrap()), expected);
    assert_eq!(conf.settings().kill_wait, 8);
    assert_eq!(conf.place("TaskProlog").unwrap().line, Some(7));
}

#[test]
fn a_lost_line_break_is_shown_on_its_physical_line() {
    let text = "PartitionName=p Nodes=\\\nc-0,\\\nc-1NodeName=DEFAULT State=UNKNOWN\n";
    assert_refused(text, "3: [c-1NodeName=DEFAULT]", "line break");
}

#[test]
fn lines_that_slurm_refuses_are_refused_with_a_hint() {
    assert_refused("Include=parts.conf", "1: [Include]", "write `Include parts.conf`");
    assert_refused("Include = parts.conf", "1: [Include]", "write `Include parts.conf`");
    assert_refused(" Include parts.conf", "1: [Include]", "start of its line");
    assert_refused("Include *.conf", "1: [*.conf]", "wildcard");
    assert_refused("Include %c.conf", "1: [%c.conf]", "ClusterName");
    assert_refused("\nInclude gone.conf", "2: [gone.conf]", "cannot read");
    assert_refused("KillWait=", "1: [KillWait=]", "has no value");
    assert_refused("KillWait=30 seconds", "1: [seconds]", "Key=value");
    assert_refused("KillWait=-1", "1: [-1]", "whole number");
    assert_refused("SchedulerParameters=bf_continue, bf_window=5", "1: [bf_window]", "remove the blank");
    assert_refused("NodeName=a Feature= Weight=3", "1: [Weight=3]", "value of Feature");
    assert_refused("NodeName=a RealMemory=64G", "1: [64G]", "write 65536");
    assert_refused("NodeName=n[1-", "1: [[1-]", "never closed");
    assert_refused("K\0i\0", "0", "UTF-16");
}

#[test]
fn includes_resolve_against_the_main_directory() {
    let conf = inspect(&[
        ("slurm.conf", "ClusterName=Lab\nINCLUDE d/%c.conf\nNodeName=c"),
        ("d/lab.conf", "NodeName=a\ninclude more.conf # not d/more.conf"),
        ("more.conf", "NodeName=b"),
    ]);
    assert_eq!(conf.diagnostics(), []);
    assert_eq!(conf.cluster().nodes.iter().map(|node| &*node.name).collect::<Vec<_>>(), ["a", "b", "c"]);
}

#[test]
fn a_copied_conf_finds_its_includes_and_says_so() {
    let conf = inspect(&[("slurm.conf", "Include /no/such/place/d/n.conf"), ("d/n.conf", "NodeName=a")]);
    assert_one(conf.diagnostics(), Level::Warning, "slurm.conf:1", "d/n.conf is read in its place");
    assert_eq!(conf.cluster().nodes.len(), 1);
}

#[test]
fn an_include_loop_is_shown_where_it_closes() {
    let conf = inspect(&[("slurm.conf", "Include a.conf"), ("a.conf", "\nInclude ./slurm.conf")]);
    assert_one(conf.diagnostics(), Level::Error, "a.conf:2", "includes itself");
}

#[test]
fn only_a_typo_that_changes_the_plan_is_shown_by_every_command() {
    let conf = inspect(&[("slurm.conf", "KilWait=5\nMailPorg=x")]);
    assert_one(conf.diagnostics(), Level::Warning, "slurm.conf:1: [KilWait]", "did you mean KillWait?");
    assert_one(&conf.advice(&[]), Level::Warning, "slurm.conf:2: [MailPorg]", "did you mean MailProg?");
}

#[test]
fn the_last_of_a_repeated_key_wins() {
    let conf =
        clean("SchedulerParameters=bf_window=5\nProlog=a\nProlog=b\nSchedulerParameters=bf_interval=7");
    assert_eq!((conf.settings().backfill.window, conf.settings().backfill.interval), (86_400, 7));
    assert_one(&conf.advice(&[]), Level::Warning, "slurm.conf:4", "slurm.conf:1 is dropped");
}

#[test]
fn reading_goes_on_past_an_error_but_not_for_ever() {
    assert_eq!(inspect(&[("slurm.conf", "one\nKillWait=2\ntwo")]).diagnostics().len(), 2);
    assert_eq!(inspect(&[("slurm.conf", &"prose\n".repeat(1000))]).diagnostics().len(), 20);
}
