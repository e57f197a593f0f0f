//! Tests expanding and folding host lists.

use super::*;

fn names(list: &str) -> String {
    expand(list).unwrap().join(" ")
}

#[test]
fn padding_commas_products_and_suffixes_expand_as_in_slurm() {
    for (list, expected) in [
        ("b04-[09-10]", "b04-09 b04-10"),
        ("n[8-10],m[0,00,001-2]", "n8 n9 n10 m0 m00 m001 m002"),
        ("nodeA,nodeB[001,003],nodeC", "nodeA nodeB001 nodeB003 nodeC"),
        ("n[1-2]c[01-02]", "n1c01 n1c02 n2c01 n2c02"),
        ("node[0001-0002]-int", "node0001-int node0002-int"),
        ("[1-2][3, 4]", "13 14 23 24"),
        (" a b,,c\t\n", "a b c"),
        ("", ""),
    ] {
        assert_eq!(names(list), expected, "{list}");
    }
}

#[test]
fn an_error_points_at_its_cause() {
    for (list, part, word) in [
        ("a,n[1-", "[1-", "never closed"),
        ("n[1[2]]", "[1[2]]", "never closed"),
        ("n1],b", "]", "never opened"),
        ("n[1,x]", "x", "not a number"),
        ("n[]", "", "not a number"),
        ("n[1-9:2]", "1-9:2", "not a number"),
        ("n[99999999999999999999]", "99999999999999999999", "not a number"),
        ("n[3-1]", "3-1", "backwards"),
    ] {
        let error = expand(list).unwrap_err();
        assert_eq!(&list[error.span.clone()], part, "{list}");
        assert!(error.to_string().contains(word), "{error}");
    }
}

#[test]
fn a_list_past_a_limit_is_refused_before_any_name_is_made() {
    let product = format!("a,n{}", "[0-999999]".repeat(9));
    for list in [&product, "a,n[1-1000000]", &format!("a,n{}", "[1]".repeat(100_000))] {
        assert!(for_each(list, |name| panic!("visited {name}")).is_err());
    }
    let mut hosts = 0;
    for_each("r[1-1000]n[1-1000]", |_| hosts += 1).unwrap();
    assert_eq!(hosts, MAX_HOSTS);
}

#[test]
fn folding_keeps_zeros_and_order() {
    for (names, list) in [
        ("x007 x008 x009 x01 x02 x03 x04 x10", "x[007-009,01-04,10]"),
        ("n1c01 n1c02 n2c01 n2c02", "n1c[01-02],n2c[01-02]"),
        ("n9 n10 n011 login n3 gpu1", "n[9-10,011],login,n3,gpu1"),
        ("n09 n10 n10 a a", "n[09-10,10],a,a"),
    ] {
        assert_eq!(fold(names.split(' ')), list);
    }
    assert_eq!(fold([]), "");
}

#[test]
fn no_folded_range_is_too_long_for_slurm() {
    let hosts = expand("n[1-70000]").unwrap();
    assert_eq!(fold(hosts.iter().map(String::as_str)), "n[1-65536,65537-70000]");
}

#[test]
fn any_folded_names_expand_to_themselves() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut hosts = Vec::new();
        for _ in 0..rng.usize(..5) {
            let stem = rng.choice(["n", "n", "r1n", "", "é-", "1234567890123456789"]).unwrap();
            let (first, width) = (rng.choice([0, 7, 9, 98, 100]).unwrap(), rng.usize(..4));
            let suffix = if rng.u8(..8) == 0 { "-ib" } else { "" };
            hosts.extend((first..first + rng.u32(1..5)).map(|n| format!("{stem}{n:0width$}{suffix}")));
        }
        assert_eq!(expand(&fold(hosts.iter().map(String::as_str))).unwrap(), hosts);
    }
}
