//! One way to run one component: a partition, the nodes open to it there, and what it needs on them.

use std::ops::{Range, RangeInclusive};
use std::rc::Rc;

use super::field::{Admission, Field};
use super::recipe::Need;
use super::shape::{Load, Shape};
use crate::model::{Cluster, Component, NodeId, Partition, Seconds, Time};
use crate::planner::board::{Guest, Tenants};
use crate::planner::inventory::Inventory;
use crate::planner::placement::{Layout, Offer};
use crate::planner::room::{CPUS, GPUS, MEMORY, Room};
use crate::planner::timeline::{ALL, Thresholds};

#[derive(Clone)]
pub struct Part<'c> {
    pub cluster: &'c Cluster,
    pub component: &'c Component,
    pub guest: Guest<'c>,
    pub admission: Admission<'c>,
    pub shape: Shape<'c>,
    /// Only nodes that hold the least load when empty.
    pub field: Rc<Field>,
    /// For each class of the field, in its order, what the least load takes.
    pub needs: Vec<Need>,
    pub thresholds: Thresholds,
    pub layout: Layout<'c>,
    pub duration: Seconds,
    /// When this way is open.
    pub starts: RangeInclusive<Time>,
}

pub fn thresholds(field: &Field, needs: &[Need], inventory: &Inventory) -> Thresholds {
    let mut least = [ALL; 3];
    for (&(class, _), need) in field.classes.iter().zip(needs) {
        for (lane, least) in least.iter_mut().enumerate() {
            let (wanted, has) = (need.take.room.0[lane], inventory.classes[class].capacity.0[lane]);
            *least = (*least).min(if wanted >= has && has > 0 { ALL } else { wanted });
        }
    }
    // With every CPU free, the other lanes have nothing to add.
    if least[CPUS] == ALL { [ALL, 0, 0] } else { least }
}

impl<'c> Part<'c> {
    pub fn partition(&self) -> &'c Partition {
        &self.cluster.partitions[self.guest.partition]
    }

    /// What the least load takes on a node of the field.
    pub fn least(&self, inventory: &Inventory, node: NodeId) -> &Need {
        match self.needs.as_slice() {
            [only] => only,
            needs => {
                let class = inventory.class_index(node);
                &needs[self.field.classes.partition_point(|&(other, _)| other < class)]
            }
        }
    }

    pub fn fills_its_nodes(&self) -> bool {
        self.thresholds[CPUS] == ALL
    }

    /// How many more tasks than the least load fit on the CPUs that the least load takes on the node.
    pub fn spare_tasks(&self, inventory: &Inventory, offer: &Offer) -> u32 {
        let (least, cpus) = (self.shape.least(), self.least(inventory, offer.node()).take.cpus);
        let tasks = offer.load.tasks.min(cpus / self.shape.recipe.cpus_per_task);
        let need = || self.shape.need(inventory.class(offer.node()), Load { tasks, ..least });
        if tasks > least.tasks && need().is_some_and(|need| need.take.cpus == cpus) {
            tasks - least.tasks
        } else {
            0
        }
    }

    /// Whether its failure to fit holds for every larger request of its kind.
    pub fn teaches(&self, tenants: &Tenants) -> bool {
        !self.layout.is_binding() && !self.shape.varies_twice() && !tenants.restrict(&self.guest)
    }

    /// As `offer`, under the rules about who else is on the node during `span`.
    pub fn offer_among(
        &self,
        tenants: &Tenants,
        inventory: &Inventory,
        node: NodeId,
        free: Room,
        span: Range<Time>,
    ) -> Option<Offer> {
        let mut offer = self.offer(inventory, node, free, tenants.cpus_open_to(&self.guest, node, &span))?;
        if self.cluster.settings.backfill.busy_nodes {
            offer.rank.cost |= u64::from(tenants.would_wake(node, span.start));
        }
        Some(offer)
    }

    /// What a node of the field offers when it has `free`, of which at most `open_cpus` may be used.
    pub fn offer(
        &self,
        inventory: &Inventory,
        node: NodeId,
        mut free: Room,
        open_cpus: u32,
    ) -> Option<Offer> {
        let (need, class) = (self.least(inventory, node), inventory.class(node));
        if !need.fits(&free) || need.take.cpus > open_cpus {
            return None;
        }
        let mut load = self.shape.least();
        if !self.shape.is_fixed() {
            load = self.shape.most_load(class, &free);
            while self.shape.need(class, load).is_some_and(|need| need.take.cpus > open_cpus) {
                if load.tasks > self.shape.tasks.least { load.tasks -= 1 } else { load.dealt -= 1 }
            }
        }
        free.0 = free.0.map(|amount| amount.max(0));
        let fit = if self.partition().chooses_by_load(&self.cluster.settings) {
            let has = class.capacity.0[CPUS].max(1) as u64;
            (has.saturating_sub(free.0[CPUS] as u64) << 20) / has
        } else {
            let left = |lane: usize, bits: u32| {
                ((free.0[lane] - need.take.room.0[lane]) as u64).min((1 << bits) - 1)
            };
            left(GPUS, 10) << 54 | left(CPUS, 27) << 27 | left(MEMORY, 27)
        };
        let details = &self.cluster.nodes[node as usize];
        let cost = u64::from(details.state.powered_down) << 33 | u64::from(details.weight) << 1;
        Some(Offer::new(node, cost, fit, free, load))
    }
}
