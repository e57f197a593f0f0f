//! The running jobs that a component may count on being gone.

use std::rc::Rc;

use bitvec::vec::BitVec;
use rustc_hash::FxHashMap;

use super::board::{Board, is_freshly_completing};
use super::demand::Part;
use crate::model::preempt_rules::{self, Preemptor};
use crate::model::{Policy, Seconds, Stage};

pub struct Prey {
    pub id: u32,
    /// By index into `Cluster::jobs`: those that it may preempt, and those that are cleaning up.
    jobs: BitVec,
    /// The grace times among them, ascending.
    pub graces: Vec<Seconds>,
}

impl Prey {
    pub fn includes(&self, job: usize) -> bool {
        self.jobs[job]
    }
}

#[derive(Default)]
pub struct PreyFinder<'c> {
    by_rights: FxHashMap<Preemptor<'c>, Option<Rc<Prey>>>,
    /// Different rights mostly come to the same jobs, which then share one view of the timeline.
    distinct: Vec<Rc<Prey>>,
    pub passed_over_suspension: bool,
}

impl<'c> PreyFinder<'c> {
    pub fn of(&mut self, board: &Board<'c>, policy: &Policy, part: &Part<'c>) -> Option<Rc<Prey>> {
        let rights = Preemptor::of(board.cluster, part.component, part.partition())?;
        if let Some(known) = self.by_rights.get(&rights) {
            return known.clone();
        }
        let prey = self.find(board, policy, rights);
        self.by_rights.entry(rights).or_insert(prey).clone()
    }

    fn find(&mut self, board: &Board, policy: &Policy, rights: Preemptor) -> Option<Rc<Prey>> {
        let (cluster, now) = (board.cluster, board.grid.now);
        let (mut jobs, mut graces) = (BitVec::repeat(false, cluster.jobs.len()), Vec::new());
        for lodgers in board.lodgers.all().chunk_by(|a, b| a.job == b.job) {
            let (at, job) = (lodgers[0].job, &cluster.jobs[lodgers[0].job]);
            let is_open =
                || !policy.protected.contains(&job.id) && !preempt_rules::is_exempt(cluster, job, now);
            let mut holding = job.components.iter().filter(|component| component.run.is_some());
            let is_leaving = holding.all(|component| is_freshly_completing(component, now));
            let is_doomed =
                lodgers[0].doomed && (is_leaving || preempt_rules::stage(job) < Stage::Completing);
            if rights.can_preempt(cluster, job) && (is_doomed || is_open()) {
                jobs.set(at, true);
                graces.push(preempt_rules::grace(cluster, job));
            } else if is_leaving {
                jobs.set(at, true);
            } else if !self.passed_over_suspension {
                self.passed_over_suspension = rights.would_suspend(cluster, job);
            }
        }
        graces.sort_unstable();
        graces.dedup();
        if graces.is_empty() {
            return None;
        }
        let known = self.distinct.iter().rev().take(16).find(|prey| prey.jobs == jobs).cloned();
        known.or_else(|| {
            self.distinct.push(Rc::new(Prey { id: self.distinct.len() as u32, jobs, graces }));
            self.distinct.last().cloned()
        })
    }
}
