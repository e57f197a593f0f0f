//! All that is booked so far in a cycle. Searches only read it; a statement changes it, whole.

mod lodgers;
mod mixing;
mod occupancy;
mod quest;
mod statement;
mod tenants;
mod views;

use std::ops::Range;
use std::rc::Rc;

pub use lodgers::{Lodger, Lodgers, is_freshly_completing};
pub use quest::{Found, Quest};
pub use statement::{Booking, Statement};
pub use tenants::{Guest, Stay, Tenants, Who};
pub use views::Outlook;

use super::demand::{Fields, Surveyor};
use super::inventory::Inventory;
use super::placement::{Network, Seat};
use super::pools::Pools;
use super::timeline::{Grid, Memo};
use crate::model::{Cluster, Ledger, NodeSet, Time};
use views::Views;

pub struct Board<'c> {
    pub cluster: &'c Cluster,
    pub grid: Grid,
    pub inventory: Inventory<'c>,
    pub tenants: Tenants<'c>,
    pub lodgers: Lodgers,
    pub pools: Pools<'c>,
    /// The nodes of all commitments.
    pub fenced: NodeSet,
    /// Nodes that never cleared after an eviction.
    pub stuck: NodeSet,
    views: Views<'c>,
    /// The points of the grid at which any room comes free, ascending.
    releases: Vec<Time>,
    memo: Memo,
    fields: Fields<'c>,
    network: Rc<Network>,
}

impl<'c> Board<'c> {
    /// The cluster as it stands, with the ledger's victims ending after their grace.
    pub fn new(cluster: &'c Cluster, ledger: &Ledger, stuck: NodeSet, now: Time) -> Self {
        let grid = Grid::new(&cluster.settings.backfill, now);
        let inventory = Inventory::new(cluster);
        let mut board = Self {
            cluster,
            grid,
            views: Views::new(&inventory, &grid),
            inventory,
            tenants: Tenants::new(cluster, now),
            lodgers: Lodgers::default(),
            pools: Pools::new(cluster),
            fenced: NodeSet::new(),
            stuck,
            releases: Vec::with_capacity(cluster.jobs.len()),
            memo: Memo::default(),
            fields: Fields::default(),
            network: Rc::new(Network::new(cluster)),
        };
        board.occupy(ledger);
        board
    }

    pub fn surveyor(&mut self) -> Surveyor<'_, 'c> {
        let Self { cluster, inventory, network, stuck, fields, grid, .. } = self;
        Surveyor { cluster, inventory, network, stuck, fields, now: grid.now }
    }

    /// Returns the stay's place among the tenants.
    fn book(&mut self, stay: Stay<'c>, seats: &[Seat]) -> usize {
        self.views.take(&self.inventory, &stay.span, seats);
        self.note_release(stay.span.end);
        self.tenants.add(stay, seats.iter().map(|seat| (seat.node, seat.take.cpus)))
    }

    fn note_release(&mut self, time: Time) {
        let time = self.grid.round_up(time);
        if time <= self.grid.horizon
            && let Err(place) = self.releases.binary_search(&time)
        {
            self.releases.insert(place, time);
        }
    }

    /// The span of something that is there already and lasts until `end`, or at least this instant.
    fn until(&self, end: Time) -> Range<Time> {
        self.grid.now..end.max(self.grid.now + 1)
    }
}
