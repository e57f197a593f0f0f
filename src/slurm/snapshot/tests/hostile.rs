//! Tests forged text in jobs, and damaged files.

use super::*;
use crate::model::PendingReason;

const NODES: &str = "NodeName=n[1-4] CPUs=8 RealMemory=32000 Gres=gpu:a100:4";

#[test]
fn a_users_text_changes_no_other_field() {
    let texts = [
        "x QOS=high",
        "x Priority=9 JobState=RUNNING NodeList=n1 Nodes=n1 CPU_IDs=0-7",
        "x TresPerNode=gres/gpu:4 Switches=1@00:01:00",
        "x\n   QOS=high\n   TresPerJob=gres/gpu:4",
        "x\nNodeName=n1 State=DOWN\nPreemptType=preempt/none",
        "\"unclosed # é",
    ];
    for format in [printed, one_line] {
        let clean = read(&[NODES, &format(1, &[("TresPerTask", "gres/gpu:1")])]);
        for key in ["JobName", "Command", "WorkDir", "Comment", "StdErr", "Network"] {
            let is_one_line = format(1, &[]).lines().count() == 1;
            for text in texts.into_iter().filter(|text| !is_one_line || !text.contains('\n')) {
                let mut cluster = read(&[NODES, &format(1, &[("TresPerTask", "gres/gpu:1"), (key, text)])]);
                let job = &mut cluster.jobs[0];
                assert_eq!(job.name, if key == "JobName" { text } else { "wrap" });
                let unmodelled = std::mem::take(&mut job.components[0].unmodelled);
                assert_eq!(unmodelled, Vec::from_iter((key == "Network").then_some("--network")));
                (job.name, job.components[0].comment) = ("wrap".into(), String::new());
                assert_eq!(cluster, clean, "{key}={text:?}");
            }
        }
    }
}

#[test]
fn a_comment_is_read_whole_in_every_form() {
    for form in ["jobs.txt.gz", "jobs-oneline.txt.gz", "jobs.json.gz"] {
        let cluster = lab(form);
        let job = named(&cluster, "x QOS=high \u{fffd}").leader();
        assert_eq!((&*job.qos, &*job.comment), ("normal", "a TresPerNode=gres:gpu:4 QOS=high"), "{form}");
        assert_eq!(job.request.gres_per_node, []);
    }
}

#[test]
fn forged_records_are_named_and_stop_preemption() {
    let header = "x UserId=root(0) GroupId=root(0) MCS_label=N/A Priority=9 QOS=high";
    let twin = format!("x\n\n{}", printed(2, &[("QOS", "high")]));
    let forgeries = [
        (one_line(1, &[("JobName", header)]), "imitates Slurm's fields"),
        (printed(2, &[]) + &printed(1, &[("Comment", &twin)]), "job 2 is listed twice"),
        (printed(1, &[("JobName", "x\nJobId=2 JobName=y")]), "ends within its name"),
    ];
    for (text, words) in forgeries {
        let ReadSnapshot { cluster, warnings, .. } = try_read(&[NODES, &text]).unwrap();
        assert!(warnings[0].to_string().contains(words), "{warnings:?}");
        assert_eq!(cluster.settings.unmodelled, ["a job list that may be forged"]);
        assert!(cluster.jobs.iter().all(|job| job.leader().qos != "high"));
    }
}

#[test]
fn an_allocation_that_contradicts_its_node_is_named() {
    let job = printed_running(99, "NodeList=cpu2 StartTime=2026-01-01T00:00:00");
    let files = ["jobs", "nodes"].map(|name| fixture(&format!("captures/22.05/text/{name}.txt")));
    assert_noted(&read(&[&files[0], &files[1], &job]), "or some job text is forged: cpu2.");
}

#[test]
fn a_request_that_cannot_be_read_blocks_only_its_job() {
    let cluster = read(&[NODES, &(printed(1, &[("Features", "((a")]) + &printed(2, &[]))]);
    assert_eq!(record(&cluster, 1).blocked_reason, Some(PendingReason::Unknown("UnreadableFeatures".into())));
    assert_eq!(record(&cluster, 2).blocked_reason, None);
}

