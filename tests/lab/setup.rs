//! `hetplan setup` on a real cluster, of the release that `SLURM_RELEASE` names.

use std::fs;

use serde_json::Value;

use crate::harness::{FOREVER, Lab, Release, Setup, await_some, project_file, succeed};

const EXEMPT: &str = "PreemptParameters=min_exempt_priority=4000000000";

fn small() -> Setup {
    let setup = Setup::default().with("CPU_NODES", 1).with("GPU_NODES", 1);
    let setup = setup.with("JOB_SUBMIT", project_file("conf/job_submit.lua").display());
    if Release::default() == Release::V24_11 { setup.conf(EXEMPT) } else { setup }
}

/// The JSON of `hetplan setup`, whose exit status must agree with it.
fn setup(lab: &Lab, options: &str) -> Value {
    let output = lab.hetplan(&format!("setup --json {options}")).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let found: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{errors}"));
    assert_eq!(output.status.code(), Some((found["ready"] == false).into()), "{found}");
    found
}

fn finding<'a>(found: &'a Value, topic: &str) -> &'a Value {
    found["findings"].as_array().unwrap().iter().find(|finding| finding["topic"] == topic).unwrap()
}

/// Fills cpu1 with two jobs, and has Slurm preempt the second with an allocation that has these options.
fn assert_only_the_chosen_job_is_preempted(lab: &Lab, of_jobs: &str, of_allocation: &str) {
    let [bystander, victim] = [(); 2].map(|()| lab.submit(&format!("{of_jobs} -n4 -t30"), FOREVER));
    for job in [bystander, victim] {
        lab.await_state(job, "RUNNING");
    }
    let mark = match lab.release {
        Release::V26_05 => format!("{victim} Priority=1"),
        _ => format!("{bystander} Priority=4000000001"),
    };
    lab.slurm(&format!("scontrol update JobId={mark}"));
    lab.slurm(
        "scontrol create ReservationName=f Start=now Duration=5 Nodes=cpu1 Users=slurm Flags=IGNORE_JOBS",
    );
    let salloc =
        "salloc -I -J hetplan-test -A hetplan-preempt --reservation=f --priority=2 -w cpu1 -n4 --mem=1 -t1";
    let said = lab.inside(&format!("{salloc} {of_allocation} true")).output().unwrap();
    let is_preempted = |job| lab.slurm(&format!("scontrol show job {job}")).contains("PreemptTime=1");
    assert_eq!([bystander, victim].map(is_preempted), [false, true], "{said:?}");
}

/// Slurm 22.05 is ready as it is, with a warning.
fn is_too_old(lab: &Lab) -> bool {
    if lab.release == Release::V22_05 {
        let found = setup(lab, "--apply");
        assert!(found["ready"] == true && found["applied"][0].is_null(), "{found}");
        assert_eq!(finding(&found, "preemption")["status"], "warning");
    }
    lab.release == Release::V22_05
}

#[test]
#[ignore = "needs Slurm and root"]
fn under_preemption_by_qos_it_is_applied_again_and_undone() {
    let lab = small().up();
    if is_too_old(&lab) {
        return;
    }
    lab.slurm("sacctmgr -i add qos strict MinTRESPerJob=cpu=4 MaxTRESPerUser=mem=16G,node=1 GrpJobs=2");
    lab.slurm("scontrol update PartitionName=cpu QOS=strict");
    let tables = || lab.slurm("sacctmgr -P show qos") + &lab.slurm("sacctmgr -P show assoc");
    let before = tables();
    assert_eq!(finding(&setup(&lab, ""), "preemption")["status"], "missing");
    assert_eq!(tables(), before);
    for applies in [true, false] {
        let found = setup(&lab, "--apply");
        assert!(found["ready"] == true && found["applied"][0].is_string() == applies, "{found}");
    }
    lab.slurm("sacctmgr -i add qos scavenger");
    lab.slurm("sacctmgr -i modify qos high set Preempt+=scavenger");
    lab.slurm("sacctmgr -i add account physics");
    assert_eq!(setup(&lab, "")["ready"], false);
    assert_eq!(setup(&lab, "--apply")["ready"], true);
    let borrowed = lab.inside("sbatch -q hetplan-preempt --wrap true").env("LAB_USER", "user1").output();
    assert!(!borrowed.unwrap().status.success());
    assert_only_the_chosen_job_is_preempted(&lab, "-q low", "-q hetplan-preempt");

    let manual = fs::read_to_string(project_file("man/hetplan-setup.8")).unwrap().replace("\\-", "-");
    for line in manual.lines().filter_map(|line| line.strip_prefix("sacctmgr delete")) {
        lab.slurm(&format!("sacctmgr -i delete{line}"));
    }
    assert!(!tables().contains("hetplan"), "{}", tables());
}

