//! Splits conf text into lines of `Key=value` pairs, each of which remembers its file and line.

use std::ops::Range;
use std::sync::Arc;

use nom::Offset;

use super::limits::{MAX_LINE, MAX_PAIRS};
use crate::problem::{Level, Place, Problem, Result};
use crate::slurm::key_value::{conf_pair, is_in_key};
use crate::slurm::units::{Parsed, quoted};

/// A line with its comments removed, its continuations joined and its escapes resolved.
#[derive(Debug, Default)]
pub struct LogicalLine {
    pub text: String,
    file: Arc<str>,
    /// The number of its first physical line.
    first: usize,
    /// Where each physical line starts in `text`. Empty for text that is from no file.
    starts: Vec<usize>,
}

/// Iterates over the logical lines of a file that are not blank.
pub fn lines(file: Arc<str>, text: &str) -> impl Iterator<Item = Result<Arc<LogicalLine>>> {
    let mut physical = text.lines().zip(1..);
    let logical = std::iter::from_fn(move || {
        let (mut text, first) = physical.next()?;
        let mut line = LogicalLine { file: file.clone(), first, ..LogicalLine::default() };
        while text.len() + line.text.len() + line.starts.len() <= MAX_LINE {
            match line.append(text).then(|| physical.next()).flatten() {
                Some((next, _)) => text = next,
                None => return Some(Ok(line)),
            }
        }
        let cause = format!("the line is longer than {MAX_LINE} bytes");
        Some(Err(Problem::error(cause).in_file(&file).at_line(first)))
    });
    logical
        .filter(|line| !line.as_ref().is_ok_and(|line| line.text.trim().is_empty()))
        .map(|line| line.map(Arc::new))
}

impl LogicalLine {
    /// Adds a physical line, and says whether the next one continues it.
    fn append(&mut self, physical: &str) -> bool {
        self.starts.push(self.text.len());
        let mut rest = physical.chars();
        loop {
            match rest.next() {
                None | Some('#') => return false,
                Some('\\') => {
                    let after = rest.as_str();
                    if !after.starts_with('#')
                        && matches!(after.trim_start().chars().next(), None | Some('#'))
                    {
                        return true;
                    }
                    self.text.extend(rest.next());
                }
                Some(plain) => self.text.push(plain),
            }
        }
    }

    /// Returns the position of `slice` within `text`.
    fn span(&self, slice: &str) -> Range<usize> {
        let start = self.text.as_str().offset(slice);
        start..start + slice.len()
    }

    fn place(&self, slice: &str) -> Place {
        let (file, span) = (self.file.to_string(), self.span(slice));
        let Some(index) = self.starts.partition_point(|&start| start <= span.start).checked_sub(1) else {
            return Place { file, ..Place::default() };
        };
        let (start, end) =
            (self.starts[index], self.starts.get(index + 1).map_or(self.text.len(), |&end| end));
        // A longer line is not shown, so that a thousand diagnostics do not each copy it.
        let excerpt = (end - start <= 4096)
            .then(|| (self.text[start..end].to_owned(), span.start - start..span.end.min(end) - start));
        Place { file, line: Some(self.first + index), excerpt }
    }

    /// Builds a problem that points at `slice` of `text`.
    pub fn problem(&self, level: Level, slice: &str, cause: impl Into<String>) -> Problem {
        let place = (!self.file.is_empty()).then(|| Box::new(self.place(slice)));
        Problem { place, ..Problem::new(level, cause) }
    }

    /// Returns the path if this is an `Include` line.
    pub fn include(&self) -> Result<Option<&str>> {
        let mut words = self.text.split_ascii_whitespace();
        let Some(word) = words.next().filter(|word| word.eq_ignore_ascii_case("include")) else {
            return Ok(None);
        };
        let refuse = |slice, cause: &str| Err(self.problem(Level::Error, slice, cause));
        match (words.next(), words.next()) {
            (Some(path), _) if path.starts_with('=') => Ok(None),
            _ if self.span(word).start > 0 => {
                refuse(word, "Include must stand at the very start of its line")
            }
            (None, _) => refuse(word, "Include names no file"),
            (Some(_), Some(more)) => refuse(more, "Include takes one path, without blanks or quotes"),
            (Some(path), None) => Ok(Some(path)),
        }
    }

    /// Splits the line into its pairs. There is at least one.
    pub fn pairs(self: &Arc<Self>) -> Result<Vec<Pair>> {
        let mut pairs = Vec::new();
        let mut rest = self.text.trim();
        while !rest.is_empty() {
            let (after, (key, value)) = conf_pair(rest).map_err(|_| self.not_a_pair(rest))?;
            if pairs.len() == MAX_PAIRS {
                let cause = format!("the line has more than {MAX_PAIRS} keys");
                return Err(self.problem(Level::Error, key, cause));
            }
            pairs.push(Pair { line: self.clone(), key: self.span(key), value: self.span(value) });
            rest = after.trim_start();
        }
        Ok(pairs)
    }

    fn not_a_pair(&self, rest: &str) -> Problem {
        let word = rest.split_whitespace().next().unwrap_or(rest);
        let error = |cause| self.problem(Level::Error, word, cause);
        match rest.strip_suffix('=').map(str::trim_end).filter(|key| key.chars().all(is_in_key)) {
            Some(key) => error(format!("{} has no value", quoted(key))).hint("give one, or remove the key"),
            None => error(format!("{} is not of the form Key=value", quoted(word)))
                .hint("a value with blanks needs double quotes, and a comment starts with #"),
        }
    }
}

/// One `Key=value`, with the line that it came from.
#[derive(Clone, Debug)]
pub struct Pair {
    line: Arc<LogicalLine>,
    key: Range<usize>,
    value: Range<usize>,
}

impl Pair {
    /// Makes a pair that comes from no file. `origin` names the command or the flag, or is empty.
    pub fn given(origin: &str, key: &str, value: &str) -> Self {
        let line =
            LogicalLine { text: format!("{key}={value}"), file: origin.into(), ..LogicalLine::default() };
        Self { key: 0..key.len(), value: key.len() + 1..line.text.len(), line: Arc::new(line) }
    }

    pub fn key(&self) -> &str {
        &self.line.text[self.key.clone()]
    }

    pub fn value(&self) -> &str {
        &self.line.text[self.value.clone()]
    }

    pub fn is(&self, key: &str) -> bool {
        self.key().eq_ignore_ascii_case(key)
    }

    /// The items of a comma list, each a slice of the value.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.value().split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    /// Returns the file and line of the value.
    pub fn place(&self) -> Place {
        self.line.place(self.value())
    }

    /// Builds a problem that points at `slice` of the key or the value.
    pub fn problem(&self, level: Level, slice: &str, cause: impl Into<String>) -> Problem {
        self.line.problem(level, slice, cause)
    }

    /// Builds a warning that points at `slice` of the key or the value.
    pub fn warning(&self, slice: &str, cause: impl Into<String>) -> Problem {
        self.problem(Level::Warning, slice, cause)
    }

    /// An error about the value.
    pub fn error(&self, cause: impl std::fmt::Display) -> Problem {
        self.problem(Level::Error, self.value(), format!("{}: {cause}", self.key()))
    }

    pub fn read<T>(&self, parse: impl FnOnce(&str) -> Parsed<T>) -> Result<T> {
        parse(self.value()).map_err(|cause| self.error(cause))
    }
}
