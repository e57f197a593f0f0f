//! Reads one job record into a component and its allocation.

use super::allocation::{self, AllocationTotals};
use super::hidden::{self, HiddenOptions};
use super::unsupported::UnsupportedFeatures;
use super::{flags, request, state};
use crate::model::preempt_rules::priority_and_grace;
use crate::model::{
    Cluster, Component, Job, JobId, JobState, Memory, NEVER, NodeSet, Run, Seconds, Sharing, TaskSet, Time,
    UNLIMITED_RUN,
};
use crate::problem::Result;
use crate::slurm::snapshot::clock::SnapshotClock;
use crate::slurm::snapshot::node::NodeTable;
use crate::slurm::snapshot::notes::SnapshotNotes;
use crate::slurm::snapshot::record::Record;
use crate::slurm::snapshot::values::{before_bracket, count_ids};
use crate::slurm::units::{self, Parsed, is_among, quoted};

/// The fields that a hetjob component in a scenario takes from the previous one, as with sbatch.
pub const INHERITED: &str = "JobName UserId Account QOS Priority TimeLimit SubmitTime EligibleTime \
    StartTime Restarts Requeue PreemptTime";
const DEFAULT_TIME_LIMIT: Seconds = 3600;

/// The job of one record. A hetjob has one entry for each component until they are joined.
pub struct JobEntry {
    pub job: Job,
    pub hetjob: Option<HetjobMembership>,
    /// Its allocation, if the record does not say how much is on each node.
    pub totals: Option<Box<AllocationTotals>>,
    /// The nodes of a finished job, and when it left them.
    pub vacated: Option<Box<(NodeSet, Time)>>,
    /// Its owner's text imitates Slurm's fields.
    pub may_be_forged: bool,
}

/// A component's position in its hetjob.
#[derive(Clone, Copy)]
pub struct HetjobMembership {
    pub leader: u32,
    pub offset: u32,
    /// How many components the hetjob has, where that is shown.
    pub size: Option<u32>,
}

/// The context that reading a job record needs.
pub struct JobReader<'a> {
    /// Only its settings, partitions and QOS are used.
    pub cluster: &'a Cluster,
    pub node_table: &'a NodeTable,
    pub hidden: &'a HiddenOptions,
    pub clock: &'a mut SnapshotClock,
    pub notes: &'a mut SnapshotNotes,
}

