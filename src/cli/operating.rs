//! What `run` and the operator's commands share: the state directory, the client, and the user's name.

use super::options::{ConfOption, StateOption};
use crate::enforce::{self, CliClient, own_user};
use crate::problem::{Problem, Result};
use crate::report::text::safe;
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
        let files = self.conf.files();
        for named in self.conf.file.iter().chain(&files.own) {
            std::fs::metadata(named).map_err(|error| Problem::io("read", named, &error))?;
        }
        Ok(Store::at(&enforce::state_directory(files.inspect().as_ref()), None))
    }

    pub fn client(&self) -> CliClient {
        CliClient::new(self.conf.files())
    }
}

/// The name of the user who gave the command, also under sudo.
pub fn operator() -> Option<String> {
    name_in("SUDO_USER").or_else(caller)
}

/// The name of the user that this process runs as. Cron and containers may set neither variable.
pub fn caller() -> Option<String> {
    let by_id = || Some(safe(own_user()).into_owned()).filter(|name| !name.is_empty());
    name_in("USER").or_else(|| name_in("LOGNAME")).or_else(by_id)
}

fn name_in(variable: &str) -> Option<String> {
    let name = std::env::var(variable).ok().filter(|name| !name.is_empty())?;
    Some(safe(&name).into_owned())
}

pub fn operator_or_someone() -> String {
    operator().unwrap_or_else(|| "an operator".to_owned())
}
