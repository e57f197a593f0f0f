//! Puts jobs to hetplan and then to slurmctld, one on each island at a time.
//!
//! A job is submitted with a begin time ahead, so that the snapshot shows it pending with no
//! verdict of Slurm's to copy. hetplan plans for that moment; then the begin time is lifted.

use std::time::{SystemTime, UNIX_EPOCH};

use fastrand::Rng;

use super::one_in;
use super::probe::Probe;
use super::site::Site;
use super::verdict::{Opinion, Queue, Verdict};
use crate::harness::{Lab, succeed};

const LEAD_SECONDS: u64 = 300;

pub struct Case {
    pub probe: Probe,
    /// `None` when sbatch refused it.
    pub job: Option<u32>,
    pub slurm: Opinion,
    pub hetplan: Opinion,
    /// The options of `hetplan plan` that gave its opinion.
    pub replay: String,
    /// The jobs that ran on its island.
    pub neighbours: Vec<Probe>,
}

pub struct Trial<'a> {
    site: &'a Site,
    lab: &'a Lab,
    running: Vec<(u32, Probe)>,
    cases: Vec<Case>,
}

impl<'a> Trial<'a> {
    pub fn run(site: &'a Site, lab: &'a Lab, rounds: usize, rng: &mut Rng) -> Vec<Case> {
        let mut trial = Self { site, lab, running: Vec::new(), cases: Vec::new() };
        for round in 0..rounds {
            trial.round(round, rng);
        }
        trial.retry_on_empty_islands();
        trial.cases
    }

    fn round(&mut self, round: usize, rng: &mut Rng) {
        let begin = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + LEAD_SECONDS;
        let mut submitted = Vec::new();
        for island in 0..self.site.islands.len() {
            let running: Vec<u32> = self.running_on(island).map(|(job, _)| *job).collect();
            // Its own generator, so that what Slurm did with earlier jobs changes no later one.
            let probe = Probe::new(self.site, island, &running, &mut rng.fork());
            let answer = self.submit(&probe, &format!("--begin=uts{begin}"));
            submitted.push((probe, answer));
        }
        let folder = self.lab.scratch(&format!("round{round}"));
        succeed(self.lab.hetplan("snapshot").arg(&folder));
        let replay = format!(
            "-f {}/slurm.conf --snapshot {} --now {begin}",
            self.lab.dir().display(),
            folder.display()
        );
        let plan = self.lab.hetplan_json(&format!("plan {replay}"));

        let jobs: Vec<u32> = submitted.iter().filter_map(|(_, answer)| answer.clone().ok()).collect();
        self.on_each("scontrol update StartTime=now JobId=", &jobs);
        let queue = Queue::settled(self.lab);
        for (probe, answer) in submitted {
            let neighbours = self.running_on(probe.island).map(|(_, probe)| probe.clone()).collect();
            let (slurm, hetplan) = match &answer {
                Ok(job) => (queue.opinion(*job), Opinion::of_plan(&plan, &job.to_string())),
                Err(words) => {
                    (Opinion { verdict: Verdict::Never, words: words.clone() }, self.what_if(&replay, &probe))
                }
            };
            self.running.extend(answer.iter().map(|job| (*job, probe.clone())));
            self.cases.push(Case {
                probe,
                job: answer.ok(),
                slurm,
                hetplan,
                replay: replay.clone(),
                neighbours,
            });
        }

        let mut rng = rng.fork();
        let ends = |(job, _): &mut (u32, Probe)| {
            !queue.holds(*job) || queue.has_pending(*job) || one_in(&mut rng, 12)
        };
        let ended: Vec<u32> = self.running.extract_if(.., ends).map(|(job, _)| job).collect();
        self.on_each("scancel -Q ", &ended);
    }

    fn running_on(&self, island: usize) -> impl Iterator<Item = &(u32, Probe)> {
        self.running.iter().filter(move |(_, probe)| probe.island == island)
    }

    /// The job's id, or sbatch's refusal.
    fn submit(&self, probe: &Probe, more: &str) -> Result<u32, String> {
        let mut sbatch = self.lab.inside(&format!("sbatch --parsable {} --wrap true", probe.options(more)));
        let output = sbatch.env("LAB_USER", probe.user).output().unwrap();
        let id = String::from_utf8_lossy(&output.stdout).trim().parse();
        id.map_err(|_| {
            String::from_utf8_lossy(&output.stderr).replace("sbatch: error: ", "").trim().replace('\n', "; ")
        })
    }

    fn on_each(&self, command: &str, jobs: &[u32]) {
        // Slurm may have ended one of them meanwhile, as it does at a deadline.
        self.lab.shell(&jobs.iter().map(|job| format!("{command}{job} || :\n")).collect::<String>());
    }

    /// A refused job is in no snapshot, so hetplan is asked what would become of it.
    fn what_if(&self, replay: &str, probe: &Probe) -> Opinion {
        let options = probe.options(&format!("--uid={}", probe.user));
        let output = self.lab.hetplan(&format!("plan {replay} --json --submit")).arg(options).output().unwrap();
        let words = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        if output.status.code() == Some(1) {
            return Opinion { verdict: Verdict::NotNow, words };
        }
        let plan: serde_json::Value = serde_json::from_slice(&output.stdout).expect(&words);
        Opinion::of_plan(&plan, plan["what_if"]["submitted"][0].as_str().unwrap())
    }

    /// Whether a job that Slurm left waiting can ever run shows only when it has its island to itself.
    fn retry_on_empty_islands(&mut self) {
        let is_doubtful =
            |case: &Case| case.job.is_some() && matches!(case.slurm.verdict, Verdict::Later | Verdict::Never);
        let mut doubtful: Vec<usize> =
            (0..self.cases.len()).filter(|&index| is_doubtful(&self.cases[index])).collect();
        while !doubtful.is_empty() {
            self.lab.shell("scancel -u user1; scancel -u user2");
            let mut taken = Vec::new();
            let is_first_on_island = |index: &mut usize| {
                let island = self.cases[*index].probe.island;
                let is_first = !taken.contains(&island);
                taken.push(island);
                is_first
            };
            let batch: Vec<usize> = doubtful.extract_if(.., is_first_on_island).collect();
            let jobs: Vec<_> =
                batch.iter().map(|&index| self.submit(&self.cases[index].probe.independent(), "")).collect();
            let queue = Queue::settled(self.lab);
            for (index, job) in batch.into_iter().zip(jobs) {
                let slurm = &mut self.cases[index].slurm;
                slurm.verdict = match job.map(|job| queue.opinion(job).verdict) {
                    Ok(Verdict::Now(_) | Verdict::Later) => Verdict::Later,
                    Ok(verdict) => verdict,
                    Err(_) => Verdict::Never,
                };
            }
        }
    }
}
