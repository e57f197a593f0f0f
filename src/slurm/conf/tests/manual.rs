//! Checks the manual against the reader of slurm.conf.

use super::*;

const SLURM_PAGE: &str = include_str!("../../../../man/hetplan-slurm.7");
const CONF_PAGE: &str = include_str!("../../../../man/hetplan.conf.5");

/// The text of each block under a page's EXAMPLES heading.
fn examples_in(page: &str) -> Vec<String> {
    let (_, section) = page.split_once(".SH EXAMPLES").unwrap();
    section.split(".EX\n").skip(1).map(|rest| rest.split(".EE").next().unwrap().replace("\\-", "-")).collect()
}

#[test]
fn the_manual_names_every_honoured_key_and_option() {
    use keys::*;
    let pages = [SLURM_PAGE, CONF_PAGE].concat();
    let plain = ["\\fB", "\\fI", "\\fR"].iter().fold(pages, |text, font| text.replace(font, " "));
    let words: Vec<_> = plain.split(|next: char| !next.is_alphanumeric() && next != '_').collect();
    let lists = [CLUSTER, NODE, NODE_SET, DOWN_NODES, PARTITION, TOPOLOGY, SCHEDULER, PREEMPT, SELECT];
    let missing: Vec<_> =
        lists.iter().flat_map(|list| list.honoured).filter(|name| !words.contains(name)).collect();
    assert!(missing.is_empty(), "hetplan-slurm(7) lacks {missing:?}");
}

#[test]
fn the_example_configurations_give_no_warning() {
    let (slurm_confs, hetplan_conf) = (examples_in(SLURM_PAGE), &examples_in(CONF_PAGE)[0]);
    assert_eq!(slurm_confs.len(), 2);
    for slurm_conf in &slurm_confs {
        assert_eq!(clean(slurm_conf).advice(&[]), []);
        let conf = inspect(&[("slurm.conf", slurm_conf), ("hetplan.conf", hetplan_conf)]);
        assert_eq!((conf.diagnostics(), conf.settings().backfill.max_job_test), (&[][..], 1_000_000));
    }
}
