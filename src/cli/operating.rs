//! What `run` and the operator's commands share: the store, the controller, and who is asking.

use std::time::{Duration, SystemTime};

use super::options::{ConfOption, StateOption};
use crate::enforce::{self, Slurm, Trouble};
use crate::model::Time;
use crate::problem::{Problem, Result};
use crate::slurm::conf::Conf;
use crate::store::{Owner, Store, Stored};

#[derive(clap::Args)]
pub struct StoreOptions {
    #[command(flatten)]
    pub conf: ConfOption,

    #[command(flatten)]
    pub state: StateOption,
}

impl StoreOptions {
    /// The store that was named, else the conf's. A mistake in the conf must not keep an operator
    /// from it.
    pub fn store(&self) -> Result<Store> {
        if let Some(folder) = &self.state.folder {
            return Ok(Store::at(folder, None));
        }
        if let Some(named) = &self.conf.file {
            std::fs::metadata(named).map_err(|error| Problem::io("read", named, &error))?;
        }
        let conf = Conf::find(self.conf.file.as_deref()).map(|path| Conf::inspect(&path));
        Ok(Store::at(&enforce::state_folder(conf.as_ref()), None))
    }

    pub fn controller(&self) -> Slurm {
        Slurm::new(self.conf.file.as_deref())
    }
}

/// Makes the store one that `plan` only reads. What `plan` has committed to is never enforced.
pub fn take_over(stored: &mut Stored) -> Result<()> {
    let ledger = &stored.ledger;
    if stored.owner == Owner::Plan && !(ledger.commitments.is_empty() && ledger.evictions.is_empty()) {
        let problem =
            Problem::error("the store holds commitments of `hetplan plan`, which are never enforced");
        return Err(problem.hint("name another folder with --state"));
    }
    if stored.owner != Owner::Run {
        // The moment of a snapshot may lie anywhere.
        (stored.owner, stored.ledger.as_of) = (Owner::Run, 0);
    }
    Ok(())
}

/// The person behind sudo.
pub fn operator() -> Option<String> {
    name_in("SUDO_USER").or_else(caller)
}

/// The user who runs this. Cron and containers may set neither variable.
pub fn caller() -> Option<String> {
    name_in("USER").or_else(|| name_in("LOGNAME")).or_else(name_by_id)
}

/// A static binary cannot ask the C library for a user's name.
fn name_by_id() -> Option<String> {
    let id = std::process::Command::new("id").arg("-un").output().ok()?;
    let name = String::from_utf8(id.stdout).ok().filter(|name| !name.trim().is_empty())?;
    Some(crate::report::text::safe(name.trim()).into_owned())
}

fn name_in(variable: &str) -> Option<String> {
    let name = std::env::var(variable).ok().filter(|name| !name.is_empty())?;
    Some(crate::report::text::safe(&name).into_owned())
}

pub fn operator_or_someone() -> String {
    operator().unwrap_or_else(|| "an operator".to_owned())
}

/// Sleeps until `time`, or until `is_woken`. A clock that steps back does not prolong it.
pub fn sleep_until(time: Time, is_woken: impl Fn() -> bool) {
    const NAP: Duration = Duration::from_millis(100);
    let wake = SystemTime::UNIX_EPOCH + Duration::from_secs(time.max(0).unsigned_abs());
    let left = || wake.duration_since(SystemTime::now()).unwrap_or_default();
    for _ in 0..=left().div_duration_f32(NAP) as u32 {
        if !is_woken() {
            std::thread::sleep(left().min(NAP));
        }
    }
}

impl From<Trouble> for Problem {
    fn from(trouble: Trouble) -> Self {
        let (Trouble::Passing(problem) | Trouble::Fatal(problem)) = trouble;
        problem
    }
}
