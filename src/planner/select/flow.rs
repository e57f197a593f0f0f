//! Gives each of several demands its number of nodes, no node twice, at the least total cost.
//!
//! This is a min-cost flow by shortest augmenting paths. The paths run over the demands, which are few.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::model::NodeId;

/// `choices[demand]` lists the nodes that it can use with their cost, the cheapest first. Returns each
/// demand's nodes as positions in its list, or `None` if they cannot all be served. `steps` counts the work.
pub fn assign(wanted: &[usize], choices: &[Vec<(i128, NodeId)>], steps: &mut u64) -> Option<Vec<Vec<usize>>> {
    let mut flow = Flow { choices, holder: FxHashMap::default(), first_free: vec![0; wanted.len()] };
    for (demand, &count) in wanted.iter().enumerate() {
        // As long as nobody is in its way, its cheapest nodes are the answer.
        let cheapest = choices[demand].iter().take(count);
        let unopposed = cheapest.take_while(|(_, node)| !flow.holder.contains_key(node)).count();
        flow.holder.extend((0..unopposed).map(|at| (choices[demand][at].1, (demand, at))));
        *steps += count as u64;
        for _ in unopposed..count {
            flow.augment(demand, steps)?;
        }
    }
    let mut held = vec![Vec::new(); wanted.len()];
    flow.holder.into_values().for_each(|(demand, at)| held[demand].push(at));
    held.iter_mut().for_each(|positions| positions.sort_unstable());
    Some(held)
}

struct Flow<'a> {
    choices: &'a [Vec<(i128, NodeId)>],
    /// The demand that holds each node, and the node's position in that demand's list.
    holder: FxHashMap<NodeId, (usize, usize)>,
    /// A node that is held stays held, so these only move forward.
    first_free: Vec<usize>,
}

impl Flow<'_> {
    /// Gives `source` one more node: a free one, or that of another demand, which then needs one in turn.
    fn augment(&mut self, source: usize, steps: &mut u64) -> Option<()> {
        let demands = self.choices.len();
        let mut distance = vec![i128::MAX; demands];
        let mut predecessor = vec![None; demands];
        let mut best: Option<(i128, usize)> = None;
        let mut queue = VecDeque::from([source]);
        distance[source] = 0;
        while let Some(demand) = queue.pop_front() {
            let choices = &self.choices[demand];
            let free = &mut self.first_free[demand];
            *free += choices[*free..].iter().take_while(|(_, node)| self.holder.contains_key(node)).count();
            if let Some(total) = choices.get(*free).map(|(cost, _)| distance[demand] + cost)
                && best.is_none_or(|(known, _)| total < known)
            {
                best = Some((total, demand));
            }
            for (at, &(cost, node)) in choices[..*free].iter().enumerate() {
                // The flow so far is the cheapest, so the holder's next node costs it no less than this one.
                if best.is_some_and(|(known, _)| distance[demand] + cost >= known) {
                    break;
                }
                *steps += 1;
                let (other, position) = self.holder[&node];
                let through = distance[demand] + cost - self.choices[other][position].0;
                if through < distance[other] && other != source {
                    (distance[other], predecessor[other]) = (through, Some((demand, at)));
                    if !queue.contains(&other) {
                        queue.push_back(other);
                    }
                }
            }
        }
        let (_, last) = best?;
        let mut step = Some((last, self.first_free[last]));
        while let Some((demand, at)) = step {
            self.holder.insert(self.choices[demand][at].1, (demand, at));
            step = predecessor[demand];
        }
        Some(())
    }
}
