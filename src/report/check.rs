//! The result of `hetplan check`, as text and as JSON.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;

use super::problem::render;
use super::text::{self, Colour, safe};
use crate::explain::words::count;
use crate::model::Cluster;
use crate::problem::{Level, Problem};

/// A slurm.conf that was checked, and what was found in it.
pub struct Checked {
    file: String,
    cluster: Cluster,
    findings: Vec<Problem>,
}

impl Checked {
    /// Adds the cluster's notes to the findings, and sorts them by severity, then by file and line.
    pub fn new(path: &Path, cluster: Cluster, mut findings: Vec<Problem>) -> Self {
        let file = path.display().to_string();
        if findings.iter().all(|finding| finding.level != Level::Error) {
            findings.extend(cluster.notes.iter().map(|note| Problem::new(Level::Note, note).in_file(&file)));
        }
        findings.sort_by_cached_key(|finding| {
            let place = finding.place.as_ref();
            (finding.level, place.map(|place| (place.file.clone(), place.line.unwrap_or(usize::MAX))))
        });
        Self { file, cluster, findings }
    }

    fn cpus(&self) -> u64 {
        self.cluster.nodes.iter().map(|node| u64::from(node.capacity.cpus)).sum()
    }

    fn gpus(&self) -> u64 {
        self.cluster.nodes.iter().fold(0, |sum, node| sum.saturating_add(node.capacity.gpus()))
    }

    pub fn write(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        for finding in &self.findings {
            writeln!(out, "{}", render(finding, colour))?;
        }
        let of_level = |level| self.findings.iter().filter(|finding| finding.level == level).count();
        let (style, summary) = match (of_level(Level::Error), of_level(Level::Warning)) {
            (0, 0) => (text::GOOD, "no errors or warnings".to_owned()),
            (0, warnings) => (text::NOTICE, count(warnings, "warning")),
            (errors, warnings) => {
                (text::BAD, format!("{}, {}", count(errors, "error"), count(warnings, "warning")))
            }
        };
        let sizes = [
            count(self.cluster.nodes.len(), "node"),
            count(self.cpus(), "CPU"),
            count(self.gpus(), "GPU"),
            count(self.cluster.partitions.len(), "partition"),
        ];
        let sizes = if self.cluster.nodes.is_empty() { String::new() } else { sizes.join(", ") + "; " };
        writeln!(out, "{}: {sizes}{}", safe(&self.file), colour.paint(style, summary))
    }

    pub fn json(&self) -> serde_json::Value {
        let partitions = self.cluster.partitions.iter();
        json!({
            "nodes": self.cluster.nodes.len(),
            "cpus": self.cpus(),
            "gpus": self.gpus(),
            "partitions": partitions.map(|one| json!({"name": one.name, "nodes": one.nodes.len()})).collect::<Vec<_>>(),
            "findings": self.findings.iter().map(|finding| self.finding_json(finding)).collect::<Vec<_>>(),
        })
    }

    fn finding_json(&self, finding: &Problem) -> serde_json::Value {
        let place = finding.place.as_deref();
        json!({
            "level": finding.level,
            "file": place.map_or(&self.file, |place| &place.file),
            "line": place.and_then(|place| place.line),
            "message": Problem { place: None, ..finding.clone() }.to_string(),
        })
    }
}
