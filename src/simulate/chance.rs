//! Seeded draws that do not depend on the order in which they are made, so that every policy meets
//! the same luck.

use fastrand::Rng;

#[derive(Clone, Copy)]
pub enum Purpose {
    Hetjob,
    Preemptible,
    Cleanup,
    NodeFailure,
    Cancellation,
    Sweep,
}

/// The generator for one purpose and one subject, such as a job or a node.
pub fn dice(seed: u64, purpose: Purpose, subject: u64) -> Rng {
    let scramble = |state: u64, with: u64| Rng::with_seed(state).u64(..) ^ with;
    Rng::with_seed(scramble(scramble(scramble(seed, purpose as u64), subject), 0))
}
