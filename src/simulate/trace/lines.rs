//! Streams the lines of a trace, since a dump with job steps can be larger than memory.

use std::io::{self, BufRead, BufReader, Read};

use crate::input;
use crate::problem::{Problem, Result};

const MAX_LINE: usize = 1 << 20;
/// Any gzipped trace may unpack to this size.
const GZIP_ALLOWANCE: u64 = 4 << 20;

/// A line that is not blank.
pub struct TraceLine<'a> {
    pub number: usize,
    /// The text without the white space around it.
    pub text: &'a str,
    /// The text with it, since a tab may be a delimiter.
    pub untrimmed: &'a str,
}

/// A reader of lines that can step back by one.
pub struct TraceLines<'a> {
    source: BufReader<Box<dyn Read + 'a>>,
    line: String,
    number: usize,
    repeat: bool,
}

impl<'a> TraceLines<'a> {
    pub fn new(source: impl Read + 'a) -> Result<Self> {
        let text = input::decode_stream(input::unpack_stream(source, GZIP_ALLOWANCE).map_err(unreadable)?);
        let source = BufReader::with_capacity(1 << 16, Box::new(text) as Box<dyn Read>);
        Ok(Self { source, line: String::new(), number: 0, repeat: false })
    }

    /// Returns the next line that is not blank.
    pub fn next(&mut self) -> Result<Option<TraceLine<'_>>> {
        while !std::mem::take(&mut self.repeat) {
            self.read_line().map_err(|problem| problem.at_line(self.number))?;
            if self.line.is_empty() {
                return Ok(None);
            } else if !self.line.trim_ascii().is_empty() {
                break;
            }
        }
        Ok(Some(TraceLine { number: self.number, text: self.line.trim_ascii(), untrimmed: &self.line }))
    }

    /// Makes `next` return the same line again.
    pub fn put_back(&mut self) {
        self.repeat = !self.line.is_empty();
    }

    /// A line ends with LF, CR or both, which it keeps.
    fn read_line(&mut self) -> Result<()> {
        let mut line = std::mem::take(&mut self.line).into_bytes();
        line.clear();
        self.number += 1;
        while !matches!(line.last(), Some(b'\n' | b'\r')) {
            let buffer = self.source.fill_buf().map_err(unreadable)?;
            let length = memchr::memchr2(b'\n', b'\r', buffer).map_or(buffer.len(), |end| end + 1);
            line.extend_from_slice(&buffer[..length]);
            self.source.consume(length);
            if line.len() > MAX_LINE {
                let problem = Problem::error("this line is longer than 1 MiB");
                return Err(problem.hint("check that the file is a trace"));
            } else if length == 0 {
                break;
            }
        }
        if line.ends_with(b"\r") && self.source.fill_buf().map_err(unreadable)?.starts_with(b"\n") {
            self.source.consume(1);
        }
        self.line = String::from_utf8(line).map_err(|error| unreadable(io::Error::other(error)))?;
        Ok(())
    }
}

fn unreadable(error: io::Error) -> Problem {
    Problem::error(format!("cannot read it: {error}"))
}
