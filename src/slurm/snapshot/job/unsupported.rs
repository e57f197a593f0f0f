//! Collects what hetplan does not support in one job.

use crate::model::PendingReason;
use crate::problem::Result;
use crate::slurm::snapshot::record::Record;
use crate::slurm::units::{Parsed, quoted};

/// What hetplan cannot model in a job, and whether that keeps it from being planned at all.
#[derive(Default)]
pub struct UnsupportedFeatures {
    pub unmodelled: Vec<String>,
    pub blocked_reason: Option<PendingReason>,
}

impl UnsupportedFeatures {
    /// Reads a field that the job's owner wrote. An unreadable value blocks only this job, because an error
    /// would let any user keep the whole queue from being planned.
    #[inline(always)]
    pub fn parse<T>(
        &mut self,
        record: &Record,
        key: &str,
        read: impl FnOnce(&str) -> Parsed<T>,
    ) -> Result<Option<T>> {
        let Some(text) = record.text(key) else { return Ok(None) };
        match read(text) {
            Ok(value) => Ok(Some(value)),
            Err(cause) if record.is_scenario() => Err(record.error(key, &cause)),
            Err(_) => {
                self.unmodelled.push(format!("{key}={}", quoted(text)));
                self.blocked_reason = Some(PendingReason::Unknown(format!("Unreadable{key}")));
                Ok(None)
            }
        }
    }

    pub fn add(&mut self, present: bool, name: &str) {
        if present {
            self.unmodelled.push(name.to_owned());
        }
    }
}
