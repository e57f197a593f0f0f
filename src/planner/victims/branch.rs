//! The cheapest victims for components that take the same load on each of a fixed number of nodes.
//!
//! Each node has a cheapest cover, and an assignment picks the nodes. That is exact while every victim
//! has one node. A wider victim's cost is split over its nodes, which gives a lower bound, and the
//! search branches on whether it goes.

use std::collections::BTreeSet;

use super::cover::{Cover, CoverSearch, Verdict};
use super::harm::COST_STEP;
use super::scene::Fate;
use super::trial::Trial;
use crate::model::Stop;
use crate::planner::demand::{Load, Need};
use crate::planner::meter::Meter;
use crate::planner::placement::{Rank, assign};

/// The steps for the covers of all nodes, and for the branching after them.
const COVER_STEPS: u64 = 1 << 20;
const BRANCH_STEPS: u64 = 1 << 17;
const MAX_DEPTH: usize = 1024;

/// Some of a part's nodes: the required ones, or the others. Alike parts are one taker.
struct Taker {
    part: usize,
    load: Load,
    count: usize,
    /// In the order of the part's reach: what the load takes, and the cover for it.
    needs: Vec<Option<Need>>,
    covers: Vec<Option<Cover>>,
    by_cost: BTreeSet<(i128, Rank, u32)>,
}

pub struct Branch<'a, 'c> {
    trial: &'a Trial<'a, 'c>,
    takers: Vec<Taker>,
    takers_of: Vec<Vec<usize>>,
    verdicts: Vec<Verdict>,
    /// For each suspect, the most of its nodes that a seating can use.
    widths: Vec<u32>,
    covers: CoverSearch,
    stop_at: u64,
    best: Option<(i128, Vec<u32>)>,
    optimal: bool,
}

/// The suspects that must go for `spread[part]` nodes and load, and whether none cost less.
/// Only those that `trial` has as gone may go.
pub fn cheapest(
    trial: &Trial,
    spread: &[(u32, Load)],
    meter: &mut Meter,
) -> Result<Option<(Vec<bool>, bool)>, Stop> {
    let mut search = Branch::new(trial, spread);
    for taker in 0..search.takers.len() {
        for place in 0..search.takers[taker].needs.len() {
            if place % 64 == 0 {
                meter.poll()?;
            }
            search.recover(taker, place);
        }
    }
    search.stop_at = search.covers.steps + BRANCH_STEPS;
    search.explore(0, 0, meter)?;
    let optimal = search.optimal && !search.covers.gave_up;
    Ok(search.best.map(|(_, victims)| {
        let mut gone: Vec<bool> = search.verdicts.iter().map(|verdict| *verdict == Verdict::Goes).collect();
        victims.into_iter().for_each(|suspect| gone[suspect as usize] = true);
        (gone, optimal)
    }))
}

fn takers(trial: &Trial, spread: &[(u32, Load)]) -> Vec<Taker> {
    let mut takers: Vec<Taker> = Vec::new();
    for (at, (part, &(nodes, load))) in trial.parts.iter().zip(spread).enumerate() {
        let reach = &trial.scene.reach[at];
        let is_alike = |taker: &&mut Taker| {
            let (other, other_reach) = (trial.parts[taker.part], &trial.scene.reach[taker.part]);
            (taker.load, &other.shape.recipe, other.guest, other_reach.len())
                == (load, &part.shape.recipe, part.guest, reach.len())
                && other.layout.required.is_empty()
                && part.layout.required.is_empty()
                && other_reach.iter().zip(reach).all(|(theirs, ours)| theirs.site == ours.site)
        };
        if let Some(alike) = takers.iter_mut().find(is_alike) {
            alike.count += nodes as usize;
            continue;
        }
        let required = part.layout.required.len();
        for (count, is_required) in [(required, true), ((nodes as usize).saturating_sub(required), false)] {
            let need = |reach: &super::scene::Reach| {
                let node = reach.offer.node();
                let serves = part.layout.is_required(&reach.offer) == is_required;
                let need = match load == part.shape.least() {
                    true => Some(*part.least(trial.inventory, node)),
                    false => part.shape.need(trial.inventory.class(node), load),
                };
                need.filter(|need| serves && need.take.cpus <= reach.open_cpus)
            };
            if count > 0 {
                let (needs, covers) = (reach.iter().map(need).collect(), vec![None; reach.len()]);
                takers.push(Taker { part: at, load, count, needs, covers, by_cost: BTreeSet::new() });
            }
        }
    }
    takers
}

impl<'a, 'c> Branch<'a, 'c> {
    fn new(trial: &'a Trial<'a, 'c>, spread: &[(u32, Load)]) -> Self {
        let takers = takers(trial, spread);
        let mut takers_of = vec![Vec::new(); trial.parts.len()];
        takers.iter().enumerate().for_each(|(at, taker)| takers_of[taker.part].push(at));
        let mut reached = vec![0; takers.len()];
        let mut width = |sites: &[u32]| {
            reached.fill(0);
            let visits = sites.iter().flat_map(|&site| &trial.visitors[site as usize]);
            visits.flat_map(|&(part, _)| &takers_of[part as usize]).for_each(|&taker| reached[taker] += 1);
            reached
                .iter()
                .zip(&takers)
                .map(|(reached, taker)| taker.count.min(*reached))
                .sum::<usize>()
                .min(sites.len())
        };
        let suspects = &trial.scene.suspects;
        let widths: Vec<u32> = suspects.iter().map(|suspect| width(&suspect.sites).max(1) as u32).collect();
        let verdicts = suspects.iter().zip(&trial.gone).zip(&widths).map(|((suspect, may_go), &width)| {
            match suspect.fate {
                _ if !may_go => Verdict::Stays,
                Fate::Open => Verdict::Undecided(suspect.cost / i128::from(width)),
                Fate::Doomed | Fate::Leaving => Verdict::Goes,
            }
        });
        let verdicts = verdicts.collect();
        let places = takers.iter().map(|taker| taker.needs.len() as u64).sum::<u64>();
        let covers = CoverSearch::new((COVER_STEPS / places.max(1)).clamp(32, 1 << 14));
        Self { trial, takers, takers_of, verdicts, widths, covers, stop_at: 0, best: None, optimal: true }
    }

