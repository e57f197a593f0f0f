//! Tests each kind of value in all its spellings.

use super::*;
use crate::model::{Constraint, DependsOn, Gres, JobId, PreemptAction, PreemptMode};

#[test]
fn every_form_of_duration_is_read_and_printed_back() {
    for (text, seconds) in [
        ("90", 5400),
        ("10:30", 630),
        ("0-10:30", 37_800),
        ("1:90:00", 9000),
        ("7-0", 604_800),
        ("2-03:04:05", 183_845),
    ] {
        assert_eq!(duration(text), Ok(Some(seconds)), "{text}");
        assert_eq!(duration(&format_duration(seconds)), Ok(Some(seconds)));
    }
    assert_eq!(format_duration(183_845), "2-03:04:05");
    assert!(["unlimited", "INFINITE", "-1"].iter().all(|text| duration(text) == Ok(None)));
    for text in ["", "2d", "1:2:3:4", "-5", "1-", "1.5", "4294967295-0", "99999999999"] {
        assert!(duration(text).is_err(), "{text}");
    }
}

#[test]
fn sizes_are_binary_and_counts_may_be_decimal() {
    for (text, size) in [("0", 0), ("4000", 4000), ("1.50G", 1536), ("1k", 1), ("2TB", 2 << 20)] {
        assert_eq!(megabytes(text), Ok(size), "{text}");
    }
    for text in ["", "G", "-1", "4X", "4Gx", "18446744073709551615P"] {
        assert!(megabytes(text).is_err(), "{text}");
    }
    assert_eq!([count("2k"), count("2kb"), count("2KiB")], [Ok(2048), Ok(2000), Ok(2048)]);
}

#[test]
fn a_tres_list_keeps_typed_and_untyped_apart() {
    let amounts = tres("CPU=4,mem=1.50G,node=N(3),gres/gpu=2(1),gres/gpu:A100=2").unwrap();
    let expected = [("cpu", 4), ("mem", 1536), ("gres/gpu", 2), ("gres/gpu:A100", 2)];
    assert_eq!(amounts, expected.map(|(name, amount)| (name.to_owned(), amount)).into());
    assert!(tres("(null)").unwrap().is_empty());
    assert!(tres("cpu").is_err() && tres("cpu=x").is_err());
}

fn spelled(list: &[Gres]) -> String {
    let one = |gres: &Gres| format!("{}/{}/{}", gres.name, gres.kind.as_deref().unwrap_or(""), gres.count);
    list.iter().map(one).collect::<Vec<_>>().join(" ")
}

#[test]
fn gres_are_read_in_every_spelling() {
    for (text, expected) in [
        ("gpu", "gpu//1"),
        ("gpu:8(S:0-3)", "gpu//8"),
        ("gpu:a100:2(IDX:0,3),mps:1k", "gpu/a100/2 mps//1024"),
        ("gpu:a100:2(S:0),gpu:a100:2(S:1)", "gpu/a100/4"),
        ("gpu:(null):2(IDX:0-1),gpu:t4:0(IDX:N/A)", "gpu//2"),
        ("gpu(IDX:0,2-3),mic(CNT:2)", "gpu//3 mic//2"),
        ("gpu:2080ti,gpu:1080:2,gpu:1g.5gb", "gpu/2080ti/1 gpu/1080/2 gpu/1g.5gb/1"),
        ("cpu=4,gres/gpu:a100=2", "gpu/a100/2"),
        ("gres:gpu:2,gres/nic", "gpu//2 nic//1"),
        ("(null)", ""),
    ] {
        assert_eq!(spelled(&gres_list(text).unwrap()), expected, "{text}");
    }
    for text in [":2", "gpu:a:b", "gpu:-1", "gpu:2(S:0", "gpu=x", "gpu:99999999999999999999"] {
        assert!(gres_list(text).is_err(), "{text}");
    }
    let (consumed, unconsumed) = node_gres("gpu:2,bandwidth:lustre:no_consume:4k").unwrap();
    assert_eq!([spelled(&consumed), spelled(&unconsumed)], ["gpu//2", "bandwidth/lustre/4096"]);
}

