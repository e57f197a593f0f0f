//! Chooses from the listing of the queue the jobs that a pass needs to see.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::interface::Interest;
use crate::enforce::footprint::ReservationName;
use crate::enforce::real_preemption::REQUEST_PRIORITY;
use crate::model::{
    Cluster, DependsOn, Job, JobId, JobScope, NodeSet, PreemptRule, Scope, Seconds, preempt_rules,
};
use crate::planner;
use crate::slurm::snapshot::queue::{ListedJob, Wanted};

/// How old the record may be of a job that we may act on, and of any other.
const FRESH: Seconds = 3;
const OLD: Seconds = 120;
const SHORTEST_HEAD_START: Seconds = 5;
const LONGEST_HEAD_START: Seconds = 120;
/// A job with more dependents than the enforcer would defer is not preempted, so the rest need not be read.
const MOST_DEPENDENTS: usize = 300;

/// The jobs chosen so far, with the indices that choosing needs. A job is known by its place in `queue`.
struct Choice<'a> {
    queue: &'a [ListedJob],
    /// By the number of the job, of its array and of each of its records.
    by_number: FxHashMap<u32, Vec<usize>>,
    /// The pending jobs of each user that are not yet chosen as a singleton's namesakes, the newest first.
    by_user: FxHashMap<&'a str, Vec<usize>>,
    /// The place in `wanted` of each chosen job.
    chosen: FxHashMap<usize, usize>,
    /// The jobs whose parents have been chosen.
    expanded: FxHashSet<usize>,
    wanted: Vec<Wanted<'a>>,
}

/// `tables` is the cluster without its jobs. `has_moved_on` says whether a job has changed since it was seen
/// running. The jobs that are not essential come in an order in which each follows all that bear on it.
pub fn choose<'a>(
    queue: &'a [ListedJob],
    tables: &mut Cluster,
    interest: &Interest,
    has_moved_on: impl Fn(&ListedJob) -> bool,
) -> Vec<Wanted<'a>> {
    let mut choice = Choice::new(queue);
    choice.add_tracked(&interest.jobs);
    let is_ours = |name: &str| ReservationName::parse(name).is_some();
    for (at, listed) in queue.iter().enumerate() {
        let is_attached =
            listed.job.components.iter().any(|it| it.reservation.as_deref().is_some_and(is_ours));
        if listed.holds_resources() || (is_attached && listed.job.is_pending()) {
            choice.add(at, true, OLD);
        }
    }
    choice.add_dependents();

    let places = Vec::from_iter((0..queue.len()).filter(|&at| queue[at].job.is_pending()));
    let without_pins = |&at: &usize| {
        let mut job = queue[at].job.clone();
        job.components.iter_mut().for_each(|it| _ = it.reservation.take_if(|name| is_ours(name)));
        job
    };
    tables.jobs = places.iter().map(without_pins).collect();
    let order = Vec::from_iter(planner::queue(tables).into_iter().map(|job| places[job.index()]));
    tables.jobs.clear();

    let scope = without_sizes(&interest.scope);
    let in_scope = |at: usize| may_be_served(&scope, tables, &queue[at].job);
    for at in up_to_last_in_scope(queue, &order, tables, in_scope) {
        choice.add_with_parents(at, if in_scope(at) { FRESH } else { OLD });
    }
    let unmarked =
        tables.settings.preemption.min_exempt_priority.unwrap_or(REQUEST_PRIORITY).min(REQUEST_PRIORITY);
    for (at, listed) in queue.iter().enumerate() {
        let Job { components, .. } = &listed.job;
        // A bystander that was requeued may still bear our mark.
        let may_be_marked = components.iter().any(|it| it.priority > unmarked && it.restarts > 0);
        let may_need_us = listed.job.is_pending()
            && (may_have_head_start(&scope, &listed.job) || may_be_marked || in_scope(at));
        if may_need_us || has_moved_on(listed) {
            choice.add(at, false, OLD);
        }
    }
    choice.wanted
}

/// Whether the job is in scope, and a hetjob or one that could preempt.
pub fn may_be_served(scope: &Scope, tables: &Cluster, job: &Job) -> bool {
    let lowest_tier = || tables.partitions.iter().map(|partition| partition.priority_tier).min();
    let mut partitions = job.leader().partitions.iter().filter_map(|name| tables.partition(name));
    let may_preempt = match tables.settings.preemption.rule {
        PreemptRule::PartitionTier => {
            partitions.any(|partition| Some(partition.priority_tier) > lowest_tier())
        }
        _ => preempt_rules::may_preempt_any(tables, job),
    };
    (job.is_hetjob() || may_preempt) && scope.covers(tables, job)
}

/// job_submit.lua may delay more jobs than are in scope, and the listing does not show its note.
pub fn may_have_head_start(scope: &Scope, job: &Job) -> bool {
    let delay = job.begin_time().map_or(0, |begin| begin - job.submit_time);
    job.is_hetjob()
        || (matches!(scope, Scope::Jobs(_))
            && (SHORTEST_HEAD_START..=LONGEST_HEAD_START).contains(&delay)
            && job.leader().restarts == 0)
}

