//! The releases of Slurm that a lab can run.

use std::env;

/// Ordered by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    V22_05,
    V24_11,
    V26_05,
}

impl Release {
    pub fn name(self) -> &'static str {
        match self {
            Self::V22_05 => "22.05",
            Self::V24_11 => "24.11",
            Self::V26_05 => "26.05",
        }
    }
}

impl Default for Release {
    /// The one that `SLURM_RELEASE` names, or else the newest.
    fn default() -> Self {
        let Ok(name) = env::var("SLURM_RELEASE") else { return Self::V26_05 };
        let known = [Self::V22_05, Self::V24_11, Self::V26_05].into_iter().find(|known| known.name() == name);
        known.unwrap_or_else(|| panic!("SLURM_RELEASE must be 22.05, 24.11 or 26.05, not {name:?}"))
    }
}
