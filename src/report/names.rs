//! The one-word names of states, in tables and JSON alike.

use crate::model::{JobState, PreemptAction, Stage, State};

pub fn state_name(state: State) -> &'static str {
    match state {
        State::Start => "start",
        State::Preempting => "preempting",
        State::Planned => "planned",
        State::Blocked => "blocked",
        State::Deferred => "deferred",
    }
}

pub fn job_state_name(state: JobState) -> &'static str {
    match state {
        JobState::Pending => "pending",
        JobState::Running => "running",
        JobState::Suspended => "suspended",
        JobState::Completing => "completing",
        JobState::Completed => "completed",
        JobState::Failed => "failed",
    }
}

pub fn action_name(action: PreemptAction) -> &'static str {
    match action {
        PreemptAction::Off => "off",
        PreemptAction::Cancel => "cancel",
        PreemptAction::Requeue => "requeue",
        PreemptAction::Suspend => "suspend",
    }
}

pub fn stage_name(stage: Stage) -> &'static str {
    match stage {
        Stage::Chosen => "chosen",
        Stage::InGrace => "grace",
        Stage::Completing => "completing",
        Stage::Gone => "gone",
    }
}
