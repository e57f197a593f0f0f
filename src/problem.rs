//! Errors and warnings about input, each with its place, its cause and a hint on how to fix it.

use std::fmt;
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub level: Level,
    pub cause: String,
    pub hint: Option<String>,
    pub place: Option<Box<Place>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// A path, or the command whose output was read.
    pub file: String,
    /// The physical line, from 1.
    pub line: Option<usize>,
    /// That line's text, and the bytes in it to point at.
    pub excerpt: Option<(String, std::ops::Range<usize>)>,
}

pub type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub fn new(level: Level, cause: impl Into<String>) -> Self {
        Self { level, cause: cause.into(), hint: None, place: None }
    }

    pub fn error(cause: impl Into<String>) -> Self {
        Self::new(Level::Error, cause)
    }

    pub fn warning(cause: impl Into<String>) -> Self {
        Self::new(Level::Warning, cause)
    }

    /// A failed file operation; `doing` is a verb such as "read".
    pub fn io(doing: &str, path: &Path, error: &std::io::Error) -> Self {
        Self::error(format!("cannot {doing} it: {error}")).in_file(path.display())
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.place.get_or_insert_default().file = file.to_string();
        self
    }

    pub fn at_line(mut self, line: usize) -> Self {
        self.place.get_or_insert_default().line = Some(line);
        self
    }

    pub fn showing(mut self, text: impl Into<String>, span: std::ops::Range<usize>) -> Self {
        self.place.get_or_insert_default().excerpt = Some((text.into(), span));
        self
    }
}

/// One line: `FILE:LINE: cause; hint`.
impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            match place.line {
                Some(line) => write!(out, "{}:{line}: ", place.file)?,
                None => write!(out, "{}: ", place.file)?,
            }
        }
        out.write_str(&self.cause)?;
        self.hint.iter().try_for_each(|hint| write!(out, "; {hint}"))
    }
}

impl std::error::Error for Problem {}
