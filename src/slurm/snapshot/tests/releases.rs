//! What each release shows and hides. tests/fixtures/releases holds one queue, on a cluster with blocks.

use super::*;
use crate::model::Sharing;

const FORMS: [(&str, &str); 5] = [
    ("24.11", "jobs.txt.gz"),
    ("24.11", "jobs.json.gz"),
    ("26.05", "jobs.txt.gz"),
    ("26.05", "v44.json.gz"),
    ("26.05", "jobs.json.gz"),
];

fn queue(release: &str, jobs: &str, more: &str) -> Cluster {
    let names = ["config.txt", "nodes.txt.gz", "partitions.txt", "topology.txt", jobs];
    let mut replies = names.map(|name| fixture_reply(&format!("releases/{release}/{name}"))).to_vec();
    replies.extend((!more.is_empty()).then(|| Reply::new("more", more)));
    read_replies(&replies).unwrap().cluster
}

fn doubts(cluster: &Cluster, name: &str) -> String {
    named(cluster, name).leader().unmodelled.join(" ")
}

#[test]
fn every_form_gives_the_same_requests() {
    for (release, form) in FORMS {
        let cluster = queue(release, form, "");
        let request = |name| &named(&cluster, name).leader().request;
        let most = ["n4", "N1-4", "spread"].map(|name| request(name).max_nodes);
        assert_eq!(most, [None, Some(4), Some(4)], "{release} {form}");
        assert!(
            request("spread").spread_job && request("bound").binds_gres && !request("unbound").binds_gres
        );
        assert_eq!(request("per-core").tasks_per_core, Some(1));
        assert_eq!(request("per-socket").tasks_per_socket, Some(2));
        assert_eq!(request("per-gpu").tasks_per_gpu, Some(2));
        assert_eq!(request("segment").segment, (release == "26.05").then_some(2));
        assert_eq!(request("switches").switches.unwrap().count, 1);
        assert!(!cluster.notes.iter().any(|note| note.contains("flags of jobs")), "{:?}", cluster.notes);
        if (release, form) != FORMS[4] {
            use Sharing::*;
            let sharing =
                ["plain", "whole", "user", "topo", "run-topo", "share"].map(|it| request(it).sharing);
            assert_eq!(
                sharing,
                [Ordinary, WholeNodes, SameUser, WholeTopology, WholeTopology, Oversubscribe]
            );
        }
    }
}

#[test]
fn what_a_reply_hides_is_in_doubt_where_it_could_matter() {
    for (release, form) in FORMS {
        let cluster = queue(release, form, "");
        assert_eq!(doubts(&cluster, "plain").contains("--exclusive"), (release, form) == FORMS[4]);
        assert_eq!(doubts(&cluster, "n4").contains("--segment"), release == "24.11", "{release} {form}");
        assert!(!doubts(&cluster, "plain").contains("--segment"));
    }
    let tree = "NodeName=n[1-2]\nPartitionName=all Nodes=n[1-2]\nSwitchName=s Nodes=n[1-2]";
    let old = r#"{"meta": {"plugin": {"type": "openapi/v0.0.38"}, "Slurm": {"release": "22.05.8"}},
        "jobs": [{"job_id": 1, "name": "wide", "partition": "all", "node_count": 2}]}"#;
    assert!(doubts(&read(&[tree, old]), "wide").contains("--switches"));
    assert_eq!(doubts(&read(&[tree, old, "OptionsOf=1 Switches=0"]), "wide"), "");
}

#[test]
fn options_that_were_found_in_another_way_end_the_doubt() {
    let cluster = queue("26.05", "jobs.json.gz", "OptionsOf=6 Exclusive=NODE OverSubscribe=NO");
    assert_eq!((record(&cluster, 6).request.sharing, &*doubts(&cluster, "whole")), (Sharing::WholeNodes, ""));
    let cluster = queue("24.11", "jobs.txt.gz", "OptionsOf=10 SegmentSize=2\nOptionsOf=4 SegmentSize=0");
    assert_eq!([10, 4].map(|job| record(&cluster, job).request.segment), [Some(2), None]);
    assert_eq!(doubts(&cluster, "segment") + &doubts(&cluster, "n4"), "");
}

#[test]
fn options_that_are_not_modelled_are_named() {
    for form in ["jobs.txt.gz", "v44.json.gz"] {
        let cluster = queue("26.05", form, "SchedulerParameters=extra_constraints");
        let names = ["extra", "spread-segments", "consolidate", "plain"].map(|name| doubts(&cluster, name));
        assert_eq!(names, ["--extra", "--spread-segments", "--consolidate-segments", ""], "{form}");
        assert_eq!(doubts(&queue("26.05", form, ""), "extra"), "");
    }
}