fn shape(constraint: &Constraint) -> String {
    let list = |word, terms: &[Constraint]| {
        format!("{word}({})", terms.iter().map(shape).collect::<Vec<_>>().join(" "))
    };
    match constraint {
        Constraint::Feature(name) => name.clone(),
        Constraint::All(terms) => list("all", terms),
        Constraint::Any(terms) => list("any", terms),
        Constraint::Same(terms) => list("same", terms),
        Constraint::AtLeast(nodes, term) => format!("{nodes}x{}", shape(term)),
    }
}

#[test]
fn constraints_bind_from_left_to_right() {
    for (text, expected) in [
        ("a", "a"),
        ("a&b,c", "all(a b c)"),
        ("a|b&c", "all(any(a b) c)"),
        ("a&b|c", "any(all(a b) c)"),
        ("a&(b|c)", "all(a any(b c))"),
        ("ib&[r1|(r2|r3)]", "all(ib same(r1 any(r2 r3)))"),
        ("[a*2&(b&c)*4]", "all(2xa 4xall(b c))"),
    ] {
        assert_eq!(shape(&constraint(text).unwrap().unwrap()), expected);
    }
    assert_eq!(constraint("(null)"), Ok(None));
    for text in ["a&", "&a", "(a", "a)", "[a]&[b]", "a*0", "a*", "(a)b", "()"] {
        assert!(constraint(text).is_err(), "{text}");
    }
}

#[test]
fn a_constraint_may_be_wide_but_not_deep() {
    assert!(constraint(&format!("{}a", "a|".repeat(5000))).is_ok());
    for text in ["(".repeat(60_000), format!("{}a", "a|a&".repeat(5000))] {
        assert!(constraint(&text).unwrap_err().contains("nests deeper"));
    }
}

#[test]
fn a_preempt_mode_has_one_action_and_any_modifiers() {
    let suspend = PreemptMode { action: PreemptAction::Suspend, gang: true, ..PreemptMode::default() };
    assert_eq!(preempt_mode("GANG,suspend"), Ok(suspend));
    assert_eq!(preempt_mode("cluster"), Ok(PreemptMode::default()));
    assert!(preempt_mode("within,cancel").unwrap().within);
    assert!(preempt_mode("cancel,requeue").is_err() && preempt_mode("kill").is_err());
}

#[test]
fn array_tasks_come_out_ascending_and_once() {
    for (text, tasks, throttle) in [
        ("1-9:2", "1-9:2", None),
        ("[5-8,3%4]", "3,5-8", Some(4)),
        ("1-5:2,2-4,9%0", "1-5,9", None),
        ("0-4000000", "0-4000000", None),
    ] {
        let (set, limit) = task_set(text).unwrap();
        assert_eq!((set.to_string().as_str(), limit), (tasks, throttle));
    }
    for text in ["", "5-1", "1-9:0", "1,", "1-3,5...", "4000001", "0-3000000,0-3000000"] {
        assert!(task_set(text).is_err(), "{text}");
    }
}

#[test]
fn a_dependency_is_read_as_it_is_typed_and_as_it_is_shown() {
    let [one, two] = [1, 2].map(JobId::from);
    let typed = dependency("afternotok:1:2,singleton,2").unwrap();
    let conditions =
        [DependsOn::Failure(one), DependsOn::Failure(two), DependsOn::Singleton, DependsOn::End(two)];
    assert_eq!((typed.any, &typed.conditions[..]), (false, &conditions[..]));
    let shown = dependency("after:1+5(unfulfilled)?afterok:2_*(failed)").unwrap();
    assert_eq!(
        (shown.any, shown.conditions),
        (true, vec![DependsOn::Start(one, 300), DependsOn::Impossible(two)])
    );
    assert!(["before:1", "afterok:", "afterok:1,2?3"].iter().all(|text| dependency(text).is_err()));
}
