//! Speaks to a live cluster through Slurm's command-line tools.

use std::collections::BTreeSet;

use super::execute::execute;
use super::interface::{Candidates, ClusterSnapshot, ExecError, Freshness, Interest, SlurmClient};
use super::questions;
use super::reader::ClusterReader;
use super::timer::Timer;
use super::will_run::will_run;
use crate::enforce::command::{Allocation, Command, Verdict, WillRun};
use crate::input::decode;
use crate::model::{Job, JobId, Time};
use crate::problem::Result;
use crate::slurm::client::Client;
use crate::slurm::conf::ConfFiles;
use crate::slurm::snapshot::{self, Query};
use crate::slurm::{key_value, wall_clock};
use crate::store::Store;

/// The client that runs scontrol, squeue and scancel.
pub struct CliClient {
    pub(super) client: Client,
    reader: ClusterReader,
    /// Nothing is changed once the lease of this store is lost.
    pub lease_of: Option<Store>,
}

impl CliClient {
    pub fn new(conf_files: ConfFiles) -> Self {
        let client = Client::default();
        Self { client, reader: ClusterReader::new(client, conf_files), lease_of: None }
    }

    /// Makes the next fetch repeat every query.
    pub fn clear_cache(&mut self) {
        self.reader.clear_cache();
    }

    /// A value of `scontrol show config`, as of the last fetch.
    pub(super) fn setting(&self, key: &str) -> Option<String> {
        self.reader.setting(key)
    }

    /// The names of all reservations, which needs no conf and no job list.
    pub fn reservation_names(&self) -> Result<Vec<String>> {
        let reply = snapshot::ask(&self.client, Query::Reservations)?;
        let text = decode(&reply.bytes);
        let names = key_value::values(&text, "ReservationName").filter_map(|line| line.split(' ').next());
        Ok(names.map(str::to_owned).collect())
    }
}

impl SlurmClient for CliClient {
    fn now(&self) -> Time {
        wall_clock()
    }

    fn watch(&mut self, interest: Interest) {
        self.reader.interest = interest;
    }

    fn pending(&mut self) -> Result<BTreeSet<u32>> {
        self.reader.pending()
    }

    fn fetch(&mut self, freshness: Freshness) -> Result<ClusterSnapshot> {
        self.reader.fetch(freshness, wall_clock())
    }

    fn jobs(&mut self, ids: &[JobId]) -> Result<Vec<Job>> {
        self.reader.jobs(ids, wall_clock())
    }

    fn will_run(&mut self, tests: &[WillRun]) -> Result<Vec<Verdict>> {
        will_run(self.client, tests)
    }

    fn candidates(&mut self, allocation: &Allocation) -> Result<Candidates> {
        questions::candidates(self.client, allocation)
    }

    fn last_backfill(&mut self) -> Option<Time> {
        questions::last_backfill(self.client)
    }

    fn execute_later(&mut self, commands: Vec<(Time, Command)>) -> Timer {
        let (client, lease_of) = (self.client, self.lease_of.clone());
        // The next pass sees whatever failed.
        Timer::start(commands, move |command| _ = execute_leased(client, lease_of.as_ref(), command))
    }

    fn pause_until(&mut self, time: Time) {
        while (1..=60).contains(&(time - self.now())) {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }

    fn execute(&mut self, command: &Command) -> std::result::Result<(), ExecError> {
        self.reader.note_command(command.argv().iter().flatten());
        execute_leased(self.client, self.lease_of.as_ref(), command)
    }
}

fn execute_leased(
    client: Client,
    store: Option<&Store>,
    command: &Command,
) -> std::result::Result<(), ExecError> {
    store.map_or(Ok(()), Store::check_lease).map_err(ExecError::NoAnswer)?;
    execute(client, command)
}
