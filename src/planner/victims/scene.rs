//! The nodes that a job could use now, and the running jobs that stand in its way on each.

use rustc_hash::FxHashMap;

use super::harm::{self, Harm};
use crate::model::preempt_rules;
use crate::model::{NodeId, Seconds, Stop, Time};
use crate::planner::board::{Board, Lodger, Quest};
use crate::planner::meter::Meter;
use crate::planner::placement::{Offer, suffices};
use crate::planner::room::{Amount, Room};

pub struct Scene {
    pub suspects: Vec<Suspect>,
    pub sites: Vec<Site>,
    /// For each part, the sites that it could use if every suspect were gone.
    pub reach: Vec<Vec<Reach>>,
    pub costs_are_exact: bool,
}

pub struct Suspect {
    /// An index into `Cluster::jobs`.
    pub job: usize,
    pub fate: Fate,
    pub harm: Harm,
    pub cost: i128,
    /// The longest that it keeps its nodes once it is chosen, `KillWait` aside.
    pub grace: Seconds,
    pub sites: Vec<u32>,
}

/// In the order in which they are best left out of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// It goes only if it is evicted.
    Open,
    /// It is being preempted already.
    Doomed,
    /// It ends by itself, no later than its grace would.
    Leaving,
}

/// A node as one or more parts see it.
pub struct Site {
    pub node: NodeId,
    /// The free room with every suspect gone, at each moment at which it may be least.
    lows: Vec<(Time, Room)>,
    pub occupants: Vec<Occupant>,
}

pub struct Occupant {
    pub suspect: u32,
    pub room: Room,
    /// How many of the site's lows it lasts through.
    pub lasts: usize,
}

#[derive(Clone, Copy)]
pub struct Reach {
    pub site: u32,
    pub open_cpus: u32,
    /// What the site offers with every suspect gone.
    pub offer: Offer,
}

impl Site {
    pub fn lows(&self) -> impl Iterator<Item = Room> + '_ {
        self.lows.iter().map(|&(_, free)| free)
    }

    /// The least that is free while only the suspects for which `is_gone` holds are gone.
    pub fn free(&self, is_gone: impl Fn(u32) -> bool) -> Room {
        let at_low = |(low, free): (usize, Room)| {
            let staying =
                self.occupants.iter().filter(|occupant| occupant.lasts > low && !is_gone(occupant.suspect));
            staying.fold(free, |free, occupant| free - occupant.room)
        };
        self.lows().enumerate().map(at_low).reduce(Room::lesser).unwrap_or_default()
    }
}

impl Scene {
    /// `None` if some part would not fit even with all its prey gone.
    pub fn new<'c>(
        board: &mut Board<'c>,
        quest: &Quest<'_, 'c>,
        meter: &mut Meter,
    ) -> Result<Option<Self>, Stop> {
        let now = board.grid.now;
        let mut offers = Vec::new();
        for (at, part) in quest.parts.iter().enumerate() {
            let Some((_, mut offered)) = board.offers(quest, at, now..=now, meter)? else { return Ok(None) };
            offered.retain(|offer| !board.fenced.contains(offer.node()));
            if !suffices(part, &offered) {
                return Ok(None);
            }
            offers.push(offered);
        }
        let mut builder = Builder::default();
        let reach = offers
            .into_iter()
            .enumerate()
            .map(|(at, offers)| builder.reach(board, quest, at, offers))
            .collect();
        let Builder { mut suspects, sites, .. } = builder;
        let (costs, costs_are_exact) =
            harm::costs(&suspects.iter().map(|suspect| suspect.harm).collect::<Vec<_>>());
        suspects.iter_mut().zip(costs).for_each(|(suspect, cost)| suspect.cost = cost);
        Ok(Some(Self { suspects, sites, reach, costs_are_exact }))
    }
}

/// Parts with the same outlook and duration see the same sites.
type Ground = ((Option<u32>, Option<usize>), Seconds);

#[derive(Default)]
struct Builder {
    suspects: Vec<Suspect>,
    sites: Vec<Site>,
    suspect_of: FxHashMap<usize, u32>,
    site_of: FxHashMap<Ground, Vec<Option<u32>>>,
}

impl Builder {
    fn reach<'c>(
        &mut self,
        board: &mut Board<'c>,
        quest: &Quest<'_, 'c>,
        at: usize,
        offers: Vec<Offer>,
    ) -> Vec<Reach> {
        let (part, outlook) = (quest.parts[at], quest.outlook(at));
        let span = board.grid.now..board.grid.now + part.duration + quest.extra;
        let ground = (outlook.key(), part.duration);
        let mut site_of =
            self.site_of.remove(&ground).unwrap_or_else(|| vec![None; board.inventory.node_count()]);
        let reach = board.with_timeline(&outlook, |board, timeline| {
            let reach = |offer: Offer| {
                let node = offer.node();
                let site = *site_of[node as usize].get_or_insert_with(|| {
                    let mut lows: Vec<(Time, Room)> = timeline.node(node).within(span.clone()).collect();
                    lows.dedup_by(|later, earlier| later.1.lesser(earlier.1) == earlier.1);
                    let is_prey = |job| outlook.prey.as_ref().is_some_and(|prey| prey.includes(job));
                    self.site(board, node, lows, is_prey)
                });
                Reach { site, open_cpus: board.tenants.cpus_open_to(&part.guest, node, &span), offer }
            };
            offers.into_iter().map(reach).collect()
        });
        self.site_of.insert(ground, site_of);
        reach
    }

    fn site(
        &mut self,
        board: &Board,
        node: NodeId,
        lows: Vec<(Time, Room)>,
        is_prey: impl Fn(usize) -> bool,
    ) -> u32 {
        let site = self.sites.len() as u32;
        let occupants =
            board.lodgers.on(node).filter(|(lodger, _)| is_prey(lodger.job)).map(|(lodger, room)| {
                let suspect = *self.suspect_of.entry(lodger.job).or_insert_with(|| {
                    self.suspects.push(suspect(board, lodger));
                    self.suspects.len() as u32 - 1
                });
                self.suspects[suspect as usize].sites.push(site);
                Occupant { suspect, room, lasts: lows.partition_point(|&(time, _)| time < lodger.end) }
            });
        let occupants = occupants.collect();
        self.sites.push(Site { node, lows, occupants });
        site
    }
}

fn suspect(board: &Board, lodger: &Lodger) -> Suspect {
    let (cluster, at, now) = (board.cluster, lodger.job, board.grid.now);
    let job = &cluster.jobs[at];
    let left = if job.is_hetjob() { board.lodgers.end_of(at).unwrap_or(now) } else { lodger.end } - now;
    let &(harm, grace) =
        lodger.stake.get_or_init(|| (Harm::of(cluster, job, now), preempt_rules::grace(cluster, job)));
    let (fate, harm, grace) = if lodger.doomed {
        (Fate::Doomed, Harm::default(), (left - cluster.settings.kill_wait).min(grace))
    } else if left <= grace.max(1) {
        (Fate::Leaving, Harm::default(), left - cluster.settings.kill_wait.max(1))
    } else {
        (Fate::Open, harm, grace)
    };
    Suspect { job: at, fate, harm, cost: 0, grace, sites: Vec::new() }
}
