//! `hetplan plan --report`.

mod browser;

pub use browser::Browser;
use tempfile::NamedTempFile;

use crate::support::{Run, capture, hetplan, scenario};

/// Would end its element, and run a script in each of three ways.
pub const HOSTILE: &str =
    "</script><script>ran=1</script><img/src=x/onerror=ran=2><!--'&amp;<svg/onload=ran=3>";

fn page_of(queue: &str) -> NamedTempFile {
    let page = NamedTempFile::with_suffix(".html").unwrap();
    scenario(["plan", "--report", page.path().to_str().unwrap()], queue).success();
    page
}

fn hostile_page() -> NamedTempFile {
    page_of(&format!(
        "NodeName=n\nPartitionName=p Nodes=n Default=YES\nJobId=1 TimeLimit=60 JobName={HOSTILE}"
    ))
}

#[test]
fn the_page_holds_a_name_only_as_data_and_loads_nothing() {
    let page = std::fs::read_to_string(hostile_page()).unwrap();
    assert_eq!(page.matches("</script>").count(), 2);
    assert!(!page.contains("<img") && !page.contains("<!--") && page.contains("default-src 'none'"));
}

#[test]
fn the_page_of_a_what_if_says_so() {
    let page = NamedTempFile::with_suffix(".html").unwrap();
    hetplan(["plan", "--snapshot", "conf/example", "--drain", "cpu3", "--report"])
        .arg(page.path())
        .run()
        .success();
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("What-if plan for example") && page.contains("it assumes --drain cpu3."));
}

#[test]
fn a_job_under_a_later_preemptor_names_it() {
    let page = NamedTempFile::with_suffix(".html").unwrap();
    hetplan(["plan", "--snapshot", "conf/example", "--report"]).arg(page.path()).run().success();
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("It may be preempted at 2026-12-25T18:44:00 for job 40."));
}

#[test]
fn a_page_that_cannot_be_written_is_an_error() {
    let stderr = hetplan(["plan", "--report", "no/such/directory.html"]).args(capture()).run().failure(1);
    assert!(stderr.contains("cannot write it") && stderr.contains("no/such/directory.html"), "{stderr}");
}

#[test]
#[ignore = "needs Chromium"]
fn hover_and_search() {
    let page = NamedTempFile::with_suffix(".html").unwrap();
    hetplan(["plan", "--report"]).arg(page.path()).args(capture()).run().success();
    let mut browser = Browser::open(page.path());
    assert_eq!(browser.texts("#drawing .victim"), ["3", "8"]);
    assert_eq!(browser.texts("[data-job='13'] circle.tie").len(), 2);
    assert_eq!(browser.texts("[data-job='13'] .fence").len(), 1);
    assert_eq!(browser.texts("#tip").len(), 0);

    browser.hover("#drawing [data-job='13']");
    let tip = browser.texts("#tip").concat();
    assert!(tip.contains("It waits for 2 preempted jobs") && tip.contains("Victims: 3, 8"), "{tip}");
    assert_eq!(browser.texts("#drawing .lit"), ["3", "8", "13"]);
    browser.hover("#drawing [data-job='8']");
    assert!(browser.texts("#tip").concat().contains("Preempted by slurm - making room"));

    browser.type_in("/gpu3 victim");
    assert_eq!(browser.texts("#jobs button"), ["8 victim · slurm · wrap"]);
    assert_eq!(browser.texts("#drawing .match"), ["8"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_hostile_name_stays_text() {
    let page = hostile_page();
    let mut browser = Browser::open(page.path());
    browser.hover("#drawing [data-job='1']");
    assert!(browser.texts("#tip strong")[0].ends_with(HOSTILE));
    assert!(browser.texts("#jobs button")[0].ends_with(HOSTILE));
    assert_eq!(browser.value("typeof ran + document.images.length"), "undefined0");
}

#[test]
#[ignore = "needs Chromium"]
fn a_large_cluster_unfolds_from_the_keyboard() {
    let page = page_of(
        "NodeName=a[1-300],b[1-300] CPUs=8\nPartitionName=a Nodes=a[1-300]\nPartitionName=b Nodes=b[1-300]
        JobId=1 Partition=a TimeLimit=60\nJobId=2 Partition=b TimeLimit=60",
    );
    let mut browser = Browser::open(page.path());
    assert_eq!(browser.texts("#folds [aria-expanded=false]"), ["a 300 nodes", "b 300 nodes"]);
    assert_eq!(browser.texts("#drawing .job").len(), 0);

    ["/", "ArrowDown", "ArrowDown", "Enter"].iter().for_each(|key| browser.press(key));
    assert!(browser.texts("#tip")[0].starts_with("Job 2"));
    assert_eq!(browser.texts("#drawing .job"), ["2"]);

    ["/", "Tab", "Tab", "Enter"].iter().for_each(|key| browser.press(key));
    assert_eq!(browser.texts("#drawing .job"), ["1", "2"]);

    let mut browser = Browser::open(page.path());
    browser.type_in("/2+0");
    browser.press("Enter");
    assert_eq!(browser.texts("#drawing .job"), ["2"]);
}