/// The listing does not show a job's size, so a job of any size may be in scope.
pub fn without_sizes(scope: &Scope) -> Scope {
    match scope {
        Scope::Jobs(scope) => {
            Scope::Jobs(JobScope { min_nodes: 0, min_cpus: 0, min_gpus: 0, ..scope.clone() })
        }
        other => other.clone(),
    }
}

/// The jobs in scope, and those ahead that compete with one of them or with another such job. Held jobs do not.
fn up_to_last_in_scope(
    queue: &[ListedJob],
    order: &[usize],
    tables: &Cluster,
    in_scope: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let (mut contested, mut needed) = (NodeSet::new(), Vec::new());
    for &at in order
        .iter()
        .rev()
        .filter(|&&at| queue[at].job.components.iter().all(|it| it.blocked_reason.is_none()))
    {
        let names = queue[at].job.components.iter().flat_map(|component| &component.partitions);
        let mut partitions = names.filter_map(|name| tables.partition(name));
        // Jobs compete for licenses wherever they run.
        let competes =
            || !tables.licenses.is_empty() || partitions.clone().any(|it| !it.nodes.is_disjoint(&contested));
        if in_scope(at) || (!needed.is_empty() && competes()) {
            partitions.by_ref().for_each(|partition| contested |= &partition.nodes);
            needed.push(at);
        }
    }
    needed.reverse();
    needed
}

fn conditions(job: &Job) -> impl Iterator<Item = DependsOn> {
    job.components.iter().flat_map(|component| &component.dependency.conditions).copied()
}

impl<'a> Choice<'a> {
    fn new(queue: &'a [ListedJob]) -> Self {
        let (mut by_number, mut by_user) =
            (FxHashMap::<_, Vec<_>>::default(), FxHashMap::<_, Vec<_>>::default());
        for (at, ListedJob { job, rows, .. }) in queue.iter().enumerate() {
            let others = rows.iter().map(|row| row.number).filter(|&number| number != job.id.number);
            others.chain([job.id.number]).for_each(|number| by_number.entry(number).or_default().push(at));
            if job.is_pending() {
                by_user.entry(job.user.as_str()).or_default().push(at);
            }
        }
        by_user.values_mut().for_each(|all| all.sort_by_key(|&at| std::cmp::Reverse(queue[at].job.id)));
        Self {
            queue,
            by_number,
            by_user,
            chosen: Default::default(),
            expanded: Default::default(),
            wanted: Vec::new(),
        }
    }

    /// The jobs that `id` may stand for. Of a whole array, the tasks that have ended are left out.
    fn named(&self, id: JobId) -> Vec<usize> {
        let is_meant = |listed: &ListedJob| match (id.task, listed.job.id.task) {
            (Some(asked), Some(task)) => asked == task,
            (None, Some(_)) if listed.job.id.number == id.number => listed.holds_resources(),
            _ => true,
        };
        self.by_number
            .get(&id.number)
            .into_iter()
            .flatten()
            .copied()
            .filter(|&at| is_meant(&self.queue[at]))
            .collect()
    }

    fn add(&mut self, at: usize, is_essential: bool, max_age: Seconds) {
        let (listed, end) = (&self.queue[at], self.wanted.len());
        let place = *self.chosen.entry(at).or_insert(end);
        if place == end {
            self.wanted.push(Wanted { id: listed.job.id, listed, is_essential, max_age });
        }
        let known = &mut self.wanted[place];
        (known.is_essential, known.max_age) =
            (known.is_essential || is_essential, known.max_age.min(max_age));
    }

    /// Adds the jobs of the stored state. A dependency is written back only for the parents that are seen.
    fn add_tracked(&mut self, ids: &BTreeSet<JobId>) {
        for &id in ids {
            let mut named = self.named(id);
            // A task that is listed by itself is not among those that wait.
            if let Some(&own) = named.iter().find(|&&at| id.task.is_some() && self.queue[at].job.id == id) {
                named = vec![own];
            }
            for at in named {
                let listed = &self.queue[at];
                if id.task.is_some() && listed.job.id.task.is_none() {
                    // Asked for by its own id, the task is not lost if it starts meanwhile.
                    self.wanted.push(Wanted { id, listed, is_essential: true, max_age: 0 });
                }
                self.add(at, true, if listed.job.is_pending() { 0 } else { FRESH });
                for parent in conditions(&listed.job).filter_map(DependsOn::parent) {
                    self.named(parent).into_iter().for_each(|at| self.add(at, true, OLD));
                }
            }
        }
    }

