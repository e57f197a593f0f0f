//! Picks nodes whose shares add up to a component's totals.

use std::cmp::Reverse;

use super::offer::Offer;
use crate::planner::request::Geometry;

/// Tasks and per-job GRES that are still to be placed.
#[derive(Clone, Copy)]
struct Remaining([u64; 2]);

impl Remaining {
    fn of(geometry: &Geometry) -> Self {
        Self([geometry.tasks.total.into(), geometry.job_gres.total.into()])
    }

    fn after(self, offer: &Offer) -> Self {
        Self([
            self.0[0].saturating_sub(offer.share.tasks.into()),
            self.0[1].saturating_sub(offer.share.job_gres.into()),
        ])
    }

    fn is_placed(self) -> bool {
        self.0 == [0, 0]
    }
}

pub fn reaches_totals(geometry: &Geometry, offers: &[Offer]) -> bool {
    offers.iter().fold(Remaining::of(geometry), Remaining::after).is_placed()
}

/// Adds to `chosen` from `ranked`, the best first, until the totals are met on at least the fewest
/// nodes; on `wanted` nodes if there are so many. Heavier nodes are used only if lighter ones will not do.
pub fn complete(
    geometry: &Geometry,
    mut chosen: Vec<Offer>,
    ranked: &[Offer],
    wanted: usize,
) -> Option<Vec<Offer>> {
    let most = (geometry.max_nodes as usize).checked_sub(chosen.len())?;
    let fewest = (geometry.min_nodes as usize).saturating_sub(chosen.len());
    let aim = wanted.saturating_sub(chosen.len()).min(ranked.len()).max(fewest);
    let rest = chosen.iter().fold(Remaining::of(geometry), Remaining::after);
    let ends_weight =
        |&end: &usize| end == ranked.len() || end == 0 || ranked[end].rank.cost != ranked[end - 1].rank.cost;
    let added =
        (aim..=ranked.len()).filter(ends_weight).find_map(|end| cover(rest, &ranked[..end], aim, most))?;
    chosen.extend(added);
    Some(chosen)
}

/// As few of `ranked` as hold `rest`, within `fewest..=most`.
fn cover(rest: Remaining, ranked: &[Offer], fewest: usize, most: usize) -> Option<Vec<Offer>> {
    if ranked[..fewest].iter().fold(rest, Remaining::after).is_placed() {
        return Some(ranked[..fewest].to_vec());
    }
    // With one total the largest offers decide exactly. With two, each gets its turn to lead.
    let [tasks, job_gres] = rest.0;
    let measures = [[job_gres.max(1), tasks.max(1)], [1 << 32, 1], [1, 1 << 32]];
    let tries =
        if tasks > 0 && job_gres > 0 { &measures[..] } else { &measures[usize::from(tasks == 0) + 1..][..1] };
    tries.iter().find_map(|weights| {
        let size = |offer: &Offer| {
            let held =
                [u64::from(offer.share.tasks).min(tasks), u64::from(offer.share.job_gres).min(job_gres)];
            u128::from(held[0]) * u128::from(weights[0]) + u128::from(held[1]) * u128::from(weights[1])
        };
        let mut by_size = ranked.to_vec();
        by_size.sort_by_key(|offer| Reverse(size(offer)));
        largest_then_tightest(rest, by_size, fewest, most)
    })
}

fn largest_then_tightest(
    mut rest: Remaining,
    mut by_size: Vec<Offer>,
    fewest: usize,
    most: usize,
) -> Option<Vec<Offer>> {
    for taken in 0..most.min(by_size.len()) {
        if rest.after(&by_size[taken]).is_placed() {
            // One more is enough, so it and any that only make up the number can be the tightest.
            let remaining = &mut by_size[taken..];
            remaining.sort_unstable_by_key(|offer| offer.rank);
            let last = remaining.iter().position(|offer| rest.after(offer).is_placed())?;
            remaining[..=last].rotate_right(1);
            by_size.truncate(fewest.max(taken + 1));
            return Some(by_size);
        }
        rest = rest.after(&by_size[taken]);
    }
    None
}