#[test]
fn a_description_of_the_reason_blocks_no_job() {
    let json =
        r#"{"jobs": [{"job_id": 1, "state_reason": "Resources", "state_description": "Some new words"}]}"#;
    for jobs in [json, &printed(1, &[("Reason", "No_suitable_topology_unit_found")])] {
        assert_eq!(record(&read(&["NodeName=n1", jobs]), 1).blocked_reason, None);
    }
}

#[test]
fn a_node_without_gres_may_be_null() {
    let json = r#"{"jobs": [{"job_id": 1, "job_state": ["RUNNING"], "nodes": "n[1-2]", "start_time": 9,
        "gres_detail": [null, "gpu:1(IDX:0)"], "job_resources": {"nodes": {"allocation": [
        {"name": "n1", "cpus": {"count": 1}}, {"name": "n2", "cpus": {"count": 1}}]}}}]}"#;
    let cluster = read(&["NodeName=n[1-2] CPUs=2 Gres=gpu:1", json]);
    assert_eq!(held(&cluster, record(&cluster, 1)), ["n1 1/0/0", "n2 1/0/1"]);
}

#[test]
fn a_time_in_a_site_s_own_format_is_refused() {
    let times = ["2026-01-05 13:00:00", "2026-01-05", "5 Jan 13:00", "20260105", "2026-01-05T01:00:00 PM"];
    for time in times {
        let cause = refusal(&["NodeName=n1", &printed(1, &[("SubmitTime", time)])]);
        assert!(cause.contains("SLURM_TIME_FORMAT"), "{time}: {cause}");
    }
    assert_eq!(read(&["NodeName=n1", &printed(1, &[("SubmitTime", "1767225600")])]).jobs[0].submit_time, NOW);
}

#[test]
fn a_table_that_cannot_be_read_says_why() {
    for heading in ["JOBID PARTITION NAME USER ST", "NODELIST NODES PARTITION STATE", "JobID|JobName|State"] {
        let hint = try_read(&[&format!("$ squeue\n{heading}\n1 p\n")]).unwrap_err().hint;
        assert!(hint.unwrap().contains("hetplan snapshot"), "{heading}");
    }
    for table in ["Name,Priority\nlow,1", "\"Name\";\"Priority\"\nlow;1", "Cluster\tAccount\tUser\tQOS\n"] {
        assert!(refusal(&[table]).contains("sacctmgr"), "{table}");
    }
    assert_eq!(read(&["\"Name\"|\"Priority\"\n\"low\"|\"1\""]).qos, read(&["Name|Priority\nlow|1"]).qos);
}

#[test]
fn a_job_keeps_the_word_for_its_end() {
    let cluster =
        read(&["NodeName=n1\nJobId=1 JobState=CANCELLED\nJobId=2 JobState=OOM\nJobId=3 JobState=CD"]);
    assert_eq!(
        [1, 2, 3].map(|job| record(&cluster, job).end_state),
        [Some("CANCELLED"), Some("OUT_OF_MEMORY"), None]
    );
}

#[test]
fn a_job_s_own_memory_wins_over_the_default_per_gpu_that_is_shown() {
    use crate::model::Memory::*;
    let cases = [
        ("gpu:3000", 6000, "", PerGpu(3000)),
        ("gres/gpu:3000", 6000, "--mem-per-gpu=3000", PerGpu(3000)),
        ("gpu:3000", 20000, "--mem=20000", PerNode(20000)),
        ("gpu:3000", 1400, "--mem-per-cpu=700", PerCpu(700)),
    ];
    for (per_gpu, total, option, expected) in cases {
        let tres = format!("cpu=2,mem={total}M,node=1,gres/gpu=2");
        let flag = if expected == PerGpu(3000) { "DEPENDENT" } else { "EXACT_MEMORY_REQUESTED" };
        let json = serde_json::json!({"jobs": [{"job_id": 1, "memory_per_tres": per_gpu, "memory_per_node": 3000,
            "tres_req_str": tres, "flags": [flag], "submit_line": format!("sbatch {option}")}]});
        let text = printed(
            1,
            &[
                ("ReqTRES", &tres),
                ("Command", &format!("x\n   SubmitLine=sbatch {option}")),
                ("MemPerTres", per_gpu),
            ],
        );
        for jobs in [json.to_string(), text.replace("MinMemoryCPU=1000M", "MinMemoryTRES=3000M")] {
            assert_eq!(record(&read(&["NodeName=n1", &jobs]), 1).request.memory, Some(expected), "{jobs}");
        }
    }
}
