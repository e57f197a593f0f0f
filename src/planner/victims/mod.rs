//! Chooses the least harmful running jobs whose end lets every component of a job start.

mod branch;
mod cover;
mod harm;
mod scene;
mod subsets;
mod trial;

use std::collections::BTreeSet;

pub use harm::Harm;

use super::board::{Board, Quest};
use super::demand::{Load, Part};
use super::meter::Meter;
use super::placement::Seat;
use crate::model::{Seconds, Stop, Time};
use scene::{Fate, Scene};
use trial::Trial;

pub struct Choice {
    pub harm: Harm,
    /// Indexes into `Cluster::jobs`, those that are being preempted already included.
    pub victims: Vec<usize>,
    pub seats: Vec<Vec<Seat>>,
    /// The longest grace among the victims that are not doomed yet.
    pub grace: Seconds,
    /// When the last job in the way will be gone.
    pub clear_at: Time,
    pub optimal: bool,
}

/// The best victims among those whose grace is in `graces`, for a job that must fit from now until
/// they are gone and it has run. The quest's `extra` is the least that it waits in any case.
pub fn choose<'c>(
    board: &mut Board<'c>,
    quest: &Quest<'_, 'c>,
    graces: impl Fn(Seconds) -> bool,
    meter: &mut Meter,
) -> Result<Option<Choice>, Stop> {
    let now = board.grid.now;
    let mut all_graces: BTreeSet<Seconds> =
        quest.prey.iter().flatten().flat_map(|prey| prey.graces.clone()).collect();
    all_graces.retain(|&grace| graces(grace));
    let mut best: Option<Choice> = None;
    // A longer grace opens more victims but needs the nodes for longer, so each is a search of its own.
    for grace in all_graces {
        let quest = Quest {
            extra: quest.extra.max(grace + board.cluster.settings.kill_wait).max(1),
            ..quest.clone()
        };
        if !quest.open_starts().contains(&now)
            || board.pools.delay(quest.claims, now, quest.duration()).is_some()
        {
            continue;
        }
        let Some(scene) = Scene::new(board, &quest, meter)? else { continue };
        let mut trial = Trial::new(&scene, quest.parts, &board.inventory);
        let Some(found) =
            search(&mut trial, grace, meter)?.and_then(|optimal| choice(board, &mut trial, optimal))
        else {
            continue;
        };
        let optimal = found.optimal && best.as_ref().is_none_or(|best| best.optimal);
        best = best
            .into_iter()
            .chain([found])
            .min_by_key(|choice| choice.harm)
            .map(|best| Choice { optimal, ..best });
    }
    Ok(best)
}

/// Leaves `trial` at an irreducible set, and says whether it is proved the best. `None` if none will do.
fn search(trial: &mut Trial, grace: Seconds, meter: &mut Meter) -> Result<Option<bool>, Stop> {
    let suspects = &trial.scene.suspects;
    let levels: BTreeSet<Option<u32>> =
        suspects.iter().map(|suspect| suspect.harm.level).chain([None]).collect();
    for ceiling in levels {
        meter.poll()?;
        let may_go: Vec<bool> =
            suspects.iter().map(|each| each.harm.level <= ceiling && each.grace <= grace).collect();
        trial.set_all(may_go.clone());
        if trial.fits() {
            let optimal = ceiling.is_none() || cheapest(trial, &may_go, meter)?;
            // A cheapest set cannot spare anyone who costs anything.
            trial.fits();
            trial.spare_the_needless(if optimal { Fate::Doomed } else { Fate::Open }, meter)?;
            return Ok(Some(optimal && !trial.gave_up));
        }
    }
    Ok(None)
}

/// Leaves `trial` at the cheapest set found among those that `may_go`, and says whether it is proved so.
fn cheapest(trial: &mut Trial, may_go: &[bool], meter: &mut Meter) -> Result<bool, Stop> {
    let is_even = trial.parts.iter().all(|part| part.shape.is_fixed());
    let is_exact = is_even && trial.parts.iter().all(|part| part.layout.only_requires());
    let mut best: Option<(i128, Vec<bool>)> = None;
    for &stretch in if is_even { &[1][..] } else { &[1, 2, 4][..] } {
        let spread: Vec<_> = trial.parts.iter().map(|part| even_spread(part, stretch)).collect();
        trial.set_all(may_go.to_vec());
        let Some((gone, optimal)) = branch::cheapest(trial, &spread, meter)? else { continue };
        trial.set_all(gone);
        if trial.fits() {
            if is_exact {
                return Ok(optimal && trial.scene.costs_are_exact);
            }
            trial.spare_the_needless(Fate::Open, meter)?;
            best = best.into_iter().chain([(trial.cost(), trial.gone.clone())]).min_by_key(|(cost, _)| *cost);
        }
    }
    trial.set_all(may_go.to_vec());
    let best = match best {
        Some(best) => best,
        None => {
            trial.spare_the_needless(Fate::Open, meter)?;
            let greedy = (trial.cost(), trial.gone.clone());
            trial.set_all(may_go.to_vec());
            greedy
        }
    };
    let (mut gone, optimal) = subsets::improve(trial, best, meter)?;
    // Those that cost nothing are spared last, by the caller.
    (0..gone.len()).for_each(|at| gone[at] |= may_go[at] && trial.scene.suspects[at].fate != Fate::Open);
    trial.set_all(gone);
    Ok(optimal && trial.scene.costs_are_exact && !trial.parts.iter().any(|part| part.shape.varies_twice()))
}

/// A number of nodes, `stretch` times the fewest if the part allows, and an even load that fills them.
fn even_spread(part: &Part, stretch: u32) -> (u32, Load) {
    let shape = &part.shape;
    let nodes =
        if shape.is_fixed() { shape.fewest_nodes } else { shape.fewest_nodes.saturating_mul(stretch) };
    let nodes = nodes.min(shape.most_nodes);
    let tasks = shape.tasks.total.div_ceil(nodes).max(shape.tasks.least);
    (nodes, Load { tasks, dealt: shape.dealt.total.div_ceil(nodes).max(shape.dealt.least) })
}

fn choice(board: &Board, trial: &mut Trial, optimal: bool) -> Option<Choice> {
    let (now, seats) = (board.grid.now, trial.seats()?);
    let mut choice =
        Choice { harm: Harm::default(), victims: Vec::new(), seats, grace: 0, clear_at: now + 1, optimal };
    for (suspect, _) in trial.scene.suspects.iter().zip(&trial.gone).filter(|(_, gone)| **gone) {
        let mut gone_at = board.lodgers.end_of(suspect.job)?;
        if suspect.fate == Fate::Open {
            choice.grace = choice.grace.max(suspect.grace);
            gone_at = gone_at.min(now + suspect.grace + board.cluster.settings.kill_wait);
        }
        choice.victims.extend((suspect.fate != Fate::Leaving).then_some(suspect.job));
        choice.harm = choice.harm.and(suspect.harm);
        choice.clear_at = choice.clear_at.max(gone_at);
    }
    choice.victims.sort_by_key(|&job| board.cluster.jobs[job].id);
    Some(choice)
}
