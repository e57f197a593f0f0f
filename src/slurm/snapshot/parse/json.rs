//! Reads Slurm's JSON, from data parser v0.0.38 on, into the fields that scontrol would print.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json_keys::{self, JsonTarget};
use super::split::MAX_PREAMBLE;
use crate::problem::{Problem, Result};
use crate::slurm::release;
use crate::slurm::snapshot::document::{InputDocument, JsonOrigin};
use crate::slurm::snapshot::raw::{DocumentContents, Format, RawRecord, RecordKind};
use crate::slurm::snapshot::record::{NodeDetail, Record};

const LISTS: [(&str, RecordKind); 9] = [
    ("jobs", RecordKind::Job),
    ("nodes", RecordKind::Node),
    ("partitions", RecordKind::Partition),
    ("reservations", RecordKind::Reservation),
    ("licenses", RecordKind::License),
    ("qos", RecordKind::Qos),
    ("QOS", RecordKind::Qos),
    ("associations", RecordKind::Association),
    ("Associations", RecordKind::Association),
];

/// Finds the JSON in a document, below any pasted shell prompt.
pub fn body(text: &str) -> Option<&str> {
    let mut rest = text.trim_ascii_start();
    for _ in 0..MAX_PREAMBLE {
        if rest.strip_prefix('{').is_some_and(|inside| {
            inside.trim_ascii_start().starts_with('"') || inside.trim_ascii().is_empty()
        }) {
            return Some(rest);
        }
        let (line, later) = rest.split_once('\n')?;
        // After a text record, a brace may come from a job's name or comment.
        if line.split(' ').next().is_some_and(|word| word.contains('=')) {
            return None;
        }
        rest = later.trim_ascii_start();
    }
    None
}

/// Checks that each reply in `body` is whole, and cuts it into records.
pub fn split<'a>(document: &'a InputDocument<'a>, body: &'a str) -> Result<DocumentContents<'a>> {
    let mut contents = DocumentContents::default();
    let mut rest = body;
    while rest.starts_with('{') {
        let mut replies = serde_json::Deserializer::from_str(rest).into_iter::<JsonMembers<&RawValue>>();
        let Some(members) = replies.next() else { break };
        let members = members.map_err(|error| syntax_error(document, rest, &error))?.0;
        let (reply, later) = rest.split_at(replies.byte_offset());
        take_reply(&mut contents, document, reply, &members)?;
        rest = later.trim_ascii_start();
    }
    Ok(contents)
}

