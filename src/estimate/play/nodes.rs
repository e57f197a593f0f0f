//! What is free on the nodes now. Idle nodes and nodes that one job fills are only counted.

use rustc_hash::FxHashMap;

use crate::estimate::need::{Amounts, Choice, IDLE, add, covers, on_one_node};
use crate::estimate::site::Site;
use crate::model::{NodeId, Time};
use crate::planner::NodeAmounts;

/// What a job has in one pool: whole nodes, or a part of one node.
#[derive(Clone, Copy)]
pub struct Hold {
    pub pool: usize,
    /// An index into `PoolState::shared`.
    pub node: Option<usize>,
    pub amounts: Amounts,
}

/// A node of which jobs have parts.
#[derive(Clone, Copy)]
pub struct SharedNode {
    free: Amounts,
    jobs: u32,
    /// When its last job reaches its time limit, as of the latest profile.
    pub busy_until: Time,
    /// The hold of that job.
    pub last_hold: usize,
}

#[derive(Clone)]
pub struct PoolState {
    pub free: Amounts,
    pub shared: Vec<SharedNode>,
    /// The places in `shared` that are unused.
    vacant: Vec<usize>,
    capacity: Amounts,
}

/// The pools as they are with no job.
pub fn idle_pools(site: &Site, has_outages: bool) -> Vec<PoolState> {
    let states = site.pools.iter().map(|pool| {
        let ([cpus, memory, gpus], mut free) = (pool.capacity, [0; 4]);
        add(
            &mut free,
            &[cpus, memory, gpus, 1],
            if has_outages && !pool.in_service { 0 } else { pool.nodes },
        );
        PoolState { free, shared: Vec::new(), vacant: Vec::new(), capacity: [cpus, memory, gpus, 0] }
    });
    states.collect()
}

/// Takes what a job has on real nodes. `places` remembers those that are shared.
pub fn take_nodes(
    site: &Site,
    pools: &mut [PoolState],
    nodes: &[(NodeId, NodeAmounts)],
    places: &mut FxHashMap<NodeId, usize>,
    holds: &mut Vec<Hold>,
) {
    let first = holds.len();
    for &(node, each) in nodes {
        let pool = site.pool_of[node as usize];
        let (state, amounts) = (&mut pools[pool], on_one_node(each, site.pools[pool].capacity));
        if !site.pools[pool].in_service {
            continue;
        } else if amounts[IDLE] == 0 {
            let place = *places.entry(node).or_insert_with(|| state.open());
            holds.push(state.take(Hold { pool, node: Some(place), amounts }));
            continue;
        }
        let hold = state.take(Hold { pool, node: None, amounts });
        match holds[first..].last_mut().filter(|last| last.pool == pool && last.node.is_none()) {
            Some(last) => add(&mut last.amounts, &amounts, 1),
            None => holds.push(hold),
        }
    }
}

impl PoolState {
    /// Takes up to `wanted` nodes, and returns how many. At most `idle` of them may be idle ones, and the
    /// others must be busy until `busy_until` anyway.
    pub fn take_some(
        &mut self,
        choice: &Choice,
        wanted: i64,
        idle: i64,
        busy_until: Time,
        holds: &mut Vec<Hold>,
    ) -> i64 {
        let (pool, idle) = (choice.pool, idle.min(self.free[IDLE]).max(0));
        if choice.each[IDLE] > 0 {
            let (count, mut amounts) = (wanted.min(idle), [0; 4]);
            add(&mut amounts, &choice.each, count);
            holds.extend((count > 0).then(|| self.take(Hold { pool, node: None, amounts })));
            return count;
        }
        let (mut taken, mut next) = (0, 0);
        let has_room = |node: &SharedNode| {
            node.jobs > 0 && node.busy_until >= busy_until && covers(&node.free, &choice.each, 1)
        };
        while taken < wanted
            && let Some(skipped) = self.shared[next..].iter().position(has_room)
        {
            holds.push(self.take(Hold { pool, node: Some(next + skipped), amounts: choice.each }));
            (taken, next) = (taken + 1, next + skipped + 1);
        }
        let opened = (wanted - taken).min(idle);
        for _ in 0..opened {
            let node = Some(self.open());
            holds.push(self.take(Hold { pool, node, amounts: choice.each }));
        }
        taken + opened
    }

    /// Takes the same amounts as `hold` had, on any node of its pool.
    pub fn take_like(&mut self, hold: &Hold, holds: &mut Vec<Hold>) -> bool {
        if hold.node.is_some() {
            let choice = Choice { pool: hold.pool, each: hold.amounts, reserved: hold.amounts };
            return self.take_some(&choice, 1, 1, Time::MIN, holds) == 1;
        }
        let fits = self.free[IDLE] >= hold.amounts[IDLE];
        holds.extend(fits.then(|| self.take(*hold)));
        fits
    }

    fn open(&mut self) -> usize {
        self.free[IDLE] -= 1;
        let node = SharedNode { free: self.capacity, jobs: 0, busy_until: Time::MIN, last_hold: 0 };
        let place = self.vacant.pop().unwrap_or(self.shared.len());
        match self.shared.get_mut(place) {
            Some(unused) => *unused = node,
            None => self.shared.push(node),
        }
        place
    }

    fn take(&mut self, hold: Hold) -> Hold {
        add(&mut self.free, &hold.amounts, -1);
        if let Some(node) = hold.node.map(|place| &mut self.shared[place]) {
            add(&mut node.free, &hold.amounts, -1);
            node.jobs += 1;
        }
        hold
    }

    pub fn give_back(&mut self, hold: &Hold) {
        add(&mut self.free, &hold.amounts, 1);
        let Some(place) = hold.node else { return };
        add(&mut self.shared[place].free, &hold.amounts, 1);
        self.shared[place].jobs -= 1;
        if self.shared[place].jobs == 0 {
            self.free[IDLE] += 1;
            self.vacant.push(place);
        }
    }
}
