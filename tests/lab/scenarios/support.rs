//! What the scenarios share: a full cluster, victims that log their signals, and the promises to check.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Deref;

use chrono::NaiveDateTime;

use crate::harness::{FOREVER, Lab, Record, Setup, await_some, await_true, project_file};

/// Long enough for a test to act within it on a busy machine.
pub const GRACE: i64 = 15;

/// One whole node in each partition.
pub const HETJOB: &str = "-p cpu -q high -N1 -n8 -t 30 : -p gpu -q high -N1 -n8 --gres=gpu:4 -t 30";

/// The fields of a job that are its owner's, and that `hetplan run` must leave as it found them.
const OWNERS_FIELDS: [&str; 11] = [
    "SubmitTime",
    "Partition",
    "QOS",
    "Nice",
    "TimeLimit",
    "Restarts",
    "ReqNodeList",
    "ExcNodeList",
    "Reservation",
    "Comment",
    "AdminComment",
];

/// A script whose step notes that it is ready, and does `on_term` after noting each SIGTERM.
pub fn signal_logger(on_term: &str) -> String {
    // The lab tracks processes by their parents, so a `sleep` that begins just as its shell is killed
    // lives on. If it held the step's output open, Slurm would give up on the step and drain the node.
    let step = format!(
        "exec >/dev/null 2>&1; trap 'echo >>term-$SLURM_JOB_ID; {on_term}' TERM; : >ready-$SLURM_JOB_ID; while :; do sleep 600 & wait; done"
    );
    format!("trap '' TERM; srun -n1 env --default-signal=TERM sh -c {}", shlex::try_quote(&step).unwrap())
}

/// A lab with the project's job_submit.lua, which lets hetplan see a hetjob before Slurm acts on it.
pub fn with_lua() -> Setup {
    Setup::default().with("JOB_SUBMIT", project_file("conf/job_submit.lua").display())
}

/// A lab, with what the scenarios do to it and check on it.
pub struct ScenarioLab(Lab);

impl Deref for ScenarioLab {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.0
    }
}

/// A hetjob, and its records as they were submitted.
pub struct Hetjob {
    pub id: u32,
    submitted: Vec<Record>,
}

impl ScenarioLab {
    /// So many nodes in each of the partitions `cpu` and `gpu`.
    pub fn new(nodes: u32) -> Self {
        Self::of(with_lua(), nodes)
    }

    pub fn of(setup: Setup, nodes: u32) -> Self {
        Self(
            setup
                .with("CPU_NODES", nodes)
                .with("GPU_NODES", nodes)
                .with("GRACE", GRACE)
                .with("CLEANUP", 1)
                .up(),
        )
    }

    /// A running job of the preemptible QOS that takes this whole node.
    pub fn occupy(&self, node: &str) -> u32 {
        self.run_signal_logger(&whole(node, "low"), "")
    }

    /// One such job on each node of both partitions.
    pub fn fill(&self) -> Vec<u32> {
        let nodes = self.slurm("sinfo -h -N -o %N");
        let jobs: Vec<u32> =
            nodes.lines().map(|node| self.submit(&whole(node, "low"), &signal_logger(""))).collect();
        jobs.iter().for_each(|&job| self.await_ready(job));
        jobs
    }

    pub fn run_signal_logger(&self, options: &str, on_term: &str) -> u32 {
        let job = self.submit(options, &signal_logger(on_term));
        self.await_ready(job);
        job
    }

    pub fn await_ready(&self, job: u32) {
        await_true(&format!("job {job} runs its step"), || self.has_file(&format!("ready-{job}")));
    }

    pub fn has_file(&self, name: &str) -> bool {
        self.dir().join("work").join(name).exists()
    }

    pub fn hetjob(&self, options: &str) -> Hetjob {
        self.hetjob_of("slurm", options)
    }

    pub fn hetjob_of(&self, user: &str, options: &str) -> Hetjob {
        let id = self.submit_as(user, options, FOREVER);
        let mut submitted = self.records(id);
        // A running enforcer may have been quicker than this query; no scenario sets these itself.
        submitted.iter_mut().for_each(|record| record.forget(&["Reservation", "Comment", "AdminComment"]));
        Hetjob { id, submitted }
    }

    /// Those of these jobs whose step has had a SIGTERM.
    pub fn signalled(&self, jobs: &[u32]) -> Vec<u32> {
        jobs.iter().copied().filter(|job| self.has_file(&format!("term-{job}"))).collect()
    }

    pub fn await_signalled(&self, jobs: &[u32], count: usize) -> Vec<u32> {
        await_some(&format!("{count} jobs are signalled"), || {
            Some(self.signalled(jobs)).filter(|signalled| signalled.len() >= count)
        })
    }

    /// Every job record whose run was ended by a requeue, a cancel or a preemption.
    pub fn evicted(&self) -> Vec<u32> {
        let was_ended = |job: &&Record| {
            &job["QOS"] != "high"
                && (job.number("Restarts") > 0 || ["CANCELLED", "PREEMPTED"].contains(&&job["JobState"]))
        };
        let jobs = self.records("");
        let ids: BTreeSet<u32> =
            jobs.iter().filter(was_ended).map(|job| job.number("JobId") as u32).collect();
        ids.into_iter().collect()
    }

