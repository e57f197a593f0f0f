//! Tests sbatch's options and batch scripts.

use std::path::Path;

use super::script::Script;
use super::*;
use crate::model::{
    Cluster, Component, DependsOn, Gres, Job, JobId, Memory, Qos, Request, Sharing, SwitchLimit, Time,
    UNLIMITED_RUN,
};
use crate::problem::Result;
use crate::slurm::conf::Conf;
use crate::slurm::zone::Zone;

/// 2026-01-01T13:00:00Z.
const NOW: Time = 1_767_272_400;

fn cluster() -> Cluster {
    let mut cluster =
        Conf::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("conf/slurm.conf")).unwrap().cluster();
    cluster.qos = ["normal", "high"].map(|name| Qos { name: name.into(), ..Qos::default() }).into();
    for (number, qos, partition, priority) in
        [(5, "normal", "cpu", 30), (6, "normal", "gpu", 20), (7, "high", "cpu", 900)]
    {
        let (qos, partitions, account) = (qos.into(), vec![partition.into()], "physics".into());
        let components =
            vec![Component { number, qos, partitions, priority, account, ..Component::default() }];
        cluster.jobs.push(Job { id: number.into(), user: "user1".into(), components, ..Job::default() });
    }
    cluster
}

fn submit(submission: Result<Submission>) -> Result<(Job, String)> {
    submission?.job(&Submitter { cluster: &cluster(), user: "user1", now: NOW, zone: &Zone::Utc })
}

fn job(options: &str) -> Job {
    submit(Submission::from_command_line(options)).unwrap().0
}

fn request(options: &str) -> Request {
    job(options).components.remove(0).request
}

fn gpus(kind: Option<&str>, count: u64) -> Vec<Gres> {
    vec![Gres { name: "gpu".into(), kind: kind.map(str::to_owned), count }]
}

#[test]
fn options_are_read_in_every_spelling_that_getopt_takes() {
    let expected =
        Request { min_nodes: 2, max_nodes: Some(2), sharing: Sharing::Oversubscribe, ..Request::default() };
    for options in
        ["-N2 -s", "-sN 2", "sbatch --nodes 2 --overs", "--nodes=9 '--nodes=2' -s -o 'a b' --wrap=x # -N3"]
    {
        assert_eq!(request(options), expected, "{options}");
    }
}

#[test]
fn resources_become_a_request() {
    let options = "-N1-4 -n8 -c2 --mem-per-cpu=1G --gres=gpu:a100:2 --tmp=1G --exclusive=user -w gpu[1-2] -x cpu1 \
                   --hint=nomultithread --switches=1@60 -L solver:2 --contiguous --use-min-nodes";
    let expected = Request {
        min_nodes: 2,
        max_nodes: Some(4),
        use_min_nodes: true,
        tasks: Some(8),
        cpus_per_task: Some(2),
        threads_per_core: Some(1),
        memory: Some(Memory::PerCpu(1024)),
        tmp_disk_mb: 1024,
        gres_per_node: gpus(Some("a100"), 2),
        sharing: Sharing::SameUser,
        required_nodes: [6, 7].into(),
        excluded_nodes: [0].into(),
        contiguous: true,
        switches: Some(SwitchLimit { count: 1, wait: 300 }),
        licenses: vec![("solver".into(), 2)],
        ..Request::default()
    };
    assert_eq!(request(options), expected);
    assert_eq!(request("-G a100:3").gres_per_job, gpus(Some("a100"), 3));
    assert_eq!(request("--tres-per-task=cpu=3,gres/gpu=1"), request("-c3 --gpus-per-task=1"));
    assert_eq!(request("-G3 --ntasks-per-gpu=2"), request("-n6 -G3 --ntasks-per-tres=2"));
    assert_eq!(request("-N2 --threads-per-core=2").tasks, Some(4));
    assert_eq!(request("-n2 -w cpu[1-3]"), request("-N2 -n2 -w cpu[1-3]"));
    assert_eq!(request("-N4 -n2"), request("-N2 -n2"));
    assert_eq!(request("-N1 -w cpu[1-6]"), request("-N1 -x gpu[1-4]"));
}

