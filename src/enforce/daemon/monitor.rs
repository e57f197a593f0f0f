//! What the daemon shows to a site's monitoring: the metrics file, and the endpoints of `Listen`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use tracing::{info, warn};

use super::health::stale_loop;
use super::http::{HttpServer, Status};
use crate::enforce::config::Config;
use crate::enforce::outcome::Pass;
use crate::problem::{Problem, Result};
use crate::slurm::wall_clock;
use crate::store::{self, Heartbeat, PASS_BOUNDS, PassTotals, Store, StoredState};

/// What an instance is there for. The names are public, in the metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Active,
    /// Also any instance that has not taken the state directory yet.
    #[default]
    Standby,
    DryRun,
}

/// All that the metrics are made from.
#[derive(Default)]
pub struct Sample {
    pub role: Role,
    pub state: StoredState,
    pub heartbeat: Heartbeat,
    pub totals: PassTotals,
}

impl Sample {
    pub fn is_up(&self) -> bool {
        self.heartbeat.last_success.is_some() && self.heartbeat.error.is_none()
    }
}

/// What the endpoints answer from, so that a request touches neither the disk nor the loop.
#[derive(Default)]
struct Published {
    metrics: String,
    /// A standby has none.
    heartbeat: Option<Heartbeat>,
}

/// When it is dropped, the port closes and the metrics file says that the daemon is down.
pub struct Monitor {
    sample: Sample,
    render: fn(&Sample) -> String,
    /// The lock is held only to copy or replace the pointer.
    published: Arc<Mutex<Arc<Published>>>,
    /// The metrics file, once it has been written.
    file: Option<PathBuf>,
    /// The setting as it was last read.
    listen: Option<SocketAddr>,
    server: Option<HttpServer>,
}

impl Monitor {
    pub fn start(listen: Option<SocketAddr>, role: Role, render: fn(&Sample) -> String) -> Result<Self> {
        let sample = Sample { role, ..Sample::default() };
        let mut monitor =
            Self { sample, render, published: Arc::default(), file: None, listen, server: None };
        monitor.publish();
        if let Some(address) = listen {
            let published = Arc::clone(&monitor.published);
            let handler = move |path: &str| {
                let latest = Arc::clone(&published.lock().unwrap_or_else(PoisonError::into_inner));
                answer(path, &latest)
            };
            let server = HttpServer::start(address, Box::new(handler)).map_err(|error| {
                let hint = "give Listen or --listen an address of this host, and a free port above 1023";
                Problem::error(format!("cannot listen on {address}: {error}")).hint(hint)
            })?;
            info!("listening on http://{}", server.address);
            monitor.server = Some(server);
        }
        Ok(monitor)
    }

    /// Carries on from the stored counters. Only the instance that holds the state directory may call it.
    pub fn activate(&mut self, store: &Store) -> Result<()> {
        let heartbeat = Heartbeat { time: wall_clock(), ..Heartbeat::default() };
        self.sample =
            Sample { role: Role::Active, state: store.state()?, heartbeat, totals: store.pass_totals() };
        self.publish();
        Ok(())
    }

    /// Stops speaking for the cluster. The metrics file is written a last time, to say so.
    pub fn stand_by(&mut self) {
        self.close_file();
        self.sample = Sample::default();
        self.publish();
    }

    /// Counts a pass, and shows its outcome. The endpoints are brought up to date even if no file can be.
    pub fn report(
        &mut self,
        pass: &Pass,
        heartbeat: &Heartbeat,
        store: &Store,
        config: &Config,
    ) -> Result<()> {
        if config.listen != self.listen {
            warn!("Listen has changed, which takes effect at the next start");
            self.listen = config.listen;
        }
        self.sample.heartbeat = heartbeat.clone();
        if self.sample.role != Role::Active {
            self.publish();
            return Ok(());
        }
        let before = self.sample.totals.clone();
        count(pass, &mut self.sample.totals);
        // An empty state in place of an unreadable one would look like a reset of the counters.
        if let Ok(state) = store.state() {
            self.sample.state = state;
        }
        self.publish();
        if self.file != config.metrics_file {
            self.close_file();
            self.file.clone_from(&config.metrics_file);
        }
        let written = self.write_file();
        if self.sample.totals == before {
            written
        } else {
            store.write_pass_totals(&self.sample.totals).and(written)
        }
    }

