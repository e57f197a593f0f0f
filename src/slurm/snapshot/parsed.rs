//! A record's fields apart from the document that they came from.

use std::borrow::Cow;
use std::fmt;

use super::document::JsonOrigin;

/// One line of `scontrol -d`: the resources on each of some nodes.
#[derive(Clone, Default)]
pub struct NodeDetail<'a> {
    pub nodes: Cow<'a, str>,
    /// `CPU_IDs`, which lists every thread; for a reservation, `CoreIDs`.
    pub ids: Cow<'a, str>,
    /// JSON gives this count in place of `ids`.
    pub cores: u32,
    pub cores_by_socket: [u16; crate::model::MAX_SOCKETS],
    pub cpus: u32,
    pub memory_mb: u64,
    pub gres: Cow<'a, str>,
}

impl NodeDetail<'_> {
    pub fn into_owned(self) -> NodeDetail<'static> {
        let own = |text: Cow<str>| Cow::Owned(text.into_owned());
        NodeDetail {
            nodes: own(self.nodes),
            ids: own(self.ids),
            cores: self.cores,
            cores_by_socket: self.cores_by_socket,
            cpus: self.cpus,
            memory_mb: self.memory_mb,
            gres: own(self.gres),
        }
    }
}

/// A job's record in JSON, already split into fields, so that it can be read again at little cost.
pub struct ParsedJob {
    /// The record's own numeric `JobId`.
    pub number: u32,
    pub json: Box<str>,
    pub origin: JsonOrigin,
    pub fields: Vec<(Box<str>, Box<str>)>,
    pub details: Vec<NodeDetail<'static>>,
}

impl ParsedJob {
    pub fn field(&self, key: &str) -> Option<&str> {
        self.fields.iter().find(|(other, _)| **other == *key).map(|(_, value)| &**value)
    }

    /// A field that holds a job id, for which 0 means "none".
    pub fn id_in(&self, key: &str) -> Option<u32> {
        self.field(key)?.parse().ok().filter(|&id| id > 0)
    }
}

impl PartialEq for ParsedJob {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl Eq for ParsedJob {}

impl fmt::Debug for ParsedJob {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the record of job {}", self.number)
    }
}
