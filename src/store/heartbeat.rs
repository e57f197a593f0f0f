//! The heartbeat that `hetplan run` writes after each pass.

use std::fs;

use serde::{Deserialize, Serialize};

use super::directory::Store;
use super::file::replace;
use crate::input::decode;
use crate::model::{Seconds, Time};
use crate::problem::{Problem, Result};

const HEARTBEAT_FILE: &str = "pulse.json";

/// The health of the loop, for `hetplan status` and the metrics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub time: Time,
    /// The time of the last pass that succeeded.
    pub last_success: Option<Time>,
    pub interval_s: Seconds,
    /// Why the last pass failed, if it did.
    #[serde(rename = "trouble")]
    pub error: Option<String>,
}

impl Store {
    /// Returns `None` when there is no readable heartbeat.
    pub fn heartbeat(&self) -> Option<Heartbeat> {
        serde_json::from_str(&decode(&fs::read(self.path().join(HEARTBEAT_FILE)).ok()?)).ok()
    }

    pub fn write_heartbeat(&self, heartbeat: &Heartbeat) -> Result<()> {
        let path = self.path().join(HEARTBEAT_FILE);
        let written =
            serde_json::to_vec(heartbeat).map_err(Into::into).and_then(|bytes| replace(&path, &bytes));
        written.map_err(|error| Problem::io("write", &path, &error))
    }
}
