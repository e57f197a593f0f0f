//! `hetplan status --summary` and `--report`, on logs of three days from 2026-01-05.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::html_report::{Browser, HOSTILE};
use crate::support::{Ran, Run, hetplan, project};

struct State(TempDir);

impl State {
    fn with(names: &[&str]) -> Self {
        let state = Self(tempfile::tempdir().unwrap());
        for name in names {
            fs::copy(project("tests/fixtures/summary").join(name), state.path(name)).unwrap();
        }
        state
    }

    /// Both logs, in which user2 and a cause have a name that would attack a browser or a terminal.
    fn hostile() -> Self {
        let state = Self::with(&["events.jsonl", "dry-run.jsonl"]);
        for path in ["events.jsonl", "dry-run.jsonl"].map(|name| state.path(name)) {
            let text = fs::read_to_string(&path).unwrap().replace("user2", HOSTILE);
            fs::write(path, text.replace("It would", &format!("\\u001b[2J\\n{HOSTILE}"))).unwrap();
        }
        state
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn status(&self, options: &str) -> Ran {
        hetplan(["status", "--state", "."]).args(options.split(' ')).current_dir(self.0.path()).run()
    }

    /// The text without its first line, which holds the time of day.
    fn text(&self, since: &str) -> String {
        self.status(&format!("--summary --since {since}")).success().split_once('\n').unwrap().1.to_owned()
    }

    fn page(&self) -> PathBuf {
        assert_eq!(self.status("--report week.html --since 2026-01-05").success(), "");
        self.path("week.html")
    }
}

#[test]
fn the_summary_says_who_was_served_and_who_paid() {
    let state = State::with(&["events.jsonl"]);
    insta::assert_snapshot!(state.text("2026-01-05"));
    let summary = state.status("--summary --json --since 2026-01-06").json();
    let totals = json!({"served": 2, "released": 1, "declined": {"cap": 2}, "evictions": 2, "wasted_evictions": 1,
        "lost_cpu_s": 4 * 1800 + 2 * 3600, "lost_gpu_s": 3600, "idle_cpu_s": 3600, "idle_gpu_s": 0});
    assert_eq!((&summary["totals"], &summary["notes"]), (&totals, &json!([])));
    assert_eq!(summary["waits"], json!({"jobs": 2, "median_s": 90, "p90_s": 100, "max_s": 100}));
    assert!(state.text("2026-01-08").starts_with("No job was served"));
}

#[test]
fn a_dry_run_is_set_beside_slurm_and_apart_from_what_was_enforced() {
    let (dry, real) = (State::with(&["dry-run.jsonl"]), State::with(&["events.jsonl"]));
    insta::assert_snapshot!(dry.text("2026-01-05"));
    let [dry, real, both] = [dry, real, State::with(&["dry-run.jsonl", "events.jsonl"])]
        .map(|state| state.status("--summary --json --since 2026-01-05").json());
    assert_eq!((&both["dry_run"], &both["totals"]), (&dry["dry_run"], &real["totals"]));
    assert!(real["dry_run"].is_null() && dry["totals"]["evictions"] == 0);
}

#[test]
fn a_log_of_the_first_release_gives_a_summary_that_says_what_it_lacks() {
    let state = State::with(&[]);
    fs::copy(project("src/store/format-1/events.jsonl"), state.path("events.jsonl")).unwrap();
    insta::assert_snapshot!(state.text("1970-01-01"));
}

#[test]
fn users_text_stays_text() {
    let state = State::hostile();
    let (text, page) = (state.text("2026-01-05"), fs::read_to_string(state.page()).unwrap());
    assert!(text.contains(r"\u{1b}[2J\n") && !text.contains('\x1b'), "{text}");
    assert!(page.contains("&lt;img") && !page.contains("<img") && !page.contains("<script"));
}

#[test]
fn wrong_usage_is_refused_and_the_log_is_never_overwritten() {
    let state = State::with(&["events.jsonl"]);
    for options in ["--summary 100", "--summary --check", "--report week.html --user user1"] {
        state.status(options).failure(2);
    }
    assert!(state.status("--report events.jsonl").failure(1).contains("would be overwritten"));
}

#[test]
#[ignore = "needs logrotate"]
fn the_sample_for_logrotate_loses_nothing() {
    let (whole, state) = (State::with(&["events.jsonl"]), State::with(&[]));
    let sample = fs::read_to_string(project("conf/hetplan.logrotate")).unwrap();
    // Only root may change the user, and dated names allow one rotation a day.
    let sample = sample.replace("su slurm slurm", "").replace("dateext", "");
    fs::write(state.path("conf"), sample.replace("/var/lib/hetplan", state.0.path().to_str().unwrap()))
        .unwrap();
    for line in fs::read_to_string(whole.path("events.jsonl")).unwrap().lines() {
        fs::write(state.path("events.jsonl"), format!("{line}\n")).unwrap();
        Command::new("/usr/sbin/logrotate")
            .args(["-f", "-s", "done", "conf"])
            .current_dir(state.0.path())
            .run()
            .success();
    }
    assert!(state.path("events.jsonl.10.gz").exists());
    for since in ["2026-01-05", "2026-01-06", "2026-01-07"] {
        assert_eq!(state.text(since), whole.text(since));
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_fits_a_phone_and_opens_its_lists_from_the_keyboard() {
    let state = State::hostile();
    let mut browser = Browser::open(&state.page());
    assert_eq!(browser.texts("h2"), ["What hetplan did", "Dry run"]);
    assert_eq!(browser.texts("dd b"), ["3", "3", "3", "1", "20.00 CPU hours", "2.00 CPU hours"]);
    assert!(browser.texts("td").contains(&HOSTILE.to_owned()));
    assert_eq!(browser.value("typeof ran + document.images.length"), "undefined0");

    assert_eq!(browser.texts("details td").len(), 0);
    browser.value("document.querySelector('summary').focus()");
    browser.press("Enter");
    assert_eq!(browser.texts("details td:nth-child(2)"), ["150", "140", "100"]);

    let paper = "getComputedStyle(document.body).backgroundColor";
    let light = browser.value(paper);
    browser.emulate(360, "dark");
    assert_ne!(browser.value(paper), light);
    assert_eq!(
        browser.value("[innerWidth, document.documentElement.scrollWidth <= innerWidth]"),
        json!([360, true])
    );
}
