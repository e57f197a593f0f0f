//! Seeded random draws that do not depend on the order in which they are made, so that every policy sees the
//! same random events.

use fastrand::Rng;

/// What a random draw decides.
#[derive(Clone, Copy)]
pub enum Purpose {
    Hetjob,
    Preemptible,
    Cleanup,
    NodeFailure,
    Cancellation,
    TimeLimitCheck,
}

/// The generator for one purpose and one subject, such as a job or a node.
pub fn rng_for(seed: u64, purpose: Purpose, subject: u64) -> Rng {
    let scramble = |state: u64, with: u64| Rng::with_seed(state).u64(..) ^ with;
    Rng::with_seed(scramble(scramble(scramble(seed, purpose as u64), subject), 0))
}
