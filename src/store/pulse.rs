//! The sign of life that `hetplan run` leaves after each turn of its loop.

use std::fs;

use serde::{Deserialize, Serialize};

use super::{Store, replace};
use crate::model::{Seconds, Time};
use crate::problem::{Problem, Result};

const PULSE_FILE: &str = "pulse.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pulse {
    pub time: Time,
    /// The last turn that went through.
    pub last_success: Option<Time>,
    pub interval_s: Seconds,
    /// Why the last turn failed, if it did.
    pub trouble: Option<String>,
}

impl Store {
    /// `None` when there is none that can be read.
    pub fn pulse(&self) -> Option<Pulse> {
        serde_json::from_slice(&fs::read(self.folder.join(PULSE_FILE)).ok()?).ok()
    }

    pub fn beat(&self, pulse: &Pulse) -> Result<()> {
        let path = self.folder.join(PULSE_FILE);
        let written = serde_json::to_vec(pulse).map_err(Into::into).and_then(|bytes| replace(&path, &bytes));
        written.map_err(|error| Problem::io("write", &path, &error))
    }
}
