//! Puts jobs to hetplan and then to slurmctld, one on each island at a time.
//!
//! A job is submitted with a begin time ahead, so that the snapshot shows it pending with no
//! verdict of Slurm's to copy. hetplan plans for that time; then the begin time is lifted.

use std::collections::BTreeSet;
use std::time::{SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use serde_json::Value;

use super::known::{self, Difference};
use super::one_in;
use super::probe::{Probe, USERS};
use super::site::{Site, feed};
use super::verdict::{Opinion, Queue, Verdict};
use crate::harness::{Lab, Record, succeed};

const LEAD_SECONDS: u64 = 300;
/// Jobs that each island is offered before the first that is judged.
const FILLERS: usize = 2;

pub struct Case {
    pub probe: Probe,
    /// `None` when sbatch refused it.
    pub job: Option<u32>,
    pub slurm: Opinion,
    pub hetplan: Opinion,
    /// A listed difference that a second submission has shown to be the cause.
    pub shown: Option<Difference>,
    /// The options of `hetplan plan` that gave its opinion.
    pub replay: String,
    /// The jobs that ran on its island.
    pub neighbours: Vec<Probe>,
}

impl Case {
    pub fn is_agreed(&self) -> bool {
        self.slurm.agrees_with(&self.hetplan)
    }
}

pub struct Trial<'a> {
    site: &'a Site,
    lab: &'a Lab,
    running: Vec<(u32, Probe)>,
    cases: Vec<Case>,
}

impl<'a> Trial<'a> {
    pub fn run(site: &'a Site, lab: &'a Lab, iterations: usize, rng: &mut Rng) -> Vec<Case> {
        let mut trial = Self { site, lab, running: Vec::new(), cases: Vec::new() };
        trial.fill(rng);
        for iteration in 0..iterations {
            let first = trial.cases.len();
            trial.iteration(iteration, rng);
            trial.rephrase_where_only_hetplan_starts(first);
            // Its own generator, so that what Slurm did with earlier jobs changes no later one.
            let mut rng = rng.fork();
            let ended =
                trial.running.extract_if(.., |(_, probe)| one_in(&mut rng, 12) && !probe.owns_nodes(site));
            cancel(lab, ended.map(|(job, _)| job));
        }
        trial.retry_on_empty_islands();
        trial.cases
    }

    fn fill(&mut self, rng: &mut Rng) {
        let islands = (0..FILLERS).flat_map(|_| 0..self.site.islands.len());
        let probes: Vec<Probe> =
            islands.map(|island| Probe::new(self.site, island, &[], &mut rng.fork())).collect();
        let answers = self.submit(&probes, "");
        self.running
            .extend(answers.into_iter().zip(probes).filter_map(|(job, probe)| Some((job.ok()?, probe))));
        self.cancel_waiting(&Queue::settled(self.lab));
    }

    fn cancel_waiting(&mut self, queue: &Queue) {
        let ended = self.running.extract_if(.., |(job, _)| !queue.runs_whole(*job));
        cancel(self.lab, ended.map(|(job, _)| job));
    }

    fn iteration(&mut self, iteration: usize, rng: &mut Rng) {
        let begin = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + LEAD_SECONDS;
        let probe = |island| {
            let running: Vec<u32> = self.running_on(island).map(|(job, _)| *job).collect();
            Probe::new(self.site, island, &running, &mut rng.fork())
        };
        let probes: Vec<Probe> = (0..self.site.islands.len()).map(probe).collect();
        self.forget_former_owners(&probes);
        let answers = self.submit(&probes, &format!("--begin=uts{begin}"));
        let (conf, directory) =
            (self.lab.dir().join("slurm.conf"), self.lab.scratch(&format!("iteration{iteration}")));
        succeed(self.lab.hetplan("snapshot").arg(&directory));
        let replay = format!("-f {} --snapshot {} --now {begin}", conf.display(), directory.display());
        let (plan, ids) = self.plan(&replay, &probes, &answers);

        let lift = |job: &u32| format!("update StartTime=now JobId={job}\n");
        // Slurm may have ended one of the jobs meanwhile, as it does at a deadline, so none must succeed.
        let lifts: String = answers.iter().flatten().map(lift).collect();
        self.lab.shell(&format!("scontrol <<END || :\n{lifts}exit\nEND\n"));
        let queue = Queue::settled(self.lab);
        for ((probe, answer), id) in probes.into_iter().zip(answers).zip(ids) {
            let neighbours = self.running_on(probe.island).map(|(_, probe)| probe.clone()).collect();
            let hetplan = Opinion::of_plan(&plan, &id);
            let (slurm, job, replay) = (queue.opinion(&answer), answer.ok(), replay.clone());
            self.running.extend(job.map(|job| (job, probe.clone())));
            self.cases.push(Case { probe, job, slurm, hetplan, shown: None, replay, neighbours });
        }
        self.cancel_waiting(&queue);
    }

