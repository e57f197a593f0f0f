//! Runs commands at set times on another thread, while this one may be busy with a long read.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use crate::enforce::command::Command;
use crate::model::Time;
use crate::slurm::wall_clock;

/// Dropping it cancels the commands that have not begun.
#[derive(Default)]
pub struct Timer {
    _cancel: Option<Sender<()>>,
}

impl Timer {
    pub fn start(mut commands: Vec<(Time, Command)>, execute: impl Fn(&Command) + Send + 'static) -> Self {
        if commands.is_empty() {
            return Self::default();
        }
        commands.sort_by_key(|(time, _)| *time);
        let (cancel, cancelled) = mpsc::channel();
        thread::spawn(move || {
            for (time, command) in commands {
                let wait = Duration::from_secs((time - wall_clock()).max(0).unsigned_abs());
                if cancelled.recv_timeout(wait) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                execute(&command);
            }
        });
        Self { _cancel: Some(cancel) }
    }
}
