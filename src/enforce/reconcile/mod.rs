//! The pure core of the enforcer: from the observed cluster and the stored state, to a new state and
//! the commands to run.
//!
//! It never assumes that an earlier command worked. It compares, and asks again for what is missing.

pub mod allocations;
mod arrays;
pub mod changes;
mod cleanup;
pub mod cost;
mod declines;
pub mod defer;
pub mod dependents;
pub mod marks;
pub mod method;
mod plan;
pub mod preemptions;
mod requeued;
pub mod reservations;
pub mod rivals;
pub mod signal;
mod start;
mod unenforceable;
pub mod will_run;

pub use cleanup::CleanupScope;
use plan::Planned;
pub use plan::{plan, policy};

use super::command::{Action, Command};
use super::config::Config;
use super::observed::Observed;
use crate::planner::BudgetCheck;
use crate::store::StoredState;

/// How much a pass may do.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Enforce(&'a Config),
    /// For an operator's command: it finishes preemptions and cleans up, but changes no commitment.
    Cleanup(CleanupScope),
}

/// The actions to run, in order, once the new state is stored.
pub struct Reconciled {
    pub actions: Vec<Action>,
    pub method: Option<String>,
    pub notices: Vec<String>,
}

pub fn reconcile(
    observed: &Observed,
    mode: Mode,
    state: &mut StoredState,
    budget: BudgetCheck,
) -> Reconciled {
    let (planned, scope) = match mode {
        Mode::Enforce(config) => (plan(observed, config, state, budget), CleanupScope::All),
        Mode::Cleanup(scope) => (Planned::default(), scope),
    };
    reservations::forget_ended(state);
    let (leftovers, mut actions) = (cleanup::end_slurms_preemption(observed, state), Vec::new());
    let phases = match mode {
        Mode::Enforce(config) => {
            reservations::reconcile(observed, config, &planned.clear, state, &mut actions)
        }
        Mode::Cleanup(_) => Default::default(),
    };
    cost::sample_idle(observed, state);
    let mut siblings = arrays::reconcile(observed, &planned.fitting, state);
    siblings.commands.retain(|_| matches!(mode, Mode::Enforce(_)));
    siblings.commands.extend(cleanup::detach_jobs(observed, state, scope, &siblings.kept));
    actions
        .extend((!siblings.commands.is_empty()).then_some(Action::Run(Command::Together(siblings.commands))));
    let mut commands = preemptions::track(observed, state);
    let deferring = defer::reconcile(observed, state);
    commands.extend(deferring.commands);
    actions.extend(commands.into_iter().map(Action::Run));
    actions.extend(signal::start_victims(observed, &phases, &deferring.awaiting_deferral, state));
    actions.extend(requeued::release_held(observed, state).map(Action::Run));
    actions
        .extend(cleanup::delete_reservations(observed, state, &phases, scope).into_iter().map(Action::Run));
    // Slurm may preempt for a job at any moment until it is pinned.
    actions.sort_by_key(|action| match action {
        Action::SetUp(_, Command::CreatePin { .. } | Command::MovePin { .. } | Command::Update(..)) => 0,
        _ => 1,
    });
    let is_set_up = |job| phases.get(&job).is_some_and(|&phase| phase != reservations::Phase::Creating);
    // The end of a grace waits only for old marks to be undone, because it may need new ones.
    let ends = signal::end_victims(observed, observed.read_by, is_set_up, state);
    actions.splice(..0, leftovers.into_iter().chain(ends));
    Reconciled { actions, method: planned.method, notices: planned.notices }
}
