//! Reads the `#SBATCH` lines of a batch script.

use std::path::Path;

use super::options::{GivenOption, ShellWord, take_options};
use crate::input;
use crate::problem::{Place, Problem, Result};
use crate::slurm::units::quoted;

/// Slurm's own default `max_script_size`.
const MAX_BYTES: u64 = 4 << 20;

/// The directives of a batch script.
#[derive(Default)]
pub struct Script {
    /// The options of each component.
    pub components: Vec<Vec<GivenOption>>,
    /// `#PBS` or `#BSUB`, if a line begins so.
    pub foreign: Option<&'static str>,
    pub warnings: Vec<Problem>,
}

impl Script {
    pub fn read(path: &Path) -> Result<Self> {
        let text = input::read_text(path, MAX_BYTES).map_err(|error| Problem::io("read", path, &error))?;
        Self::parse(&path.display().to_string(), &text)
    }

    pub fn parse(file: &str, text: &str) -> Result<Self> {
        if !text.trim_start().starts_with('#') {
            let problem = Problem::error("this is not a batch script").in_file(file).at_line(1);
            return Err(problem.hint("a script is plain text that starts with #! and a shell"));
        }
        let (mut components, mut warnings) = (vec![Vec::new()], Vec::new());
        let mut past_header = false;
        for (line, number) in text.lines().zip(1..) {
            past_header |= !line.trim().is_empty() && !line.trim_start().starts_with('#');
            let Some(directive) = line.trim_start().strip_prefix("#SBATCH") else { continue };
            let excerpt = (line.len() <= 4096).then(|| (line.to_owned(), 0..line.trim_end().len()));
            let place = Place { file: file.to_owned(), line: Some(number), excerpt };
            if past_header || !line.starts_with('#') {
                let why = if past_header { "follows the first command" } else { "is indented" };
                let warning = Problem::warning(format!("sbatch ignores an #SBATCH line that {why}"));
                warnings
                    .extend((warnings.len() < 10).then(|| Problem { place: Some(place.into()), ..warning }));
                continue;
            }
            add_words(split(directive, place)?, &mut components);
        }
        if !text.trim_start().starts_with("#!") && !text.contains("#SBATCH") {
            let warning = Problem::warning("this has neither #! nor #SBATCH, so it may be no batch script");
            warnings.push(warning.in_file(file));
        }
        let components = components.iter().map(|words| options_of(words)).collect::<Result<_>>()?;
        let foreign =
            ["#PBS", "#BSUB"].into_iter().find(|mark| text.lines().any(|line| line.starts_with(mark)));
        Ok(Self { components, foreign, warnings })
    }
}

/// Splits as a shell does, without running one.
pub fn split(text: &str, place: Place) -> Result<Vec<ShellWord>> {
    let place = std::rc::Rc::new(place);
    let word = |text| ShellWord { text, place: place.clone() };
    let texts = shlex::split(text).ok_or_else(|| word(String::new()).error("a quote is never closed"))?;
    Ok(texts.into_iter().map(word).collect())
}

fn add_words(mut words: Vec<ShellWord>, components: &mut Vec<Vec<ShellWord>>) {
    let separates =
        |word: &ShellWord| ["hetjob", "packjob"].iter().any(|name| word.text.eq_ignore_ascii_case(name));
    if words.first().is_some_and(separates) {
        components.push(words.split_off(1));
    } else if let Some(last) = components.last_mut() {
        last.append(&mut words);
    }
}

fn options_of(mut words: &[ShellWord]) -> Result<Vec<GivenOption>> {
    let options = take_options(&mut words)?;
    let Some(stray) = words.first() else { return Ok(options) };
    let error = stray.error(format!("{} is not an option", quoted(&stray.text)));
    Err(error.hint("put no blank beside =, and separate components with a line `#SBATCH hetjob`"))
}
