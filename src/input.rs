//! Reads input from outside: the size limit, gzip, and the step from bytes to text.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// The most that is read into memory from one command or file.
pub const MAX_BYTES: u64 = 4 << 30;
/// Slurm's most repetitive output shrinks 150 times under gzip, and a gzip bomb 1,000 times.
const MAX_EXPANSION: u64 = 500;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Decodes `bytes` without copying valid UTF-8. Slurm passes on whatever bytes a user gave it, so
/// invalid ones become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// Does the same as [`decode`] for a stream, which then yields UTF-8.
pub fn decode_stream(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(UTF_8)).bom_override(true).build(source)
}

/// Reads to the end, or fails with `FileTooLarge` past `limit` bytes. `expected` sizes the buffer.
pub fn read_bounded(source: impl Read, expected: u64, limit: u64) -> io::Result<Vec<u8>> {
    let too_large =
        || io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {} MiB", limit >> 20));
    if expected > limit {
        return Err(too_large());
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(expected as usize + 1)?;
    source.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// Reads a hand-written file of at most `limit` bytes, with `\n` for every kind of line end.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let bytes = read_bounded(File::open(path)?, 0, limit)?;
    Ok(decode(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

/// Unpacks `source` if it is gzipped. The first `allowance` bytes may come from any amount of
/// input; after that, reading fails if the output grows out of proportion.
pub fn unpack_stream<'a>(mut source: impl Read + 'a, allowance: u64) -> io::Result<Box<dyn Read + 'a>> {
    let mut start = Vec::new();
    source.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
    let is_gzip = start == GZIP_MAGIC;
    let whole = io::Cursor::new(start).chain(source);
    Ok(match is_gzip {
        true => {
            Box::new(Gunzip { decoder: MultiGzDecoder::new(whole.take(u64::MAX)), allowance, unpacked: 0 })
        }
        false => Box::new(whole),
    })
}

/// Does the same as [`unpack_stream`] for bytes in memory, which are not copied unless gzipped.
pub fn unpack(bytes: Vec<u8>, allowance: u64) -> io::Result<Vec<u8>> {
    let Some(&trailer) = bytes.strip_prefix(&GZIP_MAGIC).and_then(<[u8]>::last_chunk) else {
        return Ok(bytes);
    };
    // A gzip file ends with its unpacked size, which may be false.
    let stated = u64::from(u32::from_le_bytes(trailer));
    let expected = if stated <= max_unpacked(bytes.len() as u64, allowance) { stated } else { 0 };
    read_bounded(unpack_stream(&bytes[..], allowance)?, expected, MAX_BYTES)
}

fn max_unpacked(packed: u64, allowance: u64) -> u64 {
    allowance.max(packed * MAX_EXPANSION)
}

/// A gzip decoder that refuses a gzip bomb.
struct Gunzip<R> {
    /// The `Take` sets no limit. It only counts the packed bytes, down from `u64::MAX`.
    decoder: MultiGzDecoder<io::Take<R>>,
    allowance: u64,
    unpacked: u64,
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        self.unpacked += count as u64;
        if self.unpacked > max_unpacked(u64::MAX - self.decoder.get_ref().limit(), self.allowance) {
            let cause = format!("it unpacks to more than {MAX_EXPANSION} times its size; unpack it first");
            return Err(io::Error::other(cause));
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_input_is_refused() {
        assert!(read_bounded(io::repeat(b'x'), 0, 1 << 20).unwrap_err().to_string().contains("1 MiB"));
    }

    #[test]
    fn a_stream_decodes_as_a_buffer_does() {
        for bytes in [&b"a\xffb"[..], b"\xef\xbb\xbfa\xffb", b"\xff\xfea\0\xfd\xffb\0"] {
            assert_eq!(decode(bytes), "a\u{fffd}b");
            assert_eq!(io::read_to_string(decode_stream(bytes)).unwrap(), "a\u{fffd}b");
        }
    }
}
