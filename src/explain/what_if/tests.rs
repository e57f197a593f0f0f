use super::*;
use crate::model::{Cluster, Component, Job, JobState, Run};
use crate::slurm::units::task_set;

/// A running hetjob 1 of two records, and an array 5 whose task 0 runs as record 6.
fn cluster() -> Cluster {
    let running = |number| Component {
        number,
        state: JobState::Running,
        run: Some(Run::default()),
        ..Component::default()
    };
    let job = |id: &str, components| Job { id: id.parse().unwrap(), components, ..Job::default() };
    let mut array = job("5", vec![Component { number: 5, ..Component::default() }]);
    array.pending_tasks = Some(task_set("1-9:2,12").unwrap().0);
    Cluster {
        jobs: index_vec::index_vec![
            job("1", vec![running(1), running(2)]),
            job("5_0", vec![running(6)]),
            array
        ],
        ..Cluster::default()
    }
}

fn ended_by(id: &str) -> Vec<String> {
    let mut cluster = cluster();
    assert!(cancel(&mut cluster, id.parse().unwrap()));
    assert!(!cancel(&mut cluster, id.parse().unwrap()), "nothing is left to end");
    let ended = cluster.jobs.iter().filter(|job| job.all_are(JobState::Failed) && job.run_id().is_none());
    ended.map(|job| job.id.to_string()).collect()
}

#[test]
fn cancelling_takes_a_whole_hetjob_a_whole_array_or_one_task() {
    assert_eq!(ended_by("2"), ["1"]);
    assert_eq!(ended_by("5"), ["5_0", "5"]);
    assert_eq!(ended_by("5_0"), ["5_0"]);
    assert_eq!(ended_by("5_3"), ["5_3"]);
}

#[test]
fn a_cancelled_task_leaves_its_array() {
    let mut cluster = cluster();
    assert!(!cancel(&mut cluster, "5_4".parse().unwrap()));
    for task in ["5_3", "5_12"] {
        cancel(&mut cluster, task.parse().unwrap());
    }
    assert_eq!(cluster.jobs[2].pending_tasks.as_ref().unwrap().to_string(), "1,5-9:2");
}
