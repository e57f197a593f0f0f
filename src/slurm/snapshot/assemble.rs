//! Puts a snapshot's records together over the conf's cluster, and says what had to be assumed.

use super::clock::Clock;
use super::collection::Snapshot;
use super::job::{self, Queue, Reader};
use super::node::Directory;
use super::raw::{Chunk, Kind, Layout};

use super::notes::Remarks;
use super::parse;
use super::record::Record;
use super::{accounting, partition, policy, reservation, topology};
use crate::model::{Cluster, JobState, License, LimitValues, Outage, Resources, Seconds, Time, Topology};
use crate::problem::{Problem, Result};
use crate::slurm::conf::Conf;
use crate::slurm::zone::Zone;

/// How far from its own times a snapshot may be dated by a file beside its folder.
const NEAR: Seconds = 300;

/// What is known of the moment of a snapshot before it is read.
pub struct Moment {
    pub zone: Zone,
    /// What it records, else what the user said.
    pub stated: Option<Time>,
    /// What a file beside its folder records, which may be another snapshot's.
    pub nearby: Option<Time>,
    /// The last resort.
    pub wall_clock: Time,
}

struct Assembly<'s, 'a> {
    snapshot: &'s Snapshot<'a>,
    /// Its nodes are in `directory` until the end.
    cluster: Cluster,
    directory: Directory,
    clock: Clock,
    remarks: Remarks,
}

impl Snapshot<'_> {
    /// Returns the cluster and the moment of the snapshot.
    pub fn assemble(
        &self,
        conf: Option<&Conf>,
        moment: &Moment,
        warnings: &mut Vec<Problem>,
    ) -> Result<(Cluster, Time)> {
        let has_wiring = self.lists(Kind::Block) || self.lists(Kind::Switch);
        let mut cluster =
            conf.map(if has_wiring { Conf::cluster_to_be_wired } else { Conf::cluster }).unwrap_or_default();
        let directory = Directory::new(std::mem::take(&mut cluster.nodes));
        let clock = Clock { zone: moment.zone, now: moment.stated, latest: None };
        let mut assembly =
            Assembly { snapshot: self, cluster, directory, clock, remarks: Remarks::default() };
        assembly.nodes()?;
        assembly.layout(conf)?;
        assembly.accounting()?;
        policy::assume(self, conf, &mut assembly.cluster, &mut assembly.remarks);
        let taken = assembly.jobs(moment)?;
        assembly.reservations()?;
        assembly.licenses()?;
        let Assembly { mut cluster, directory, remarks, .. } = assembly;
        cluster.nodes = directory.nodes;
        cluster.notes.extend(remarks.notes());
        warnings.extend(remarks.warnings);
        Ok((cluster, taken))
    }
}

