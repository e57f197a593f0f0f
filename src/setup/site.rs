//! Asks the live cluster all that `hetplan setup` judges, and makes its changes.

use std::path::Path;
use std::time::Instant;

use super::head_start::{HeadStart, Installed};
use super::preemptor::Change;
use crate::enforce::{CliClient, Freshness, LoopError, SlurmClient};
use crate::input::{self, decode};
use crate::model::{Cluster, Seconds};
use crate::problem::{Problem, Result};
use crate::slurm::client::{Client, Failure};
use crate::slurm::conf::ConfFiles;
use crate::slurm::key_value;

/// A job that Slurm passes through job_submit.lua and then refuses, so that it leaves nothing behind.
const PROBE: [&str; 5] =
    ["--test-only", "--job-name=hetplan-setup", "--reservation=hetplan-setup", "--time=1", "--wrap=true"];
const MAX_LUA_BYTES: u64 = 4 << 20;

/// A cluster, and the answers of its controller.
#[derive(Clone, Debug, Default)]
pub struct Site {
    pub cluster: Cluster,
    /// The output of `scontrol show config`.
    pub config: String,
    /// Those who may be going to run `hetplan run`.
    pub users: Vec<String>,
    /// What `run` would say about its commands and rights, as errors and warnings.
    pub rights: Vec<Problem>,
    /// How long a whole read of the cluster took.
    pub read_time: Seconds,
    pub head_start: Installed,
}

impl Site {
    pub fn ask(cluster: Cluster, conf: &ConfFiles, caller: Option<String>) -> Result<Self> {
        let config = decode(&Client::default().run("scontrol", &["show", "config"])?).into_owned();
        let began = Instant::now();
        let rights = rights(conf).unwrap_or_else(|error| vec![error.into()]);
        let read_time = began.elapsed().as_secs() as Seconds;
        let mut site = Self { cluster, config, rights, read_time, ..Self::default() };
        let slurm_user = site.setting("SlurmUser").split('(').next().filter(|name| !name.is_empty());
        site.users = slurm_user.map(str::to_owned).into_iter().collect();
        let caller = caller.filter(|name| site.has_rights() && !site.users.contains(name));
        site.users.extend(caller);
        if site.lists("JobSubmitPlugins", "lua") {
            site.head_start = installed_head_start(&site.cluster, conf.slurm.as_deref());
        }
        Ok(site)
    }

    /// A value of the controller's configuration, or "".
    pub fn setting<'a>(&'a self, key: &'a str) -> &'a str {
        key_value::values(&self.config, key).next().unwrap_or("")
    }

    /// As Slurm does, this looks for `word` anywhere in the value.
    pub fn lists(&self, key: &str, word: &str) -> bool {
        self.setting(key).to_lowercase().contains(word)
    }

    pub fn has_rights(&self) -> bool {
        self.rights.iter().all(|problem| problem.level != crate::problem::Level::Error)
    }
}

pub fn apply(change: &Change) -> Result<()> {
    let hint = "sacctmgr needs SlurmUser, root or AdminLevel=Administrator; it is safe to try again";
    let outcome = Client::default().run("sacctmgr", &change.arguments());
    outcome.map(drop).map_err(|error| Problem::from(error).hint(hint))
}

/// Starts as `run` does.
fn rights(conf: &ConfFiles) -> std::result::Result<Vec<Problem>, LoopError> {
    let mut client = CliClient::new(conf.clone());
    client.check_commands()?;
    for program in ["sbatch", "salloc"] {
        let hint = "run it where Slurm's commands are, or add them to PATH";
        Client::default().run(program, &["--version"]).map_err(|error| Problem::from(error).hint(hint))?;
    }
    client.fetch(Freshness::Fresh)?;
    client.check_rights()
}

/// Asks the function that the controller has loaded. One from hetplan 0.1.0 does not answer, and can only
/// be read from its file.
fn installed_head_start(cluster: &Cluster, conf: Option<&Path>) -> Installed {
    let usable = || cluster.partitions.iter().filter(|partition| partition.starts_jobs);
    let partition = usable().find(|partition| partition.is_default).or(usable().next());
    let mut arguments = PROBE.map(str::to_owned).to_vec();
    arguments.extend(partition.map(|partition| format!("--partition={}", partition.name)));
    let said = match Client::default().run_for_messages("sbatch", &arguments).map_err(|error| error.failure) {
        Ok(said) | Err(Failure::Refused(said)) => said,
        Err(other) => other.to_string(),
    };
    let from_file = || {
        let text = input::read_text(&conf?.with_file_name("job_submit.lua"), MAX_LUA_BYTES).ok()?;
        HeadStart::seconds_of_first_version(&text).map(Installed::FirstVersion)
    };
    HeadStart::from_answer(&said).map(Installed::Current).or_else(from_file).unwrap_or_else(|| {
        // The test job names a reservation that does not exist, so that refusal is no news.
        Installed::Silent(
            Vec::from_iter(said.lines().filter(|line| !line.contains("reservation is invalid"))).join(" "),
        )
    })
}
