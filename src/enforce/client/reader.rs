//! Reads a live cluster for the enforcer, and keeps between polls what has not changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::interface::{ClusterSnapshot, Freshness, Interest};
use super::needed;
use crate::input::decode;
use crate::model::{Cluster, Job, JobId, Resources, Scope, Seconds, Time};
use crate::problem::Result;
use crate::slurm::client::Client;
use crate::slurm::conf::{Conf, ConfFiles};
use crate::slurm::snapshot::queue::{self, JobCache, JobRecords, ListedJob, SegmentCache, Squeue};
use crate::slurm::snapshot::{self, Query, Reply};
use crate::slurm::{self, Loaded, key_value};

/// How many batch scripts one fetch may read, to find `--segment`.
const MOST_SCRIPTS: usize = 20;

#[derive(Default)]
pub struct ClusterReader {
    squeue: Squeue,
    pub interest: Interest,
    conf_files: ConfFiles,
    /// The last conf that could be read. Without one, the controller's own configuration is used.
    conf: Option<Conf>,
    /// The latest reply to each query other than for the jobs.
    replies: Arc<Vec<Reply>>,
    captured_at: Time,
    /// The cluster without its jobs, as of then.
    tables: Cluster,
    jobs: JobCache,
    segments: SegmentCache,
}

impl ClusterReader {
    pub fn new(client: Client, conf_files: ConfFiles) -> Self {
        Self { squeue: Squeue { client, release: None }, conf_files, ..Self::default() }
    }

    /// Makes the next fetch repeat every query.
    pub fn clear_cache(&mut self) {
        (self.replies, self.jobs) = Default::default();
    }

