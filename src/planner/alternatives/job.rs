//! The alternatives of a whole job: one for each component, and the quotas that they claim together.

use super::builder::AlternativeBuilder;

use crate::model::{Job, Why};
use crate::planner::quotas::{Claim, Usage};
use crate::planner::request::{Alternative, NodeStates};
use crate::planner::select::{SelectFailure, offers_when_empty, select_nodes};

/// At most this many combinations of a hetjob's component alternatives are tried.
const MAX_COMBINATIONS: usize = 64;

pub struct JobAlternative<'a, 'c> {
    pub alts: Vec<&'a Alternative<'c>>,
    /// The least that the job claims of each quota, whichever nodes it gets.
    pub claims: Vec<Claim>,
}

impl<'c> AlternativeBuilder<'_, 'c> {
    /// The alternatives of each component.
    pub fn component_alternatives(&mut self, job: &'c Job) -> Result<Vec<Vec<Alternative<'c>>>, Why> {
        let of_component = |component| {
            let infeasible = |cause| Why::Infeasible { component, cause };
            let mut alts = self.for_component(job, component, NodeStates::InService).map_err(infeasible)?;
            for alt in alts.iter_mut().filter(|alt| alt.geometry.max_nodes > alt.geometry.min_nodes) {
                self.bound_by_limits(alt).map_err(infeasible)?;
            }
            Ok(alts)
        };
        let mut alts = (0..job.components.len()).map(of_component).collect::<Result<Vec<_>, _>>()?;
        self.add_within_limits(&mut alts);
        Ok(alts)
    }

    /// The combinations that could ever run, the preferred first. If there are none, the last one's error.
    pub fn job_alternatives<'a>(
        &mut self,
        alts: &'a [Vec<Alternative<'c>>],
    ) -> Result<Vec<JobAlternative<'a, 'c>>, Why> {
        let count = alts.iter().fold(1_usize, |count, alts| count.saturating_mul(alts.len()));
        let mut job_alts = Vec::with_capacity(count.min(MAX_COMBINATIONS));
        let mut last_error = None;
        let combination = |mut number: usize| {
            let pick = |alts: &'a Vec<Alternative<'c>>| {
                let spec = &alts[number % alts.len()];
                number /= alts.len();
                spec
            };
            alts.iter().map(pick).collect()
        };
        // The last combination is the one without preferences, so it is always among those tried.
        let plainest = alts.iter().filter_map(|alts| alts.last()).collect();
        for alts in (0..count.min(MAX_COMBINATIONS) - 1).map(combination).chain([plainest]) {
            match self.combine(alts) {
                Ok(job_alt) => job_alts.push(job_alt),
                Err(why) => last_error = Some(why),
            }
        }
        last_error.filter(|_| job_alts.is_empty()).map_or(Ok(job_alts), Err)
    }

    fn combine<'a>(&mut self, alts: Vec<&'a Alternative<'c>>) -> Result<JobAlternative<'a, 'c>, Why> {
        let mut claims = Vec::new();
        for (component, alt) in alts.iter().enumerate() {
            let claimed = self.quotas.add_claims(&mut claims, alt, || Usage::floor(alt));
            claimed.map_err(|cause| Why::Infeasible { component, cause })?;
        }
        if may_clash(&alts) {
            let offers = alts.iter().map(|alt| offers_when_empty(alt, &self.state.classes)).collect();
            let clash = |failure| Why::ComponentsClash { optimal: failure == SelectFailure::Impossible };
            select_nodes(&alts, &self.state.classes, offers).map_err(clash)?;
        }
        Ok(JobAlternative { alts, claims })
    }
}

/// Whether the components, which each fit an empty cluster, may not fit it together.
fn may_clash(alts: &[&Alternative]) -> bool {
    let nodes: u64 = alts.iter().map(|alt| u64::from(alt.geometry.min_nodes)).sum();
    let has_plenty = |alt: &&Alternative| {
        alt.geometry.is_fixed() && !alt.set_rules.is_binding() && nodes <= alt.eligible.count.into()
    };
    let overlaps = |at: usize| alts[..at].iter().any(|earlier| earlier.eligible.overlaps(&alts[at].eligible));
    !alts.iter().all(has_plenty) && (1..alts.len()).any(overlaps)
}
