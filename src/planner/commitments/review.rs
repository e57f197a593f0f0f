//! Serves every commitment: ends it, books it as it stands, repairs it, or releases it.

use super::observe::holds;
use super::pinned::Pinned;
use super::{Books, Directory, release};
use crate::model::preempt_rules::may_preempt;
use crate::model::{
    Change, Commitment, Entry, Eviction, JobState, NodeId, NodeSet, ReleaseCause, RunId, Stage, State,
    StuckNode, Time, Why,
};
use crate::planner::board::{Board, Outlook, Statement, Who};
use crate::planner::options::claims_of;
use crate::planner::prey::PreyFinder;

pub struct Review<'a, 'p, 'c> {
    pub board: &'a mut Board<'c>,
    pub books: &'a mut Books<'p>,
    pub directory: &'a Directory<'c>,
    pub finder: &'a mut PreyFinder<'c>,
}

/// How a commitment's nodes stand.
#[derive(Default)]
pub struct Standing {
    /// Not yet free for the job.
    pub busy: NodeSet,
    /// Of those, the ones that will not be by the deadline.
    pub lost: NodeSet,
    /// When the others will be.
    pub ready_at: Time,
}

/// Returns an entry for each commitment that goes on.
pub fn serve<'c>(
    board: &mut Board<'c>,
    books: &mut Books,
    directory: &Directory<'c>,
    finder: &mut PreyFinder<'c>,
) -> Vec<Entry> {
    let mut review = Review { board, books, directory, finder };
    let mut open = Vec::new();
    for commitment in review.books.ledger.commitments.clone() {
        if review.has_started(&commitment) {
            review.finish(commitment);
            continue;
        }
        match Pinned::new(review.board, directory, &commitment) {
            Ok(pinned) => open.push((commitment, pinned)),
            Err(cause) => review.release(&commitment, cause),
        }
    }
    let (mut entries, mut broken) = (Vec::new(), Vec::new());
    for (mut commitment, pinned) in open {
        review.drop_shielded_victims(&mut commitment, &pinned);
        let nodes = review.standing(&commitment, &pinned);
        if review.books.is_stale || nodes.busy.is_empty() {
            entries.push(review.book(commitment, &pinned, &nodes, Vec::new()));
        } else if review.board.grid.now > commitment.deadline {
            review.time_out(&commitment, &nodes.busy);
        } else if nodes.lost.is_empty() {
            entries.push(review.book(commitment, &pinned, &nodes, Vec::new()));
        } else {
            broken.push((commitment, pinned, nodes));
        }
    }
    // A repair looks for other nodes, so the sound commitments must be booked before it.
    for (commitment, pinned, nodes) in broken {
        entries.extend(review.repair(commitment, pinned, nodes));
    }
    entries
}

impl<'c> Review<'_, '_, 'c> {
    fn has_started(&self, commitment: &Commitment) -> bool {
        let Some(at) = self.directory.job(self.board.cluster, commitment.job) else { return false };
        // A short job may have come and gone between two cycles.
        let has_run = |state| match state {
            JobState::Running | JobState::Suspended | JobState::Completed => true,
            JobState::Pending | JobState::Completing | JobState::Failed => false,
        };
        self.board.cluster.jobs[at].components.iter().all(|component| has_run(component.state))
    }

    fn finish(&mut self, commitment: Commitment) {
        self.books.ledger.commitments.retain(|other| other.job != commitment.job);
        self.spare(&commitment.victims);
        self.books.changes.push(Change::Started(commitment));
    }

    pub fn release(&mut self, commitment: &Commitment, cause: ReleaseCause) {
        let (backfill, now) = (&self.board.cluster.settings.backfill, self.board.grid.now);
        self.books.changes.extend(release(&mut self.books.ledger, commitment.job, cause, backfill, now));
        self.spare(&commitment.victims);
    }

    /// Gives back their time to those of `victims` that no longer have an eviction.
    pub fn spare(&mut self, victims: &[RunId]) {
        self.books.forget_the_spared();
        for &run in victims.iter().filter(|&&run| self.books.eviction(run).is_none()) {
            if let Some(job) = self.directory.run(self.board.cluster, run) {
                self.board.spare(job);
            }
        }
    }

    /// Takes the victims for which `is_spared` holds off the commitment, unless they have been signalled.
    pub fn drop_victims(&mut self, commitment: &mut Commitment, is_spared: impl Fn(&Board, usize) -> bool) {
        let is_untouched =
            |eviction: &Eviction| eviction.stage == Stage::Chosen && eviction.signalled_at.is_none();
        let spared = commitment.victims.extract_if(.., |&mut run| {
            self.books.eviction(run).is_some_and(is_untouched)
                && self.directory.run(self.board.cluster, run).is_some_and(|job| is_spared(self.board, job))
        });
        let spared: Vec<RunId> = spared.collect();
        if !spared.is_empty() {
            self.store(commitment);
            self.spare(&spared);
        }
    }

    fn drop_shielded_victims(&mut self, commitment: &mut Commitment, pinned: &Pinned) {
        let (policy, is_stale) = (self.books.policy, self.books.is_stale);
        self.drop_victims(commitment, |board, victim| {
            let victim = &board.cluster.jobs[victim];
            !is_stale
                && (policy.protected.contains(&victim.id)
                    || !may_preempt(board.cluster, pinned.job, victim, board.grid.now))
        });
    }

    pub fn store(&mut self, commitment: &Commitment) {
        let stored = self.books.ledger.commitments.iter_mut().filter(|stored| stored.job == commitment.job);
        stored.for_each(|stored| stored.clone_from(commitment));
    }