#[test]
fn the_options_of_gpu_clusters_become_a_request() {
    let options = "-n2 --ntasks-per-gpu=2 --ntasks-per-core=3 --ntasks-per-socket=4 --spread-job --segment=5 \
                   --gres-flags=Enforce-Binding --exclusive=topo";
    let expected = Request {
        tasks: Some(2),
        tasks_per_gpu: Some(2),
        tasks_per_core: Some(3),
        tasks_per_socket: Some(4),
        spread_job: true,
        segment: Some(5),
        binds_gres: true,
        sharing: Sharing::WholeTopology,
        ..Request::default()
    };
    assert_eq!(request(options), expected);
    assert!(job(options).leader().unmodelled.is_empty());
}

#[test]
fn of_gpus_given_twice_the_last_entry_counts_until_slurm_refuses_them() {
    for options in ["--gres=gpu:1 --gpus-per-node=2", "--gres=gpu:2,gpu:1", "--gpus-per-node=2,1"] {
        assert_eq!(request(options).gres_per_node, gpus(None, 1), "{options}");
    }
    let mut cluster = cluster();
    cluster.settings.release = Some((26, 5));
    let by = Submitter { cluster: &cluster, user: "user1", now: NOW, zone: &Zone::Utc };
    let refusal = Submission::from_command_line("--gres=gpu:1 --gpus-per-node=2").unwrap().job(&by);
    assert!(refusal.unwrap_err().to_string().contains("excludes --gpus-per-node"));
}

#[test]
fn a_hint_goes_on_to_later_components_unless_they_override_it() {
    let hetjob = job("--hint=compute_bound : -n1 : --ntasks-per-core=2 : -n1 : --hint=multithread");
    let threads: Vec<_> = hetjob.components.iter().map(|each| each.request.threads_per_core).collect();
    assert_eq!(threads, [Some(1), Some(1), None, Some(1), None]);
}

#[test]
fn times_arrays_and_dependencies_are_read() {
    let array =
        job("-J a -t 10:30 --begin=9:00 --deadline=now+2days -a 1-9%2 -d afterok:5:6,after:7+2 --no-requeue");
    let leader = array.leader();
    assert_eq!((leader.time_limit, leader.deadline), (Some(660), Some(NOW + 2 * 86_400)));
    assert_eq!(leader.eligible_time, Some(NOW + 20 * 3600));
    let [five, six, seven] = [5, 6, 7].map(JobId::from);
    let conditions = [DependsOn::Success(five), DependsOn::Success(six), DependsOn::Start(seven, 120)];
    assert_eq!(leader.dependency.conditions, conditions);
    assert!(!leader.requeueable && array.throttle == Some(2) && array.pending_tasks.unwrap().contains(9));
    assert_eq!(job("-t0").leader().time_limit, Some(UNLIMITED_RUN));
    assert!(job("-H").leader().blocked_reason.is_some());
}

#[test]
fn a_component_hands_on_only_what_sbatch_hands_on() {
    let hetjob = job("-p gpu -N2 -t5 --mem=1G -q high : -n3 : --mem=5");
    let [first, second, third] = &hetjob.components[..] else { panic!() };
    assert_eq!((hetjob.id, [first.number, second.number, third.number]), (8.into(), [8, 9, 10]));
    assert_eq!((&second.partitions[0][..], &second.qos[..], second.time_limit), ("cpu", "high", Some(300)));
    assert_eq!((second.request.max_nodes, second.request.memory), (None, Some(Memory::PerNode(1024))));
    assert_eq!((third.request.tasks, third.request.memory), (None, Some(Memory::PerNode(5))));
}

#[test]
fn what_is_assumed_is_said() {
    let (job, sentence) = submit(Submission::from_command_line("--nice=4")).unwrap();
    assert_eq!((&job.leader().account[..], job.leader().priority), ("physics", 26));
    insta::assert_snapshot!(sentence, @"Job 8 is hypothetical, as if submitted now by user1, assuming account physics (that of the user's newest job), QOS normal (Slurm's usual default), priority 26 (the lowest pending in its QOS and partition, less --nice).");
    let (_, sentence) =
        submit(Submission::from_command_line("--uid=user2 -A a -q high --priority=7")).unwrap();
    assert_eq!(sentence, "Job 8 is hypothetical, as if submitted now by user2.");
    assert_eq!(self::job("-p gpu -q high").leader().priority, 900);
}