    fn recover(&mut self, taker: usize, place: usize) {
        let (scene, taker) = (self.trial.scene, &mut self.takers[taker]);
        let (Some(need), reach) = (&taker.needs[place], &scene.reach[taker.part][place]) else { return };
        let cover = self.covers.cheapest(&scene.sites[reach.site as usize], need, &self.verdicts);
        let entry = |cover: &Cover| (cover.cost, reach.offer.rank, place as u32);
        let (old, new) = (taker.covers[place].as_ref().map(entry), cover.as_ref().map(entry));
        if old != new {
            old.map(|old| taker.by_cost.remove(&old));
            taker.by_cost.extend(new);
        }
        taker.covers[place] = cover;
    }

    fn rule(&mut self, suspect: u32, verdict: Verdict) {
        self.verdicts[suspect as usize] = verdict;
        let trial = self.trial;
        for &site in &trial.scene.suspects[suspect as usize].sites {
            for &(part, place) in &trial.visitors[site as usize] {
                for at in 0..self.takers_of[part as usize].len() {
                    self.recover(self.takers_of[part as usize][at], place as usize);
                }
            }
        }
    }

    /// The cheapest seating at the split prices: its cost, and a mention of each suspect for each node.
    fn relax(&mut self) -> Option<(i128, Vec<u32>)> {
        let wanted: Vec<usize> = self.takers.iter().map(|taker| taker.count).collect();
        let enough = wanted.iter().sum();
        let cheapest = |taker: &Taker| taker.by_cost.iter().take(enough).copied().collect::<Vec<_>>();
        let lists: Vec<_> = self.takers.iter().map(cheapest).collect();
        let options: Vec<Vec<_>> = lists
            .iter()
            .map(|list| list.iter().map(|(cost, rank, _)| (*cost, rank.node)).collect())
            .collect();
        self.covers.steps += options.iter().map(|list| list.len() as u64 / 4).sum::<u64>();
        let held = assign(&wanted, &options, &mut self.covers.steps)?;
        let (mut cost, mut mentions) = (0, Vec::new());
        for ((taker, list), positions) in self.takers.iter().zip(&lists).zip(held) {
            for cover in positions.into_iter().filter_map(|at| taker.covers[list[at].2 as usize].as_ref()) {
                cost += cover.cost;
                mentions.extend(&cover.suspects);
            }
        }
        mentions.sort_unstable();
        Some((cost, mentions))
    }

    fn explore(&mut self, paid: i128, depth: usize, meter: &mut Meter) -> Result<(), Stop> {
        meter.poll()?;
        let Some((split_cost, mentions)) = self.relax() else { return Ok(()) };
        let suspects = &self.trial.scene.suspects;
        let used = || mentions.chunk_by(u32::eq).map(|same| (same[0], same.len() as u32));
        let whole_cost = paid + used().map(|(suspect, _)| suspects[suspect as usize].cost).sum::<i128>();
        if self.best.as_ref().is_none_or(|(best, _)| whole_cost < *best) {
            let paid_for = (0..).zip(&self.verdicts).filter(|(_, verdict)| **verdict == Verdict::Goes);
            let victims = paid_for.map(|(suspect, _)| suspect).chain(used().map(|(suspect, _)| suspect));
            self.best = Some((whole_cost, victims.collect()));
        }
        let underpaid = |&(suspect, uses): &(u32, u32)| {
            let width = self.widths[suspect as usize];
            suspects[suspect as usize].cost / i128::from(width) * i128::from(width.saturating_sub(uses))
        };
        let Some((suspect, uses)) = used().filter(|used| underpaid(used) > 0).max_by_key(underpaid) else {
            return Ok(());
        };
        let (undecided, cost) = (self.verdicts[suspect as usize], suspects[suspect as usize].cost);
        let mut branches = [(Verdict::Stays, paid), (Verdict::Goes, paid + cost)];
        if uses * 2 > self.widths[suspect as usize] {
            branches.reverse();
        }
        for (verdict, paid_then) in branches {
            let bound = (paid + split_cost).max(paid_then);
            if self.best.as_ref().is_some_and(|(best, _)| bound > best - COST_STEP) {
                continue;
            }
            if self.covers.steps > self.stop_at || depth == MAX_DEPTH {
                self.optimal = false;
                break;
            }
            self.rule(suspect, verdict);
            self.explore(paid_then, depth + 1, meter)?;
        }
        if self.verdicts[suspect as usize] != undecided {
            self.rule(suspect, undecided);
        }
        Ok(())
    }
}
