//! Reads a conf file and the files that it includes, as one stream of lines.

use std::io;
use std::path::{Path, PathBuf};

use super::diagnostics::Diagnostics;
use super::limits::{MAX_BYTES, MAX_FILES, MAX_INCLUDE_DEPTH};
use super::line::{LogicalLine, Pair, lines};
use crate::input;
use crate::problem::{Level, Problem, Result};
use crate::slurm::units::Parsed;

/// Receives the pairs of one line. If it fails, the error is reported and reading goes on.
pub type LineSink<'a> = &'a mut dyn FnMut(Vec<Pair>, &mut Diagnostics) -> Result<()>;

/// Follows `Include` lines, within limits on depth, count and total size.
pub struct FileReader {
    /// The directory of the main file, against which every relative include is resolved.
    directory: PathBuf,
    /// What `%c` stands for.
    cluster_name: Option<String>,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    opened: usize,
    bytes: u64,
}

impl FileReader {
    pub fn beside(conf: &Path) -> Self {
        let directory = conf.parent().unwrap_or(Path::new("")).to_owned();
        Self { directory, cluster_name: None, open: Vec::new(), opened: 0, bytes: 0 }
    }

    /// Fails only if `path` itself cannot be read. Other problems go to `diagnostics`.
    pub fn read(&mut self, path: &Path, diagnostics: &mut Diagnostics, sink: LineSink) -> Result<()> {
        let text = self.text_of(path).map_err(|error| Problem::io("read", path, &error))?;
        self.read_text(path, &text, diagnostics, sink);
        Ok(())
    }

    fn text_of(&mut self, path: &Path) -> io::Result<String> {
        let text = input::read_text(path, MAX_BYTES.saturating_sub(self.bytes)).map_err(|error| {
            if error.kind() != io::ErrorKind::FileTooLarge {
                return error;
            }
            // Use up the limit, so that further includes of a huge file fail at once.
            self.bytes = MAX_BYTES;
            io::Error::other(format!("the conf is larger than {} MiB", MAX_BYTES >> 20))
        })?;
        self.bytes += text.len() as u64;
        match text.contains('\0') {
            true => Err(io::Error::other("it is binary or UTF-16, and Slurm reads only plain text")),
            false => Ok(text),
        }
    }

    fn read_text(&mut self, path: &Path, text: &str, diagnostics: &mut Diagnostics, sink: LineSink) {
        self.open.push(identity(path));
        self.opened += 1;
        for line in lines(path.display().to_string().into(), text) {
            let outcome = line.and_then(|line| match line.include()? {
                Some(name) => self.include(&line, name, diagnostics, sink),
                None => sink(self.pairs_of(&line)?, diagnostics),
            });
            diagnostics.ok_or_report(outcome);
            if diagnostics.has_too_many_errors() {
                break;
            }
        }
        self.open.pop();
    }

    fn pairs_of(&mut self, line: &std::sync::Arc<LogicalLine>) -> Result<Vec<Pair>> {
        let pairs = line.pairs()?;
        let first = &pairs[0];
        if first.is("Include") {
            let problem = first.problem(Level::Error, first.key(), "Include is not a key, so it takes no =");
            return Err(problem.hint(format!("write `Include {}`", first.value())));
        }
        if first.is("ClusterName") {
            self.cluster_name = Some(first.value().to_lowercase());
        }
        Ok(pairs)
    }

    fn include(
        &mut self,
        line: &LogicalLine,
        name: &str,
        diagnostics: &mut Diagnostics,
        sink: LineSink,
    ) -> Result<()> {
        let error = |cause: String| line.problem(Level::Error, name, cause);
        let wanted = self.directory.join(self.expand_cluster_name(name).map_err(error)?);
        let path = match self.copy_of(&wanted) {
            Some(copy) => {
                let cause = format!("there is no such file, so {} is read in its place", copy.display());
                diagnostics.report(line.problem(Level::Warning, name, cause));
                copy
            }
            None => wanted,
        };
        if self.open.contains(&identity(&path)) {
            return Err(error(format!("{} includes itself", path.display())).hint("remove this line"));
        }
        if self.open.len() > MAX_INCLUDE_DEPTH {
            return Err(error(format!("includes nest deeper than {MAX_INCLUDE_DEPTH} levels")));
        }
        if self.opened >= MAX_FILES {
            return Err(error(format!("the conf is made of more than {MAX_FILES} files")));
        }
        let text =
            self.text_of(&path).map_err(|why| error(format!("cannot read {}: {why}", path.display())))?;
        self.read_text(&path, &text, diagnostics, sink);
        Ok(())
    }

    fn expand_cluster_name(&self, name: &str) -> Parsed<String> {
        let cause = match &self.cluster_name {
            _ if name.len() > 4096 => "the path is longer than any file system allows",
            _ if name.contains('*') => "Slurm expands no wildcard here, so each file needs its own Include",
            Some(cluster) if cluster.len() <= 4096 => return Ok(name.replace("%c", cluster)),
            _ if name.contains("%c") => "%c stands for the ClusterName, which must be set above this line",
            _ => return Ok(name.to_owned()),
        };
        Err(cause.into())
    }

    /// A conf that was copied off its cluster still names the old paths. For a missing path, this finds the
    /// file under the conf's directory that shares its longest tail.
    fn copy_of(&self, wanted: &Path) -> Option<PathBuf> {
        if !matches!(wanted.try_exists(), Ok(false)) {
            return None;
        }
        let pieces: Vec<_> = wanted.iter().collect();
        let tails = (1..pieces.len()).map(|skipped| pieces[skipped..].iter().collect::<PathBuf>());
        tails.map(|tail| self.directory.join(tail)).find(|copy| copy.is_file())
    }
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
