use super::*;

const PAGE: &str = include_str!("../../../../man/hetplan.conf.5");

#[test]
fn the_manual_names_every_honoured_key_and_option() {
    use keys::*;
    let plain =
        ["\\fB", "\\fI", "\\fR", "\\fP"].iter().fold(PAGE.to_owned(), |page, font| page.replace(font, " "));
    let words: Vec<_> = plain.split(|next: char| !next.is_alphanumeric() && next != '_').collect();
    let lists = [CLUSTER, NODE, NODE_SET, DOWN_NODES, PARTITION, TOPOLOGY, SCHEDULER, PREEMPT, SELECT];
    let missing: Vec<_> =
        lists.iter().flat_map(|list| list.honoured).filter(|name| !words.contains(name)).collect();
    assert!(missing.is_empty(), "hetplan.conf(5) lacks {missing:?}");
}

#[test]
fn the_manuals_confs_are_clean() {
    let (_, examples) = PAGE.split_once(".SH EXAMPLES").unwrap();
    let blocks =
        examples.split(".nf\n").skip(1).map(|rest| rest.split(".fi\n").next().unwrap().replace("\\-", "-"));
    let [by_qos, by_partition, own, _] = &blocks.collect::<Vec<_>>()[..] else {
        panic!("the examples changed")
    };
    for example in [by_qos, by_partition] {
        assert_eq!(clean(example).advice(&[]), []);
        let conf = inspect(&[("slurm.conf", example), ("hetplan.conf", own)]);
        assert_eq!((conf.findings(), conf.settings().backfill.max_job_test), (&[][..], 1_000_000));
    }
}