    /// Notes that a command has run with these arguments. Any job that they name may have changed.
    pub fn note_command<'a>(&mut self, arguments: impl Iterator<Item = &'a String>) {
        let lists = arguments.map(|word| word.strip_prefix("JobId=").unwrap_or(word));
        let named = BTreeSet::from_iter(
            lists.flat_map(|list| list.split(',')).filter_map(|id| id.parse::<JobId>().ok()),
        );
        let arrays = BTreeSet::from_iter(named.iter().map(|id| JobId::from(id.number)));
        self.jobs.mark_changed(|id| named.contains(&id) || arrays.contains(&id));
    }

    /// A value of `scontrol show config`, as of the last fetch.
    pub fn setting(&self, key: &str) -> Option<String> {
        key_value::values(&decode(&self.replies.first()?.bytes), key).next().map(str::to_owned)
    }

    pub fn pending(&self) -> Result<BTreeSet<u32>> {
        if !matches!(self.interest.scope, Scope::Hetjobs | Scope::HetjobsIn(_)) {
            let scope = needed::without_sizes(&self.interest.scope);
            let jobs = queue::list(self.squeue)?.into_iter().map(|listed| listed.job);
            let counts = |job: &Job| {
                job.is_pending()
                    && (needed::may_have_head_start(&scope, job)
                        || needed::may_be_served(&scope, &self.tables, job))
            };
            return Ok(jobs.filter(counts).map(|job| job.id.number).collect());
        }
        // With this option the controller packs no whole records and hides no partition. It excludes `-a`.
        let reach = if self.squeue.release >= Some((24, 11)) { "--only-job-state" } else { "-a" };
        let arguments = ["--local", reach, "-h", "--states=PENDING", "-O", "HetJobID"];
        Ok(decode(&self.squeue.client.run("squeue", &arguments)?)
            .split_whitespace()
            .filter_map(|word| word.parse().ok())
            .collect())
    }

    pub fn fetch(&mut self, freshness: Freshness, now: Time) -> Result<ClusterSnapshot> {
        if self.replies.is_empty() || !(0..freshness as Seconds).contains(&(now - self.captured_at)) {
            self.capture(now).inspect_err(|_| self.replies = Arc::default())?;
        } else {
            self.refresh(Query::Reservations)?;
            self.refresh(Query::Nodes)?;
        }
        let listing = queue::list(self.squeue)?;
        let wanted =
            needed::choose(&listing, &mut self.tables, &self.interest, |job| self.jobs.has_moved_on(job));
        let mut jobs = self.jobs.read(self.squeue, &listing, &wanted, now)?;
        let priorities = priorities(&listing);
        self.segments.retain(|number| priorities.contains_key(&number));
        self.segments.write_options(&mut jobs.options);
        let Loaded { mut cluster, zone, .. } = self.load(&jobs, now).inspect_err(|_| self.clear_cache())?;
        self.find_segments(&mut cluster, &mut jobs, now)?;
        if cluster.partial_view {
            self.recheck_unexplained(&mut cluster, &jobs, now)?;
        }
        // The priority of a waiting job drifts without making its record old.
        for component in cluster.jobs.iter_mut().flat_map(|job| &mut job.components) {
            let listed = priorities.get(&component.number).filter(|&&it| it > 0 && component.priority > 0);
            component.priority = listed.copied().unwrap_or(component.priority);
        }
        Ok(ClusterSnapshot { cluster, now, zone, tables: self.replies.clone(), jobs })
    }

    pub fn jobs(&mut self, ids: &[JobId], now: Time) -> Result<Vec<Job>> {
        let records = queue::fetch(self.squeue, ids)?;
        self.jobs.mark_different(&records);
        Ok(self.load(&JobRecords { records, ..JobRecords::default() }, now)?.cluster.jobs.raw)
    }

    /// Repeats every query and rereads the conf. The preemption rules thus follow `scontrol reconfigure`
    /// without a SIGHUP to the enforcer.
    fn capture(&mut self, now: Time) -> Result<()> {
        self.replies = snapshot::capture(&self.squeue.client, true, &mut Vec::new())?.into();
        (self.squeue.release, self.captured_at) = (snapshot::release_in(&self.replies), now);
        self.conf = slurm::conf_of(&self.conf_files, &self.replies, now).ok().flatten().or(self.conf.take());
        self.tables = self.load(&JobRecords::default(), now)?.cluster;
        Ok(())
    }

    fn refresh(&mut self, query: Query) -> Result<()> {
        let reply = snapshot::ask(&self.squeue.client, query)?;
        let replies = Arc::make_mut(&mut self.replies);
        match replies.iter_mut().find(|known| known.name == reply.name) {
            Some(known) => *known = reply,
            None => replies.push(reply),
        }
        Ok(())
    }

    fn load(&self, jobs: &JobRecords, now: Time) -> Result<Loaded> {
        let mut loaded = slurm::load_replies(self.conf.clone(), &self.replies, jobs, now)?;
        let options = ["DependencyParameters", "SchedulerParameters"].map(|key| self.setting(key));
        if options.iter().flatten().any(|list| list.to_lowercase().contains("kill_invalid_depend")) {
            let components = loaded.cluster.jobs.iter_mut().flat_map(|job| &mut job.components);
            components.for_each(|component| component.dies_with_dependency = true);
        }
        Ok(loaded)
    }

    /// Looks up `--segment` for the jobs in scope whose records hide it. A job that has no answer yet is left
    /// out until it has, so that it is not declined meanwhile.
    fn find_segments(&mut self, cluster: &mut Cluster, jobs: &mut JobRecords, now: Time) -> Result<()> {
        let is_tracked = |job: &Job| self.interest.jobs.contains(&job.id);
        let matters = |job: &&Job| queue::lacks_segment(job) && self.interest.scope.covers(cluster, job);
        let mut open = Vec::from_iter(
            cluster.jobs.iter().filter(matters).filter(|job| !self.segments.has_answer(job, now)),
        );
        if open.is_empty() {
            return Ok(());
        }
        open.sort_by_key(|job| std::cmp::Reverse((is_tracked(job), job.leader().priority)));
        let count = open.iter().filter(|job| is_tracked(job)).count().max(MOST_SCRIPTS).min(open.len());
        self.segments.look_up(self.squeue, &open[..count], now);
        let unanswered = open.iter().filter(|job| !is_tracked(job) && !self.segments.has_answer(job, now));
        let unanswered = BTreeSet::from_iter(unanswered.map(|job| job.id));
        self.segments.write_options(&mut jobs.options);
        *cluster = self.load(jobs, now)?.cluster;
        cluster.jobs.retain(|job| !unanswered.contains(&job.id));
        Ok(())
    }

    /// Reads the nodes again, and keeps only the unexplained usage that persists. A job that ends between
    /// the node query and the job query would otherwise make the planner repair a sound plan.
    fn recheck_unexplained(&mut self, cluster: &mut Cluster, jobs: &JobRecords, now: Time) -> Result<()> {
        self.refresh(Query::Nodes)?;
        let later = self.load(jobs, now)?.cluster;
        for (node, again) in cluster.nodes.iter_mut().zip(&later.nodes) {
            if node.name == again.name && again.unexplained == Resources::default() {
                node.unexplained = Resources::default();
            }
        }
        cluster.partial_view = cluster.nodes.iter().any(|node| node.unexplained != Resources::default());
        Ok(())
    }
}

fn priorities(listing: &[ListedJob]) -> FxHashMap<u32, u32> {
    listing.iter().flat_map(|listed| &listed.rows).map(|row| (row.number, row.priority)).collect()
}
