//! The options of a whole job: one way for each component, and what they claim together.

use super::board::{Board, Booking};
use super::demand::Part;
use super::placement::{self, Seating};
use super::pools::{Claim, Usage};
use crate::model::{Infeasible, Job, JobState, PendingReason, Why};

/// A hetjob whose components each have several ways gets the first so many combinations.
pub const MAX_OPTIONS: usize = 64;

pub struct JobOption<'a, 'c> {
    pub parts: Vec<&'a Part<'c>>,
    /// The least that it claims, whichever nodes it gets.
    pub claims: Vec<Claim>,
}

/// What keeps the job from being planned at all, by Slurm's word.
pub fn blocked_reason<'c>(board: &mut Board<'c>, job: &'c Job) -> Option<Why> {
    if !job.all_are(JobState::Pending) {
        return Some(Why::PartlyRunning);
    }
    let mut bars =
        job.components.iter().filter_map(|component| Some((component, component.blocked_reason.as_ref()?)));
    let standing = bars.find(|(component, blocked_reason)| {
        let PendingReason::Limit(reason) = blocked_reason else { return true };
        let partition = component.partitions.first().and_then(|name| board.cluster.partition(name));
        let rules = board.pools.rules_for(job, component, partition);
        !rules.is_some_and(|rules| {
            !rules.is_empty()
                && rules.unmodelled.is_empty()
                && (rules.knows_association || !reason.starts_with("Assoc"))
        })
    });
    standing.map(|(_, blocked_reason)| Why::Blocked(blocked_reason.clone()))
}

/// For each component, the ways in which it could run.
pub fn ways<'c>(board: &mut Board<'c>, job: &'c Job) -> Result<Vec<Vec<Part<'c>>>, Why> {
    let of_component = |component| {
        let mut ways = board
            .surveyor()
            .ways(job, component, false)
            .map_err(|cause| Why::Infeasible { component, cause })?;
        for part in ways.iter_mut().filter(|part| part.shape.most_nodes > part.shape.fewest_nodes) {
            bound_by_limits(board, job, part).map_err(|cause| Why::Infeasible { component, cause })?;
        }
        Ok(ways)
    };
    let mut ways = (0..job.components.len()).map(of_component).collect::<Result<Vec<_>, _>>()?;
    super::thrift::add_ways(board, job, &mut ways);
    Ok(ways)
}

/// Narrows a range of nodes to the counts that its limits allow, if there are any.
fn bound_by_limits<'c>(board: &mut Board<'c>, job: &'c Job, part: &mut Part<'c>) -> Result<(), Infeasible> {
    let Some(rules) = board.pools.rules_on(job, part) else { return Ok(()) };
    let asked = part.shape.fewest_nodes..=part.shape.most_nodes;
    let within = |nodes: Option<u64>| u32::try_from(nodes?).ok().filter(|nodes| asked.contains(nodes));
    let most = within(rules.most_nodes(&board.pools)).unwrap_or(*asked.end());
    // More nodes than it needs could run it into a limit, so it widens only to meet one.
    let widens = std::mem::take(&mut part.shape.widens);
    let fewest = within(widens.then(|| rules.fewest_nodes(part)));
    let fewest = fewest.filter(|&fewest| fewest <= most.min(part.field.count)).unwrap_or(*asked.start());
    if (fewest..=most) != asked {
        let mut narrower = part.clone();
        narrower.shape.bound(fewest, most);
        *part = board.surveyor().fit_to_hardware(narrower)?;
    }
    Ok(())
}

/// The combinations that could ever work, the preferred first; if none, what is wrong with the last.
pub fn options<'a, 'c>(
    board: &mut Board<'c>,
    job: &'c Job,
    ways: &'a [Vec<Part<'c>>],
) -> Result<Vec<JobOption<'a, 'c>>, Why> {
    let count = ways.iter().fold(1_usize, |count, ways| count.saturating_mul(ways.len()));
    let mut options = Vec::with_capacity(count.min(MAX_OPTIONS));
    let mut trouble = None;
    let combination = |mut number: usize| {
        let pick = |ways: &'a Vec<Part<'c>>| {
            let way = &ways[number % ways.len()];
            number /= ways.len();
            way
        };
        ways.iter().map(pick).collect()
    };
    // The last combination is the one without preferences, so it is always among those tried.
    let plainest = ways.iter().filter_map(|ways| ways.last()).collect();
    for parts in (0..count.min(MAX_OPTIONS) - 1).map(combination).chain([plainest]) {
        match option(board, job, parts) {
            Ok(option) => options.push(option),
            Err(why) => trouble = Some(why),
        }
    }
    trouble.filter(|_| options.is_empty()).map_or(Ok(options), Err)
}

fn option<'a, 'c>(
    board: &mut Board<'c>,
    job: &'c Job,
    parts: Vec<&'a Part<'c>>,
) -> Result<JobOption<'a, 'c>, Why> {
    let mut claims = Vec::new();
    for (component, part) in parts.iter().enumerate() {
        let claimed = board
            .pools
            .claim(&mut claims, (job, part.component, Some(part.partition())), || Usage::floor(part));
        claimed.map_err(|cause| Why::Infeasible { component, cause })?;
    }
    if may_clash(&parts) {
        let offers = parts.iter().map(|part| placement::offers_when_empty(part, &board.inventory)).collect();
        match placement::seat_all(&parts, &board.inventory, offers) {
            Seating::Found(_) => {}
            failure => return Err(Why::ComponentsClash { optimal: matches!(failure, Seating::Impossible) }),
        }
    }
    Ok(JobOption { parts, claims })
}

/// Whether the components, which each fit an empty cluster, may not fit it together.
fn may_clash(parts: &[&Part]) -> bool {
    let nodes: u64 = parts.iter().map(|part| u64::from(part.shape.fewest_nodes)).sum();
    let has_plenty =
        |part: &&Part| part.shape.is_fixed() && !part.layout.is_binding() && nodes <= part.field.count.into();
    let overlaps = |at: usize| parts[..at].iter().any(|earlier| earlier.field.overlaps(&parts[at].field));
    !parts.iter().all(has_plenty) && (1..parts.len()).any(overlaps)
}

/// What the job claims with the nodes that it has been given, and the first limit that they break.
pub fn claims_of<'c>(
    board: &mut Board<'c>,
    job: &'c Job,
    parts: &[&Part<'c>],
    bookings: &[Booking],
) -> (Vec<Claim>, Option<(usize, Infeasible)>) {
    let (mut claims, mut broken) = (Vec::new(), None);
    for (component, (part, booking)) in parts.iter().zip(bookings).enumerate() {
        let usage = || Usage::of(&booking.allocation(&board.inventory), part.component, booking.duration);
        let claimed = board.pools.claim(&mut claims, (job, part.component, Some(part.partition())), usage);
        broken = broken.or(claimed.err().map(|cause| (component, cause)));
    }
    (claims, broken)
}
