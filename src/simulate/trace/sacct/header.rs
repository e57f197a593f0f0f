//! Recognises the columns of a dump, and splits its rows into fields.

use rustc_hash::FxHashSet;

use super::dialect::{DELIMITERS, Dialect, Rewriter};
use crate::problem::{Problem, Result};
use crate::slurm::units;

/// The hint that tells the user how to make a usable dump.
pub const COMMAND: &str = "make a dump with: sacct -aXDP -S START -E END -o JobID,User,Account,QOS,Partition,\
                           Submit,Eligible,Start,Elapsed,Timelimit,State,AllocTRES,NodeList";
/// A row with more extra delimiters than this is unreadable.
const MAX_STRAYS: usize = 64;
const MAX_COLUMNS: usize = 500;

/// A column that the replay can use, under sacct's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum SacctColumn {
    JobId,
    JobIdRaw,
    Cluster,
    Submit,
    Eligible,
    Start,
    End,
    Elapsed,
    ElapsedRaw,
    Timelimit,
    TimelimitRaw,
    State,
    Partition,
    Qos,
    Account,
    User,
    #[strum(serialize = "NNodes", serialize = "AllocNodes")]
    AllocNodes,
    ReqNodes,
    #[strum(serialize = "NCPUS", serialize = "AllocCPUS")]
    AllocCpus,
    ReqCpus,
    AllocTres,
    ReqTres,
    #[strum(serialize = "AllocGRES", serialize = "ReqGRES")]
    AllocGres,
    ReqMem,
    NodeList,
    #[strum(disabled)]
    FreeText,
    #[strum(disabled)]
    Other,
}

use SacctColumn::*;

/// Users write these columns, and sacct does not escape a delimiter in them.
const FREE_TEXT: &str = "JobName Constraints Comment AdminComment SystemComment Extra SubmitLine WorkDir";

impl SacctColumn {
    /// Reads the column names as `sacct --format` takes them.
    fn named(name: &str) -> Self {
        let name = name.split('%').next().unwrap_or(name).trim_matches(|c: char| !c.is_ascii_graphic());
        name.parse().unwrap_or_else(|_| if units::is_listed(name, FREE_TEXT) { FreeText } else { Other })
    }

    /// A rough test, enough to tell this column's values from its neighbours'.
    fn could_hold(self, text: &str) -> bool {
        let is_time = || text.starts_with(|c: char| c.is_ascii_digit()) && text.len() >= 10;
        let is_length = || text.contains(':') && units::duration(text).is_ok();
        match self {
            Submit => is_time(),
            Eligible | Start | End => is_time() || matches!(text, "Unknown" | "None"),
            Elapsed => is_length(),
            JobId | JobIdRaw => text.starts_with(|c: char| c.is_ascii_digit()),
            ElapsedRaw | AllocNodes | AllocCpus | ReqCpus => units::count(text).is_ok(),
            AllocTres | ReqTres => text.is_empty() || text.contains('='),
            State => text.starts_with(|c: char| c.is_ascii_alphabetic()),
            _ => true,
        }
    }
}

/// The columns of a dump, and its delimiter.
#[derive(Debug)]
pub struct SacctHeader {
    columns: Vec<SacctColumn>,
    /// Where each known column first stands.
    positions: [Option<usize>; Other as usize],
    pub dialect: Dialect,
}

/// The fields of one row.
pub struct SacctRow<'a> {
    header: &'a SacctHeader,
    fields: Vec<&'a str>,
}

impl<'a> SacctRow<'a> {
    pub fn has(&self, column: SacctColumn) -> bool {
        self.header.has(column)
    }

    /// `None` when the column is missing or the field is empty.
    pub fn get(&self, column: SacctColumn) -> Option<&'a str> {
        let field = self.fields[self.header.positions[column as usize]?].trim();
        (!field.is_empty()).then_some(field)
    }

    /// The same for a column that may hold a whole number.
    pub fn number(&self, column: SacctColumn) -> Option<&'a str> {
        self.get(column).map(without_zero_fraction)
    }

    /// Whether it has a field that sacct leaves empty for a step.
    pub fn names_owner(&self) -> bool {
        match self.has(User) || self.has(Partition) {
            true => self.get(User).or(self.get(Partition)).is_some(),
            false => self.get(Timelimit).or(self.get(TimelimitRaw)).is_some(),
        }
    }

    /// Whether it has some of `columns`, and all of those are empty.
    pub fn leaves_empty(&self, columns: &[SacctColumn]) -> bool {
        columns.iter().any(|&column| self.has(column))
            && columns.iter().all(|&column| self.get(column).is_none())
    }
}

