//! Finds a job's `--segment` on the releases that show it nowhere: from its command line, which sacct keeps,
//! and its batch script. On those, no variable, plugin or `scontrol update` can set it.

use std::fmt::Write;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::squeue::Squeue;
use crate::input::decode;
use crate::model::{Job, Seconds, Time};
use crate::slurm::release;
use crate::slurm::snapshot::job::HIDDEN_SEGMENT;

/// How long to wait before asking again about a job that could not be looked up.
const RETRY_DELAY: Seconds = 30;
/// How long a new job may take to reach the accounting database.
const ACCOUNTING_LAG: Seconds = 8;

pub fn lacks_segment(job: &Job) -> bool {
    job.components.iter().any(|component| component.unmodelled.iter().any(|name| name == HIDDEN_SEGMENT))
}

/// What has been found, by the number of each record.
#[derive(Default)]
pub struct SegmentCache(FxHashMap<u32, Lookup>);

struct Lookup {
    /// 0 without the option. `None` is not known.
    size: Option<u32>,
    /// When to ask again.
    expires: Time,
}

impl SegmentCache {
    /// Whether there is nothing to ask about this job now.
    pub fn has_answer(&self, job: &Job, now: Time) -> bool {
        job.components.iter().all(|it| self.0.get(&it.number).is_some_and(|lookup| now < lookup.expires))
    }

    pub fn retain(&mut self, is_listed: impl Fn(u32) -> bool) {
        self.0.retain(|&number, _| is_listed(number));
    }

    /// Runs sacct once, and scontrol for each batch job. Whatever fails leaves its jobs in doubt.
    pub fn look_up(&mut self, squeue: Squeue, jobs: &[&Job], now: Time) {
        let lines = if jobs.is_empty() { None } else { submit_lines(squeue, jobs) };
        for job in jobs {
            let line = lines
                .as_ref()
                .and_then(|lines| lines.get(&job.id.number).or(lines.get(&job.leader().number)));
            if lines.is_some() && line.is_none() && now - job.submit_time < ACCOUNTING_LAG {
                continue;
            }
            let texts = line.and_then(|line| Some((line, script(squeue, job)?)));
            let expires = if texts.is_some() { Time::MAX } else { now + RETRY_DELAY };
            let sizes = texts.and_then(|(line, script)| sizes(line, &script, job.components.len()));
            for (offset, component) in job.components.iter().enumerate() {
                self.0.insert(
                    component.number,
                    Lookup { size: sizes.as_ref().map(|all| all[offset]), expires },
                );
            }
        }
    }

    /// Adds an `OptionsOf` record for each size that is known.
    pub fn write_options(&self, out: &mut String) {
        let mut known = Vec::from_iter(self.0.iter().filter_map(|(number, it)| Some((number, it.size?))));
        known.sort_unstable();
        known.iter().for_each(|(number, size)| _ = writeln!(out, "OptionsOf={number} SegmentSize={size}"));
    }
}

/// Asks for JSON, in which one job's command line cannot pass for another's.
fn submit_lines(squeue: Squeue, jobs: &[&Job]) -> Option<FxHashMap<u32, String>> {
    #[derive(Deserialize)]
    struct Reply {
        jobs: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        job_id: u32,
        submit_line: String,
    }
    let list = Vec::from_iter(jobs.iter().map(|job| job.id.to_string())).join(",");
    let arguments = ["--local", "-X", &release::json_option(squeue.release), "-j", &list];
    let reply: Reply = serde_json::from_str(&decode(&squeue.client.run("sacct", &arguments).ok()?)).ok()?;
    let given = reply.jobs.into_iter().filter(|entry| !entry.submit_line.is_empty());
    Some(given.map(|entry| (entry.job_id, entry.submit_line)).collect())
}

/// scontrol reports a refusal only by printing no script.
fn script(squeue: Squeue, job: &Job) -> Option<String> {
    if !job.leader().batch {
        return Some(String::new());
    }
    let arguments = ["--local", "write", "batch_script", &job.leader().number.to_string(), "-"];
    Some(decode(&squeue.client.run("scontrol", &arguments).ok()?).into_owned())
        .filter(|it| it.starts_with("#!"))
}

/// The size for each component. The command line overrides the script.
fn sizes(line: &str, script: &str, components: usize) -> Option<Vec<u32>> {
    let header =
        script.lines().take_while(|line| line.trim().is_empty() || line.trim_start().starts_with('#'));
    let directives = header.filter_map(|line| line.strip_prefix("#SBATCH").or(line.strip_prefix("#SLURM")));
    let mut sizes = vec![0; components];
    let mut offset = 0;
    for directive in directives {
        // A line that cannot be split matters only if it may hold the option.
        let words = shlex::split(directive).or_else(|| (!directive.contains("--se")).then(Vec::new))?;
        let separates = |word: &String| ["hetjob", "packjob"].iter().any(|it| word.eq_ignore_ascii_case(it));
        offset += usize::from(words.first().is_some_and(separates));
        for size in (0..words.len()).filter_map(|at| size_at(&words[at], words.get(at + 1).map(|it| &**it))) {
            *sizes.get_mut(offset)? = size?;
        }
    }
    // Slurm joins the words without quotes, so it is not certain what follows a word that is no option's.
    let words = Vec::from_iter(line.split_ascii_whitespace().skip(1));
    let (mut offset, mut is_certain, mut may_be_value) = (0, true, false);
    for (at, &word) in words.iter().enumerate() {
        if let Some(size) = size_at(word, words.get(at + 1).copied()) {
            *sizes.get_mut(offset).filter(|_| is_certain)? = size?;
        }
        offset += usize::from(word == ":");
        is_certain &= !word.starts_with("--wrap") && (word.starts_with('-') || word == ":" || may_be_value);
        may_be_value =
            word.starts_with('-') && !word.contains('=') && (word.starts_with("--") || word.len() == 2);
    }
    Some(sizes)
}

/// `None` if `word` is not the option, however abbreviated, and `Some(None)` if its value cannot be read.
fn size_at(word: &str, next: Option<&str>) -> Option<Option<u32>> {
    let (name, value) = word.split_once('=').map_or((word, next), |(name, value)| (name, Some(value)));
    (name.len() > 3 && "--segment".starts_with(name)).then(|| value?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_found_where_sbatch_takes_it_from_or_else_is_in_doubt() {
        let script = "#!/bin/sh\n#SBATCH --segment 1 # --segment=9\n#SBATCH hetjob\n#SBATCH -N2\nls\n#SBATCH --segment=8";
        let cases = [
            ("sbatch -J my job : -N2 --wrap sleep 1", "", Some(vec![0, 0])),
            ("sbatch -p gpu --segment=2 : -N2 --wrap sleep 1", "", Some(vec![2, 0])),
            ("salloc -N2 : --seg 4", "", Some(vec![0, 4])),
            ("sbatch job.sh", script, Some(vec![1, 0])),
            ("sbatch --segment=3 job.sh", script, Some(vec![3, 0])),
            ("sbatch -N2 job.sh --segment=3", script, None),
            ("sbatch --wrap srun --segment=3", "", None),
            ("sbatch --comment a : b : --segment=3", "", None),
            ("sbatch --segment=x", "", None),
        ];
        for (line, script, expected) in cases {
            assert_eq!(sizes(line, script, 2), expected, "{line}");
        }
    }
}
