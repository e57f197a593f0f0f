//! The sample configurations and man pages that are embedded in the binary.

use std::fs;
use std::path::Path;

use include_dir::{Dir, File, include_dir};

use crate::problem::{Problem, Result};

pub static CONF: Dir = include_dir!("$CARGO_MANIFEST_DIR/conf");
pub static MANUAL: Dir = include_dir!("$CARGO_MANIFEST_DIR/man");

/// Every file below `directory`. Their paths are from the top of the bundle.
pub fn files_in<'a>(directory: &Dir<'a>) -> Vec<&'a File<'a>> {
    directory.files().chain(directory.dirs().flat_map(files_in)).collect()
}

/// Writes a file to `path`, and makes the directories above it.
pub fn write(file: &File, path: &Path) -> Result<()> {
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory).map_err(|error| Problem::io("create", directory, &error))?;
    }
    super::output::save(path, file.contents())
}
