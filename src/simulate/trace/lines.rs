//! Streams the lines of a trace, since a dump with job steps can be larger than memory.

use std::io::{self, BufRead, BufReader, Read};

use crate::input;
use crate::problem::{Problem, Result};

const MAX_LINE: u64 = 1 << 20;
/// Any gzipped trace may unpack to this size.
const GZIP_ALLOWANCE: u64 = 4 << 20;

/// A line that is not blank.
pub struct TraceLine<'a> {
    pub number: usize,
    /// The text without the white space around it.
    pub text: &'a str,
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
        Ok(Some(TraceLine { number: self.number, text: self.line.trim_ascii() }))
    }

    /// Makes `next` return the same line again.
    pub fn put_back(&mut self) {
        self.repeat = true;
    }

    fn read_line(&mut self) -> Result<()> {
        self.line.clear();
        self.number += 1;
        let mut bounded = (&mut self.source).take(MAX_LINE + 1);
        let outcome = bounded.read_line(&mut self.line);
        if bounded.limit() == 0 {
            return Err(
                Problem::error("this line is longer than 1 MiB").hint("check that the file is a trace")
            );
        }
        outcome.map(drop).map_err(unreadable)
    }
}

fn unreadable(error: io::Error) -> Problem {
    Problem::error(format!("cannot read it: {error}"))
}