    /// Lets Slurm's backfill run so many more times, and with it any enforcer.
    pub fn let_cycles_pass(&self, cycles: u64) {
        let wanted = self.backfill_cycles() + cycles;
        await_true("backfill cycles pass", || {
            // Backfill runs only after a change.
            self.slurm("scontrol update PartitionName=cpu State=UP");
            self.backfill_cycles() >= wanted
        });
    }

    /// Waits until the hetjob runs and is as submitted, and returns the node list of each component.
    pub fn assert_starts(&self, hetjob: &Hetjob) -> Vec<String> {
        self.await_state(hetjob.id, "RUNNING");
        self.assert_restored(hetjob);
        assert!(!self.controller_log().contains("due to hetjob start failure"), "a start was rolled back");
        self.records(hetjob.id).iter().map(|record| record["NodeList"].to_owned()).collect()
    }

    /// Waits until no reservation of hetplan's is left and the job is as its owner submitted it.
    pub fn assert_restored(&self, hetjob: &Hetjob) {
        self.await_no_fence();
        let owners_fields = |records: &[Record]| -> Vec<String> {
            let fields =
                |record: &Record| OWNERS_FIELDS.map(|key| format!("{key}={}", &record[key])).join(" ");
            records.iter().map(fields).collect()
        };
        let submitted = owners_fields(&hetjob.submitted);
        await_true(&format!("the hetjob is as submitted: {submitted:?}"), || {
            owners_fields(&self.records(hetjob.id)) == submitted
        });
    }

    /// Reservations that a scenario makes itself are named `site`.
    pub fn await_no_fence(&self) {
        await_true("no reservation is left", || {
            self.reservations().iter().all(|reservation| &reservation["ReservationName"] == "site")
        });
    }

    /// These jobs and no others were evicted, each once, after its whole grace and with a message
    /// that names the hetjob and its owner.
    pub fn assert_evicted_for(&self, hetjob: &Hetjob, victims: &[u32]) {
        assert_eq!(self.evicted(), victims);
        for &victim in victims {
            self.assert_had_grace(victim);
            self.assert_message_names(victim, hetjob);
            assert!(self.job(victim).number("Restarts") <= 1, "job {victim} was evicted twice");
        }
    }

    pub fn assert_message_names(&self, victim: u32, hetjob: &Hetjob) {
        let message = self.message_to(victim);
        let owner = hetjob.submitted[0]["UserId"].split('(').next().unwrap();
        let reason = message.strip_prefix(&format!("Preempted by {owner} - "));
        let numbers = reason.unwrap_or_default().split(|letter: char| !letter.is_ascii_digit());
        assert!(
            numbers.into_iter().any(|number| number == hetjob.id.to_string()),
            "job {victim}: {message:?}"
        );
    }

    /// The who-and-why in the record's `AdminComment`.
    pub fn message_to(&self, victim: u32) -> String {
        let comment = self.record(victim)["AdminComment"].to_owned();
        comment
            .find("Preempted")
            .map_or_else(|| panic!("job {victim} was told nothing"), |at| comment[at..].into())
    }

    /// The record with this very id, which for a leader or an array is one of several shown.
    pub fn record(&self, job: u32) -> Record {
        self.records(job).into_iter().find(|record| record.number("JobId") == u64::from(job)).unwrap()
    }

    pub fn output_of(&self, job: impl ToString) -> String {
        fs::read_to_string(self.dir().join(format!("work/slurm-{}.out", job.to_string()))).unwrap()
    }

    /// By the controller's clock, from the first signal for the job until the end of its run.
    pub fn assert_had_grace(&self, victim: u32) {
        assert!(self.has_file(&format!("term-{victim}")), "the step of job {victim} saw no SIGTERM");
        let id = self.slurm(&format!("sacct -XDnP -j {victim} -o JobIDRaw,JobID"));
        let id = id.lines().find_map(|line| line.strip_prefix(&format!("{victim}|"))).unwrap();
        let request = format!("REQUEST_KILL_JOB JobId={} ", id.trim_end_matches("+0"));
        let log = self.controller_log();
        let line =
            log.lines().find(|line| line.contains(&request)).expect("a signal in the controller's log");
        let signalled =
            NaiveDateTime::parse_and_remainder(line, "[%FT%T%.f]").unwrap().0.and_utc().timestamp();
        let ended: i64 = await_some("accounting has the end of the run", || {
            let runs = self.slurm(&format!("sacct -XDnP -j {victim} -o JobIDRaw,End"));
            runs.lines().filter_map(|line| line.strip_prefix(&format!("{victim}|"))?.parse().ok()).min()
        });
        assert!(ended - signalled >= GRACE, "job {victim} had {} s of grace", ended - signalled);
    }
}

/// Options for a job that takes this whole node for ten hours.
pub fn whole(node: &str, qos: &str) -> String {
    format!("-p {} -q {qos} -w {node} -n8 -t 600", node.trim_end_matches(char::is_numeric))
}