impl SacctHeader {
    /// Returns `None` unless the line is a header, and an error if it lacks a column that a replay needs.
    pub fn recognise(line: &str) -> Option<Result<Self>> {
        if line.starts_with(|c: char| c.is_ascii_digit()) {
            return None;
        }
        let read = |delimiter| {
            let dialect = Dialect::of(line, delimiter);
            let header =
                Self::new(Rewriter::new(Dialect { is_plain: false, ..dialect }).rewrite(line, 0), dialect);
            // A pasted command names the columns with commas too.
            let least = if delimiter == ',' { 3 } else { 2 };
            let is_command = delimiter == ',' && (line.contains(" -") || line.contains("format="));
            (header.positions.iter().flatten().count() >= least && !is_command).then_some(header)
        };
        DELIMITERS.into_iter().filter(|&delimiter| line.contains(delimiter)).find_map(read).map(Self::checked)
    }

    /// From the names as `--format` takes them.
    pub fn named(names: &str, first_row: &str) -> Result<Self> {
        let delimiter = DELIMITERS.into_iter().find(|&each| first_row.matches(each).count() >= 2);
        Self::new(&names.replace(',', "|"), Dialect::of(first_row, delimiter.unwrap_or('|'))).checked()
    }

    fn new(names: &str, dialect: Dialect) -> Self {
        let columns: Vec<SacctColumn> =
            names.split('|').take(MAX_COLUMNS + 1).map(SacctColumn::named).collect();
        let positions =
            std::array::from_fn(|known| columns.iter().position(|&column| column as usize == known));
        Self { columns, positions, dialect }
    }

    fn checked(self) -> Result<Self> {
        if self.columns.len() > MAX_COLUMNS {
            let cause = format!("this dump has more than {MAX_COLUMNS} columns");
            return Err(Problem::error(cause).hint(COMMAND));
        }
        let any = |columns: &[SacctColumn]| columns.iter().any(|&column| self.has(column));
        let needs = [
            (self.has(Submit), "Submit column"),
            (
                any(&[Elapsed, ElapsedRaw]) || self.has(Start) && self.has(End),
                "Elapsed column, nor Start and End",
            ),
            (any(&[AllocCpus, ReqCpus, AllocTres, ReqTres]), "NCPUS or AllocTRES column"),
        ];
        let missing: Vec<&str> = needs.iter().filter(|(met, _)| !met).map(|&(_, name)| name).collect();
        let cause = format!("this dump has no {}", missing.join(", and no "));
        if missing.is_empty() { Ok(self) } else { Err(Problem::error(cause).hint(COMMAND)) }
    }

    pub fn has(&self, column: SacctColumn) -> bool {
        self.positions[column as usize].is_some()
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn is_short(&self, line: &str) -> bool {
        memchr::memchr_iter(b'|', line.as_bytes()).count() + 1 < self.columns.len()
    }

    /// Takes a line from a `Rewriter`. `None` when the fields cannot be matched to the columns.
    pub fn row<'a>(&'a self, line: &'a str) -> Option<SacctRow<'a>> {
        let (mut fields, mut from) = (Vec::with_capacity(self.columns.len() + 1), 0);
        for end in memchr::memchr_iter(b'|', line.as_bytes()).chain([line.len()]) {
            fields.push(&line[from..end]);
            from = end + 1;
        }
        // `sacct -p` ends each row with a delimiter, which a list of columns does not show.
        if fields.len() == self.columns.len() + 1
            && fields.last() == Some(&"")
            && self.columns.last() != Some(&Other)
        {
            fields.pop();
        }
        match fields.len().checked_sub(self.columns.len())? {
            0 => Some(SacctRow { header: self, fields }),
            strays if strays <= MAX_STRAYS => {
                let mut kept = Vec::new();
                let aligned = self.align(&fields, &mut kept, &mut FxHashSet::default());
                aligned.then_some(SacctRow { header: self, fields: kept })
            }
            _ => None,
        }
    }

    /// Assigns extra fields to the columns of free text, so that every other column gets a plausible value.
    fn align<'a>(
        &self,
        rest: &[&'a str],
        kept: &mut Vec<&'a str>,
        tried: &mut FxHashSet<(usize, usize)>,
    ) -> bool {
        let Some(&column) = self.columns.get(kept.len()) else { return rest.is_empty() };
        let strays = rest.len() - (self.columns.len() - kept.len());
        if !column.could_hold(rest[0].trim()) || !tried.insert((kept.len(), strays)) {
            return false;
        }
        kept.push(rest[0]);
        let most = if column == FreeText { strays } else { 0 };
        let aligned = (0..=most).any(|taken| self.align(&rest[1 + taken..], kept, tried));
        if !aligned {
            kept.pop();
        }
        aligned
    }
}

/// `12` for `12.0`, `12.00` and `12,0`. Three zeros could be a thousand.
pub fn without_zero_fraction(text: &str) -> &str {
    let Some(rest) = text.strip_suffix('0') else { return text };
    let whole = rest.strip_suffix('0').unwrap_or(rest).strip_suffix(['.', ',']);
    whole.filter(|whole| is_digits(whole)).unwrap_or(text)
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
