//! The words for what happens to a victim.

use crate::model::{PreemptAction, Stage};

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