    /// Adds the pending jobs that wait for a running one, since any of those may become a victim.
    fn add_dependents(&mut self) {
        let running = self.queue.iter().filter(|listed| listed.holds_resources());
        let users = FxHashSet::from_iter(running.clone().map(|listed| listed.job.user.as_str()));
        let numbers =
            running.flat_map(|listed| listed.rows.iter().map(|row| row.number).chain([listed.job.id.number]));
        let (numbers, mut counts) = (FxHashSet::from_iter(numbers), FxHashMap::<JobId, usize>::default());
        for (at, listed) in self.queue.iter().enumerate().filter(|(_, listed)| listed.job.is_pending()) {
            let mut counts_now = |parent: JobId| {
                let count = counts.entry(parent).or_default();
                *count += 1;
                *count <= MOST_DEPENDENTS
            };
            let waits = |condition: &DependsOn| match *condition {
                DependsOn::Singleton => users.contains(listed.job.user.as_str()),
                DependsOn::Start(..) | DependsOn::Impossible(_) => false,
                other => other.parent().is_some_and(|id| numbers.contains(&id.number) && counts_now(id)),
            };
            let mut all = Vec::from_iter(conditions(&listed.job));
            all.sort_by_key(|&condition| condition.parent());
            all.dedup_by_key(|condition| (condition.parent(), matches!(condition, DependsOn::Start(..))));
            if all.into_iter().filter(waits).count() > 0 {
                self.add(at, true, OLD);
            }
        }
    }

    /// Adds a job after all that it depends on, directly or not. No column shows names, so a singleton may
    /// wait for any earlier job of its user.
    fn add_with_parents(&mut self, at: usize, max_age: Seconds) {
        let mut ahead = vec![at];
        while let Some(child) = ahead.pop() {
            if child != at {
                self.add(child, false, OLD);
            }
            let job = &self.queue[child].job;
            if !self.expanded.insert(child) {
                continue;
            }
            for condition in conditions(job) {
                match (condition.parent(), self.by_user.get_mut(job.user.as_str())) {
                    (Some(parent), _) => ahead.extend(self.named(parent)),
                    (None, Some(own)) => {
                        let later = own.partition_point(|&other| self.queue[other].job.id >= job.id);
                        ahead.extend(own.drain(later..));
                    }
                    (None, None) => {}
                }
            }
        }
        self.add(at, false, max_age);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Partition;
    use crate::slurm::snapshot::queue::listed;

    const HETJOB: [&str; 2] = ["50 HetJobID=50 PriorityLong=50", "51 HetJobID=50 PriorityLong=50"];

    /// The chosen jobs in their order, with a `!` for the essential ones. Partition q overlaps p and r.
    fn chosen(rows: &[&str], tracked: &[&str]) -> String {
        let partition = |(name, nodes): (&str, &[u32])| Partition {
            name: name.into(),
            nodes: nodes.iter().collect(),
            ..Partition::default()
        };
        let partitions = [("p", &[0][..]), ("q", &[0, 1]), ("r", &[1])].map(partition).into_iter().collect();
        let interest =
            Interest { scope: Scope::Hetjobs, jobs: tracked.iter().map(|id| id.parse().unwrap()).collect() };
        let queue = listed(&[rows, &HETJOB].concat());
        let wanted = choose(&queue, &mut Cluster { partitions, ..Cluster::default() }, &interest, |_| false);
        Vec::from_iter(wanted.iter().map(|it| format!("{}{}", it.id, if it.is_essential { "!" } else { "" })))
            .join(" ")
    }

    #[test]
    fn only_jobs_that_are_ahead_and_compete_are_read() {
        let rows = [
            "1 State=RUNNING",
            "2 State=COMPLETED",
            "3",
            "4 PriorityLong=60",
            "5 PriorityLong=70 Partition=r",
        ];
        assert_eq!(chosen(&rows, &[]), "1! 4 50");
        assert_eq!(chosen(&[&rows[..], &["6 PriorityLong=65 Partition=q"]].concat(), &[]), "1! 5 6 4 50");
    }

    #[test]
    fn dependents_of_running_jobs_and_parents_of_needed_ones_are_read() {
        let after =
            ["1 State=RUNNING", "2 Dependency=afterok:1", "3 Dependency=afterok:2", "4 Dependency=singleton"];
        assert_eq!(chosen(&after, &[]), "1! 2! 4! 50");
        let chain = ["1", "2 Dependency=afterany:1", "3 Dependency=afterany:2 PriorityLong=60", "4"];
        assert_eq!(chosen(&chain, &[]), "2 1 3 50");
        assert_eq!(
            chosen(&["1", "2 UserID=2", "3 Dependency=singleton PriorityLong=60", "4"], &[]),
            "1 3 50"
        );
    }

    #[test]
    fn what_the_enforcer_has_touched_is_read_wherever_it_stands() {
        let rows = [
            "1",
            "2 Reservation=hetplan-2-9-pin0",
            "3 PriorityLong=4294967293 RestartCnt=1 Partition=r",
            "4 ArrayJobID=4 ArrayTaskID=7",
            "5",
        ];
        assert_eq!(chosen(&rows, &["1", "4_7"]), "1! 4_7! 4! 2! 50 3");
    }

    #[test]
    fn a_running_task_is_chosen_once_while_others_of_its_array_wait() {
        let rows = ["4 ArrayJobID=4 ArrayTaskID=2-9", "5 ArrayJobID=4 ArrayTaskID=1 State=RUNNING"];
        assert_eq!(chosen(&rows, &["4_1"]), "4_1! 50");
    }
}