    fn publish(&self) {
        let heartbeat = (self.sample.role != Role::Standby).then(|| self.sample.heartbeat.clone());
        let latest = Arc::new(Published { metrics: (self.render)(&self.sample), heartbeat });
        *self.published.lock().unwrap_or_else(PoisonError::into_inner) = latest;
    }

    fn write_file(&self) -> Result<()> {
        let Some(path) = &self.file else { return Ok(()) };
        let text = (self.render)(&self.sample);
        store::replace(path, text.as_bytes()).map_err(|error| Problem::io("write", path, &error))
    }

    /// The node exporter goes on serving the file, so its last content must not say that we are up.
    fn close_file(&mut self) {
        let error = self.sample.heartbeat.error.replace("stopped".to_owned());
        self.write_file().unwrap_or_else(|problem| warn!("{problem}"));
        (self.sample.heartbeat.error, self.file) = (error, None);
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.stand_by();
    }
}

fn count(pass: &Pass, totals: &mut PassTotals) {
    if pass.observed.is_some() {
        totals.durations.observe(pass.took, PASS_BOUNDS);
    }
    totals.failed_passes = totals.failed_passes.saturating_add(pass.error.is_some().into());
    totals.refused_commands = totals.refused_commands.saturating_add(pass.refusals.len() as u64);
}

/// No answer gives the loop's error, because Slurm's messages may hold users' text.
fn answer(path: &str, published: &Published) -> (Status, String) {
    let (status, text) = match (path, &published.heartbeat) {
        ("/metrics", _) => (Status::Ok, published.metrics.as_str()),
        ("/livez" | "/healthz", _) => (Status::Ok, "alive\n"),
        ("/readyz", None) => (Status::Unavailable, "standing by\n"),
        ("/readyz", heartbeat) => match stale_loop(heartbeat.as_ref(), None, wall_clock()) {
            None => (Status::Ok, "ready\n"),
            Some(_) => (Status::Unavailable, "no iteration has succeeded lately; see the log\n"),
        },
        _ => (Status::NotFound, "the endpoints are /metrics, /livez and /readyz\n"),
    };
    (status, text.to_owned())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn start(role: Role) -> Monitor {
        let render = |it: &Sample| format!("{} {} {}", it.role, it.is_up(), it.totals.refused_commands);
        Monitor::start(None, role, render).unwrap()
    }

    fn get(monitor: &Monitor, path: &str) -> (Status, String) {
        answer(path, &monitor.published.lock().unwrap())
    }

    fn succeeded(seconds_ago: i64) -> Heartbeat {
        Heartbeat { last_success: Some(wall_clock() - seconds_ago), interval_s: 5, ..Heartbeat::default() }
    }

    #[test]
    fn only_an_instance_with_a_recent_success_is_ready() {
        let directory = tempfile::tempdir().unwrap();
        let (store, mut monitor) = (Store::at(directory.path(), None), start(Role::Standby));
        assert_eq!(get(&monitor, "/readyz"), (Status::Unavailable, "standing by\n".to_owned()));
        monitor.activate(&store).unwrap();
        assert_eq!(get(&monitor, "/readyz").0, Status::Unavailable);
        for (seconds_ago, expected) in [(0, Status::Ok), (76, Status::Unavailable)] {
            let heartbeat = Heartbeat { error: Some("a user's text".into()), ..succeeded(seconds_ago) };
            monitor.report(&Pass::default(), &heartbeat, &store, &Config::default()).unwrap();
            let (status, text) = get(&monitor, "/readyz");
            assert_eq!((status, get(&monitor, "/livez").0), (expected, Status::Ok));
            assert!(!text.contains("user"), "{text}");
        }
    }

    #[test]
    fn counters_outlive_an_instance_and_its_file_then_says_down() {
        let directory = tempfile::tempdir().unwrap();
        let (store, file) = (Store::at(directory.path(), None), directory.path().join("hetplan.prom"));
        let (mut config, pass) = (Config::default(), Pass { refusals: vec!["no".into()], ..Pass::default() });
        config.metrics_file = Some(file.clone());
        for total in 1..=2 {
            let mut monitor = start(Role::Standby);
            monitor.activate(&store).unwrap();
            monitor.report(&pass, &succeeded(0), &store, &config).unwrap();
            for role in [Role::Standby, Role::DryRun] {
                start(role).report(&pass, &succeeded(0), &store, &config).unwrap();
            }
            assert_eq!(fs::read_to_string(&file).unwrap(), format!("active true {total}"));
            drop(monitor);
            assert_eq!(fs::read_to_string(&file).unwrap(), format!("active false {total}"));
        }
    }
}
