//! The budget of one cycle.

use crate::model::{BackfillParams, Stop};

/// Says whether the cycle must end, given the number of jobs tested so far. Polled inside searches too.
pub type BudgetCheck<'a> = &'a mut dyn FnMut(u32) -> Option<Stop>;

/// The budget of `bf_max_job_test`, and of `bf_max_time` as `out_of_time` measures it.
pub fn budget<F: FnMut() -> bool>(
    backfill: &BackfillParams,
    mut out_of_time: F,
) -> impl FnMut(u32) -> Option<Stop> + use<F> {
    let max_tests = backfill.max_job_test;
    move |tested| match tested >= max_tests {
        true => Some(Stop::MaxJobTest),
        false => out_of_time().then_some(Stop::MaxTime),
    }
}

pub struct Budget<'a> {
    budget: Option<BudgetCheck<'a>>,
    pub tested: u32,
}

impl<'a> Budget<'a> {
    pub fn new(budget: BudgetCheck<'a>) -> Self {
        Self { budget: Some(budget), tested: 0 }
    }

    pub fn unlimited() -> Self {
        Self { budget: None, tested: 0 }
    }

    pub fn poll(&mut self) -> Result<(), Stop> {
        self.budget.as_mut().and_then(|budget| budget(self.tested)).map_or(Ok(()), Err)
    }
}