    /// A node loses its `--exclusive=user` owner when its epilog ends, and these nodes run none. Reading
    /// the conf again makes Slurm work the owners out from the jobs that run. That takes seconds, so it is
    /// done only if a former owner is in the way of one of these jobs.
    fn forget_former_owners(&self, probes: &[Probe]) {
        let queue = Queue::read(self.lab);
        let owners = self.running.iter().filter(|(_, probe)| probe.owns_nodes(self.site));
        let owned: Vec<String> =
            owners.flat_map(|(job, _)| queue.opinion(&Ok(*job)).started_on).flatten().collect();
        let is_in_the_way = |node: &Record| {
            let (name, owner) = (&node["NodeName"], &node["Owner"]);
            let keeps_off = |probe: &Probe| {
                name.starts_with(self.site.islands[probe.island].name) && !owner.starts_with(probe.user)
            };
            owner.starts_with("user")
                && !owned.iter().any(|owned| owned == name)
                && probes.iter().any(keeps_off)
        };
        if Record::parse_all(&self.lab.slurm("scontrol show node")).iter().any(is_in_the_way) {
            self.lab.slurm("scontrol reconfigure");
        }
    }

    fn running_on(&self, island: usize) -> impl Iterator<Item = &(u32, Probe)> {
        self.running.iter().filter(move |(_, probe)| probe.island == island)
    }

    /// Each job's id, or sbatch's refusal.
    fn submit(&self, probes: &[Probe], more: &str) -> Vec<Result<u32, String>> {
        let mut answers = vec![Err(String::new()); probes.len()];
        for user in USERS {
            let own = || probes.iter().enumerate().filter(|(_, probe)| probe.user == user);
            let line = |(_, probe): (_, &Probe)| {
                format!("sbatch --parsable {} --wrap true 2>&1; echo @\n", probe.options(more))
            };
            let mut shell = self.lab.inside("sh -c");
            let said = succeed(shell.arg(own().map(line).collect::<String>()).env("LAB_USER", user));
            for ((index, _), said) in own().zip(said.split("@\n")) {
                let refusal = || said.replace("sbatch: error: ", "").trim().replace('\n', "; ");
                answers[index] = said.lines().find_map(|line| line.parse().ok()).ok_or_else(refusal);
            }
        }
        // Slurm 26.05 may refuse a hetjob and yet keep a later component, as a job of its own.
        if probes.iter().zip(&answers).any(|(probe, answer)| probe.components.len() > 1 && answer.is_err()) {
            let is_known =
                |job: u32| answers.contains(&Ok(job)) || self.running.iter().any(|(known, _)| *known == job);
            cancel(self.lab, Queue::read(self.lab).jobs().filter(|&job| !is_known(job)));
        }
        answers
    }

    /// A refused job is in no snapshot, so it is a what-if. Returns the plan with all jobs' ids.
    fn plan(&self, replay: &str, probes: &[Probe], answers: &[Result<u32, String>]) -> (Value, Vec<String>) {
        let mut command = self.lab.hetplan(&format!("plan {replay} --json"));
        for (probe, _) in probes.iter().zip(answers).filter(|(_, answer)| answer.is_err()) {
            command.arg("--submit").arg(probe.options(&format!("--uid={}", probe.user)));
        }
        let plan: Value = serde_json::from_str(&succeed(&mut command)).unwrap();
        let mut what_ifs = plan["what_if"]["submitted"].as_array().into_iter().flatten();
        let id = |answer: &Result<u32, String>| match answer {
            Ok(job) => job.to_string(),
            Err(_) => what_ifs.next().unwrap().as_str().unwrap().to_owned(),
        };
        let ids = answers.iter().map(id).collect();
        (plan, ids)
    }

