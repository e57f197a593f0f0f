//! The only data that a search may write.

use super::cluster_state::ClusterState;
use super::views::TimelineViews;
use crate::planner::quotas::Quotas;
use crate::planner::request::EligibleNodesCache;
use crate::planner::timeline::Scratch;

/// What searches work out once and use again. Nothing here books a resource.
#[derive(Clone)]
pub struct Caches<'c> {
    pub views: TimelineViews<'c>,
    pub eligible: EligibleNodesCache<'c>,
    pub quotas: Quotas<'c>,
    pub scratch: Scratch,
}

impl<'c> Caches<'c> {
    pub fn new(state: &ClusterState<'c>) -> Self {
        let (views, quotas) = (TimelineViews::new(state), Quotas::new(state.cluster));
        Self { views, quotas, eligible: EligibleNodesCache::default(), scratch: Scratch::default() }
    }
}
