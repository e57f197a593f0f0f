//! Format 1 of the ledger. These types are apart from the model, so that the model can change while
//! old stores still open.

use serde::{Deserialize, Serialize};

use crate::model::{self, Seconds, Time};

/// Declares the record of a model type, and the conversions both ways. The struct expressions name
/// every field, so a new field in the model does not compile until it has a place on disk.
macro_rules! record {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty),+ $(,)? }) => {
        #[derive(Serialize, Deserialize)]
        pub struct $name { $($(#[$attribute])* $field: $kind),+ }

        impl Record<model::$name> for $name {
            fn of(value: &model::$name) -> Self {
                Self { $($field: Record::of(&value.$field)),+ }
            }

            fn restore(self) -> model::$name {
                model::$name { $($field: self.$field.restore()),+ }
            }
        }
    };
    ($name:ident: $($variant:ident)|+) => {
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($variant),+ }

        impl Record<model::$name> for $name {
            fn of(value: &model::$name) -> Self {
                match value { $(model::$name::$variant => Self::$variant),+ }
            }

            fn restore(self) -> model::$name {
                match self { $(Self::$variant => model::$name::$variant),+ }
            }
        }
    };
}

record!(Ledger {
    as_of: Time,
    paused: bool,
    commitments: Vec<Commitment>,
    evictions: Vec<Eviction>,
    #[serde(rename = "rests")]
    backoffs: Vec<Backoff>,
    stuck_nodes: Vec<StuckNode>,
    recent_fences: Vec<(Time, u64)>,
});
record!(Commitment {
    job: JobId,
    user: String,
    made_at: Time,
    expected_start: Time,
    deadline: Time,
    duration: Seconds,
    components: Vec<StoredPlacement>,
    victims: Vec<RunId>,
    #[serde(rename = "proved")]
    optimal: bool,
    repairs: u32,
    clear_since: Option<Time>,
});
record!(StoredPlacement { number: u32, partition: String, shares: Vec<(Vec<String>, Resources)> });
record!(Resources { cpus: u32, memory_mb: u64, gres: Vec<Gres> });
record!(Gres { name: String, kind: Option<String>, count: u64 });
record!(Eviction {
    run: RunId,
    records: Vec<u32>,
    user: String,
    nodes: Vec<String>,
    cpus: u64,
    gpus: u64,
    for_job: Option<JobId>,
    asked_by: String,
    message: String,
    action: PreemptAction,
    grace: Seconds,
    decided_at: Time,
    signalled_at: Option<Time>,
    #[serde(rename = "adopted")]
    preempted_by_slurm: bool,
    stage: Stage,
});
record!(Backoff { job: JobId, releases: u32, until: Option<Time> });
record!(StuckNode { node: String, run: Option<RunId> });
record!(RunId { job: JobId, restarts: u32, start: Time });
record!(JobId { number: u32, task: Option<u32> });
record!(PreemptAction: Off | Cancel | Requeue | Suspend);
record!(Stage: Chosen | InGrace | Completing | Gone);

/// The form that a `Value` has on disk.
trait Record<Value> {
    fn of(value: &Value) -> Self;
    fn restore(self) -> Value;
}

macro_rules! stored_as_it_is {
    ($($kind:ty),+) => {$(
        impl Record<$kind> for $kind {
            fn of(value: &Self) -> Self {
                value.to_owned()
            }

            fn restore(self) -> Self {
                self
            }
        }
    )+};
}

stored_as_it_is!(bool, u32, u64, String);

/// Every `i64` is a time or a length of one, and the planner counts on their bounds.
impl Record<Time> for Time {
    fn of(value: &Self) -> Self {
        *value
    }

    fn restore(self) -> Self {
        self.clamp(-model::NEVER, model::NEVER)
    }
}

impl<Value, R: Record<Value>> Record<Vec<Value>> for Vec<R> {
    fn of(values: &Vec<Value>) -> Self {
        values.iter().map(R::of).collect()
    }

    fn restore(self) -> Vec<Value> {
        self.into_iter().map(R::restore).collect()
    }
}

impl<Value, R: Record<Value>> Record<Option<Value>> for Option<R> {
    fn of(value: &Option<Value>) -> Self {
        value.as_ref().map(R::of)
    }

    fn restore(self) -> Option<Value> {
        self.map(R::restore)
    }
}

impl<A, B, RecordA: Record<A>, RecordB: Record<B>> Record<(A, B)> for (RecordA, RecordB) {
    fn of((first, second): &(A, B)) -> Self {
        (RecordA::of(first), RecordB::of(second))
    }

    fn restore(self) -> (A, B) {
        (self.0.restore(), self.1.restore())
    }
}

/// A module for `#[serde(with = ...)]` on a field that holds a model type.
macro_rules! adapter {
    ($module:ident, $value:ty, $record:ty) => {
        pub mod $module {
            use serde::{Deserializer, Serializer};

            use super::*;

            pub fn serialize<S: Serializer>(value: &$value, out: S) -> Result<S::Ok, S::Error> {
                <$record>::of(value).serialize(out)
            }

            pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<$value, D::Error> {
                <$record>::deserialize(input).map(Record::restore)
            }
        }
    };
}

adapter!(ledger, model::Ledger, Ledger);
adapter!(eviction, model::Eviction, Eviction);
adapter!(job_id, model::JobId, JobId);
adapter!(run_ids, Vec<model::RunId>, Vec<RunId>);
