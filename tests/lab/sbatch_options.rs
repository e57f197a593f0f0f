//! The table of sbatch's options against the real sbatch.

use std::collections::BTreeSet;

use crate::harness::{Lab, Setup};

/// What `plan --submit` says to these options, if it refuses them.
fn refusal(lab: &Lab, options: &str) -> Option<String> {
    let output = lab.hetplan("plan --snapshot saved --submit").arg(options).output().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

fn lab_with_snapshot() -> Lab {
    let lab = Setup::default().with("SLURMD", 0).up();
    crate::harness::succeed(&mut lab.hetplan("snapshot saved"));
    lab
}

#[test]
#[ignore = "needs Slurm and root"]
fn every_option_in_the_help_of_sbatch_is_known() {
    let lab = lab_with_snapshot();
    let help = lab.slurm("sbatch --help");
    let listed = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
    let words = listed.flat_map(|line| line.split([' ', ',']).filter(|word| !word.is_empty()).take(2));
    let options = words.filter(|word| word.starts_with('-')).filter_map(|word| word.split(['=', '[']).next());
    let options: BTreeSet<&str> = options.collect();
    assert!(options.len() > 100 && options.contains("-N") && options.contains("--gres-flags"), "{options:?}");
    let is_unknown = |option: &&str| {
        refusal(&lab, option)
            .is_some_and(|words| words.contains("has no option") || words.contains("could be"))
    };
    assert!(is_unknown(&"--nodez"));
    assert_eq!(options.into_iter().filter(is_unknown).collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "needs Slurm and root"]
fn options_that_exclude_each_other_are_refused_as_sbatch_refuses_them() {
    let lab = lab_with_snapshot();
    let differs = |options: &&str| {
        let real = lab.inside(&format!("sbatch -H --wrap true {options}")).output().unwrap();
        real.status.success() != refusal(&lab, options).is_none()
    };
    let cases = [
        "--mem=1G : --mem-per-cpu=5",
        "--mem-per-cpu=5 : --mem=1G",
        "--exclusive -s",
        "--exclusive : -s",
        "-p gpu --gpus-per-node=1 --gres=gpu:2",
        "-p gpu --gres=gpu:a100:2,gpu:1",
        "-p gpu -G1 -c2 --cpus-per-gpu=2",
        "-p gpu -n2 --ntasks-per-gpu=2 --gpus-per-task=1",
        "-p gpu --ntasks-per-gpu=2",
        "-p gpu --ntasks-per-gpu=2 -N2",
        "-p gpu --ntasks-per-gpu=2 -n3",
        "-p gpu --ntasks-per-gpu=2 -n3 -G2",
        "-p gpu --ntasks-per-gpu=2 -n4 -N3",
        "--gres-flags=enforce",
        "--hint=fast",
    ];
    assert_eq!(cases.into_iter().filter(differs).collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_later_component_inherits_what_it_does_from_sbatch() {
    let threaded = "NodeName=smt1 State=CLOUD Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=32000";
    let setup = Setup::default().with("SLURMD", 0).conf(threaded).conf("PartitionName=smt Nodes=smt1");
    let lab = setup.up();
    let begin = lab.slurm("date -d '2 hours' +%FT%H:00:00");
    let last_booking = |plan: serde_json::Value| {
        let job = &plan["jobs"][0];
        assert!(job["start"].is_i64(), "{plan}");
        (job["components"][1].clone(), job["end"].clone())
    };
    for first in [
        "--hint=nomultithread",
        "--threads-per-core=1",
        "--mem=3G",
        "--mem-per-cpu=300",
        "-c2 --ntasks-per-node=2 --mincpus=4",
        "--exclusive --spread-job",
        "-p gpu --gres=gpu:2 --gres-flags=enforce-binding",
    ] {
        let options = format!("--begin={} -t7 {first} : -p smt -n3", begin.trim());
        let imagined = last_booking(lab.hetplan_json(&format!("plan --submit '{options}'")));
        let id = lab.submit(&options, "true");
        assert_eq!(imagined, last_booking(lab.hetplan_json("plan")), "{first}");
        lab.slurm(&format!("scancel {id}"));
    }
}