fn take_reply<'a>(
    contents: &mut DocumentContents<'a>,
    document: &'a InputDocument<'a>,
    reply: &'a str,
    members: &[(Cow<str>, &'a RawValue)],
) -> Result<()> {
    let member = |name: &str| members.iter().find(|(key, _)| key == name).map(|(_, value)| value.get());
    let raw = |kind, text| RawRecord { kind, format: Format::Json, text, document };

    // Some tools save one record without the list around it.
    let bare = [("job_id", RecordKind::Job), ("real_memory", RecordKind::Node)];
    if let Some((_, kind)) = bare.into_iter().find(|(mark, _)| member(mark).is_some()) {
        contents.push(raw(kind, reply));
        return Ok(());
    }
    if let Some(errors) = member("errors")
        .filter(|_| member("meta").is_some() || LISTS.iter().any(|list| member(list.0).is_some()))
    {
        refuse_errors(document, errors)?;
    }
    for (list, kind) in LISTS.into_iter().filter_map(|(name, kind)| Some((member(name)?, kind))) {
        let Ok(records) = serde_json::from_str::<Vec<&RawValue>>(list) else { continue };
        let is_from_slurm =
            members.len() == 1 || member("meta").or(member("errors")).or(member("last_update")).is_some();
        // hetplan's own JSON and sacct's also have a `jobs` list, and neither is a queue.
        let is_history =
            |first: &&RawValue| kind == RecordKind::Job && first.get().contains("\"allocation_nodes\":");
        if !is_from_slurm || records.first().is_some_and(is_history) {
            continue;
        }
        if kind == RecordKind::Job {
            document.origin.get_or_init(|| member("meta").map(origin_of).unwrap_or_default());
        }
        contents.list(kind);
        contents.records.extend(records.into_iter().map(|record| raw(kind, record.get())));
    }
    if let Some(time) = member("last_update") {
        contents.printed_after = scontrol_text(time).map_err(|error| syntax_error(document, time, &error))?;
    }
    Ok(())
}

fn origin_of(meta: &str) -> JsonOrigin {
    let meta: serde_json::Value = serde_json::from_str(meta).unwrap_or_default();
    let first = |paths: &[&str]| paths.iter().find_map(|path| meta.pointer(path)?.as_str());
    let parser = first(&["/plugin/data_parser", "/plugins/data_parser", "/plugin/type"]);
    JsonOrigin {
        parser: parser.and_then(|name| name.split_once("v0.0.")?.1.get(..2)?.parse().ok()),
        release: first(&["/slurm/release", "/Slurm/release"]).and_then(release::parse),
    }
}

fn refuse_errors(document: &InputDocument, list: &str) -> Result<()> {
    let errors: Vec<serde_json::Value> = serde_json::from_str(list).unwrap_or_default();
    let Some(error) = errors.first() else { return Ok(()) };
    let said: Vec<_> = ["description", "error"].iter().filter_map(|key| error[key].as_str()).collect();
    let cause = format!("Slurm answered with an error: {}", said.join(": "));
    Err(document.point_at(&list[..1], Problem::error(cause).hint("take the snapshot again")))
}

/// Points at a syntax error, whose position counts from the start of `text`.
fn syntax_error(document: &InputDocument, text: &str, error: &serde_json::Error) -> Problem {
    let line = text.lines().take(error.line().max(1)).last().unwrap_or(text);
    let at = line.get(error.column().saturating_sub(1)..).unwrap_or(line);
    let (cause, hint) = match error.is_eof() {
        true => ("the JSON is cut off".into(), "take the snapshot again"),
        false => (format!("not Slurm's JSON: {}", cause_of(error)), "save the command's output unchanged"),
    };
    document.point_at(at, Problem::error(cause).hint(hint))
}

/// Leaves out serde's position, which does not count from the start of the file.
fn cause_of(error: &serde_json::Error) -> String {
    error.to_string().split(" at line ").next().unwrap_or("").to_owned()
}

pub fn fill(record: &mut Record) -> Result<()> {
    let raw = record.raw;
    let mut nested = PerNodeMembers::default();
    let walked = walk(record, &mut nested, &mut String::new(), raw.text);
    walked.and_then(|()| add_details(record, &nested)).map_err(|error| {
        raw.place(Problem::error(format!("this is not a record as Slurm prints it: {}", cause_of(&error))))
    })?;
    json_keys::finish(record);
    Ok(())
}

/// The members that describe each node.
#[derive(Default)]
struct PerNodeMembers<'a> {
    allocation: Option<&'a str>,
    gres: Option<&'a str>,
}

fn walk<'a>(
    record: &mut Record<'a>,
    nested: &mut PerNodeMembers<'a>,
    path: &mut String,
    object: &'a str,
) -> serde_json::Result<()> {
    let (targets, depth) = (json_keys::targets(record.raw.kind), path.len());
    for (key, value) in serde_json::from_str::<JsonMembers<&RawValue>>(object)?.0 {
        path.truncate(depth);
        path.push_str(&key);
        let value = value.get();
        let target = targets.get(path.as_str());
        path.push('/');
        match target {
            _ if value.starts_with('{') && targets.contains_key(path.as_str()) => {
                walk(record, nested, path, value)?
            }
            Some(JsonTarget::Field(key)) => {
                scontrol_text(value)?.into_iter().for_each(|words| record.fields.set(key, words))
            }
            Some(JsonTarget::Allocation) => nested.allocation = Some(value),
            Some(JsonTarget::Gres) => nested.gres = Some(value),
            Some(JsonTarget::Object) | None => {}
        }
    }
    Ok(())
}

/// Returns a value as scontrol would print it, or `None` if it is not set.
fn scontrol_text(value: &str) -> serde_json::Result<Option<Cow<'_, str>>> {
    let words = match value.as_bytes()[0] {
        b'n' => None,
        b'"' if value == "\"Infinity\"" => Some("UNLIMITED".into()),
        b'"' => Some(serde_json::from_str::<JsonText>(value)?.0),
        b'{' => serde_json::from_str::<JsonNumber>(value)?.scontrol_text(),
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(value)?;
            let flat = items.into_iter().map(RawValue::get).filter(|item| !item.starts_with('['));
            let items = flat
                .filter_map(|item| scontrol_text(item).transpose())
                .collect::<serde_json::Result<Vec<_>>>()?;
            Some(items.join(",").into())
        }
        _ => Some(value.into()),
    };
    Ok(words.filter(|words| !words.is_empty()))
}

/// A number that may be unset or infinite, or an amount of one TRES.
#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonNumber<'a> {
    set: bool,
    infinite: bool,
    #[serde(borrow)]
    number: Option<&'a RawValue>,
    #[serde(rename = "type")]
    class: Option<String>,
    name: Option<String>,
    count: i128,
}

