//! Answers whether the job fits with a given set of suspects gone, as that set changes by one at a time.

use rustc_hash::FxHashMap;

use super::scene::{Fate, Scene};
use crate::model::{NodeId, Stop};
use crate::planner::demand::Part;
use crate::planner::inventory::Inventory;
use crate::planner::meter::Meter;
use crate::planner::placement::{Offer, Seat, Seating, seat_all};
use crate::planner::room::{Amount, Room};

pub struct Trial<'a, 'c> {
    pub scene: &'a Scene,
    pub parts: &'a [&'a Part<'c>],
    pub inventory: &'a Inventory<'c>,
    pub gone: Vec<bool>,
    /// For each part, in the order of its reach.
    offers: Vec<Vec<Option<Offer>>>,
    /// For each site, the parts that reach it and where in their reach it is.
    pub visitors: Vec<Vec<(u32, u32)>>,
    /// For each part, its offers' nodes, tasks and dealt GRES in all.
    totals: Vec<[u64; 3]>,
    /// For each node, how many parts it makes an offer to.
    suitors: Vec<u32>,
    nodes_on_offer: u64,
    /// A seating that works as things stand, if one is known.
    witness: Option<FxHashMap<NodeId, Room>>,
    pub steps: u64,
    pub gave_up: bool,
}

impl<'a, 'c> Trial<'a, 'c> {
    /// Begins with every suspect gone.
    pub fn new(scene: &'a Scene, parts: &'a [&'a Part<'c>], inventory: &'a Inventory<'c>) -> Self {
        let mut trial = Self {
            scene,
            parts,
            inventory,
            gone: vec![true; scene.suspects.len()],
            offers: scene.reach.iter().map(|reach| vec![None; reach.len()]).collect(),
            visitors: vec![Vec::new(); scene.sites.len()],
            totals: vec![[0; 3]; parts.len()],
            suitors: vec![0; inventory.node_count()],
            nodes_on_offer: 0,
            witness: None,
            steps: 0,
            gave_up: false,
        };
        for (part, reach) in scene.reach.iter().enumerate() {
            for (at, reach) in reach.iter().enumerate() {
                trial.visitors[reach.site as usize].push((part as u32, at as u32));
                trial.replace(part, at, Some(reach.offer));
            }
        }
        trial
    }

    pub fn set(&mut self, suspect: usize, gone: bool) {
        if std::mem::replace(&mut self.gone[suspect], gone) != gone {
            self.scene.suspects[suspect].sites.iter().for_each(|&site| self.refresh(site as usize));
        }
    }

    pub fn set_all(&mut self, gone: Vec<bool>) {
        let mut changed = vec![false; self.scene.sites.len()];
        for (_, suspect) in
            self.scene.suspects.iter().enumerate().filter(|&(at, _)| gone[at] != self.gone[at])
        {
            suspect.sites.iter().for_each(|&site| changed[site as usize] = true);
        }
        self.gone = gone;
        (0..changed.len()).filter(|&site| changed[site]).for_each(|site| self.refresh(site));
    }

    fn refresh(&mut self, at: usize) {
        let site = &self.scene.sites[at];
        let free = site.free(|suspect| self.gone[suspect as usize]);
        if self
            .witness
            .as_ref()
            .and_then(|seats| seats.get(&site.node))
            .is_some_and(|taken| !free.covers(taken))
        {
            self.witness = None;
        }
        for visitor in 0..self.visitors[at].len() {
            let (part, place) = self.visitors[at][visitor];
            let (part, place) = (part as usize, place as usize);
            let open_cpus = self.scene.reach[part][place].open_cpus;
            self.replace(part, place, self.parts[part].offer(self.inventory, site.node, free, open_cpus));
            self.steps += 1;
        }
    }

    fn replace(&mut self, part: usize, place: usize, offer: Option<Offer>) {
        let old = std::mem::replace(&mut self.offers[part][place], offer);
        let figures = |offer: Option<Offer>| {
            offer.map_or([0; 3], |each| [1, each.load.tasks.into(), each.load.dealt.into()])
        };
        let (before, after) = (figures(old), figures(offer));
        (0..3).for_each(|at| self.totals[part][at] = self.totals[part][at] + after[at] - before[at]);
        let suitors = &mut self.suitors[self.scene.reach[part][place].offer.node() as usize];
        self.nodes_on_offer -= u64::from(*suitors > 0);
        *suitors = *suitors + after[0] as u32 - before[0] as u32;
        self.nodes_on_offer += u64::from(*suitors > 0);
    }

    pub fn seats(&mut self) -> Option<Vec<Vec<Seat>>> {
        let wanted = |part: &Part| {
            [part.shape.fewest_nodes, part.shape.tasks.total, part.shape.dealt.total].map(u64::from)
        };
        let has_enough = |(part, has): (&&Part, &[u64; 3])| {
            wanted(part).iter().zip(has).all(|(wanted, has)| wanted <= has)
        };
        let nodes_wanted = self.parts.iter().map(|part| wanted(part)[0]).sum::<u64>();
        if nodes_wanted > self.nodes_on_offer || !self.parts.iter().zip(&self.totals).all(has_enough) {
            return None;
        }
        self.steps += self.offers.iter().map(|offers| offers.len() as u64).sum::<u64>();
        let offers = self.offers.iter().map(|offers| offers.iter().flatten().copied().collect()).collect();
        let seating = seat_all(self.parts, self.inventory, offers);
        self.gave_up |= matches!(seating, Seating::GaveUp);
        seating.found()
    }

    pub fn fits(&mut self) -> bool {
        if self.witness.is_none() {
            let rooms = |seats: Vec<Vec<Seat>>| {
                seats.iter().flatten().map(|seat| (seat.node, seat.take.room)).collect()
            };
            self.witness = self.seats().map(rooms);
        }
        self.witness.is_some()
    }

    /// Lets the suspect stay if the job still fits then.
    pub fn try_to_spare(&mut self, suspect: usize) -> bool {
        let spoils = |trial: &Self, seats: &FxHashMap<NodeId, Room>| {
            trial.scene.suspects[suspect].sites.iter().map(|&site| &trial.scene.sites[site as usize]).any(
                |site| {
                    seats
                        .get(&site.node)
                        .is_some_and(|taken| !site.free(|other| trial.gone[other as usize]).covers(taken))
                },
            )
        };
        let before = self.witness.take();
        self.set(suspect, false);
        if before.as_ref().is_some_and(|seats| !spoils(self, seats)) {
            self.witness = before;
        } else if !self.fits() {
            self.set(suspect, true);
            self.witness = before;
        }
        !self.gone[suspect]
    }

    /// Spares whoever can be spared among those of this fate or a later one, the most harmful first.
    pub fn spare_the_needless(&mut self, from: Fate, meter: &mut Meter) -> Result<(), Stop> {
        let suspects = &self.scene.suspects;
        let mut gone: Vec<usize> =
            (0..suspects.len()).filter(|&at| self.gone[at] && suspects[at].fate >= from).collect();
        gone.sort_by_key(|&at| (suspects[at].fate, -suspects[at].cost));
        for suspect in gone {
            meter.poll()?;
            self.try_to_spare(suspect);
        }
        Ok(())
    }

    pub fn cost(&self) -> i128 {
        self.scene
            .suspects
            .iter()
            .zip(&self.gone)
            .filter(|(_, gone)| **gone)
            .map(|(suspect, _)| suspect.cost)
            .sum()
    }
}
