//! The lease that makes one `hetplan run` the only one to act on a state directory.
//!
//! A lock ends with its process, but stays when that hangs, and over NFS also long after its host has died.
//! So the holder also renews the file `lease` each second, and a standby may replace a file that stays the
//! same. The holder reads it before each command and each write, and so learns that it has been replaced.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant, SystemTime};

use super::directory::{RUN_LOCK, STATE_FILE, Store, TURN_LOCK, UPDATE_LOCK};
use super::lease_token::LeaseToken;
use super::{file, lock};
use crate::model::Time;
use crate::problem::{Problem, Result};

const LEASE_FILE: &str = "lease";
const RENEWAL_PERIOD: Duration = Duration::from_secs(1);
/// For how long the lease is renewed after a pass that succeeded, and after the first that failed.
const AFTER_SUCCESS: Duration = Duration::from_secs(600);
const AFTER_FAILURE: Duration = Duration::from_secs(60);

/// Dropping it gives it up.
pub struct Lease {
    /// The directory, for writes that fail once the lease is lost.
    pub store: Store,
    outcomes: Sender<bool>,
    _locks: [File; 2],
}

/// The lease file as a standby reads it. It is different after each renewal.
#[derive(Clone, Debug, PartialEq)]
pub struct Renewal {
    /// The holder's process and host.
    pub holder: String,
    /// By the holder's clock.
    pub time: Time,
    text: String,
}

impl Lease {
    /// A holder whose passes fail or hang stops renewing, because a standby may do better.
    pub fn report_pass(&self, succeeded: bool) {
        let _ = self.outcomes.send(succeeded);
    }
}

impl Store {
    /// Returns `None` if another `hetplan run` has the directory.
    pub fn take_lease(&self) -> Result<Option<Lease>> {
        let Some(run_lock) = lock::try_take(self.path(), RUN_LOCK)? else { return Ok(None) };
        Ok(Some(self.hold(self.write_lease()?, run_lock)))
    }

    /// Takes the lease from a holder that no longer renews it. Returns `None` if another standby is quicker.
    pub fn break_lease(&self) -> Result<Option<Lease>> {
        let written = self.write_lease()?;
        // Its locks stay with the deleted files, and a write that it has begun has nothing to rename.
        let draft = file::draft_of(&self.path().join(STATE_FILE));
        for path in
            [TURN_LOCK, UPDATE_LOCK, RUN_LOCK].map(|name| self.path().join(name)).iter().chain([&draft])
        {
            match fs::remove_file(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(Problem::io("remove", path, &error));
                }
                _ => {}
            }
        }
        Ok(lock::try_take(self.path(), RUN_LOCK)?.map(|run_lock| self.hold(written, run_lock)))
    }

    /// Returns `None` if nobody holds the lease. Version 0.1.0 holds only the lock, and would not notice that
    /// it has been replaced.
    pub fn renewal(&self) -> Option<Renewal> {
        lock::is_taken(self.path(), LEASE_FILE).filter(|&is_taken| is_taken)?;
        let text = fs::read_to_string(self.path().join(LEASE_FILE)).ok()?;
        let (first_line, second_line) = text.split_once('\n')?;
        let time = second_line.split_whitespace().next()?.parse::<u32>().ok()?.into();
        Some(Renewal { holder: first_line.split_once(' ')?.1.to_owned(), time, text })
    }

    fn write_lease(&self) -> Result<(LeaseToken, [File; 2])> {
        let (id, path) = (fastrand::u64(..), self.path().join(LEASE_FILE));
        let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_else(|_| "some host".into());
        let first_line = format!("{id:016x} process {} on {}\n", std::process::id(), host.trim());
        let draft = self.path().join(format!("{LEASE_FILE}.{id:016x}"));
        let files =
            create_lease(&draft, &first_line).and_then(|files| fs::rename(&draft, &path).map(|()| files));
        let files = files.inspect_err(|_| _ = fs::remove_file(&draft));
        let files = files.map_err(|error| Problem::io("write", &path, &error))?;
        Ok((LeaseToken { path, first_line }, files))
    }

    fn hold(&self, (token, [locked, written]): (LeaseToken, [File; 2]), run_lock: File) -> Lease {
        let ((outcomes, reported), offset) = (mpsc::channel(), token.first_line.len());
        std::thread::spawn(move || keep_renewing(&written, offset, &reported));
        Lease { store: self.with_lease(token), outcomes, _locks: [locked, run_lock] }
    }
}

/// Returns the file twice: locked, and open for writing in place.
fn create_lease(path: &Path, first_line: &str) -> io::Result<[File; 2]> {
    let locked = file::open(path, 0o600)?;
    locked.lock()?;
    let written = File::options().write(true).open(path)?;
    written.write_all_at(first_line.as_bytes(), 0)?;
    renew(&written, first_line.len(), 0)?;
    Ok([locked, written])
}

/// Writes through the open file, so that a holder that has been replaced cannot touch its successor's.
fn renew(file: &File, offset: usize, count: u64) -> io::Result<()> {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    file.write_all_at(format!("{time:12} {count:20}\n").as_bytes(), offset as u64)?;
    file.sync_data()
}

fn keep_renewing(file: &File, offset: usize, outcomes: &Receiver<bool>) {
    let (mut until, mut next) = (Instant::now() + AFTER_SUCCESS, Instant::now() + RENEWAL_PERIOD);
    for count in 1.. {
        let outcome = outcomes.recv_timeout(next.saturating_duration_since(Instant::now()));
        let now = Instant::now();
        match outcome {
            Ok(true) => until = now + AFTER_SUCCESS,
            Ok(false) => until = until.min(now + AFTER_FAILURE),
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                next = now + RENEWAL_PERIOD;
                // A failure looks like a hang to the standby, which is right.
                let _ = (now < until).then(|| renew(file, offset, count));
            }
        }
    }
}
