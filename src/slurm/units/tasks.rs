//! Reads the task ids of a job array.

use std::ops::RangeInclusive;

use nom::Parser;
use nom::character::complete::{char, u32 as number};
use nom::combinator::{all_consuming, opt};
use nom::multi::separated_list1;
use nom::sequence::preceded;
use roaring::RoaringBitmap;

use super::text::quoted;
use crate::model::TaskSet;

/// The highest task id that Slurm's `MaxArraySize` can allow.
const MAX_TASK: u32 = 4_000_000;

/// A range of task ids, and its stride.
type TaskRange = (RangeInclusive<u32>, u32);

/// Reads `1-9:2` or `3,5-8%4`, in brackets or not, to its tasks and its throttle.
pub fn task_set(text: &str) -> Result<(TaskSet, Option<u32>), String> {
    let bare = text.trim().trim_start_matches('[').trim_end_matches(']');
    let run = (number::<_, ()>, opt((preceded(char('-'), number), opt(preceded(char(':'), number))))).map(
        |(first, rest)| match rest {
            Some((last, step)) => (first..=last, step.unwrap_or(1)),
            None => (first..=first, 1),
        },
    );
    let mut list = all_consuming((separated_list1(char(','), run), opt(preceded(char('%'), number))));
    let valid = |runs: &[TaskRange]| runs.iter().all(|(range, step)| !range.is_empty() && *step > 0);
    let Some((_, (mut runs, throttle))) = list.parse(bare).ok().filter(|(_, (runs, _))| valid(runs)) else {
        return Err(format!("{} is not a list of array tasks such as 1-9:2 or 3,5-8%4", quoted(text)));
    };
    let listed: u64 =
        runs.iter().map(|(range, step)| u64::from((range.end() - range.start()) / step) + 1).sum();
    if listed > u64::from(MAX_TASK) + 1 || runs.iter().any(|(range, _)| *range.end() > MAX_TASK) {
        return Err(format!("the array {} goes beyond the limit of {MAX_TASK} tasks", quoted(text)));
    }
    runs.sort_by_key(|(range, _)| *range.start());
    let overlaps = runs.windows(2).any(|pair| pair[0].0.end() >= pair[1].0.start());
    let tasks = if overlaps { merge_overlaps(&TaskSet(runs)) } else { TaskSet(runs) };
    Ok((tasks, throttle.filter(|&throttle| throttle > 0)))
}

fn merge_overlaps(tasks: &TaskSet) -> TaskSet {
    let mut runs: Vec<TaskRange> = Vec::new();
    for task in tasks.iter().collect::<RoaringBitmap>() {
        match runs.last_mut() {
            Some((range, _)) if range.end() + 1 == task => *range = *range.start()..=task,
            _ => runs.push((task..=task, 1)),
        }
    }
    TaskSet(runs)
}
