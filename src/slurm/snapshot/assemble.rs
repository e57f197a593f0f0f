//! Builds the cluster from a snapshot's records and the conf, and notes what had to be assumed.

use rustc_hash::FxHashMap;

use super::clock::SnapshotClock;
use super::collection::RawSnapshot;
use super::job::{self, HiddenOptions, JobList, JobReader};
use super::node::NodeTable;
use super::notes::SnapshotNotes;
use super::parse;
use super::raw::{Format, RawRecord, RecordKind};
use super::record::Record;
use super::{accounting, partition, policy, reservation, topology};
use crate::model::{Cluster, JobState, License, LimitValues, Outage, Resources, Seconds, Time};
use crate::problem::{Problem, Result};
use crate::slurm::conf::{Conf, Topologies, set_topologies};
use crate::slurm::zone::Zone;

pub const FORGED_LIST: &str = "a job list that may be forged";

/// How far the time in a `now` file beside the snapshot may lie from the snapshot's own times.
const NEAR: Seconds = 300;

/// The clues to when a snapshot was taken, other than its records.
pub struct TimeSources {
    pub zone: Zone,
    /// The time that the snapshot states, or else the one that the user gave.
    pub stated: Option<Time>,
    /// The time in a `now` file beside its directory, which may belong to another snapshot.
    pub nearby: Option<Time>,
    /// The current time, which is used if nothing else dates the snapshot.
    pub wall_clock: Time,
}

/// The cluster under construction, with the state that the readers of its records share.
struct ClusterBuilder<'s, 'a> {
    snapshot: &'s RawSnapshot<'a>,
    /// Its nodes stay in `node_table` until all records are read.
    cluster: Cluster,
    node_table: NodeTable,
    clock: SnapshotClock,
    notes: SnapshotNotes,
}

impl RawSnapshot<'_> {
    /// Returns the cluster and the time when the snapshot was taken.
    pub fn assemble(
        &self,
        conf: Option<&Conf>,
        times: &TimeSources,
        warnings: &mut Vec<Problem>,
    ) -> Result<(Cluster, Time)> {
        let yaml = topology::yaml_of(self)?;
        let has_topology = yaml.is_some() || self.lists(RecordKind::Block) || self.lists(RecordKind::Switch);
        let mut cluster = conf.map(|conf| conf.cluster_without_topology(has_topology)).unwrap_or_default();
        let node_table = NodeTable::new(std::mem::take(&mut cluster.nodes));
        let clock = SnapshotClock { zone: times.zone, now: times.stated, latest: None };
        let mut builder =
            ClusterBuilder { snapshot: self, cluster, node_table, clock, notes: SnapshotNotes::default() };
        builder.read_nodes()?;
        builder.read_partitions_and_topology(conf, yaml.as_ref())?;
        builder.read_accounting()?;
        policy::assume(self, conf, &mut builder.cluster, &mut builder.notes);
        let taken = builder.read_jobs(times)?;
        builder.read_reservations()?;
        builder.read_licenses()?;
        let ClusterBuilder { mut cluster, node_table, notes, .. } = builder;
        cluster.nodes = node_table.nodes;
        cluster.notes.extend(notes.sentences());
        warnings.extend(notes.warnings);
        Ok((cluster, taken))
    }
}