impl<'a> JsonNumber<'a> {
    fn scontrol_text(self) -> Option<Cow<'a, str>> {
        match (self.class, self.name.filter(|name| !name.is_empty())) {
            (Some(_), _) if self.count < 0 || self.count > i64::MAX.into() => None,
            (Some(class), Some(name)) => Some(format!("{class}/{name}={}", self.count).into()),
            (Some(class), None) => Some(format!("{class}={}", self.count).into()),
            (None, _) if self.infinite => Some("UNLIMITED".into()),
            (None, _) => self.number.filter(|_| self.set).map(|number| number.get().into()),
        }
    }
}

/// One node of a job's allocation, in the old or the new shape, or of a reservation of cores.
#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonNodeShare<'a> {
    #[serde(borrow, alias = "nodename", alias = "node")]
    name: Cow<'a, str>,
    core: Cow<'a, str>,
    memory_allocated: u64,
    memory: JsonAmount,
    cpus: JsonAmount,
    sockets: Option<&'a RawValue>,
}

/// The `memory` or `cpus` of an allocated node.
#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonAmount {
    allocated: u64,
    count: u32,
}

/// One socket of an allocated node.
#[derive(Deserialize)]
struct JsonSocket<Cores> {
    index: Option<usize>,
    cores: Cores,
}

/// One core of an allocated node, from v0.0.41 on.
#[derive(Deserialize)]
struct JsonCore<'a> {
    #[serde(borrow)]
    status: &'a RawValue,
}

fn add_details<'a>(record: &mut Record<'a>, nested: &PerNodeMembers<'a>) -> serde_json::Result<()> {
    let nodes: Option<Vec<JsonNodeShare>> = serde_json::from_str(nested.allocation.unwrap_or("null"))?;
    // A node on which the job has no GRES may be null.
    let gres: Option<Vec<Option<JsonText>>> = serde_json::from_str(nested.gres.unwrap_or("null"))?;
    let mut gres = gres.into_iter().flatten();
    for held in nodes.into_iter().flatten() {
        let sockets = held.sockets.map_or(Ok(Vec::new()), |sockets| allocated_cores(sockets.get()))?;
        let on_socket =
            |at| sockets.iter().find(|(socket, _)| *socket == at).map_or(0, |(_, cores)| *cores as u16);
        record.details.push(NodeDetail {
            cores: sockets.iter().map(|(_, cores)| *cores as u32).sum(),
            cores_by_socket: std::array::from_fn(on_socket),
            cpus: held.cpus.count,
            memory_mb: held.memory_allocated.max(held.memory.allocated),
            gres: gres.next().flatten().map_or("".into(), |text| text.0),
            nodes: held.name,
            ids: held.core,
        });
    }
    Ok(())
}

/// Each socket with its number of allocated cores.
/// Until v0.0.40 only allocated cores are listed, in objects; since then all are, in arrays.
fn allocated_cores(sockets: &str) -> serde_json::Result<Vec<(usize, usize)>> {
    Ok(if sockets.starts_with('{') {
        let sockets: BTreeMap<&str, JsonSocket<JsonMembers<IgnoredAny>>> = serde_json::from_str(sockets)?;
        sockets.iter().map(|(at, socket)| (at.parse().unwrap_or(0), socket.cores.0.len())).collect()
    } else {
        let sockets: Vec<JsonSocket<Vec<JsonCore>>> = serde_json::from_str(sockets)?;
        let is_held = |core: &&JsonCore| {
            ["\"ALLOCATED\"", "IN_USE"].iter().any(|word| core.status.get().contains(word))
        };
        let each = sockets.iter().enumerate();
        each.map(|(at, socket)| (socket.index.unwrap_or(at), socket.cores.iter().filter(is_held).count()))
            .collect()
    })
}

/// A string that is borrowed unless it has an escape.
#[derive(Deserialize)]
struct JsonText<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's members in order.
struct JsonMembers<'a, Value>(Vec<(Cow<'a, str>, Value)>);

impl<'a, Value: Deserialize<'a>> Deserialize<'a> for JsonMembers<'a, Value> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a, Value: Deserialize<'a>> Visitor<'a> for JsonMembers<'a, Value> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<Map: MapAccess<'a>>(mut self, mut map: Map) -> std::result::Result<Self, Map::Error> {
        while let Some((JsonText(key), value)) = map.next_entry()? {
            self.0.push((key, value));
        }
        Ok(self)
    }
}
