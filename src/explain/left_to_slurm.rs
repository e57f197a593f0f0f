//! Which waiting jobs `hetplan run` declines. Slurm then treats them as it would without hetplan.

use crate::model::{Entry, PreemptionBlocker, Shield, Why};

/// A longer list ends with how many more there are.
const LONGEST_LIST: usize = 10;

/// A note that names the declined jobs among `entries`, if there are any.
pub fn note<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Option<String> {
    let mut declined = entries.into_iter().filter(|entry| is_declined(entry));
    let named = Vec::from_iter(declined.by_ref().take(LONGEST_LIST).map(Entry::label)).join(", ");
    let more = Some(declined.count()).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    (!named.is_empty()).then(|| {
        format!(
            "Left to Slurm, which may preempt and chooses its own victims: {named}{}.",
            more.unwrap_or_default()
        )
    })
}

fn is_declined(entry: &Entry) -> bool {
    let (Why::Waits { blocker: Some(blocker), .. } | Why::PreemptionBlocked(blocker)) = &entry.why else {
        return false;
    };
    // An exemption binds Slurm too.
    !matches!(
        blocker,
        PreemptionBlocker::StaleSnapshot
            | PreemptionBlocker::Shielded(_, Shield::ExemptTime(_) | Shield::Priority)
    )
}
