//! The moment of a plan: its running jobs, its queue and their dependencies.

use rustc_hash::{FxHashMap, FxHashSet};

use super::blockers::follow_the_plan;
use super::history::Traits;
use super::moment::{Condition, Moment, TaskState};
use super::need::{Alternative, Need};
use super::site::Site;
use crate::model::{DependsOn, Job, JobId, JobIdx, NEVER, Plan, Seconds, State};
use crate::planner::QuotaClaim;

/// At most so many of the tasks that one entry stands for are played, and so many of all such entries.
const MOST_TASKS: (usize, usize) = (5_000, 50_000);

/// The needs that the tasks of the moment refer to.
pub struct Needs {
    pending: FxHashMap<JobIdx, Need>,
    /// One for each of `Demands::holdings`.
    holding: Vec<Need>,
    hidden: Need,
}

/// A plan's moment, and what its tasks stand for.
pub struct Present<'a> {
    pub moment: Moment<'a>,
    /// The task, job and id of all that wait, in the order of the plan.
    pub waiting: Vec<(usize, JobIdx, JobId)>,
    /// The jobs that each job cannot start without.
    pub parents: FxHashMap<JobIdx, Vec<JobIdx>>,
}

impl Needs {
    pub fn new(site: &Site) -> Self {
        let rank = |job: JobIdx| site.rank_of(&site.cluster.jobs[job]);
        let held = |limit: Seconds, claims: &[QuotaClaim]| {
            vec![Alternative {
                components: Vec::new(),
                claims: claims.to_vec(),
                limit,
                starts: -NEVER..=NEVER,
            }]
        };
        let pending = site.demands.pending.iter().map(|(&job, all)| {
            (job, Need { alternatives: all.iter().map(|it| site.alternative(it)).collect(), rank: rank(job) })
        });
        let holding = site.demands.holdings.iter();
        let holding = holding.map(|it| Need {
            alternatives: held(it.span.end - it.span.start, &it.claims),
            rank: rank(it.job),
        });
        let hidden = Need { alternatives: held(2 * NEVER, &[]), rank: 0 };
        Self { pending: pending.collect(), holding: holding.collect(), hidden }
    }
}

impl<'a> Present<'a> {
    pub fn new(site: &'a Site, needs: &'a Needs, plan: &Plan) -> Self {
        let (cluster, history, now) = (site.cluster, site.history, plan.now);
        let mut present =
            Self { moment: Moment::new(now, true), waiting: Vec::new(), parents: FxHashMap::default() };
        let (moment, mut tasks_of) = (&mut present.moment, FxHashMap::<JobIdx, Vec<usize>>::default());
        for (holding, need) in site.demands.holdings.iter().zip(&needs.holding) {
            tasks_of.entry(holding.job).or_default().push(moment.tasks.len());
            let state = TaskState::Running { start: holding.span.start, nodes: Some(&holding.nodes) };
            let traits = history.traits_of(cluster, &cluster.jobs[holding.job]);
            moment.add(history, need, traits, state);
            // A job that is over its limit, or suspended, ends when the plan expects it to.
            if holding.span.start + traits.limit <= now {
                moment.fix_last_run_time(need.alternatives[0].limit);
            }
        }
        if !site.demands.hidden.is_empty() && !site.hides_others() {
            let state = TaskState::Running { start: now, nodes: Some(&site.demands.hidden) };
            moment.add(history, &needs.hidden, Traits { user: None, limit: 1, cpus: 1 }, state);
            moment.fix_last_run_time(NEVER);
        }
        let (mut unfinished, mut spare) = (FxHashSet::default(), MOST_TASKS.1);
        let mut planned = Vec::new();
        for entry in plan.entries.iter().filter(|it| !matches!(it.state, State::Start | State::Preempting)) {
            let job = &cluster.jobs[entry.job];
            let need = needs.pending.get(&entry.job).filter(|_| entry.state != State::Blocked);
            let from = job.begin_time().unwrap_or(now).max(now);
            let Some((need, not_before)) =
                need.and_then(|need| Some((need, site.first_possible(need, from)?)))
            else {
                unfinished.insert(entry.job);
                continue;
            };
            let mut ids = vec![entry.id];
            if let Some(tasks) = &entry.tasks {
                let most = spare.clamp(1, MOST_TASKS.0);
                ids = tasks.iter().take(most).map(|task| JobId { task: Some(task), ..entry.id }).collect();
                unfinished.extend(tasks.iter().nth(most).map(|_| entry.job));
                spare = spare.saturating_sub(ids.len());
            }
            let traits = history.traits_of(cluster, job);
            planned.extend(entry.slot.as_ref().map(|slot| (moment.tasks.len(), slot)));
            for id in ids {
                tasks_of.entry(entry.job).or_default().push(moment.tasks.len());
                present.waiting.push((moment.tasks.len(), entry.job, id));
                moment.add(
                    history,
                    need,
                    traits,
                    TaskState::Waiting { not_before, is_dependent: false, wanted: true },
                );
            }
        }
        if cluster.jobs.iter().any(Job::has_dependency) {
            Linker::new(site, &mut present, tasks_of, unfinished).link_all();
        }
        if !site.hides_others() {
            follow_the_plan(site, &mut present.moment, &planned);
        }
        present
    }
}

