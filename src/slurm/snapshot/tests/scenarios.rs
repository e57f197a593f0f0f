//! Scenarios written by hand.

use super::*;
use crate::model::{JobState, Memory, Outage, PreemptAction, PreemptRule, Sharing};

const NODES: &str = "NodeName=n[1-4] CPUs=8 RealMemory=32G Gres=gpu:4";

#[test]
fn a_bare_job_takes_the_documented_defaults() {
    let cluster = read(&[NODES, "JobId=1\nJobId=2 NodeList=n[1-2]"]);
    let (waiting, running) = (record(&cluster, 1), record(&cluster, 2));
    assert_eq!((&*cluster.jobs[0].user, &*waiting.qos, &*waiting.partitions[0]), ("user1", "normal", "all"));
    assert_eq!((waiting.state, waiting.priority, waiting.time_limit), (JobState::Pending, 1, Some(3600)));
    assert_eq!(waiting.request.min_nodes, 1);
    assert_eq!(waiting.request.sharing, Sharing::WholeNodes);
    assert!(waiting.requeueable);
    let run = running.run.as_ref().unwrap();
    assert_eq!((running.state, run.start, run.end), (JobState::Running, NOW, NOW + 3600));
    assert_eq!(held(&cluster, running), ["n[1-2] 8/32768/4"]);
}

#[test]
fn a_job_that_gives_a_size_takes_only_that() {
    let jobs =
        "JobId=1 NodeList=n[1-2] NumCPUs=5 TresPerNode=gpu:1\nJobId=2 TRES=cpu=4,mem=8G,gres/gpu=2,node=2";
    let cluster = read(&[NODES, jobs]);
    assert_eq!(held(&cluster, record(&cluster, 1)), ["n1 3/0/1", "n2 2/0/1"]);
    let request = &record(&cluster, 2).request;
    assert_eq!(request.tasks, Some(4));
    assert_eq!(request.memory, Some(Memory::PerNode(4096)));
    assert_eq!(request.gres_per_job[0].count, 2);
    let with_default = read(&[NODES, "DefMemPerCPU=100", jobs]);
    assert_eq!(held(&with_default, record(&with_default, 1)), ["n1 3/300/1", "n2 2/200/1"]);
}

#[test]
fn components_inherit_and_arrays_are_written_as_squeue_shows_them() {
    let jobs = "JobId=42 QOS=high UserId=user2 TimeLimit=30 NumNodes=2\nJobId=42+1 NumCPUs=2\nJobId=50\n\
                JobId=55_3 NodeList=n1\nJobId=55_[4-9%2]";
    let cluster = read(&[NODES, jobs]);
    let ids = cluster.jobs.iter().map(|job| job.id.to_string()).collect::<Vec<_>>();
    assert_eq!(ids, ["42", "50", "55", "55_3"]);
    let second = &cluster.jobs[0].components[1];
    assert_eq!(
        (second.number, &*second.qos, second.time_limit, second.request.min_nodes),
        (43, "high", Some(1800), 1)
    );
    assert_eq!((&*record(&cluster, 50).qos, cluster.jobs[2].throttle), ("normal", Some(2)));
}

#[test]
fn one_file_holds_a_whole_cluster_in_any_letter_case() {
    let ReadSnapshot { cluster, taken, warnings } = try_read(&["
        # A comment
        now=2026-01-01T01:00 timezone=europe/oslo
        killwait=5   # another
        nodename=DEFAULT cpus=4
        nodename=n[1-2] features=fast
        nodename=n2 state=drain reason=bad fan
        partitionname=p nodes=ALL maxtime=2:00:00
        qos=low gracetime=60
        qos=normal preempt=low
        licensename=solver total=2
        reservationname=maint nodes=ALL starttime=now+1day duration=60 flags=maint
        jobid=1 qos=low nodelist=n1 starttime=now-1hour preempttime=now-10 jobname=\"x QOS=high\"
    "])
    .unwrap();
    assert_eq!((taken, warnings, &cluster.notes), (NOW, vec![], &vec![]));
    assert_eq!((cluster.settings.kill_wait, cluster.settings.preemption.rule), (5, PreemptRule::Qos));
    assert_eq!(cluster.settings.preemption.mode.action, PreemptAction::Requeue);
    let second = &cluster.nodes[1];
    assert_eq!(second.capacity.cpus, 4);
    assert_eq!(&*second.features[0], "fast");
    assert_eq!(second.state.outage, Some(Outage::Drained));
    assert_eq!((cluster.reservations[0].end, cluster.licenses[0].total), (NOW + 90_000, 2));
    let run = record(&cluster, 1).run.as_ref().unwrap();
    assert_eq!((&*cluster.jobs[0].name, run.start, run.end), ("x QOS=high", NOW - 3600, NOW + 50));
}

#[test]
fn now_in_a_written_job_is_the_time_of_slurms_records() {
    let ReadSnapshot { cluster, taken, .. } =
        try_read(&["JobId=900 EligibleTime=now+1hour", &fixture("captures/22.05/text/jobs.txt")]).unwrap();
    assert_eq!(record(&cluster, 900).eligible_time, Some(taken + 3600));
    assert_ne!(taken, NOW);
}

#[test]
fn a_mistake_is_refused_with_its_line_and_hint() {
    let mistakes = [
        ("JobId=1 TimeLimt=5", "did you mean TimeLimit?"),
        ("JobId=1 CPUs=5", "did you mean NumCPUs?"),
        ("JobId=1 Nodes=2", "use NodeList or NumNodes"),
        ("JobId=1 Gres=gpu:2", "TresPerNode"),
        ("JobId=1 QOS = low", "no blanks around ="),
        ("JobId=1 QOS=a QOS=b", "given twice"),
        ("JobId=1 JobName=\"a", "not closed"),
        ("JobId=1 JobState=RUNING", "not a state"),
        ("JobId=1 JobState=RUNNING", "NodeList: a running job needs one"),
        ("JobId=1 NodeList=n1 StartTime=yesterday", "now-1hour"),
        ("JobId=1 NodeList=n[1-", "bracket"),
        ("JobId=1 Priority=99999999999", "too large"),
        ("JobId=1 Dependency=ok:5", "not a dependency"),
        ("JobId=4294967295+1", "not a job id"),
        ("JobId=9", "written twice"),
        ("Partition=all JobId=3", "no record begins with Partition"),
        ("KilWait=3", "did you mean KillWait?"),
        ("NodeName=n1 State=BROKEN", "not a state"),
        ("PartitionName=p MaxTme=5", "did you mean MaxTime?"),
        ("PartitionName=p MaxTime=soon", "not a length of time"),
        ("ReservationName=r Nodes=n1", "needs a Duration"),
        ("TimeZone=Mars/Olympus", "not a zone"),
    ];
    for (line, words) in mistakes {
        let message = refusal(&[&format!("{NODES}\nJobId=9\n{line}\n")]);
        assert!(message.starts_with("file1:3: ") && message.contains(words), "{line}: {message}");
    }
    let warnings = try_read(&["JobId=1 Colour=red"]).unwrap().warnings;
    assert!(warnings[0].to_string().starts_with("file1:1: \"Colour\" is ignored"));
}