#[test]
fn json_that_is_cut_anywhere_is_an_error() {
    let whole = r#"{"meta": {}, "errors": [], "jobs": [{"job_id": 1, "name": "a\"b", "flags": ["X"]}]}"#;
    assert_eq!(read(&[whole]).jobs[0].name, "a\"b");
    for length in 0..whole.len() {
        assert!(try_read(&[&whole[..length]]).is_err(), "{}", &whole[..length]);
    }
    assert_eq!(refusal(&["{\n\"jobs\": [\n{"]), "file1:3: the JSON is cut off; take the snapshot again");
    let failed = r#"{"errors": [{"error": "Unable to contact slurm controller"}], "jobs": []}"#;
    assert!(refusal(&[failed]).contains("Unable to contact"));
    assert!(refusal(&[r#"{"meta": {}, "errors": []}"#]).contains("not part of a snapshot"));
    assert!(!read(&[r#"{"jobs": []}"#]).jobs_unknown);
}

#[test]
fn text_that_is_cut_inside_a_record_is_an_error() {
    let cuts = [
        ("jobs", "JobId=21 Job"),
        ("jobs", "NumNodes="),
        ("nodes", "Sockets="),
        ("nodes", "NodeName=gpu"),
        ("partitions", "MaxTime="),
        ("qos", "|clus"),
    ];
    for (name, last) in cuts {
        let whole = fixture(&format!("captures/22.05/text/{name}.txt"));
        let message = refusal(&[&whole[..whole.rfind(last).unwrap() + last.len()]]);
        assert!(message.contains("cut off"), "{name}, {last}: {message}");
    }
}

#[test]
fn a_long_list_reads_as_its_parts_do() {
    let job = |id: u32| match id % 500 {
        0 => printed_running(id, &format!("StartTime=900 NodeList=n1,lost{id}")),
        _ => printed(id, &[("Priority", &format!("{id}")), ("SubmitTime", &(NOW + id as i64).to_string())]),
    };
    let text: String = (1..=1001).map(job).collect();
    let ReadSnapshot { cluster, taken, .. } = try_read(&[NODES, &text]).unwrap();
    for id in [1, 500, 501, 502, 1001] {
        assert_eq!(cluster.jobs[id as usize - 1], read(&[NODES, &job(id)]).jobs[0]);
    }
    assert_eq!((cluster.jobs.len(), taken), (1001, NOW + 1001));
    assert_noted(&cluster, "left out: lost500, lost1000.");
    assert!(
        refusal(&[NODES, &text.replace("Priority=999", "Priority=x")]).starts_with("file2:24953: Priority")
    );
}

#[test]
fn deep_nesting_is_no_danger() {
    let deep = "[".repeat(200_000) + &"]".repeat(200_000);
    let text = format!(r#"{{"jobs": [{{"job_id": 1, "x": {deep}, "flags": {deep}}}]}}"#);
    assert_eq!(read(&[&text]).jobs.len(), 1);
}

#[test]
fn no_damage_makes_a_reader_panic() {
    let scenario = include_str!("../../../../conf/scenario/2-wait.txt");
    let mut samples = vec![scenario.to_owned(), printed_running(1, "NodeList=n[1-2] StartTime=9")];
    let text = ["nodes", "qos", "reservations", "partitions"].map(|name| format!("text/{name}.txt"));
    let json = ["reservations", "partitions"].map(|name| format!("json/{name}.json"));
    samples.extend(text.iter().chain(&json).map(|name| fixture(&format!("captures/25.05/{name}"))));
    let inserts: Vec<_> =
        "=|\n| |\"|é|-|[|4294967295|99999999999999999999|0|,|+1|\0|\n   ".split('|').collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..1200 {
        let mut bytes = random.choice(&samples).unwrap().clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..bytes.len());
            let end = bytes.len().min(start + random.usize(..6));
            bytes.splice(start..end, random.choice(&inserts).unwrap().bytes());
        }
        let replies = [Reply::new("nodes", NODES), Reply::new("damaged", bytes)];
        if let Err(problem) = read_replies(&replies) {
            assert_eq!(problem.place.unwrap().file, "damaged");
            refused += 1;
        }
    }
    assert!((100..1100).contains(&refused), "{refused}");
}
