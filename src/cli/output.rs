//! Standard output, standard error and the exit status.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};

use crate::problem::{self, Problem};
use crate::report::text::Colour;

/// How a subcommand ended.
pub type Outcome = Result<(), CliFailure>;

/// Why a subcommand failed, which decides the message and the exit status.
pub enum CliFailure {
    /// Bad input or a failed operation.
    Problem(Problem),
    /// The same, but the command has already printed why.
    Reported,
    Usage(clap::Error),
    /// A failed write to standard output. For any other file, use `Problem::io`.
    Output(io::Error),
}

impl From<Problem> for CliFailure {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl From<io::Error> for CliFailure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

impl CliFailure {
    /// Wrong usage that clap cannot see by itself.
    pub fn usage(message: impl std::fmt::Display) -> Self {
        Self::Usage(clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{message}\n")))
    }

    pub fn report(self) -> ExitCode {
        match self {
            Self::Problem(problem) => tell([&problem]),
            Self::Reported => {}
            // `--help` and `--version` come this way too.
            Self::Usage(usage) => {
                let _ = usage.print();
                return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
            }
            // The reader has seen all that it wanted, as with `| head`.
            Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
            Self::Output(error) => tell([&Problem::error(format!("cannot write the output: {error}"))]),
        }
        ExitCode::FAILURE
    }
}

/// Buffered standard output. It is flushed when the command ends.
pub struct Output {
    writer: BufWriter<StdoutLock<'static>>,
    pub colour: Colour,
}

impl Output {
    pub fn stdout() -> Self {
        let stdout = io::stdout();
        let colour = colour_of(AutoStream::choice(&stdout));
        Self { writer: BufWriter::with_capacity(1 << 16, stdout.lock()), colour }
    }

    /// Streams one JSON document, and ends the line.
    pub fn json(&mut self, value: &impl serde::Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.writer, value)?;
        self.writer.write_all(b"\n")
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Colour is for terminals, and yields to `NO_COLOR` and `CLICOLOR_FORCE`.
fn colour_of(choice: ColorChoice) -> Colour {
    if choice == ColorChoice::Never { Colour::Off } else { Colour::On }
}

/// Writes errors, warnings or notes to standard error.
pub fn tell<'a>(problems: impl IntoIterator<Item = &'a Problem>) {
    let mut stderr = io::stderr();
    let colour = colour_of(AutoStream::choice(&stderr));
    for problem in problems {
        // There is nowhere left to report a failure.
        let _ = stderr.write_all(crate::report::problem::render(problem, colour).as_bytes());
    }
}

/// Fails early for an output whose directory is missing, or that is also an input of the command.
pub fn check_outputs<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> problem::Result<()> {
    let inputs: Vec<PathBuf> = inputs.into_iter().filter_map(|path| path.canonicalize().ok()).collect();
    outputs.into_iter().try_for_each(|path| {
        let directory = path.parent().filter(|directory| !directory.as_os_str().is_empty());
        let (cause, hint) = if path.canonicalize().is_ok_and(|path| inputs.contains(&path)) {
            ("this input would be overwritten", "name another file to write")
        } else if path.as_os_str() == "-" {
            ("this output needs a file", "name one, or /dev/stdout")
        } else if let Some(Err(error)) = directory.map(std::fs::metadata) {
            return Err(Problem::io("write", path, &error));
        } else {
            return Ok(());
        };
        Err(Problem::error(cause).in_file(path.display()).hint(hint))
    })
}

/// Writes a whole file, such as a report, that the user named.
pub fn save(path: &Path, contents: impl AsRef<[u8]>) -> problem::Result<()> {
    written(path, std::fs::write(path, contents))
}

/// Turns the result of a write into a problem. A broken pipe is none, since the file may be /dev/stdout.
pub fn written(path: &Path, outcome: io::Result<()>) -> problem::Result<()> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Problem::io("write", path, &error)),
        _ => Ok(()),
    }
}