#[test]
fn what_is_not_modelled_is_named() {
    for (options, name) in [
        ("--reboot --mail-type=ALL -m cyclic:block --signal=B:USR1", "--reboot"),
        ("--exclusive=mcs", "--exclusive=mcs"),
        ("-m plane=2", "--distribution=plane"),
        ("--gres-flags=enforce-binding,one-task-per-sharing", "--gres-flags=one-task-per-sharing"),
        ("--hint=memory_bound", "--hint=memory_bound"),
        ("--signal=RB:USR1@60", "--signal=R"),
        ("-N2-8:2", "a list of node counts"),
        ("-q high,normal", "a list of QOS"),
    ] {
        assert_eq!(job(options).leader().unmodelled, [name]);
    }
    let script = Script::parse("a.sh", "#!/bin/sh\n#PBS -l nodes=2").unwrap();
    let (job, _) = submit(Submission::new(Vec::new(), script, "a".into())).unwrap();
    assert_eq!(job.leader().unmodelled, ["a #PBS directive"]);
}

#[test]
fn what_sbatch_would_refuse_is_refused() {
    for (options, words) in [
        ("--partiton=gpu", "did you mean --partition?"),
        ("--my-plugin", "leave it out"),
        ("-Z", "no option \"-Z\""),
        ("--me=1", "could be"),
        ("-N", "needs a value"),
        ("--hold=1", "takes no value"),
        ("-N0", "above 0"),
        ("-N3-2", "backwards"),
        ("--mem=1.5G", "write 1536M"),
        ("--mem=1G --mem-per-cpu=1G", "excludes --mem"),
        ("--mem=1G : --mem-per-cpu=1G", "inherit --mem"),
        ("--exclusive -s", "excludes --exclusive"),
        ("--gres=gpu:a100:1,gpu:1", "with and without a type"),
        ("--gres-flags=enforce", "not one of disable-binding"),
        ("-N6 --segment=4", "no multiple of 4"),
        ("--ntasks-per-gpu=2", "how many GPUs or tasks"),
        ("--ntasks-per-gpu=2 -N1-2", "how many GPUs or tasks"),
        ("--ntasks-per-gpu=2 -n3", "3 tasks are no multiple of 2"),
        ("--ntasks-per-gpu=2 -N3 -n4", "3 nodes need as many GPUs, not 2"),
        ("--ntasks-per-gpu=2 -N3 -G2", "3 nodes need as many GPUs, not 2"),
        ("--ntasks-per-gpu=2 -n4 --ntasks-per-tres=4", "differ"),
        ("--ntasks-per-gpu=2 -n4 --tasks-per-node=2", "excludes --ntasks-per-gpu"),
        ("-p gpus", "did you mean gpu?"),
        ("-q top", "it has normal, high"),
        ("-L viewer", "none called"),
        ("--reservation=r", "lists none"),
        ("-w cpu7", "no node \"cpu7\""),
        ("-d afterok:99", "no job 99"),
        ("-t 2h", "length of time"),
        ("-a 1-2 : -N1", "cannot be an array"),
        ("--exclusive user", "neither an option nor a script"),
        ("-J 'a", "never closed"),
        (&": ".repeat(128), "at most 128"),
    ] {
        let error = submit(Submission::from_command_line(options)).unwrap_err().to_string();
        assert!(error.contains(words), "{options}: {error}");
    }
}

#[test]
fn a_script_is_read_up_to_its_first_command_and_the_command_line_wins() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("job.sh");
    let text = "\u{feff}#!/bin/sh\r\n\r\n#SBATCH -N 2 -t 5 # five\r\n##SBATCH -N9\r\n #SBATCH -N8\r\n#SBATCH hetjob\r\n\
                #SBATCH -p gpu\r\nsrun a\r\n#SBATCH -N7\r\n";
    std::fs::write(&path, text).unwrap();
    let submission = Submission::from_script(&path).unwrap();
    let lines: Vec<_> =
        submission.warnings.iter().map(|warning| warning.place.as_ref().unwrap().line).collect();
    assert_eq!(lines, [Some(5), Some(9)]);
    assert_eq!(submit(Ok(submission)).unwrap().0, job("-J job.sh -N2 -t5 : -p gpu"));
    assert_eq!(job(&format!("-N3 {} --for-the-script", path.display())), job("-J job.sh -N3 -t5 : -p gpu"));
    let error = Script::parse("a.sh", "#!/bin/sh\n#SBATCH -N2\n#SBATCH --tme=5").err().unwrap();
    assert_eq!(error.to_string(), "a.sh:3: sbatch has no option \"--tme\"; did you mean --time?");
}
