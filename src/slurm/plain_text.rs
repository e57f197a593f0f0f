//! A file that a person wrote, as text.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// Without a byte order mark, and with `\n` for every kind of line end. A file of more than
/// `max_bytes` is `FileTooLarge`.
pub fn read(path: &Path, max_bytes: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(ErrorKind::FileTooLarge.into());
    }
    Ok(crate::input::decode(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}
