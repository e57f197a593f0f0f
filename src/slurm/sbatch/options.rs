//! Lists sbatch's options, and parses them as `getopt_long` does.

use std::sync::LazyLock;

use crate::problem::{Place, Problem, Result};
use crate::slurm::key_value;
use crate::slurm::spelling::closest;
use crate::slurm::units::{Parsed, is_listed, quoted};

// Each is `[LETTER/]NAME`, then `=` if it takes a value or `[=]` if it may.
const MODELLED: &str = "A/account= a/array= b/begin= comment= C/constraint= contiguous cpus-per-gpu= \
    c/cpus-per-task= deadline= d/dependency= x/exclude= exclusive[=] G/gpus= gpus-per-node= gpus-per-socket= \
    gpus-per-task= gres= gres-flags= hint= H/hold ignore-pbs J/job-name= kill-on-invalid-dep= L/licenses= mem= \
    mem-per-cpu= mem-per-gpu= mincpus= nice[=] no-requeue w/nodelist= N/nodes= n/ntasks= ntasks-per-core= \
    ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= ntasks-per-tres= s/oversubscribe p/partition= prefer= \
    priority= q/qos= requeue[=] reservation= segment= sockets-per-node= spread-job switches= tasks-per-node= \
    threads-per-core= t/time= time-min= tmp= tres-per-task= uid= use-min-nodes";
const UNSUPPORTED: &str = "batch= bb= bbf= cluster= cluster-constraint= M/clusters= consolidate-segments \
    S/core-spec= cores-per-socket= external extra= B/extra-node-info= mcs-label= network= F/nodefile= \
    O/overcommit reboot resources= resv-ports[=] spread-segments thread-spec=";
const HARMLESS: &str = "acctg-freq= D/chdir= container= container-id= container-type= context= cpu-freq= \
    delay-boot= m/distribution= e/error= export= export-file= get-user-env[=] gid= gpu-bind= gpu-freq= h/help \
    i/input= mail-type= mail-user= mem-bind= mem-update= k/no-kill[=] oom-kill-step[=] open-mode= o/output= \
    parsable power= profile= propagate[=] Q/quiet runtime= signal= stepmgr test-only tres-bind= usage v/verbose \
    V/version W/wait wait-all-nodes= wckey= wrap= x11[=]";

/// The options that a component of a hetjob inherits from the previous one. `--hint` goes another way.
const INHERITED: &str = "account array batch bbf begin cluster cluster-constraint clusters comment deadline \
    dependency exclude extra hold ignore-pbs job-name kill-on-invalid-dep mcs-label mem nice no-requeue prefer \
    priority qos reboot requeue reservation signal time time-min uid";

/// How far hetplan follows an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SupportLevel {
    Modelled,
    /// It affects where or when the job starts, in a way that hetplan does not model.
    Unsupported,
    /// But for the values that `GivenOption::unsupported` names.
    Harmless,
}

/// Whether an option takes a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Argument {
    Nothing,
    Value,
    /// It takes a value only if that is attached, as in `--nice=5`.
    MaybeValue,
}

/// The definition of one option.
#[derive(Debug)]
pub struct OptionSpec {
    pub name: &'static str,
    support: SupportLevel,
    letter: Option<char>,
    argument: Argument,
}

static SPECS: LazyLock<Vec<OptionSpec>> = LazyLock::new(|| {
    let specs = |list: &'static str, support| list.split(' ').map(move |text| OptionSpec::new(text, support));
    let affecting =
        specs(MODELLED, SupportLevel::Modelled).chain(specs(UNSUPPORTED, SupportLevel::Unsupported));
    affecting.chain(specs(HARMLESS, SupportLevel::Harmless)).collect()
});

impl OptionSpec {
    fn new(text: &'static str, support: SupportLevel) -> Self {
        let (letter, text) = text.split_once('/').unwrap_or(("", text));
        let name = text.trim_end_matches(['[', '=', ']']);
        let argument = match &text[name.len()..] {
            "" => Argument::Nothing,
            "=" => Argument::Value,
            _ => Argument::MaybeValue,
        };
        Self { name, support, letter: letter.chars().next(), argument }
    }

    pub fn is_inherited(&self) -> bool {
        is_listed(self.name, INHERITED)
    }
}

/// A word of a command line or of a directive.
#[derive(Clone, Debug)]
pub struct ShellWord {
    pub text: String,
    pub place: std::rc::Rc<Place>,
}

impl ShellWord {
    pub fn error(&self, cause: impl Into<String>) -> Problem {
        Problem { place: Some(Box::new((*self.place).clone())), ..Problem::error(cause) }
    }
}

/// An option with its value, which is empty when it has none.
#[derive(Clone, Debug)]
pub struct GivenOption {
    pub spec: &'static OptionSpec,
    pub value: ShellWord,
}