impl<'a> ClusterBuilder<'_, 'a> {
    /// Visits the records of one kind. Those of assoc_mgr show only some fields, so sacctmgr's replace them.
    fn for_each_record(
        &mut self,
        kind: RecordKind,
        mut visit: impl FnMut(&mut Self, &Record<'a>) -> Result<()>,
    ) -> Result<()> {
        let records = self.snapshot.records(kind);
        let has_table = matches!(kind, RecordKind::Qos | RecordKind::Association)
            && records.clone().any(|raw| matches!(raw.format, Format::Sacctmgr(_) | Format::Json));
        parse::for_each(records.filter(|raw| !has_table || raw.format != Format::Scontrol), |record| {
            self.notes.check_keys(record);
            visit(self, record)
        })
    }

    fn read_nodes(&mut self) -> Result<()> {
        let mut is_from_slurm = false;
        self.for_each_record(RecordKind::Node, |this, record| {
            is_from_slurm |= !record.is_scenario();
            // This only helps to date the snapshot, so an unreadable value is ignored.
            _ = this.clock.past(record, "LastBusyTime");
            this.node_table.read(record, &mut this.notes)
        })?;
        let unmodelled = &mut self.cluster.settings.unmodelled;
        if self.node_table.restricts_cores && !unmodelled.iter().any(|name| name == "RestrictedCoresPerGPU") {
            unmodelled.push("RestrictedCoresPerGPU".into());
        }
        let NodeTable { nodes, reports, .. } = &mut self.node_table;
        for (node, _) in nodes.iter_mut().zip(reports).filter(|(_, report)| is_from_slurm && !report.listed) {
            node.state.outage = Some(Outage::Absent);
            self.notes
                .note_for("Some nodes of the conf are not in the snapshot, so they take no work", &node.name);
        }
        if nodes.is_empty() {
            self.notes.note(
                "No node is described: add the output of scontrol show node, or name a slurm.conf with -f",
            );
        } else if !self.snapshot.lists(RecordKind::Node) {
            self.notes.note("There is no node list, so the nodes are as the conf describes them");
        }
        Ok(())
    }

    fn read_partitions_and_topology(&mut self, conf: Option<&Conf>, yaml: Option<&Topologies>) -> Result<()> {
        let (snapshot, node_table) = (self.snapshot, &self.node_table);
        let has_list = !self.cluster.partitions.is_empty() || snapshot.lists(RecordKind::Partition);
        if !has_list && !node_table.members.is_empty() {
            self.notes.note(
                "There is no partition list, so partitions have the nodes that name them, and no limits",
            );
        }
        let records = snapshot.records(RecordKind::Partition);
        let open = conf.map_or(&[][..], Conf::open_partitions);
        partition::add_dynamic_nodes(&mut self.cluster.partitions.raw, open, node_table);
        partition::read(records, &mut self.cluster.partitions.raw, node_table, &mut self.notes)?;
        let topologies = topology::read(snapshot, yaml, conf, node_table)?;
        set_topologies(&mut self.cluster, topologies, &node_table.nodes);
        Ok(())
    }

    fn read_accounting(&mut self) -> Result<()> {
        let mut places = FxHashMap::default();
        self.for_each_record(RecordKind::Qos, |this, record| {
            if record.raw.format == Format::Scontrol {
                this.notes.note(
                    "assoc_mgr does not show whom a QOS may preempt: add the output of sacctmgr -P show qos",
                );
            }
            let columns = ["Priority", "GraceTime", "Preempt", "PreemptMode", "PreemptExemptTime"];
            let is_row = matches!(record.raw.format, Format::Sacctmgr(_));
            for column in columns.into_iter().filter(|column| is_row && record.value(column).is_none()) {
                this.notes.note_for("The QOS table lacks some columns, which are taken as not set", column);
            }
            let qos = accounting::read_qos(record)?;
            match *places.entry(qos.name.clone()).or_insert(this.cluster.qos.len()) {
                place if place < this.cluster.qos.len() => this.cluster.qos[place] = qos,
                _ => this.cluster.qos.push(qos),
            }
            Ok(())
        })?;
        self.for_each_record(RecordKind::Association, |this, record| {
            let association =
                accounting::read_association(record, this.cluster.settings.cluster_name.as_deref())?;
            this.cluster.associations.extend(association);
            Ok(())
        })?;
        accounting::add_usage(self.snapshot, &mut self.cluster)?;
        let mut accounts = self.cluster.associations.iter().filter(|one| one.user.is_none());
        let has_tree = accounts.clone().any(|account| account.parent_account.is_some());
        let is_from_slurm =
            self.snapshot.records(RecordKind::Association).any(|raw| raw.format != Format::Scenario);
        let has_limits = accounts.any(|account| account.limits.group != LimitValues::default());
        if is_from_slurm && has_limits && !has_tree {
            self.notes.note(
                "The associations show no ParentName, so an account's limits do not reach those below it",
            );
        }
        Ok(())
    }

    /// Reads Slurm's records first, because they date the snapshot and so define `now` in a scenario.
    fn read_jobs(&mut self, times: &TimeSources) -> Result<Time> {
        let (records, mut job_list) = (self.snapshot.records(RecordKind::Job), JobList::default());
        let (written, printed): (Vec<_>, Vec<_>) =
            records.clone().partition(|raw| raw.format == Format::Scenario);
        for (cut, _) in
            records.clone().zip(records.skip(1)).filter(|(one, next)| is_cut_by_its_name(one, next))
        {
            let cause = "this job ends within its name, so the next may be forged and nobody is preempted";
            job_list.mark_forged(cut, cause.into(), &mut self.notes);
        }
        let hidden = HiddenOptions::read(self.snapshot.records(RecordKind::JobOptions))?;
        job_list.read(&printed, &mut self.reader(&hidden))?;
        let taken = match times.stated {
            Some(stated) => stated,
            None => self.infer_time(written.iter().copied(), &job_list, times)?,
        };
        self.clock.now = Some(taken);
        job_list.read(&written, &mut self.reader(&hidden))?;

        let Self { cluster, node_table, notes, .. } = self;
        let unexplained = job::resolve_allocations(&mut job_list.entries, cluster, node_table, taken, notes);
        self.cluster.jobs_unknown = !self.snapshot.lists(RecordKind::Job);
        if self.cluster.jobs_unknown {
            self.notes.note("There is no job list, so what the nodes report as allocated stays busy, and no commitment changes");
        }
        let nodes = self.node_table.nodes.iter_mut().zip(unexplained);
        for (node, busy) in nodes.filter(|(_, busy)| *busy != Resources::default()) {
            (node.unexplained, self.cluster.partial_view) = (busy, true);
            if !self.cluster.jobs_unknown {
                let sentence = "The view is partial (PrivateData hides jobs, or the lists are of different \
                                times): resources that no visible job explains stay busy on these nodes";
                self.notes.note_for(sentence, &node.name);
            }
        }
        if job_list.forged {
            self.cluster.settings.unmodelled.push(FORGED_LIST.into());
        }
        self.cluster.jobs = job_list.into_jobs(&mut self.notes).into();
        self.mark_completing();
        topology::hold_blocked_nodes(&mut self.cluster, &mut self.node_table, &mut self.notes);
        Ok(taken)
    }

    fn reader<'r>(&'r mut self, hidden: &'r HiddenOptions) -> JobReader<'r> {
        let Self { cluster, node_table, clock, notes, .. } = self;
        JobReader { cluster, node_table, hidden, clock, notes }
    }

    /// Returns the latest time that the snapshot shows to be in the past.
    fn infer_time(
        &mut self,
        written: impl Iterator<Item = RawRecord<'a>>,
        job_list: &JobList,
        times: &TimeSources,
    ) -> Result<Time> {
        let headings =
            self.snapshot.documents.iter().filter_map(|contents| contents.printed_after.as_deref());
        let printed = headings.filter_map(|text| times.zone.parse(text)).filter(|&time| time > 0);
        let vacated = job_list.entries.iter().filter_map(|entry| Some(entry.vacated.as_ref()?.1));
        self.clock.has_passed(printed.chain(vacated).max());
        parse::for_each(written, |record| {
            let has_started = record.has("NodeList");
            let keys = ["SubmitTime", "PreemptTime"].into_iter().chain(has_started.then_some("StartTime"));
            // Relative times cannot date the snapshot, and bad ones are refused later.
            keys.for_each(|key| _ = self.clock.past(record, key));
            Ok(())
        })?;
        let Some(latest) = self.clock.latest else {
            self.notes.note("Nothing says when the snapshot was taken, so the current time is used");
            return Ok(times.wall_clock);
        };
        Ok(times.nearby.filter(|nearby| (nearby - latest).abs() <= NEAR).unwrap_or(latest))
    }

    /// Where no node record says so, a node is completing if a job on it is.
    fn mark_completing(&mut self) {
        let components = self.cluster.jobs.iter().flat_map(|job| &job.components);
        let completing = components.filter(|component| component.state == JobState::Completing);
        let runs = completing.filter_map(|component| component.run.as_ref());
        for id in runs.flat_map(|run| &run.allocation).flat_map(|share| &share.nodes) {
            self.node_table.nodes[id as usize].state.completing = true;
        }
    }

    fn read_reservations(&mut self) -> Result<()> {
        self.for_each_record(RecordKind::Reservation, |this, record| {
            let reservation =
                reservation::read_reservation(record, &this.node_table, &this.clock, &mut this.notes)?;
            this.cluster.reservations.retain(|other| other.name != reservation.name);
            this.cluster.reservations.push(reservation);
            Ok(())
        })?;
        if self.snapshot.lists(RecordKind::Reservation) {
            return Ok(());
        }
        let NodeTable { nodes, reports, .. } = &mut self.node_table;
        for (node, _) in nodes.iter_mut().zip(reports).filter(|(_, report)| report.reserved) {
            node.state.outage.get_or_insert(Outage::Drained);
            let sentence = "There is no list of reservations, so these reserved nodes take no work";
            self.notes.note_for(sentence, &node.name);
        }
        Ok(())
    }

    fn read_licenses(&mut self) -> Result<()> {
        let mut held = FxHashMap::<String, u64>::default();
        let components = self.cluster.jobs.iter().flat_map(|job| &job.components);
        let started = components.filter(|component| component.run.is_some());
        for (name, count) in started.flat_map(|component| &component.request.licenses) {
            let sum = held.entry(name.clone()).or_default();
            *sum = sum.saturating_add(*count);
        }
        self.for_each_record(RecordKind::License, |this, record| {
            let name = record.string("LicenseName");
            let count = |key| Ok::<_, Problem>(record.number::<u32>(key)?.map(u64::from));
            let total = count("Total")?.ok_or_else(|| record.error("Total", "a license needs one"))?;
            let unseen = count("Used")?.unwrap_or(0).saturating_sub(held.get(&name).copied().unwrap_or(0));
            if record.has("Nodes") {
                this.notes.note_for("Licenses that belong to some nodes are taken to serve all", &name);
            }
            let license =
                License { name, total, used_elsewhere: unseen + count("LastDeficit")?.unwrap_or(0) };
            match this.cluster.licenses.iter_mut().find(|known| known.name == license.name) {
                Some(known) => *known = license,
                None => this.cluster.licenses.push(license),
            }
            Ok(())
        })
    }
}

/// Detects a job name that contains a line feed and `JobId=`. The real job then loses its fields to a
/// forged record, and what is left of it looks hand-written.
fn is_cut_by_its_name(job: &RawRecord, next: &RawRecord) -> bool {
    (job.format, next.format) == (Format::Scenario, Format::Scontrol)
        && std::ptr::eq(job.document, next.document)
        && job.text.contains("JobName=")
}
