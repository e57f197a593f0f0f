//! Recognises the heading of a table: sacctmgr's, which is read, and others, which are only named.

use crate::slurm::snapshot::raw::RecordKind;
use crate::slurm::units::{is_among, is_listed};

/// The cells of a row of `sacctmgr -P`, without the quotes that a spreadsheet may have added.
pub fn cells(row: &str) -> impl Iterator<Item = &str> + Clone {
    row.split('|').map(|cell| cell.trim_ascii().trim_matches(QUOTES))
}

const QUOTES: [char; 2] = ['"', '\''];

pub fn table_kind(line: &str) -> Option<RecordKind> {
    line.contains('|').then(|| kind_of(cells(line))).flatten()
}

fn kind_of<'a>(columns: impl Iterator<Item = &'a str> + Clone) -> Option<RecordKind> {
    let has = |names: &[&str]| columns.clone().any(|column| is_among(column, names));
    let qos_columns = ["Priority", "GraceTime", "Preempt", "PreemptMode", "Flags", "GrpTRES", "MaxWall"];
    match () {
        () if has(&["JobID", "JobIDRaw", "JobName", "RawShares"]) => None,
        () if has(&["Account"]) && has(&["User"]) => Some(RecordKind::Association),
        () => (has(&["Name"]) && has(&qos_columns)).then_some(RecordKind::Qos),
    }
}

/// The separator of a heading of sacctmgr's that has another than `|`. Values hold commas, so such a table
/// cannot be split safely.
pub fn other_separator(line: &str) -> Option<char> {
    let is_in_name = |next: char| next.is_alphanumeric() || next == ' ' || QUOTES.contains(&next);
    let separator = line.chars().find(|&next| !is_in_name(next)).filter(|next| !"|=".contains(*next))?;
    kind_of(line.split(separator).map(|cell| cell.trim_ascii().trim_matches(QUOTES))).map(|_| separator)
}

pub fn is_padded_table(line: &str) -> bool {
    let starts = |columns: [&str; 3]| line.split_ascii_whitespace().take(3).eq(columns);
    starts(["Name", "Priority", "GraceTime"]) || starts(["Cluster", "Account", "User"])
}

/// Whether this is a heading of squeue, sinfo, sprio, sacct or sshare.
pub fn is_summary_table(line: &str) -> bool {
    const COLUMNS: &str = "JobID JobIDRaw JobName Partition Name User ST State Time Nodes NodeList \
        NodeList(Reason) Avail TimeLimit Time_Limit Hostnames CPUs Memory GRES Priority QOS Account RawShares";
    let words = line.split([' ', '\t', '|', ',', ';', '"']).filter(|word| !word.is_empty());
    let known = words.clone().filter(|word| is_listed(word, COLUMNS)).count();
    !line.contains('=') && known >= 2 && (known >= 5 || 3 * known >= words.count())
}
