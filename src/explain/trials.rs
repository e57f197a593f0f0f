//! Plans edited copies of one job, with as few cycles as will do.

use super::cycle_input::CycleInput;
use super::edit::Edit;
use crate::model::{Entry, Job};
use crate::planner::PausedCycle;

pub struct Trials<'a, 't> {
    input: CycleInput<'a>,
    /// The job's entry as it is.
    pub entry: &'t Entry,
    paused: PausedCycle<'a, 'a>,
    out_of_time: &'t mut dyn FnMut() -> bool,
    /// Time ran out before every edit was tried.
    pub cut_short: bool,
}

impl<'a, 't> Trials<'a, 't> {
    pub fn new(
        input: CycleInput<'a>,
        paused: PausedCycle<'a, 'a>,
        entry: &'t Entry,
        out_of_time: &'t mut dyn FnMut() -> bool,
    ) -> Self {
        Self { input, entry, paused, out_of_time, cut_short: false }
    }

    /// The job's entry once it is edited. `None` if the edit changes nothing, or time has run out.
    pub fn one(&mut self, edit: Edit) -> Option<Entry> {
        Some(self.each(vec![edit]).pop()?.1)
    }

    /// The same for several edits, in their order. Those that move the job to the same place in the queue share
    /// a cycle.
    pub fn each(&mut self, edits: Vec<Edit>) -> Vec<(Edit, Entry)> {
        let Self { input, entry, paused, out_of_time, cut_short } = self;
        let job = &input.cluster.jobs[entry.job];
        let edited = edits.iter().map(|edit| edit.applied_to(job));
        let mut left: Vec<(usize, Job)> = edited.enumerate().filter(|(_, edited)| edited != job).collect();
        let mut entries = vec![None; edits.len()];
        let mut has_time = || {
            *cut_short |= out_of_time();
            !*cut_short
        };
        let mut try_left =
            |paused: &PausedCycle, left: &mut Vec<(usize, Job)>, entries: &mut [Option<Entry>]| {
                left.retain(|(at, edited)| {
                    has_time() && {
                        entries[*at] = paused.entry_as(edited);
                        entries[*at].is_none()
                    }
                });
            };
        try_left(paused, &mut left, &mut entries);
        let mut copy = None;
        while let Some((at, edited)) = left.pop() {
            let cluster = copy.get_or_insert_with(|| input.cluster.clone());
            cluster.jobs[entry.job] = edited;
            let elsewhere = CycleInput { cluster, ..*input }.plan_down_to(entry.id);
            entries[at] = elsewhere.diagnose().0.entries.pop();
            try_left(&elsewhere, &mut left, &mut entries);
        }
        let tried = edits.into_iter().zip(entries).filter_map(|(edit, found)| Some((edit, found?)));
        tried.filter(|(_, found)| found.id == entry.id).collect()
    }
}