/// Turns dependencies into the moment's conditions.
struct Linker<'p, 'a> {
    site: &'a Site<'a>,
    present: &'p mut Present<'a>,
    tasks_of: FxHashMap<JobIdx, Vec<usize>>,
    /// The jobs of which some task never starts in a play.
    unfinished: FxHashSet<JobIdx>,
    /// The jobs that have not ended, by each number that names them.
    by_number: FxHashMap<u32, Vec<JobIdx>>,
    /// The same by user and name: those that run, and those that wait by number.
    namesakes: FxHashMap<(&'a str, &'a str), [Vec<JobIdx>; 2]>,
    /// The conditions that all tasks of a job have started, and have ended.
    counters: FxHashMap<JobIdx, [usize; 2]>,
}

impl<'p, 'a> Linker<'p, 'a> {
    fn new(
        site: &'a Site<'a>,
        present: &'p mut Present<'a>,
        tasks_of: FxHashMap<JobIdx, Vec<usize>>,
        unfinished: FxHashSet<JobIdx>,
    ) -> Self {
        let mut by_number: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut namesakes: FxHashMap<_, [Vec<_>; 2]> = FxHashMap::default();
        let jobs = site.cluster.jobs.iter_enumerated();
        let mut jobs: Vec<_> =
            jobs.filter(|(at, _)| tasks_of.contains_key(at) || unfinished.contains(at)).collect();
        jobs.sort_by_key(|(_, job)| job.id.number);
        for (at, job) in jobs {
            let numbers = job.components.iter().map(|each| each.number).filter(|&own| own != job.id.number);
            numbers.chain([job.id.number]).for_each(|number| by_number.entry(number).or_default().push(at));
            namesakes.entry((&*job.user, &*job.name)).or_default()[usize::from(job.is_pending())].push(at);
        }
        Self { site, present, tasks_of, unfinished, by_number, namesakes, counters: FxHashMap::default() }
    }

