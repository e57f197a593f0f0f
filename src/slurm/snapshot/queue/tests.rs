//! What the cache fetches, and when.

use super::cache::{JobCache, Wanted};
use super::listing::ListedJob;
use super::records::parse_records;
use super::{Squeue, listed};
use crate::model::{JobId, Time};
use crate::problem::Result;

/// The ids that were fetched, and the numbers of the records that came back. Running jobs are essential.
fn read(cache: &mut JobCache, release: u32, queue: &[ListedJob], now: Time) -> Result<(Vec<u32>, Vec<u32>)> {
    let wanted = queue.iter().map(|listed| Wanted {
        id: listed.job.id,
        listed,
        is_essential: listed.holds_resources(),
        max_age: 60,
    });
    let (squeue, mut fetched) = (Squeue { release: Some((release, 5)), ..Squeue::default() }, Vec::new());
    let jobs = cache.read_with(squeue, queue, &Vec::from_iter(wanted), now, |ids, _| {
        let all = Vec::from_iter(queue.iter().map(|listed| listed.job.id));
        // Job 13 is always missing from the reply.
        let printed = if release < 24 { &all } else { ids }.iter().filter(|id| id.number != 13);
        fetched.extend(printed.clone().map(|id| id.number));
        let records = Vec::from_iter(printed.map(|id| format!(r#"{{"job_id": {id}}}"#)));
        parse_records(format!(r#"{{"jobs": [{}]}}"#, records.join(",")).into())
    })?;
    Ok((fetched, jobs.records.iter().map(|record| record.number).collect()))
}

#[test]
fn only_what_is_new_changed_named_or_old_is_fetched() {
    let cache = &mut JobCache::default();
    assert_eq!(read(cache, 26, &listed(&["1", "2"]), 100), Ok((vec![1, 2], vec![1, 2])));
    assert_eq!(read(cache, 26, &listed(&["1", "2"]), 101), Ok((vec![], vec![1, 2])));
    let later = listed(&["2 State=RUNNING", "3"]);
    assert_eq!(read(cache, 26, &later, 102), Ok((vec![2, 3], vec![2, 3])));
    cache.mark_changed(|id| id == JobId::from(3));
    assert_eq!(read(cache, 26, &later, 110).unwrap().0, [3]);
    assert_eq!(read(cache, 26, &later, 165).unwrap().0, [2]);
}

#[test]
fn a_flood_is_read_in_parts_and_no_job_is_shown_before_those_ahead_of_it() {
    let queue = |change: &str| {
        listed(&Vec::from_iter(
            (101..=1600).map(|id| format!("{id} {change}")).chain(["1 State=RUNNING".into()]),
        ))
    };
    let cache = &mut JobCache::default();
    let (fetched, shown) = read(cache, 26, &queue("TimeLimit=1"), 100).unwrap();
    assert_eq!((fetched.len(), shown[0], shown.last()), (1001, 1, Some(&1100)));
    // That those have changed again does not hold up the rest.
    let (fetched, shown) = read(cache, 26, &queue("TimeLimit=2"), 101).unwrap();
    assert_eq!((fetched.len(), shown.len()), (1000, 1501));
}

#[test]
fn a_release_that_cannot_filter_is_asked_only_after_a_change() {
    let cache = &mut JobCache::default();
    let counts = [&["1", "2"][..], &["1", "2"], &["1", "2", "3"]]
        .map(|rows| read(cache, 22, &listed(rows), 100).unwrap().0.len());
    assert_eq!(counts, [2, 0, 3]);
}

#[test]
fn a_listed_job_that_the_json_lacks_is_not_taken_as_gone() {
    assert!(read(&mut JobCache::default(), 26, &listed(&["13 State=RUNNING"]), 100).is_err());
    assert!(read(&mut JobCache::default(), 26, &listed(&["13 State=COMPLETED"]), 100).is_ok());
}
