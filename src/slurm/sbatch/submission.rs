//! Joins a command line and a script into the job that sbatch would submit.

use std::path::Path;

use super::component::{self, Submitter};
use super::defaults::Guess;
use super::options::{GivenOption, OptionSet, take_options};
use super::script::{Script, split};
use crate::model::{Cluster, Job};
use crate::problem::{Place, Problem, Result};
use crate::slurm::units;

/// Slurm's limit on the components of a hetjob.
const MAX_COMPONENTS: usize = 128;
/// With any of these, sbatch ignores `--hint`.
const OVERRIDE_A_HINT: [&str; 5] =
    ["cores-per-socket", "extra-node-info", "ntasks-per-core", "sockets-per-node", "threads-per-core"];

/// The parsed options of one call of sbatch.
pub struct Submission {
    /// The options of each component. There is at least one.
    components: Vec<OptionSet>,
    /// The job's name, unless `-J` gives one.
    name: String,
    /// The mark of another scheduler's directives, which sbatch would translate.
    foreign: Option<&'static str>,
    pub warnings: Vec<Problem>,
}

impl Submission {
    /// Reads what would follow `sbatch` in a shell: options, with `:` between components, and
    /// perhaps a script, whose directives those options override.
    pub fn from_command_line(text: &str) -> Result<Self> {
        let words =
            split(text, Place { file: format!("--submit {}", units::quoted(text)), ..Place::default() })?;
        let mut words = &words[usize::from(words.first().is_some_and(|word| word.text == "sbatch"))..];
        let mut components = vec![take_options(&mut words)?];
        while words.first().is_some_and(|word| word.text == ":") {
            words = &words[1..];
            components.push(take_options(&mut words)?);
        }
        let Some(path) = words.first().map(|word| Path::new(&word.text)) else {
            return Self::new(components, Script::default(), "sbatch".into());
        };
        if !path.exists() {
            let error = words[0]
                .error(format!("{} is neither an option nor a script", units::quoted(&words[0].text)));
            return Err(error.hint("an optional value needs =, and a : needs a blank on each side"));
        }
        Self::with_script(components, path)
    }

    pub fn from_script(path: &Path) -> Result<Self> {
        Self::with_script(Vec::new(), path)
    }

    fn with_script(command_line: Vec<Vec<GivenOption>>, path: &Path) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self::new(command_line, Script::read(path)?, name)
    }

    pub(super) fn new(command_line: Vec<Vec<GivenOption>>, script: Script, name: String) -> Result<Self> {
        let count = command_line.len().max(script.components.len());
        if count > MAX_COMPONENTS {
            return Err(Problem::error(format!(
                "a hetjob has at most {MAX_COMPONENTS} components, not {count}"
            )));
        }
        let mut components = Vec::new();
        let (mut merged, mut hint) = (OptionSet::default(), None::<GivenOption>);
        for offset in 0..count {
            merged.0.retain(|given| given.spec.is_inherited());
            let [directives, arguments] =
                [&script.components, &command_line].map(|all| all.get(offset).into_iter().flatten());
            // sbatch leaves a hint in its own environment, which ranks between these two.
            directives.chain(&hint).chain(arguments).for_each(|given| merged.add(given.clone()));
            if merged.last_of(&OVERRIDE_A_HINT).is_some() {
                merged.0.retain(|given| given.spec.name != "hint");
            }
            hint = merged.get("hint").cloned().or(hint);
            components.push(merged.clone());
        }
        let foreign = script.foreign.filter(|_| !components[0].has("ignore-pbs"));
        Ok(Self { components, name, foreign, warnings: script.warnings })
    }

    /// Returns the pending job, with the next free id, and a sentence on what was assumed about it.
    pub fn job(&self, by: &Submitter) -> Result<(Job, String)> {
        let (first, number) = (&self.components[0], next_number(by.cluster)?);
        let user = first.text("uid").unwrap_or(by.user);
        let (mut guesses, mut guessed) = (Vec::new(), Vec::new());
        let mut components = Vec::new();
        for (options, number) in self.components.iter().zip(number..) {
            if let Some(array) = options.get("array").filter(|_| self.components.len() > 1) {
                return Err(array.error("a hetjob cannot be an array"));
            }
            let (mut component, more) = component::component(options, number, user, by)?;
            component.unmodelled.extend(self.foreign.map(|mark| format!("a {mark} directive")));
            for Guess { value, basis } in more {
                if !guessed.contains(&value) {
                    let offset = components.len();
                    let whose = if offset == 0 { String::new() } else { format!(" for component {offset}") };
                    guesses.push(format!("{value}{whose} ({basis})"));
                    guessed.push(value);
                }
            }
            components.push(component);
        }
        let (pending_tasks, throttle) = first.read("array", units::task_set)?.unzip();
        let job = Job {
            id: number.into(),
            name: first.text("job-name").unwrap_or(&self.name).to_owned(),
            user: user.to_owned(),
            submit_time: by.now,
            pending_tasks,
            throttle: throttle.flatten(),
            components,
        };
        let assumed =
            if guesses.is_empty() { String::new() } else { format!(", assuming {}", guesses.join(", ")) };
        Ok((job, format!("Job {number} is hypothetical, as if submitted now by {user}{assumed}.")))
    }
}

fn next_number(cluster: &Cluster) -> Result<u32> {
    match component::job_numbers(cluster).max().unwrap_or(0) {
        highest if highest < u32::MAX - 2 * MAX_COMPONENTS as u32 => Ok(highest + 1),
        highest => Err(Problem::error(format!("no job id is left above {highest}"))),
    }
}