impl JobReader<'_> {
    pub fn read(&mut self, record: &Record) -> Result<JobEntry> {
        let mut unsupported = UnsupportedFeatures::default();
        let state = state::read_state(record, &mut unsupported)?;
        let nodes = match state {
            JobState::Pending => NodeSet::new(),
            JobState::Completed | JobState::Failed => self.node_table.known_in(record, "NodeList")?,
            _ => self.node_table.resolve_field(record, "NodeList", self.notes)?,
        };
        let (mut entry, number) = identify(record, state)?;
        let mut component = self.component(record, state, nodes.len() as u32, &mut unsupported)?;
        component.number = number;
        if record.is_scenario() {
            self.apply_defaults(&mut component, record)?;
        }
        entry.job.submit_time = self.clock.past(record, "SubmitTime")?.unwrap_or(0);
        self.clock.past(record, "LastSchedEval")?;
        match state {
            JobState::Pending => {
                let Component { reason, priority, dependency, .. } = &component;
                let reason = record.text("StateReason").unwrap_or(reason);
                component.blocked_reason =
                    state::blocked_reason(reason, *priority, dependency, &mut unsupported);
                flags::note_flags(record, &mut unsupported, self.notes);
                hidden::note_doubts(record, &component, self.cluster, &mut unsupported, self.notes);
                unsupported.add(self.cluster.settings.extra_constraints && record.has("Extra"), "--extra");
            }
            JobState::Completed | JobState::Failed => {
                let end = self.clock.time(record, "EndTime")?;
                component.end_state = state::end_state(record);
                component.ran = self.clock.time(record, "StartTime")?.zip(end).filter(|_| !nodes.is_empty());
                component.exited_at = end.filter(|_| record.lists("JobState", &["COMPLETED", "FAILED"]));
                entry.vacated = end.map(|end| Box::new((nodes, end)));
            }
            _ => {
                let mut run = self.run(record, &component)?;
                match allocation::shares(record, &nodes, &component, self.node_table) {
                    Some(held) => (run.allocation, run.sockets) = held,
                    None => {
                        entry.totals =
                            Some(AllocationTotals::of(record, nodes, &component, self.cluster)?.into())
                    }
                }
                component.run = Some(run);
            }
        }
        unsupported.add(record.may_be_forged, "text that imitates Slurm's fields");
        component.unmodelled = unsupported.unmodelled;
        entry.job.components = vec![component];
        Ok(entry)
    }

    fn component(
        &self,
        record: &Record,
        state: JobState,
        nodes_held: u32,
        unsupported: &mut UnsupportedFeatures,
    ) -> Result<Component> {
        let batch = record.flag("BatchFlag")?.unwrap_or(true);
        // Slurm lists several QOS best first, and starts the job under the first that allows it.
        unsupported.add(record.list("QOS").nth(1).is_some(), "a list of QOS");
        unsupported.add(record.list("Reservation").nth(1).is_some(), "a list of reservations");
        let kill_flags = ["KILL_INV_DEP", "KILL_INVALID_DEPENDENCY"];
        let mut request = request::read_request(record, nodes_held, self.node_table, unsupported)?;
        request::drop_implicit_maximum(&mut request, record, hidden::release_of(record, self.cluster));
        // Slurm shows no endless wait, so this one is hidden, and at most the longest that it allows.
        if let Some(limit) =
            request.switches.as_mut().filter(|it| it.wait == UNLIMITED_RUN && !record.is_scenario())
        {
            limit.wait = self.cluster.settings.backfill.max_switch_wait;
        }
        // Under CR_ONE_TASK_PER_CORE every job shows this option, whether or not it asked.
        request.tasks_per_core.take_if(|tasks| *tasks == 1 && self.cluster.settings.one_task_per_core);
        Ok(Component {
            state,
            account: record.string("Account"),
            qos: record.list("QOS").next().unwrap_or("").to_owned(),
            partitions: record.list("Partition").map(str::to_owned).collect(),
            priority: record.number("Priority")?.unwrap_or(1),
            nice: record.text("Nice").and_then(|nice| nice.parse().ok()).unwrap_or(0),
            expedited: record.lists("Flags", &["EXPEDITED_REQUEUE"]),
            request,
            time_limit: self.time_limit(record)?,
            time_min: record.duration("TimeMin")?.filter(|&length| length > 0),
            deadline: self.clock.time(record, "Deadline")?,
            eligible_time: self.clock.time(record, "EligibleTime")?,
            dependency: unsupported.parse(record, "Dependency", units::dependency)?.unwrap_or_default(),
            dependency_text: record.string("Dependency"),
            reservation: record.list("Reservation").next().map(str::to_owned),
            reason: record.string("Reason"),
            restarts: record.number("Restarts")?.unwrap_or(0),
            requeueable: batch && record.flag("Requeue")?.unwrap_or(true),
            batch,
            dies_with_dependency: record.flag("KillOnInvalidDependent")? == Some(true)
                || record.lists("Flags", &kill_flags),
            comment: record.string("Comment"),
            admin_comment: record.string("AdminComment"),
            ..Component::default()
        })
    }

    fn time_limit(&self, record: &Record) -> Result<Option<Seconds>> {
        if record.text("TimeLimit").is_some_and(|text| is_among(text, &["Partition_Limit", "INVALID"])) {
            return Ok(None);
        }
        let limit = record.parse("TimeLimit", units::duration)?;
        // In the model `None` means the partition's limit, so "unlimited" needs a value there.
        let has_limits = |name| {
            let partition = self.cluster.partition(name);
            partition.is_some_and(|partition| partition.default_time.or(partition.max_time).is_some())
        };
        Ok(match limit {
            Some(None | Some(0)) => record.list("Partition").any(has_limits).then_some(UNLIMITED_RUN),
            limit => limit.flatten(),
        })
    }

    fn run(&mut self, record: &Record, component: &Component) -> Result<Run> {
        let (start, end) = self.clock.span(record, component.time_limit)?;
        let elapsed = record.duration("RunTime").unwrap_or(None);
        let preempt_time = self.clock.past(record, "PreemptTime")?;
        let start = match start.or(self.clock.now.map(|now| now - elapsed.unwrap_or(0))) {
            Some(start) => start,
            None if component.state == JobState::Completing => 0,
            None => return Err(record.error("StartTime", "a running job needs one")),
        };
        // A requeued job that is still completing shows its next start, which is not in the past.
        if component.state != JobState::Completing {
            self.clock.has_passed(Some(start + elapsed.unwrap_or(0)));
        }
        let by_limit =
            component.time_limit.filter(|&limit| limit != UNLIMITED_RUN).map(|limit| start + limit);
        let end = match end {
            // JSON shows a year for a job without a limit, as Slurm stores it.
            Some(end) if by_limit.is_none() && end - start >= UNLIMITED_RUN => NEVER,
            Some(end) => end,
            None => {
                let grace_end = preempt_time.map(|time| time + priority_and_grace(self.cluster, component).1);
                by_limit.unwrap_or(NEVER).min(grace_end.unwrap_or(NEVER))
            }
        };
        Ok(Run { start, end, preempt_time, ..Run::default() })
    }

    /// Fills in what a scenario leaves out, as hetplan-snapshot(5) describes.
    fn apply_defaults(&self, component: &mut Component, record: &Record) -> Result<()> {
        if component.partitions.is_empty() {
            let nodes = self.node_table.known_in(record, "NodeList")? | &component.request.required_nodes;
            let holding =
                self.cluster.partitions.iter().filter(|partition| nodes.is_subset(&partition.nodes));
            let partition = holding.min_by_key(|partition| !partition.is_default);
            component.partitions.extend(partition.map(|partition| partition.name.clone()));
        }
        if component.state == JobState::Running && !record.has("NodeList") {
            return Err(record.error("NodeList", "a running job needs one"));
        }
        if component.qos.is_empty() {
            component.qos = "normal".into();
        }
        let partition = component.partitions.first().and_then(|name| self.cluster.partition(name));
        if !record.has("TimeLimit") {
            let (start, end) = self.clock.span(record, None)?;
            let shown = start.or(self.clock.now).zip(end).map(|(start, end)| (end - start).max(1));
            let of_partition = partition.and_then(|partition| partition.default_time.or(partition.max_time));
            component.time_limit = shown.or(of_partition).or(Some(DEFAULT_TIME_LIMIT));
        }
        let request = &mut component.request;
        let has_size = request.tasks.or(request.tasks_per_node).or(request.cpus_per_task).is_some()
            || request.tasks_per_socket.or(request.tasks_per_core).is_some()
            || ["MinCPUsNode", "OverSubscribe", "Exclusive"].iter().any(|key| record.has(key))
            || request.memory.is_some()
            || request::all_gres(request).next().is_some();
        if !has_size {
            request.sharing = Sharing::WholeNodes;
        }
        let mut defaults =
            partition.map(|partition| partition.defaults).into_iter().chain([self.cluster.settings.defaults]);
        if has_size
            && !defaults.any(|defaults| defaults.memory.is_some() || defaults.memory_per_gpu.is_some())
        {
            request.memory.get_or_insert(Memory::PerCpu(0));
        }
        Ok(())
    }
}

