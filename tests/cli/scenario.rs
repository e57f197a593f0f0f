//! Plans hand-written scenarios through the binary, at one time after another.

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Ran, Run, hetplan};

/// Time 0 of every scenario: 2026-01-01T00:00:00 UTC.
pub const ZERO: i64 = 1_767_225_600;

/// One cluster, and a state directory that lasts from one cycle to the next.
pub struct Scenario {
    cluster: String,
    directory: TempDir,
}

impl Scenario {
    /// QOS `normal` may preempt QOS `low`, unless `cluster` says otherwise.
    pub fn new(cluster: &str) -> Self {
        let lines = cluster.lines().map(str::trim).collect::<Vec<_>>().join("\n");
        let cluster =
            format!("ClusterName=story\nQOS=low Priority=1\nQOS=normal Priority=10 Preempt=low\n{lines}");
        Self { cluster, directory: tempfile::tempdir().unwrap() }
    }

    /// In `jobs`, `now` always means time 0.
    pub fn run(&self, command: &[&str], seconds: i64, jobs: &str) -> Ran {
        let jobs = jobs.lines().map(str::trim).collect::<Vec<_>>().join("\n");
        let mut command = hetplan(command);
        command.args(["--snapshot", "-", "--now", &format!("now+{seconds}"), "--state"]).arg(self.state());
        command.run_with_input(format!("Now={ZERO}\n{}\n{jobs}\n", self.cluster))
    }

    #[track_caller]
    pub fn plan(&self, seconds: i64, jobs: &str) -> Plan {
        Plan(self.run(&["plan", "--json"], seconds, jobs).json())
    }

    pub fn state(&self) -> std::path::PathBuf {
        self.directory.path().join("state")
    }
}

/// The output of `plan --json`.
pub struct Plan(pub Value);

impl Plan {
    #[track_caller]
    pub fn entry(&self, id: &str) -> &Value {
        let found = self.0["jobs"].as_array().unwrap().iter().find(|entry| entry["id"] == id);
        found.unwrap_or_else(|| panic!("job {id} is not in {:#}", self.0))
    }

    /// Its state, and each component's nodes: `start a1 b1`.
    #[track_caller]
    pub fn place(&self, id: &str) -> String {
        let entry = self.entry(id);
        let nodes = entry["components"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|component| component["nodes"].as_str());
        let words =
            [entry["state"].as_str().unwrap()].into_iter().chain(nodes.filter(|nodes| !nodes.is_empty()));
        words.collect::<Vec<_>>().join(" ")
    }

    /// In seconds after time 0.
    #[track_caller]
    pub fn start(&self, id: &str) -> Option<i64> {
        self.entry(id)["start"].as_i64().map(|start| start - ZERO)
    }

    #[track_caller]
    pub fn victims(&self, id: &str) -> Vec<&str> {
        let victims = self.entry(id)["victims"].as_array().into_iter().flatten();
        let mut ids: Vec<_> = victims.map(|victim| victim["id"].as_str().unwrap()).collect();
        ids.sort_unstable();
        ids
    }

    #[track_caller]
    pub fn reason(&self, id: &str) -> &str {
        self.entry(id)["reason"].as_str().unwrap()
    }
}
