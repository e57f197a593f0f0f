//! One thing that `hetplan setup` has looked at.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub topic: Topic,
    pub status: Status,
    pub message: String,
    pub cure: Option<String>,
    pub touches: Option<QueueShare>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Topic {
    Rights,
    Scope,
    Preemption,
    HeadStart,
    Backfill,
    Declined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Ok,
    Warning,
    /// Something essential.
    Missing,
}

/// How many pending jobs something touches. An array counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct QueueShare {
    pub jobs: usize,
    /// Those of `jobs` that `run` would serve otherwise.
    pub in_scope: usize,
    /// The whole queue.
    pub pending: usize,
}

impl Topic {
    pub fn ok(self, message: impl Into<String>) -> Finding {
        Finding { topic: self, status: Status::Ok, message: message.into(), cure: None, touches: None }
    }

    pub fn warning(self, message: impl Into<String>, cure: impl Into<String>) -> Finding {
        Finding { status: Status::Warning, cure: Some(cure.into()), ..self.ok(message) }
    }

    pub fn missing(self, message: impl Into<String>, cure: impl Into<String>) -> Finding {
        Finding { status: Status::Missing, ..self.warning(message, cure) }
    }
}