    /// Its victims that are still there, by their index in `Cluster::jobs`.
    fn victims_left(&self, commitment: &Commitment) -> Vec<usize> {
        commitment.victims.iter().filter_map(|&run| self.directory.run(self.board.cluster, run)).collect()
    }

    fn standing(&mut self, commitment: &Commitment, pinned: &Pinned<'c>) -> Standing {
        let now = self.board.grid.now;
        let mut nodes = Standing { ready_at: now, ..Standing::default() };
        let mut in_time = commitment.deadline.max(now + 1);
        let mut hosts = NodeSet::new();
        for victim in self.victims_left(commitment) {
            let lodgers = &self.board.lodgers;
            in_time = in_time.max(lodgers.end_of(victim).unwrap_or(now));
            let is_ending = self.board.cluster.jobs[victim].run_id().and_then(|run| self.books.eviction(run));
            if is_ending.is_none_or(|eviction| eviction.stage != Stage::Chosen) {
                hosts.extend(
                    lodgers.of(victim).iter().flat_map(|lodger| lodgers.seats(lodger)).map(|seat| seat.node),
                );
            }
        }
        for offset in pinned.waiting() {
            let part = &pinned.parts[offset];
            let outlook = Outlook { prey: None, reservation: part.guest.reservation };
            self.board.with_timeline(&outlook, |board, timeline| {
                for seat in &pinned.seats[offset] {
                    let is_out = board.cluster.nodes[seat.node as usize].state.outage.is_some()
                        || board.stuck.contains(seat.node);
                    let free_at = timeline.node(seat.node).earliest(now, part.duration, &seat.take.room);
                    let span = free_at..free_at.saturating_add(part.duration);
                    let is_barred =
                        board.tenants.cpus_open_to(&part.guest, seat.node, &span) < seat.take.cpus;
                    if is_out || is_barred || free_at > in_time {
                        nodes.lost.insert(seat.node);
                    } else if free_at > now || hosts.contains(seat.node) {
                        nodes.busy.insert(seat.node);
                        nodes.ready_at = nodes.ready_at.max(free_at).max(now + 1);
                    }
                }
            });
        }
        nodes.busy |= &nodes.lost;
        nodes
    }

    pub fn names(&self, nodes: &NodeSet) -> Vec<String> {
        self.board.cluster.node_names(nodes).map(str::to_owned).collect()
    }

    fn time_out(&mut self, commitment: &Commitment, busy: &NodeSet) {
        let (cluster, victims) = (self.board.cluster, self.victims_left(commitment));
        let was_signalled =
            |run: &RunId| self.books.eviction(*run).is_none_or(|eviction| eviction.stage != Stage::Chosen);
        let stuck = |node: NodeId| {
            let holders = victims.iter().map(|&at| &cluster.jobs[at]).filter(|victim| holds(victim, node));
            let run = holders.filter_map(|victim| victim.run_id()).find(was_signalled);
            let details = &cluster.nodes[node as usize];
            (run.is_some() || details.state.completing)
                .then(|| (node, StuckNode { node: details.name.clone(), run }))
        };
        let (nodes, stuck): (NodeSet, Vec<StuckNode>) = busy.iter().filter_map(stuck).unzip();
        self.board.stuck |= nodes;
        self.books.ledger.stuck_nodes.extend(stuck);
        self.release(commitment, ReleaseCause::TimedOut(self.names(busy)));
    }

    /// Fences the commitment's allocation, with `new_victims` doomed for it, and stores it as it now is.
    pub fn book(
        &mut self,
        mut commitment: Commitment,
        pinned: &Pinned<'c>,
        nodes: &Standing,
        new_victims: Vec<(usize, Eviction)>,
    ) -> Entry {
        let now = self.board.grid.now;
        let is_clear = nodes.busy.is_empty();
        if is_clear {
            self.drop_victims(&mut commitment, |_, _| true);
        }
        let begin_time = pinned.job.components.iter().filter_map(|component| component.eligible_time).max();
        let at_the_soonest = if is_clear { now } else { commitment.expected_start.max(now + 1) };
        // An older snapshot shows victims running on that the ledger knows to be gone.
        let ready_at = if now < self.books.ledger.as_of { now } else { nodes.ready_at };
        let start = ready_at.max(begin_time.unwrap_or(now)).max(at_the_soonest);
        let mut bookings = pinned.bookings();
        let (claims, _) =
            claims_of(self.board, pinned.job, &pinned.parts.iter().collect::<Vec<_>>(), &bookings);
        // A component that runs is on the timeline already.
        let running = bookings
            .iter_mut()
            .zip(&pinned.job.components)
            .filter(|(_, each)| each.state == JobState::Running);
        running.for_each(|(booking, _)| booking.duration = now - start);
        let (who, optimal) = (Who::Fence(commitment.job), commitment.optimal);
        let statement =
            Statement { who, held_from: now, start, bookings, claims, victims: new_victims, optimal };
        let (mut slot, evictions) = self.board.apply(statement);
        self.books.record(evictions);
        let known: rustc_hash::FxHashSet<RunId> = commitment.victims.iter().copied().collect();
        commitment.victims.extend(slot.victims.iter().filter(|run| !known.contains(run)));
        (slot.victims, slot.deadline) = (commitment.victims.clone(), Some(commitment.deadline));
        commitment.components = super::pins(self.board.cluster, pinned.job, &slot);
        commitment.clear_since = (start == now).then(|| commitment.clear_since.unwrap_or(now));
        self.store(&commitment);
        let (state, why) = match start == now {
            true => (State::Start, Why::NodesClear),
            false => (State::Preempting, Why::Victims { left: self.victims_left(&commitment).len() }),
        };
        Entry { job: pinned.at.into(), id: commitment.job, tasks: None, state, why, slot: Some(slot) }
    }
}
