//! Reads a reservation record.

use super::clock::SnapshotClock;
use super::node::NodeTable;
use super::notes::SnapshotNotes;
use super::raw::Format;
use super::record::{NodeDetail, Record};
use super::values::{count_ids, number, tres_item};
use crate::model::{Access, NEVER, NodeId, NodeSet, Recurrence, Reservation, ReservationFlags};
use crate::problem::Result;
use crate::slurm::{key_value, units};

/// How far ahead a recurring reservation follows daylight saving.
const DAYS_AHEAD: i64 = 400;
const FLAGS: &str = "ALL_NODES ANY_NODES DAILY FIRST_CORES FLEX FORCE_START GRES_REQ HOURLY IGNORE_JOBS \
    LICENSE_ONLY MAGNETIC MAINT MAINTENANCE NO_HOLD_JOBS_AFTER_END OVERLAP PART_NODES PURGE_COMP REPLACE \
    REPLACE_DOWN SCHED_FAILED SPEC_NODES STATIC STATIC_ALLOC TIME_FLOAT USER_DELETE WEEKDAY WEEKEND WEEKLY";

pub fn read_reservation(
    record: &Record,
    node_table: &NodeTable,
    clock: &SnapshotClock,
    notes: &mut SnapshotNotes,
) -> Result<Reservation> {
    let name = record.string("ReservationName");
    let length = record.parse("Duration", units::duration)?;
    let (start, end) = clock.span(record, length.flatten())?;
    let start = start.or(clock.now.filter(|_| record.is_scenario()));
    let start = start.ok_or_else(|| record.error("StartTime", "a reservation needs one"))?;
    let by_length = length.map(|length| length.map_or(NEVER, |length| start + length));
    let endless = || record.error("EndTime", "a reservation needs a Duration, or an end after its start");
    let end = end.filter(|&end| end >= start).or(by_length).ok_or_else(endless)?;
    if !record.is_scenario() && record.value("Nodes").is_none() && record.raw.format != Format::Json {
        return Err(record.error("Nodes", "it is missing, so the record is cut off"));
    }
    let nodes = node_table.resolve_field(record, "Nodes", notes)?;
    let flag = |words: &[&str]| record.lists("Flags", words);
    let utc_offset = clock.zone.utc_offset(start);
    let recurrences = [
        ("HOURLY", Recurrence::Every(3600)),
        ("DAILY", Recurrence::Every(86_400)),
        ("WEEKLY", Recurrence::Every(7 * 86_400)),
        ("WEEKDAY", Recurrence::Weekdays { utc_offset }),
        ("WEEKEND", Recurrence::Weekends { utc_offset }),
    ];
    let recurrence = recurrences.into_iter().find(|(word, _)| flag(&[word])).map(|(_, how)| how);
    let is_by_day = recurrence.is_some() && !flag(&["HOURLY"]);
    for word in record.list("Flags").filter(|word| !units::is_listed(key_value::split_option(word).0, FLAGS))
    {
        notes.note_for("Some reservation flags are not known, and are ignored", word);
    }
    if record.text("MaxStartDelay").is_some_and(|delay| delay != "0") {
        notes.note_for("No job is planned to run into the MaxStartDelay of these reservations", &name);
    }
    let others = ["Groups", "QOS", "AllowedPartitions"].into_iter().filter(|key| record.has(key));
    let mut unmodelled: Vec<String> = others.map(str::to_owned).collect();
    // It is not known which jobs those keys admit, so only a job that names the reservation uses it.
    let magnetic = flag(&["MAGNETIC"]) && unmodelled.is_empty();
    let cores = read_cores(record, &nodes, node_table, notes)?;
    if !cores.is_empty() && record.text("TRES").is_some_and(|list| list.contains("gres/")) {
        unmodelled.push("GRES".into());
    }
    Ok(Reservation {
        name,
        start,
        end,
        recurrence,
        clock_changes: if is_by_day { clock.zone.changes(start, DAYS_AHEAD) } else { Vec::new() },
        nodes,
        cores,
        licenses: record.parse("Licenses", units::license_list)?.unwrap_or_default(),
        users: read_access(record, "Users"),
        accounts: read_access(record, "Accounts"),
        flags: ReservationFlags {
            maintenance: flag(&["MAINT", "MAINTENANCE"]),
            overlap: flag(&["OVERLAP"]),
            flex: flag(&["FLEX"]),
            any_nodes: flag(&["ANY_NODES", "LICENSE_ONLY"]),
            magnetic,
            floating: flag(&["TIME_FLOAT"]),
        },
        unmodelled,
    })
}

fn read_access(record: &Record, key: &str) -> Access {
    let names = record.list(key).map(|name| name.trim_start_matches(['-', '+']).to_owned()).collect();
    match record.text(key) {
        None => Access::All,
        Some(list) if list.starts_with('-') => Access::AllBut(names),
        Some(_) => Access::Only(names),
    }
}

/// Returns the number of reserved cores on each node. The list is empty if whole nodes are reserved.
fn read_cores(
    record: &Record,
    nodes: &NodeSet,
    node_table: &NodeTable,
    notes: &mut SnapshotNotes,
) -> Result<Vec<(NodeId, u32)>> {
    if !record.details.is_empty() {
        let listed = |detail: &NodeDetail| Some((node_table.id(&detail.nodes)?, count_ids(&detail.ids)?));
        return Ok(record.details.iter().filter_map(listed).collect());
    }
    let described = || nodes.iter().map(|id| &node_table.nodes[id as usize]);
    let all_cores: u64 = described().map(|node| u64::from(node.capacity.cpus / node.cpus_per_core)).sum();
    let all_cpus: u64 = described().map(|node| u64::from(node.capacity.cpus)).sum();
    let cpus = record.text("TRES").and_then(|list| number::<u64>(tres_item(list, "cpu")?).ok()?);
    let is_partial = |&total: &u32| u64::from(total) < all_cores && cpus.is_none_or(|cpus| cpus < all_cpus);
    let Some(total) = record.positive("CoreCnt")?.filter(is_partial) else { return Ok(Vec::new()) };
    if !record.is_scenario() && nodes.len() > 1 {
        let sentence = "Some reservations do not show their cores on each node, so these are spread evenly";
        notes.note_for(sentence, record.string("ReservationName"));
    }
    Ok(nodes.iter().map(|id| (id, total.div_ceil(nodes.len() as u32))).collect())
}
