//! The `bf_*` options that limit tests, starts and backfill reservations.

use rustc_hash::FxHashMap;

use crate::model::{Cluster, Entry, IndexVec, Job, PartitionIdx, State, Time};

/// A partition, a user and an account. Those that a limit does not distinguish are empty.
type Group<'c> = [&'c str; 3];

#[derive(Clone)]
pub struct BackfillLimits<'c> {
    cluster: &'c Cluster,
    /// The jobs tested so far, by option and group.
    tests: FxHashMap<(&'static str, Group<'c>), u32>,
    /// The backfill reservations made so far in each partition.
    reservations: IndexVec<PartitionIdx, u32>,
    starts: u32,
}

impl<'c> BackfillLimits<'c> {
    pub fn new(cluster: &'c Cluster) -> Self {
        let reservations = index_vec::index_vec![0; cluster.partitions.len()];
        Self { cluster, tests: FxHashMap::default(), reservations, starts: 0 }
    }

    /// Counts a test of the job, or names the option that forbids one.
    pub fn test(&mut self, job: &'c Job) -> Result<(), &'static str> {
        let (backfill, leader) = (&self.cluster.settings.backfill, job.leader());
        let (partition, user) = (leader.partitions.first().map_or("", String::as_str), job.user.as_str());
        let max_job_user = backfill.max_job_user.filter(|_| backfill.max_job_assoc.is_none());
        let caps = [
            ("bf_max_job_part", backfill.max_job_part, [partition, "", ""]),
            ("bf_max_job_user_part", backfill.max_job_user_part, [partition, user, ""]),
            ("bf_max_job_assoc", backfill.max_job_assoc, ["", user, &leader.account]),
            ("bf_max_job_user", max_job_user, ["", user, ""]),
        ];
        let caps = caps.into_iter().filter_map(|(setting, cap, group)| Some((cap?, (setting, group))));
        let is_reached = |(cap, key): &(u32, _)| self.tests.get(key).is_some_and(|count| count >= cap);
        if let Some((_, (setting, _))) = caps.clone().find(is_reached) {
            return Err(setting);
        }
        caps.for_each(|(_, key)| *self.tests.entry(key).or_default() += 1);
        Ok(())
    }

    /// The option that denies the job a backfill reservation, if one does.
    pub fn denies_reservation(
        &self,
        job: &Job,
        mut partitions: impl Iterator<Item = PartitionIdx>,
        now: Time,
    ) -> Option<&'static str> {
        let (backfill, leader) = (&self.cluster.settings.backfill, job.leader());
        let waited = now - leader.eligible_time.unwrap_or(job.submit_time);
        if self.cluster.qos(&leader.qos).is_some_and(|qos| qos.flags.no_reserve) {
            Some("the QOS flag NoReserve")
        } else if leader.priority < backfill.min_prio_reserve {
            Some("bf_min_prio_reserve")
        } else if backfill.min_age_reserve > 0 && waited < backfill.min_age_reserve {
            Some("bf_min_age_reserve")
        } else {
            let most = backfill.job_part_count_reserve?;
            partitions
                .all(|partition| self.reservations[partition] >= most)
                .then_some("bf_job_part_count_reserve")
        }
    }

    pub fn count(&mut self, entry: &Entry) {
        let placements = entry.slot.iter().flat_map(|slot| &slot.placements);
        match entry.state {
            State::Start => self.starts += placements.count() as u32,
            State::Planned => placements.for_each(|placement| self.reservations[placement.partition] += 1),
            _ => {}
        }
    }

    pub fn starts_are_spent(&self) -> bool {
        self.cluster.settings.backfill.max_job_start.is_some_and(|most| self.starts >= most)
    }
}