    /// Slurm's opinions of jobs of different islands. None of them stays.
    fn put_to_slurm(&self, probes: &[Probe]) -> Vec<Opinion> {
        if probes.is_empty() {
            return Vec::new();
        }
        self.forget_former_owners(probes);
        let answers = self.submit(probes, "");
        let queue = Queue::settled(self.lab);
        cancel(self.lab, answers.iter().flatten().copied());
        answers.iter().map(|answer| queue.opinion(answer)).collect()
    }

    fn rephrase_where_only_hetplan_starts(&mut self, first: usize) {
        let is_disputed = |case: &Case| case.hetplan.verdict.is_now() && !case.slurm.verdict.is_now();
        let disputed = (first..self.cases.len()).filter(|&index| is_disputed(&self.cases[index]));
        self.rephrase(disputed.collect(), |probe| probe);
    }

    /// Submits these cases again, each without what a listed difference hangs on.
    fn rephrase(&mut self, indexes: Vec<usize>, adapt: impl Fn(Probe) -> Probe) {
        for round in 0..known::REPHRASINGS.len() {
            let rephrased = |&index: &usize| {
                let case = Some(&self.cases[index]).filter(|case| case.shown.is_none())?;
                let apply = |difference| Some((difference, known::rephrased(self.site, case, difference)?));
                let (difference, probe) = known::REPHRASINGS.into_iter().filter_map(apply).nth(round)?;
                Some(((index, difference), adapt(probe)))
            };
            let (tried, probes): (Vec<_>, Vec<_>) = indexes.iter().filter_map(rephrased).unzip();
            for ((index, difference), opinion) in tried.into_iter().zip(self.put_to_slurm(&probes)) {
                self.cases[index].shown = opinion.verdict.is_now().then_some(difference);
            }
        }
    }

    /// Slurm's estimates promise starts that never come. So a job that it left waiting can run only if
    /// it does start once all that time would remove is gone.
    fn retry_on_empty_islands(&mut self) {
        cancel(self.lab, self.running.drain(..).map(|(job, _)| job));
        for (role, names_one) in [("ahead", true), ("own", false)] {
            feed(self.lab, "scontrol", &self.site.joined(|island| island.lift_reservation(role)));
            let is_due = |case: &Case| case.probe.has("--reservation") == names_one;
            for batch in self.batches(|case| is_due(case) && case.slurm.verdict == Verdict::Later) {
                let probes: Vec<Probe> =
                    batch.iter().map(|&index| self.cases[index].probe.impatient()).collect();
                for (index, alone) in batch.into_iter().zip(self.put_to_slurm(&probes)) {
                    let slurm = &mut self.cases[index].slurm;
                    slurm.words += &format!("; alone: {}", alone.words);
                    slurm.sizes = alone.sizes;
                    slurm.verdict = match alone.verdict {
                        Verdict::Now(_) => Verdict::Later,
                        Verdict::Later | Verdict::Never => Verdict::Never,
                        Verdict::NotNow => Verdict::NotNow,
                    };
                }
            }
            let verdicts = |case: &Case| (case.slurm.verdict, case.hetplan.verdict);
            for batch in
                self.batches(|case| is_due(case) && verdicts(case) == (Verdict::Never, Verdict::Later))
            {
                self.rephrase(batch, |probe| probe.impatient());
            }
        }
    }

    /// The indexes of some cases, in groups that have at most one on each island.
    fn batches(&self, is_wanted: impl Fn(&Case) -> bool) -> Vec<Vec<usize>> {
        let mut left: Vec<usize> =
            (0..self.cases.len()).filter(|&index| is_wanted(&self.cases[index])).collect();
        let batch = || {
            let mut islands = BTreeSet::new();
            let batch: Vec<_> =
                left.extract_if(.., |index| islands.insert(self.cases[*index].probe.island)).collect();
            Some(batch).filter(|batch| !batch.is_empty())
        };
        std::iter::from_fn(batch).collect()
    }
}

/// Slurm may have ended one of the jobs meanwhile, as it does at a deadline, so this need not succeed.
fn cancel(lab: &Lab, jobs: impl Iterator<Item = u32>) {
    let jobs: String = jobs.map(|job| format!(" {job}")).collect();
    if !jobs.is_empty() {
        lab.shell(&format!("scancel -Q{jobs} || :"));
    }
}