#[test]
#[ignore = "needs Slurm and root"]
fn under_preemption_by_partition_the_line_that_it_prints_works() {
    let tiers = "PreemptType=preempt/partition_prio\nPartitionName=top Nodes=cpu1 PriorityTier=5\n\
                 PartitionName=spot Nodes=cpu1 GraceTime=60";
    let lab = small().conf(tiers).up();
    let lua = succeed(&mut lab.hetplan("setup --lua"));
    assert!(lua.contains("local skip_partitions = \"cpu,gpu,spot\""), "{lua}");
    if is_too_old(&lab) {
        return;
    }
    let found = setup(&lab, "--apply");
    let cure = finding(&found, "preemption")["cure"].as_str().unwrap();
    let conf = lab.dir().join("slurm.conf");
    fs::write(&conf, fs::read_to_string(&conf).unwrap() + cure.split_once(": ").unwrap().1 + "\n").unwrap();
    lab.slurm("scontrol reconfigure");
    let found = setup(&lab, "");
    assert_eq!(found["ready"], true, "{found}");
    assert_only_the_chosen_job_is_preempted(&lab, "-p spot", "-p hetplan-preempt");
}

#[test]
#[ignore = "needs Slurm and root"]
fn the_lua_delays_only_batch_jobs_in_scope_that_could_preempt() {
    let lab = small().up();
    let head_start = |options: &str| finding(&setup(&lab, options), "head_start")["status"].clone();
    assert_eq!(
        [head_start(""), head_start("--interval 20"), head_start("--jobs all")],
        ["ok", "missing", "missing"]
    );

    // No slurm.conf is within reach of hetplan here.
    fs::write(lab.scratch("own.conf"), "Partitions=cpu\nJobs=all\nInterval=20\n").unwrap();
    let configless = |options: &str| {
        let mut command = lab.hetplan(options);
        command.env_remove("SLURM_CONF").env("HETPLAN_CONF", "own.conf");
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    fs::write(lab.dir().join("job_submit.lua"), configless("setup --lua")).unwrap();
    lab.slurm("scontrol reconfigure");
    await_some("the new Lua answers", || configless("setup").contains("ok       head start").then_some(()));

    let delays = |options: &str| {
        let record =
            lab.slurm(&format!("scontrol -o show job {}", lab.submit(&format!("-H {options}"), "true")));
        record
            .lines()
            .filter(|line| !line.is_empty())
            .map(|line| line.contains("{hetplan-begin: "))
            .collect::<Vec<_>>()
    };
    for (options, expected) in [
        ("", &[true][..]),
        ("-q high : -p cpu", &[true, true]),
        ("-p gpu : -p cpu", &[false, true]),
        ("-q low", &[false]),
        ("-p cpu,gpu", &[false]),
        ("--begin=now+1hour", &[false]),
        ("-J hetplan-test", &[false]),
    ] {
        assert_eq!(delays(options), expected, "{options}");
    }
    lab.slurm("srun -I true");
    lab.slurm("salloc -I25 true");

    let without = "function slurm_job_submit() return 0 end\nfunction slurm_job_modify() return 0 end\n";
    fs::write(lab.dir().join("job_submit.lua"), without).unwrap();
    lab.slurm("scontrol reconfigure");
    await_some("the Lua is silent", || configless("setup").contains("did not call").then_some(()));
}
