//! `plan --submit` against the same options given to the real sbatch.

use serde_json::{Value, json};

use crate::harness::{Setup, succeed};

const OPTIONS: [&str; 14] = [
    "",
    "-N2 -n5 -c2",
    "-n12 --mem-per-cpu=2G",
    "-N4 -n2",
    "-N2 --ntasks-per-node=3 --mem=0",
    "--exclusive -w cpu[2-3]",
    "-x cpu[1-2] --mincpus=3 -t 10:30",
    "-p gpu --gres=gpu:2 --cpus-per-gpu=3",
    "-p gpu -n3 --gpus-per-task=2 --mem-per-gpu=1000",
    "-p gpu -N2 -G6",
    "--part gpu --gpus-per-node 1 -sN2",
    "-N2 : -p gpu --gres=gpu:4",
    "-t7 --mem=3G -x cpu1 -c4 : -n2",
    "-p gpu --exclusive : -N2 --mem-per-cpu=500",
];

/// When, where and with what each job runs, in the order of their starts.
fn bookings(plan: &Value) -> Vec<Value> {
    let booking = |job: &Value| json!([job["start"], job["end"], job["components"]]);
    let mut bookings: Vec<_> = plan["jobs"].as_array().unwrap().iter().map(booking).collect();
    bookings.sort_by_key(|slot| slot[0].as_i64());
    bookings
}

#[test]
#[ignore = "needs Slurm and root"]
fn an_imagined_job_is_planned_as_the_real_one_is() {
    let lab = Setup::default().up();
    // An hour apart, so that each finds the cluster empty.
    let with_begin = |(options, hour)| {
        let begin = lab.slurm(&format!("date -d '{hour} hours' +%FT%H:00:00"));
        format!("--begin={} -t30 {options}", begin.trim())
    };
    let all: Vec<String> = OPTIONS.into_iter().zip(2..).map(with_begin).collect();
    let mut command = lab.hetplan("plan --json");
    command.args(all.iter().flat_map(|options| ["--submit", options]));
    let what_if = bookings(&serde_json::from_str(&succeed(&mut command)).unwrap());
    all.iter().for_each(|options| _ = lab.submit(options, "true"));
    let real = bookings(&lab.hetplan_json("plan"));
    assert_eq!((what_if.len(), real.len()), (OPTIONS.len(), OPTIONS.len()));
    let pairs = OPTIONS.iter().zip(what_if.iter().zip(&real));
    let differ = pairs.filter(|(_, (what_if, real))| what_if != real || real[0].is_null());
    let differences: Vec<_> =
        differ.map(|(options, (what_if, real))| format!("{options}\n{what_if}\n{real}")).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
