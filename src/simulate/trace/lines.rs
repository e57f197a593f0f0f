//! The lines of a trace, streamed, since a dump with steps can be larger than memory.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use flate2::read::MultiGzDecoder;

use crate::problem::{Problem, Result};

const MAX_LINE: u64 = 1 << 20;
/// Real traces shrink some 20 times under gzip, and a file made to fill memory 1,000 times.
const MAX_EXPANSION: u64 = 500;
/// Up to this size, any expansion will do.
const HARMLESS_SIZE: u64 = 4 << 20;

pub struct Line<'a> {
    pub number: usize,
    /// Without its line end or a byte order mark.
    pub text: Cow<'a, str>,
}

pub struct Lines<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    bytes_in: Rc<Cell<u64>>,
    bytes_out: u64,
    line: Vec<u8>,
    number: usize,
    repeat: bool,
}

struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.set(self.1.get() + count as u64))
    }
}

fn unreadable(error: io::Error) -> Problem {
    Problem::error(format!("cannot read it: {error}"))
}

impl<'a> Lines<'a> {
    pub fn new(mut input: impl Read + 'a) -> Result<Self> {
        let mut magic = Vec::new();
        input.by_ref().take(2).read_to_end(&mut magic).map_err(unreadable)?;
        let gzipped = magic == [0x1f, 0x8b];
        let bytes_in = Rc::new(Cell::new(0));
        let whole = Counted(io::Cursor::new(magic).chain(input), bytes_in.clone());
        let plain: Box<dyn Read> =
            if gzipped { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };
        let input = BufReader::with_capacity(1 << 16, plain);
        Ok(Self { input, bytes_in, bytes_out: 0, line: Vec::new(), number: 0, repeat: false })
    }

    /// The next line that is not blank.
    pub fn next(&mut self) -> Result<Option<Line<'_>>> {
        if !std::mem::take(&mut self.repeat) {
            loop {
                if !self.advance().map_err(|problem| problem.at_line(self.number))? {
                    return Ok(None);
                }
                if !self.content().is_empty() {
                    break;
                }
            }
        }
        // Checking first is several times as fast on valid text.
        let bytes = self.content();
        let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
        Ok(Some(Line { number: self.number, text }))
    }

    /// Has `next` give the same line again.
    pub fn put_back(&mut self) {
        self.repeat = true;
    }

    fn content(&self) -> &[u8] {
        self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii()
    }

    fn advance(&mut self) -> Result<bool> {
        self.line.clear();
        self.number += 1;
        let length =
            (&mut self.input).take(MAX_LINE + 1).read_until(b'\n', &mut self.line).map_err(unreadable)?;
        self.bytes_out += length as u64;
        if length as u64 > MAX_LINE {
            return Err(
                Problem::error("this line is longer than 1 MiB").hint("check that the file is a trace")
            );
        }
        if self.bytes_out > HARMLESS_SIZE.max(self.bytes_in.get() * MAX_EXPANSION) {
            let cause = format!("this file unpacks to more than {MAX_EXPANSION} times its size");
            return Err(Problem::error(cause).hint("if it really is a trace, unpack it first"));
        }
        Ok(length > 0)
    }
}