    /// The plan lists a job after those that it depends on, so it is known by then whether they start.
    fn link_all(mut self) {
        let mut seen = FxHashSet::default();
        let jobs: Vec<_> =
            self.present.waiting.iter().map(|it| it.1).filter(|&job| seen.insert(job)).collect();
        for at in jobs {
            let job = &self.site.cluster.jobs[at];
            let (mut all, mut is_possible) = (Vec::new(), true);
            for dependency in job.components.iter().map(|it| &it.dependency).filter(|it| !it.is_met()) {
                let each: Vec<_> = dependency.conditions.iter().map(|&it| self.events_for(job, it)).collect();
                if !dependency.any {
                    is_possible &= each.iter().all(Option::is_some);
                    for (parent, delay) in each.into_iter().flatten().flatten() {
                        self.present.parents.entry(at).or_default().push(parent);
                        all.push(self.event(parent, delay));
                    }
                } else if !each.iter().flatten().any(Vec::is_empty) {
                    let mut options = Vec::new();
                    for events in each.into_iter().flatten() {
                        let events: Vec<_> =
                            events.iter().map(|&(parent, delay)| self.event(parent, delay)).collect();
                        options.push((self.condition(events.len(), &events), 0));
                    }
                    is_possible &= !options.is_empty();
                    all.push((self.condition(1, &options), 0));
                }
            }
            if all.is_empty() && is_possible {
                continue;
            }
            let ready = self.condition(all.len() + usize::from(!is_possible), &all);
            self.unfinished.extend((!is_possible).then_some(at));
            for &task in &self.tasks_of[&at] {
                if let TaskState::Waiting { is_dependent, wanted, .. } =
                    &mut self.present.moment.tasks[task].state
                {
                    (*is_dependent, *wanted) = (true, is_possible);
                    self.present.moment.conditions[ready].frees.push(task);
                }
            }
        }
    }

    /// The jobs that must end, or have started some time ago. `None` if no play would come to that.
    fn events_for(&self, job: &Job, condition: DependsOn) -> Option<Vec<(JobIdx, Option<Seconds>)>> {
        let jobs = &self.site.cluster.jobs;
        let named = |id: JobId| {
            let has_task = move |at: &JobIdx| {
                let shares = |task| jobs[*at].pending_tasks.as_ref().is_some_and(|all| all.contains(task));
                id.task.is_none_or(|task| jobs[*at].id.task == id.task || shares(task))
            };
            self.by_number.get(&id.number).into_iter().flatten().copied().filter(has_task)
        };
        let events: Vec<_> = match condition {
            DependsOn::Failure(_) | DependsOn::Impossible(_) => return None,
            DependsOn::Start(id, delay) => named(id).map(|parent| (parent, Some(delay))).collect(),
            DependsOn::End(id) | DependsOn::Success(id) => named(id).map(|parent| (parent, None)).collect(),
            DependsOn::Singleton => {
                let [running, waiting] = &self.namesakes[&(&*job.user, &*job.name)];
                let older = &waiting[..waiting.partition_point(|&at| jobs[at].id.number < job.id.number)];
                // An older job with `singleton` itself stands for all before it.
                let is_singleton =
                    |&at: &JobIdx| jobs[at].leader().dependency.conditions.contains(&condition);
                let (from, running) =
                    older.iter().rposition(is_singleton).map_or((0, &running[..]), |at| (at, &[]));
                let others =
                    running.iter().chain(&older[from..]).filter(|&&at| jobs[at].id.number != job.id.number);
                others.map(|&parent| (parent, None)).collect()
            }
        };
        events.iter().all(|(parent, _)| !self.unfinished.contains(parent)).then_some(events)
    }

    /// The condition that the job has ended, or has started, with the delay after that.
    fn event(&mut self, job: JobIdx, after_start: Option<Seconds>) -> (usize, Seconds) {
        let (moment, tasks) = (&mut self.present.moment, &self.tasks_of[&job]);
        let [started, ended] = *self.counters.entry(job).or_insert_with(|| {
            let both = [moment.conditions.len(), moment.conditions.len() + 1];
            moment
                .conditions
                .extend(both.map(|_| Condition { missing: tasks.len(), ..Condition::default() }));
            tasks.iter().for_each(|&task| moment.tasks[task].counted_by = Some(both));
            both
        });
        after_start.map_or((ended, 0), |delay| (started, delay))
    }

    /// A new condition that is met by `missing` of the events.
    fn condition(&mut self, missing: usize, events: &[(usize, Seconds)]) -> usize {
        let conditions = &mut self.present.moment.conditions;
        let new = conditions.len();
        conditions.push(Condition { missing, ..Condition::default() });
        events.iter().for_each(|&(event, delay)| conditions[event].feeds.push((new, delay)));
        new
    }
}
