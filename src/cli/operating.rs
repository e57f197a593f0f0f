//! What `run` and the operator's commands share: the state directory, the client, and the user's name.

use super::options::{ConfOption, StateOption};
use crate::enforce::{self, CliClient};
use crate::input::decode;
use crate::problem::{Problem, Result};
use crate::report::text::safe;
use crate::slurm::conf::Conf;
use crate::store::Store;

/// The options that locate the conf and the state directory.
#[derive(clap::Args)]
pub struct StoreOptions {
    #[command(flatten)]
    pub conf: ConfOption,

    #[command(flatten)]
    pub state: StateOption,
}

impl StoreOptions {
    /// The state directory of `--state`, or else that of the conf. Errors in the conf are ignored here, so
    /// that they never lock an operator out.
    pub fn store(&self) -> Result<Store> {
        if let Some(directory) = &self.state.directory {
            return Ok(Store::at(directory, None));
        }
        if let Some(named) = &self.conf.file {
            std::fs::metadata(named).map_err(|error| Problem::io("read", named, &error))?;
        }
        let conf = Conf::find(self.conf.file.as_deref()).map(|path| Conf::inspect(&path));
        Ok(Store::at(&enforce::state_directory(conf.as_ref()), None))
    }

    pub fn client(&self) -> CliClient {
        CliClient::new(self.conf.file.as_deref())
    }
}

/// The name of the user who gave the command, also under sudo.
pub fn operator() -> Option<String> {
    name_in("SUDO_USER").or_else(caller)
}

/// The name of the user that this process runs as. Cron and containers may set neither variable.
pub fn caller() -> Option<String> {
    name_in("USER").or_else(|| name_in("LOGNAME")).or_else(name_by_id)
}

/// A static binary cannot ask the C library for a user's name.
fn name_by_id() -> Option<String> {
    let id = std::process::Command::new("id").arg("-un").output().ok()?;
    Some(safe(decode(&id.stdout).trim()).into_owned()).filter(|name| !name.is_empty())
}

fn name_in(variable: &str) -> Option<String> {
    let name = std::env::var(variable).ok().filter(|name| !name.is_empty())?;
    Some(safe(&name).into_owned())
}

pub fn operator_or_someone() -> String {
    operator().unwrap_or_else(|| "an operator".to_owned())
}
