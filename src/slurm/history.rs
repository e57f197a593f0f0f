//! Asks sacct for the recent jobs, and keeps the answer so that the database is asked seldom.
//!
//! Each user has a cache that only they can read. A site may add a shared one: a directory that only its
//! owner can write. Nothing is written there unless Slurm shows every job to every user anyway.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use super::client::{Client, CommandError, Failure};
use crate::input;
use crate::model::Settings;

const COLUMNS: &str =
    "JobID,User,Account,QOS,Partition,Submit,Eligible,Start,Elapsed,Timelimit,State,AllocTRES";
const SHARED_DIRECTORY: &str = "/var/cache/hetplan/history";
/// A cache is renewed at this age by whoever can write it.
const RENEWED_AFTER: Duration = Duration::from_secs(30 * 60);
/// The shared cache serves the others until this age.
const SHARED_FOR: Duration = Duration::from_secs(3 * 3600);
const TIMEOUT: Duration = Duration::from_secs(30);
/// Begins a cache that holds the cause of a failure, so that a database that is down delays only one call.
const FAILED: &[u8] = b"failed: ";

/// The output of sacct, or why there is none.
type Dump = Result<Vec<u8>, String>;

/// The recent jobs that the caller may see, as `sacct -P` prints them, with times in UTC.
pub fn recent_jobs(settings: &Settings) -> Dump {
    let cluster = settings.cluster_name.as_deref().unwrap_or_default();
    let name = format!("{}.sacct", cluster.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"));
    let shared = variable("HETPLAN_HISTORY_CACHE").unwrap_or_else(|| SHARED_DIRECTORY.into());
    let client = Client { timeout: TIMEOUT };
    if let Some(dump) = shared_dump(&client, settings, &shared.join(&name)) {
        return dump;
    }
    let Some((path, draft)) = own_directory().and_then(|own| Some((own.join(&name), draft_in(&own)?))) else {
        return ask(&client);
    };
    match read(&path, RENEWED_AFTER) {
        Some(cached) => {
            cached.strip_prefix(FAILED).map(input::decode).map(String::from).map_or(Ok(cached), Err)
        }
        None => {
            let dump = ask(&client);
            let failure = dump.as_ref().err().map(|cause| [FAILED, cause.as_bytes()].concat());
            store(draft, &path, dump.as_ref().ok().or(failure.as_ref()), 0o600);
            dump
        }
    }
}

/// `None` where the shared cache is absent, stale, or must not be used.
fn shared_dump(client: &Client, settings: &Settings, path: &Path) -> Option<Dump> {
    let Some(draft) = draft_in(path.parent()?) else {
        return read(path, SHARED_FOR).filter(|_| !settings.private_jobs).map(Ok);
    };
    if let Some(cached) = read(path, RENEWED_AFTER).filter(|_| !settings.private_jobs) {
        return Some(Ok(cached));
    }
    if settings.private_jobs || !database_is_public(client) {
        let _ = fs::remove_file(path);
        return None;
    }
    let dump = ask(client);
    store(draft, path, dump.as_ref().ok(), 0o644);
    Some(dump)
}

/// slurmdbd.conf has a `PrivateData` of its own. In doubt, the jobs are private.
fn database_is_public(client: &Client) -> bool {
    let config = client.run("sacctmgr", &["show", "config"]).unwrap_or_default();
    let config = input::decode(&config).to_ascii_lowercase();
    // The first part repeats slurm.conf, and the second is there only if slurmdbd has answered.
    let values = |text: &str| -> Vec<bool> {
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        let private = pairs.filter(|(key, _)| key.trim() == "privatedata");
        private.map(|(_, value)| value.contains("job") || value.contains("all")).collect()
    };
    let has_answered = config.split_once("slurmdbd configuration").is_some_and(|it| !values(it.1).is_empty());
    has_answered && !values(&config).contains(&true)
}

fn ask(client: &Client) -> Dump {
    let since = |start| client.run("sacct", &["-aXDP", "--local", "-S", start, "-E", "now", "-o", COLUMNS]);
    let dump = since("now-30days").or_else(|error| match &error.failure {
        // `MaxQueryTimeRange` forbids it, or the answer is too large.
        Failure::Refused(words) if words.to_ascii_lowercase().contains("too ") => since("now-6days"),
        Failure::TimedOut(_) => since("now-6days"),
        _ => Err(error),
    });
    dump.map_err(|CommandError { failure, .. }| format!("sacct: {failure}"))
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The caller's own cache directory, which is made if need be.
fn own_directory() -> Option<PathBuf> {
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?;
    // Under sudo the home may be another user's, who must get no file of root's.
    let existing = caches.ancestors().find(|path| path.exists())?;
    let caller = tempfile::tempfile_in(existing).and_then(|file| file.metadata()).ok()?.uid();
    (existing.metadata().ok()?.uid() == caller).then_some(())?;
    let directory = caches.join("hetplan");
    DirBuilder::new().recursive(true).mode(0o700).create(&directory).ok()?;
    (directory.metadata().ok()?.uid() == caller).then_some(directory)
}

/// The owner of a directory that nobody else can write.
fn sole_writer(directory: &Path) -> Option<u32> {
    directory.metadata().ok().filter(|it| it.is_dir() && it.mode() & 0o022 == 0).map(|it| it.uid())
}

/// A new file in the directory, if it is fit for a cache and the caller can write it.
fn draft_in(directory: &Path) -> Option<NamedTempFile> {
    sole_writer(directory).and_then(|_| NamedTempFile::new_in(directory).ok())
}

/// The file, if it is young enough and only root or the directory's owner can have written it.
fn read(path: &Path, oldest: Duration) -> Option<Vec<u8>> {
    let writer = sole_writer(path.parent()?)?;
    let about = path.symlink_metadata().ok()?;
    let is_trusted = about.is_file() && about.mode() & 0o022 == 0 && [0, writer].contains(&about.uid());
    // A file server's clock may be a little ahead.
    let age = about.modified().ok()?.elapsed().unwrap_or_else(|ahead| ahead.duration());
    (is_trusted && age < oldest).then_some(())?;
    input::read_bounded(File::open(path).ok()?, 0, input::MAX_BYTES).ok()
}

/// A cache that cannot be written only costs time.
fn store(mut draft: NamedTempFile, path: &Path, bytes: Option<&Vec<u8>>, mode: u32) {
    let Some(bytes) = bytes else { return };
    let stored = draft
        .write_all(bytes)
        .and_then(|()| draft.as_file().set_permissions(Permissions::from_mode(mode)))
        .and_then(|()| draft.persist(path).map_err(io::Error::from));
    if let Err(error) = stored {
        tracing::info!(path = %path.display(), %error, "cannot cache the history");
    }
}