impl GivenOption {
    /// Its name, if hetplan does not model the option or this value of it.
    pub fn unsupported(&self) -> Option<String> {
        let (name, value) = (self.spec.name, self.value.text.to_ascii_lowercase());
        let with_word = |words: &[&str]| {
            let word = words.iter().find(|word| value.split([',', ':', '=']).any(|given| given == **word))?;
            Some(format!("--{name}={word}"))
        };
        match name {
            _ if self.spec.support == SupportLevel::Unsupported => Some(format!("--{name}")),
            "distribution" => with_word(&["arbitrary", "plane"]),
            "exclusive" => with_word(&["mcs"]),
            "gres-flags" => with_word(&["one-task-per-sharing"]),
            "hint" => with_word(&["memory_bound"]),
            // The job may then run into a reservation that has `MaxStartDelay`.
            "signal" => value.split_once(':')?.0.contains('r').then(|| "--signal=R".into()),
            "licenses" => value.contains('|').then(|| "a choice of licenses".into()),
            "nodes" => value.contains([',', ':']).then(|| "a list of node counts".into()),
            "qos" => value.contains(',').then(|| "a list of QOS".into()),
            "reservation" => value.contains(',').then(|| "a list of reservations".into()),
            _ => None,
        }
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Problem {
        self.value.error(format!("--{}: {cause}", self.spec.name))
    }
}

/// Takes options from the front of `words`, up to the first word that is not an option.
pub fn take_options(words: &mut &[ShellWord]) -> Result<Vec<GivenOption>> {
    let mut options = Vec::new();
    while let Some(word) = words.first().filter(|word| word.text.len() > 1 && word.text.starts_with('-')) {
        *words = &words[1..];
        match word.text.strip_prefix("--") {
            Some("") => break,
            Some(long) => {
                let (name, value) = key_value::split_option(long);
                options.push(with_value(named(name, word)?, value, word, words)?);
            }
            None => take_letters(word, words, &mut options)?,
        }
    }
    Ok(options)
}

/// Reads `-N2`, `-N 2` or `-HN2`.
fn take_letters(word: &ShellWord, words: &mut &[ShellWord], options: &mut Vec<GivenOption>) -> Result<()> {
    let mut letters = word.text[1..].chars();
    while let Some(letter) = letters.next() {
        let unknown = || word.error(format!("sbatch has no option {}", quoted(&format!("-{letter}"))));
        let spec = SPECS.iter().find(|spec| spec.letter == Some(letter)).ok_or_else(unknown)?;
        let attached =
            Some(letters.as_str()).filter(|rest| spec.argument != Argument::Nothing && !rest.is_empty());
        options.push(with_value(spec, attached, word, words)?);
        if attached.is_some() {
            break;
        }
    }
    Ok(())
}

/// Finds the option with that name, or the only one that it abbreviates.
fn named(name: &str, word: &ShellWord) -> Result<&'static OptionSpec> {
    let matching: Vec<_> = SPECS.iter().filter(|spec| spec.name.starts_with(name)).collect();
    let shown = quoted(&format!("--{name}"));
    match (matching.iter().find(|spec| spec.name == name), &matching[..]) {
        (Some(spec), _) | (None, [spec]) => Ok(spec),
        (None, []) => {
            let hint = match closest(name, SPECS.iter().map(|spec| spec.name)) {
                Some(meant) => format!("did you mean --{meant}?"),
                None => "if a plugin of the site adds it, leave it out here".to_owned(),
            };
            Err(word.error(format!("sbatch has no option {shown}")).hint(hint))
        }
        (None, [one, other, ..]) => {
            let cause = format!("{shown} could be --{} or --{}", one.name, other.name);
            Err(word.error(cause).hint("spell it out"))
        }
    }
}

fn with_value(
    spec: &'static OptionSpec,
    attached: Option<&str>,
    word: &ShellWord,
    words: &mut &[ShellWord],
) -> Result<GivenOption> {
    let value = match (spec.argument, attached) {
        (Argument::Nothing, Some(_)) => return Err(word.error(format!("--{} takes no value", spec.name))),
        (Argument::Value, None) => {
            let missing = || word.error(format!("--{} needs a value", spec.name));
            words.split_off_first().ok_or_else(missing)?.clone()
        }
        (_, text) => ShellWord { text: text.unwrap_or("").to_owned(), place: word.place.clone() },
    };
    Ok(GivenOption { spec, value })
}

/// The options of one component. If two set the same thing, the later wins.
#[derive(Clone, Debug, Default)]
pub struct OptionSet(pub Vec<GivenOption>);

impl OptionSet {
    pub fn get(&self, name: &str) -> Option<&GivenOption> {
        self.last_of(&[name])
    }

    pub fn last_of(&self, names: &[&str]) -> Option<&GivenOption> {
        self.0.iter().rfind(|given| names.contains(&given.spec.name))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).map(|given| given.value.text.as_str())
    }

    /// The first of a list of alternatives.
    pub fn first_listed(&self, name: &str) -> Option<&str> {
        self.text(name)?.split(',').next()
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Parsed<T>) -> Result<Option<T>> {
        self.get(name).map(|given| parse(&given.value.text).map_err(|cause| given.error(cause))).transpose()
    }

    /// Adds an option, in place of any earlier use of it.
    pub fn add(&mut self, given: GivenOption) {
        self.0.retain(|earlier| earlier.spec.name != given.spec.name);
        self.0.push(given);
    }
}