impl<'a> Assembly<'_, 'a> {
    fn each(
        &mut self,
        kind: Kind,
        mut visit: impl FnMut(&mut Self, &Record<'a>) -> Result<()>,
    ) -> Result<()> {
        parse::for_each(self.snapshot.chunks(kind), |record| {
            self.remarks.check_keys(record);
            visit(self, record)
        })
    }

    fn nodes(&mut self) -> Result<()> {
        let mut is_slurms_list = false;
        self.each(Kind::Node, |this, record| {
            is_slurms_list |= !record.is_written();
            // Only an aid to dating the snapshot, so any spelling will do.
            _ = this.clock.past(record, "LastBusyTime");
            this.directory.read(record, &mut this.remarks)
        })?;
        let Directory { nodes, reports, .. } = &mut self.directory;
        for (node, _) in nodes.iter_mut().zip(reports).filter(|(_, report)| is_slurms_list && !report.listed)
        {
            node.state.outage = Some(Outage::Absent);
            self.remarks
                .about("Some nodes of the conf are not in the snapshot, so they take no work", &node.name);
        }
        if nodes.is_empty() {
            self.remarks.note(
                "No node is described: add the output of scontrol show node, or name a slurm.conf with -f",
            );
        } else if !self.snapshot.lists(Kind::Node) {
            self.remarks.note("There is no node list, so the nodes are as the conf describes them");
        }
        Ok(())
    }

    fn layout(&mut self, conf: Option<&Conf>) -> Result<()> {
        let (snapshot, directory) = (self.snapshot, &self.directory);
        if self.cluster.partitions.is_empty()
            && !snapshot.lists(Kind::Partition)
            && !directory.members.is_empty()
        {
            self.remarks.note(
                "There is no partition list, so partitions have the nodes that name them, and no limits",
            );
        }
        partition::read(
            snapshot.chunks(Kind::Partition),
            &mut self.cluster.partitions.raw,
            directory,
            &mut self.remarks,
        )?;
        let plugin = conf.and_then(|conf| conf.value("TopologyPlugin"));
        self.cluster.topology = match (snapshot.lists(Kind::Block), snapshot.lists(Kind::Switch)) {
            (true, _) => topology::blocks(snapshot.chunks(Kind::Block), directory)?,
            (_, true) => topology::tree(snapshot.chunks(Kind::Switch), directory)?,
            _ => plugin.and(conf).map_or(Topology::Flat, |conf| conf.topology(&directory.nodes)),
        };
        Ok(())
    }

    /// assoc_mgr shows only part of what sacctmgr does, so it serves where that is absent.
    fn best_source(&self, kind: Kind) -> impl Iterator<Item = Chunk<'a>> + use<'a> {
        let has_table =
            self.snapshot.chunks(kind).any(|chunk| matches!(chunk.layout, Layout::Row(_) | Layout::Json));
        let chunks = self.snapshot.chunks(kind).filter(|chunk| !has_table || chunk.layout != Layout::Printed);
        chunks.collect::<Vec<_>>().into_iter()
    }

    fn accounting(&mut self) -> Result<()> {
        let mut places = rustc_hash::FxHashMap::default();
        parse::for_each(self.best_source(Kind::Qos), |record| {
            self.remarks.check_keys(record);
            if record.chunk.layout == Layout::Printed {
                self.remarks.note(
                    "assoc_mgr does not show whom a QOS may preempt: add the output of sacctmgr -P show qos",
                );
            }
            let columns = ["Priority", "GraceTime", "Preempt", "PreemptMode", "PreemptExemptTime"];
            let is_row = matches!(record.chunk.layout, Layout::Row(_));
            for column in columns.into_iter().filter(|column| is_row && record.raw(column).is_none()) {
                self.remarks.about("The QOS table lacks some columns, which are taken as not set", column);
            }
            let qos = accounting::qos(record)?;
            match *places.entry(qos.name.clone()).or_insert(self.cluster.qos.len()) {
                place if place < self.cluster.qos.len() => self.cluster.qos[place] = qos,
                _ => self.cluster.qos.push(qos),
            }
            Ok(())
        })?;
        parse::for_each(self.best_source(Kind::Association), |record| {
            self.remarks.check_keys(record);
            let association = accounting::association(record, self.cluster.settings.cluster_name.as_deref())?;
            self.cluster.associations.extend(association);
            Ok(())
        })?;
        let mut accounts = self.cluster.associations.iter().filter(|one| one.user.is_none());
        let has_tree = accounts.clone().any(|account| account.parent_account.is_some());
        let is_slurms = self.snapshot.chunks(Kind::Association).any(|chunk| chunk.layout != Layout::Written);
        if is_slurms && !has_tree && accounts.any(|account| account.limits.group != LimitValues::default()) {
            self.remarks.note(
                "The associations show no ParentName, so an account's limits do not reach those below it",
            );
        }
        Ok(())
    }

    /// Slurm's records come first, since they date the snapshot and so say what `now` is in the written ones.
    fn jobs(&mut self, moment: &Moment) -> Result<Time> {
        let (chunks, mut queue) = (self.snapshot.chunks(Kind::Job), Queue::default());
        let (written, printed): (Vec<_>, Vec<_>) =
            chunks.clone().partition(|chunk| chunk.layout == Layout::Written);
        for (cut, _) in chunks.clone().zip(chunks.skip(1)).filter(|(one, next)| is_cut_by_its_name(one, next))
        {
            let cause = "this job ends within its name, so the next may be forged and nobody is evicted";
            queue.suspect(cut, cause.into(), &mut self.remarks);
        }
        queue.read(&printed, &mut self.reader())?;
        let taken = match moment.stated {
            Some(stated) => stated,
            None => self.date(written.iter().copied(), &queue, moment)?,
        };
        self.clock.now = Some(taken);
        queue.read(&written, &mut self.reader())?;

        let unexplained =
            job::settle(&mut queue.entries, &self.cluster, &self.directory, taken, &mut self.remarks);
        self.cluster.jobs_unknown = !self.snapshot.lists(Kind::Job);
        if self.cluster.jobs_unknown {
            self.remarks.note("There is no job list, so what the nodes report as allocated stays busy, and no commitment changes");
        }
        for (node, room) in
            self.directory.nodes.iter_mut().zip(unexplained).filter(|(_, room)| *room != Resources::default())
        {
            (node.unexplained, self.cluster.partial_view) = (room, true);
            if !self.cluster.jobs_unknown {
                let sentence = "The view is partial (PrivateData hides jobs, or the lists are of different \
                                moments): room that no visible job explains stays busy on these nodes";
                self.remarks.about(sentence, &node.name);
            }
        }
        if queue.forged {
            self.cluster.settings.unmodelled.push("a job list that may be forged".into());
        }
        self.cluster.jobs = queue.into_jobs(&mut self.remarks).into();
        self.mark_completing();
        Ok(taken)
    }

    fn reader(&mut self) -> Reader<'_> {
        Reader {
            cluster: &self.cluster,
            directory: &self.directory,
            clock: &mut self.clock,
            remarks: &mut self.remarks,
        }
    }

    /// The latest moment that the snapshot shows to have passed.
    fn date(
        &mut self,
        written: impl Iterator<Item = Chunk<'a>>,
        queue: &Queue,
        moment: &Moment,
    ) -> Result<Time> {
        let headings = self.snapshot.parts.iter().filter_map(|part| part.printed_after.as_deref());
        self.clock
            .has_passed(headings.filter_map(|text| moment.zone.parse(text)).filter(|&time| time > 0).max());
        self.clock.has_passed(queue.entries.iter().filter_map(|entry| Some(entry.vacated.as_ref()?.1)).max());
        parse::for_each(written, |record| {
            let has_started = record.text("NodeList").is_some();
            let keys = ["SubmitTime", "PreemptTime"].into_iter().chain(has_started.then_some("StartTime"));
            // Times that count from now say nothing here, and bad ones are refused later.
            keys.for_each(|key| _ = self.clock.past(record, key));
            Ok(())
        })?;
        let Some(latest) = self.clock.latest else {
            self.remarks
                .note("Nothing says when the snapshot was taken, so it is taken to be of this moment");
            return Ok(moment.wall_clock);
        };
        Ok(moment.nearby.filter(|nearby| (nearby - latest).abs() <= NEAR).unwrap_or(latest))
    }

    /// Where no node record says so, a node is completing if a job on it is.
    fn mark_completing(&mut self) {
        let components = self.cluster.jobs.iter().flat_map(|job| &job.components);
        let runs =
            components.filter(|part| part.state == JobState::Completing).filter_map(|part| part.run.as_ref());
        for id in runs.flat_map(|run| &run.allocation).flat_map(|share| &share.nodes) {
            self.directory.nodes[id as usize].state.completing = true;
        }
    }

    fn reservations(&mut self) -> Result<()> {
        self.each(Kind::Reservation, |this, record| {
            let reservation =
                reservation::reservation(record, &this.directory, &this.clock, &mut this.remarks)?;
            this.cluster.reservations.retain(|other| other.name != reservation.name);
            this.cluster.reservations.push(reservation);
            Ok(())
        })?;
        if self.snapshot.lists(Kind::Reservation) {
            return Ok(());
        }
        let Directory { nodes, reports, .. } = &mut self.directory;
        for (node, _) in nodes.iter_mut().zip(reports).filter(|(_, report)| report.reserved) {
            node.state.outage.get_or_insert(Outage::Drained);
            self.remarks
                .about("There is no list of reservations, so these reserved nodes take no work", &node.name);
        }
        Ok(())
    }

    fn licenses(&mut self) -> Result<()> {
        let mut held: rustc_hash::FxHashMap<String, u64> = Default::default();
        let components =
            self.cluster.jobs.iter().flat_map(|job| &job.components).filter(|part| part.run.is_some());
        for (name, count) in components.flat_map(|part| &part.request.licenses) {
            let sum = held.entry(name.clone()).or_default();
            *sum = sum.saturating_add(*count);
        }
        self.each(Kind::License, |this, record| {
            let name = record.string("LicenseName");
            let count = |key| Ok::<_, Problem>(record.number::<u32>(key)?.map(u64::from));
            let total = count("Total")?.ok_or_else(|| record.error("Total", "a licence needs one"))?;
            let unseen = count("Used")?.unwrap_or(0).saturating_sub(held.get(&name).copied().unwrap_or(0));
            if record.text("Nodes").is_some() {
                this.remarks.about("Licences that belong to some nodes are taken to serve all", &name);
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

/// A line feed and `JobId=` in a name leave a job without its header, and give that to another id.
fn is_cut_by_its_name(job: &Chunk, next: &Chunk) -> bool {
    (job.layout, next.layout) == (Layout::Written, Layout::Printed)
        && std::ptr::eq(job.document, next.document)
        && job.text.contains("JobName=")
}
