//! Turns a line with other delimiters or with quotes, as a spreadsheet saves it, into sacct's own form.

use std::io::{Cursor, SeekFrom};

use csv::{Position, Reader, ReaderBuilder, StringRecord};

pub const DELIMITERS: [char; 4] = ['|', ';', '\t', ','];

/// How a dump separates its fields.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: char,
    /// Whether it is just as `sacct -P` prints it, where a quote is a user's text.
    pub is_plain: bool,
    /// A spreadsheet that split the lines at another mark than `|` has padded them with this one.
    pub padding: Option<char>,
}

impl Dialect {
    pub fn of(first_line: &str, delimiter: char) -> Self {
        let last = first_line.trim_end_matches(['\r', '\n']).chars().last();
        Self {
            delimiter,
            is_plain: delimiter == '|' && !first_line.contains("\"|"),
            padding: last.filter(|last| delimiter == '|' && DELIMITERS[1..].contains(last)),
        }
    }
}

/// Rewrites the lines of one dump.
pub struct Rewriter {
    dialect: Dialect,
    /// It is given one line at a time, so that a stray quote cannot swallow the rows that follow.
    reader: Reader<Cursor<Vec<u8>>>,
    record: StringRecord,
    line: String,
}

impl Rewriter {
    pub fn new(dialect: Dialect) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(dialect.delimiter as u8).has_headers(false).flexible(true);
        let reader = builder.from_reader(Cursor::default());
        Self { dialect, reader, record: StringRecord::new(), line: String::new() }
    }

    /// The line with `|` between its fields, and no quotes. A whole row has `columns` fields.
    pub fn rewrite<'a>(&'a mut self, line: &'a str, columns: usize) -> &'a str {
        let Dialect { delimiter, is_plain, padding } = self.dialect;
        let line = line.trim_matches(|next: char| next.is_ascii_whitespace() && next != delimiter);
        let line = padding.map_or(line, |padding| line.trim_end_matches(padding));
        let is_quoted = line.contains('"') && self.unquote(line) && {
            let is_one_cell = delimiter == '|' && self.record.len() == 1 && line.ends_with('"');
            if is_one_cell {
                return &self.record[0];
            }
            self.record.len() == columns || (!is_plain && line.split(delimiter).count() != columns)
        };
        match is_quoted {
            true => join(self.record.iter(), &mut self.line),
            false if delimiter == '|' => line,
            false => join(line.split(delimiter), &mut self.line),
        }
    }

    fn unquote(&mut self, line: &str) -> bool {
        line.as_bytes().clone_into(self.reader.get_mut().get_mut());
        self.reader.seek_raw(SeekFrom::Start(0), Position::new()).is_ok()
            && self.reader.read_record(&mut self.record).unwrap_or(false)
    }
}

/// Only users' text can hold a `|`, and the replay reads none of it.
fn join<'a, 'f>(fields: impl Iterator<Item = &'f str>, line: &'a mut String) -> &'a str {
    line.clear();
    for field in fields {
        line.extend(field.split('|'));
        line.push('|');
    }
    line.pop();
    line
}