/// Splits `42`, `42+1`, `55_3` or `55_[1-9]` into the id, the hetjob offset and the array tasks.
pub fn split_id(text: &str) -> (&str, Option<&str>, Option<&str>) {
    match text.bytes().position(|byte| !byte.is_ascii_digit()).map(|at| text.split_at(at)) {
        Some((id, rest)) if rest.starts_with('+') => (id, Some(&rest[1..]), None),
        Some((id, rest)) if rest.starts_with('_') => (id, None, Some(&rest[1..])),
        _ => (text, None, None),
    }
}

/// Returns an entry with only its ids and names, and the job id of the record itself.
fn identify(record: &Record, state: JobState) -> Result<(JobEntry, u32)> {
    let spelled = record.value("JobId").unwrap_or("");
    let (id, offset, tasks) = split_id(spelled);
    let unreadable =
        || record.error("JobId", &format!("{} is not a job id such as 42, 42+1 or 55_3", quoted(spelled)));
    let digits = |text: &str| text.parse::<u32>().map_err(|_| unreadable());
    let (id, offset) = (digits(id)?, offset.map(digits).transpose()?);
    let number = id.checked_add(offset.unwrap_or(0)).filter(|&number| number > 0).ok_or_else(unreadable)?;
    let hetjob = match (record.positive("HetJobId")?, offset) {
        (Some(leader), _) => Some(HetjobMembership {
            leader,
            offset: record.number("HetJobOffset")?.unwrap_or(number.saturating_sub(leader)),
            size: record.text("HetJobIdSet").and_then(count_ids),
        }),
        (None, offset) => offset.map(|offset| HetjobMembership { leader: id, offset, size: None }),
    };
    let mut job = Job {
        id: JobId::from(number),
        name: record.string("JobName"),
        user: before_bracket(record.text("UserId").unwrap_or("user1")).to_owned(),
        ..Job::default()
    };
    let listed = match tasks {
        Some(tasks) => Some(task_list(tasks).map_err(|cause| record.error("JobId", &cause))?),
        None => record.parse("ArrayTaskId", task_list)?,
    };
    if let Some((tasks, throttle)) = listed {
        job.id.number = record.positive("ArrayJobId")?.unwrap_or(id);
        job.throttle = record.positive("ArrayTaskThrottle")?.or(throttle);
        match state == JobState::Pending && tasks.iter().nth(1).is_some() {
            true => job.pending_tasks = Some(tasks),
            false => job.id.task = tasks.iter().next(),
        }
    }
    Ok((JobEntry { job, hetjob, totals: None, vacated: None, may_be_forged: record.may_be_forged }, number))
}

/// Slurm cuts a long list short with `...`, perhaps in the middle of a number.
fn task_list(text: &str) -> Parsed<(TaskSet, Option<u32>)> {
    match text.split_once("...") {
        Some((start, _)) => units::task_set(start.rsplit_once(',').map_or(start, |(whole, _)| whole)),
        None => units::task_set(text),
    }
}
