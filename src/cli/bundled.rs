//! Files of the checkout that travel inside the binary.

use std::fs;
use std::path::Path;

use include_dir::{Dir, File, include_dir};

use crate::problem::{Problem, Result};

pub static CONF: Dir = include_dir!("$CARGO_MANIFEST_DIR/conf");
pub static MANUAL: Dir = include_dir!("$CARGO_MANIFEST_DIR/man");

/// Every file below `folder`. Their paths are from the top of the bundle.
pub fn files_in<'a>(folder: &Dir<'a>) -> Vec<&'a File<'a>> {
    folder.files().chain(folder.dirs().flat_map(files_in)).collect()
}

/// Writes a file to `path`, and makes the folders above it.
pub fn write(file: &File, path: &Path) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(|error| Problem::io("create", folder, &error))?;
    }
    super::output::save(path, file.contents())
}
