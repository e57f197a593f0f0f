//! Knows which options each release and data parser leaves out of a job's record. They are taken from the
//! snapshot's `OptionsOf` records, or else the job is in doubt.

use rustc_hash::FxHashMap;

use super::unsupported::UnsupportedFeatures;
use crate::model::{Cluster, Component, Topology};
use crate::problem::Result;
use crate::slurm::release::{self, Release};
use crate::slurm::snapshot::keys::JOB_OPTIONS;
use crate::slurm::snapshot::notes::SnapshotNotes;
use crate::slurm::snapshot::parse;
use crate::slurm::snapshot::raw::RawRecord;
use crate::slurm::snapshot::record::Record;

pub const HIDDEN_SEGMENT: &str = "--segment, which this release may hide,";
const HIDDEN_EXCLUSIVE: &str = "--exclusive, which JSON v0.0.45 may hide,";
const HIDDEN_SWITCHES: &str = "--switches, which the JSON of 22.05 may hide,";

/// The fields of the `OptionsOf` records, by the numeric id of their job.
#[derive(Default)]
pub struct HiddenOptions(FxHashMap<u32, Vec<(&'static str, String)>>);

impl HiddenOptions {
    pub fn read<'a>(records: impl Iterator<Item = RawRecord<'a>>) -> Result<Self> {
        let mut options = Self::default();
        parse::for_each(records, |record| {
            let number =
                record.positive("OptionsOf")?.ok_or_else(|| record.error("OptionsOf", "name a job"))?;
            let given =
                JOB_OPTIONS.split(' ').skip(1).filter_map(|key| Some((key, record.text(key)?.to_owned())));
            options.0.entry(number).or_default().extend(given);
            Ok(())
        })?;
        Ok(options)
    }

    pub fn add_to(&self, record: &mut Record) {
        let own = record.value("JobId").and_then(|id| self.0.get(&id.parse().ok()?));
        own.into_iter().flatten().for_each(|(key, value)| record.fields.set(key, value.clone()));
    }
}

/// The release that printed a record, or a bound on it from the fields that it has.
pub fn release_of(record: &Record, cluster: &Cluster) -> Option<Release> {
    let stated = record.origin().and_then(|origin| origin.release).or(cluster.settings.release);
    let by_field = |key, release| record.value(key).filter(|_| record.origin().is_none()).map(|_| release);
    let shown = || by_field("Exclusive", (26, 5)).or(by_field("LicensesAlloc", (25, 5)));
    stated.or_else(shown).filter(|_| !record.is_scenario())
}

/// Names the options that a pending job may have without showing them, where they would matter.
pub fn note_doubts(
    record: &Record,
    component: &Component,
    cluster: &Cluster,
    unsupported: &mut UnsupportedFeatures,
    notes: &mut SnapshotNotes,
) {
    if record.is_scenario() {
        return;
    }
    let (origin, release) = (record.origin(), release_of(record, cluster));
    let mut doubt = |is_hidden: bool, name, note| {
        if is_hidden {
            unsupported.add(true, name);
            notes.note_for(note, component.number);
        }
    };
    let is_from_v45 = origin.is_some_and(|origin| {
        origin.parser >= Some(45)
            || record.has("since_v45")
            || record.lists("Flags", &["JOB_IMPLICIT_MAX_NODES"])
    });
    doubt(
        is_from_v45 && !record.has("Exclusive") && record.text("OverSubscribe") == Some("OK"),
        HIDDEN_EXCLUSIVE,
        "JSON from v0.0.45 on hides --exclusive (save the jobs with hetplan snapshot), so nobody is preempted for",
    );

    let request = &component.request;
    if request.min_nodes == 1 && (request.max_nodes == Some(1) || request.tasks == Some(1)) {
        return;
    }
    let partitions = component.partitions.iter().filter_map(|name| cluster.partition(name));
    let mut topologies = partitions.map(|partition| cluster.topology_of(partition));
    // Text prints the field only if it is set. JSON always does, if its parser knows it.
    let hides_segment =
        release.is_none_or(|it| release::hides_segments(it) || (origin.is_some() && it >= (24, 5)));
    doubt(
        hides_segment
            && !record.has("SegmentSize")
            && topologies.clone().any(|it| matches!(it, Topology::Blocks { .. })),
        HIDDEN_SEGMENT,
        "This job list hides --segment, and no submit line or script tells it, so nobody is preempted for",
    );
    doubt(
        origin.is_some_and(|origin| release.map_or(origin.parser <= Some(38), |it| it < (23, 2)))
            && !record.has("Switches")
            && topologies.any(|it| matches!(it, Topology::Tree(_))),
        HIDDEN_SWITCHES,
        "The JSON of 22.05 hides --switches (save the jobs with hetplan snapshot), so nobody is preempted for",
    );
}
