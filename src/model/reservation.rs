//! Advance reservations.

use super::{Access, NodeId, NodeSet, Seconds, Time};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reservation {
    pub name: String,
    /// The current or next occurrence.
    pub start: Time,
    pub end: Time,
    pub recurrence: Option<Recurrence>,
    /// It recurs by the wall clock: the occurrences that whole days put at or after each of these
    /// times move by so much.
    pub clock_changes: Vec<(Time, Seconds)>,
    pub nodes: NodeSet,
    /// For a reservation of cores, how many it holds on each node. Empty for whole nodes.
    pub cores: Vec<(NodeId, u32)>,
    pub licenses: Vec<(String, u64)>,
    pub users: Access,
    pub accounts: Access,
    pub flags: ReservationFlags,
    /// Settings that bear on planning but are not modelled, by name.
    pub unmodelled: Vec<String>,
}

impl Reservation {
    /// Its jobs run on its reserved cores and on no others.
    pub fn confines_to_cores(&self) -> bool {
        !self.cores.is_empty() && !self.flags.flex
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReservationFlags {
    pub maintenance: bool,
    pub overlap: bool,
    /// Its jobs may also run outside its nodes and its time.
    pub flex: bool,
    /// Its jobs may use any node, though only within its time.
    pub any_nodes: bool,
    /// Admitted jobs may use it without naming it.
    pub magnetic: bool,
    /// It stays the same distance ahead and never begins.
    pub floating: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recurrence {
    Every(Seconds),
    /// Monday to Friday, in a zone this far ahead of UTC.
    Weekdays {
        utc_offset: Seconds,
    },
    /// Saturday and Sunday, in a zone this far ahead of UTC.
    Weekends {
        utc_offset: Seconds,
    },
}
