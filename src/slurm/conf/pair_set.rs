//! A set of conf pairs, read as typed values.

use super::diagnostics::Diagnostics;
use super::keys::KeyTable;
use super::line::Pair;
use crate::model::{JobDefaults, Memory, NEVER, Seconds};
use crate::problem::{Level, Result};
use crate::slurm::key_value;
use crate::slurm::units::{self, Parsed, is_among, quoted};

/// At most one pair for each key, whatever its letter case.
#[derive(Clone, Debug, Default)]
pub struct PairSet(Vec<Pair>);

impl PairSet {
    /// Keeps the known pairs of a line such as `NodeName=...`.
    pub fn of_line(pairs: Vec<Pair>, keys: &KeyTable, diagnostics: &mut Diagnostics) -> Result<Self> {
        let mut record = Self::default();
        for pair in pairs {
            if !keys.has(pair.key()) {
                diagnostics.report_unknown(&pair, pair.key(), keys);
                continue;
            }
            let lists_pairs = pair.key().eq_ignore_ascii_case("TRESBillingWeights");
            if keys.honours(pair.key()) && pair.value().contains('=') && !lists_pairs {
                return Err(joined_pairs_error(&pair));
            }
            if let Some(earlier) = record.insert(pair.clone()) {
                diagnostics.report_repeated(&earlier, &pair);
            }
        }
        Ok(record)
    }

    /// Adds a pair, and returns the one that it replaces.
    pub fn insert(&mut self, pair: Pair) -> Option<Pair> {
        if let Some(earlier) = self.0.iter_mut().find(|earlier| earlier.is(pair.key())) {
            return Some(std::mem::replace(earlier, pair));
        }
        self.0.push(pair);
        None
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|pair| !pair.is(key));
    }

    /// Takes from a `DEFAULT` line whatever this one does not set.
    pub fn inherit(mut self, defaults: &Self) -> Self {
        let missing: Vec<_> =
            defaults.0.iter().filter(|pair| self.get(pair.key()).is_none()).cloned().collect();
        self.0.extend(missing);
        self
    }

    pub fn pairs(&self) -> &[Pair] {
        &self.0
    }

    pub fn get(&self, key: &str) -> Option<&Pair> {
        self.0.iter().find(|pair| pair.is(key))
    }

    /// Finds a key that has an older spelling. The first match wins, so a line overrides its `DEFAULT`.
    pub fn either(&self, key: &str, alias: &str) -> Option<&Pair> {
        self.0.iter().find(|pair| pair.is(key) || pair.is(alias))
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.get(key).map(Pair::value)
    }

    /// Returns a plugin's short name, such as `qos` for `preempt/qos`, or `None` if the key names none.
    pub fn plugin(&self, key: &str) -> Option<String> {
        let name = self.value(key)?.rsplit('/').next()?;
        (!units::is_absent(name)).then(|| name.to_ascii_lowercase())
    }

    /// Whether the key's comma list has one of `words`, which have blanks between them.
    pub fn lists(&self, key: &str, words: &str) -> bool {
        self.get(key).is_some_and(|pair| pair.items().any(|item| units::is_listed(item, words)))
    }

    pub fn read<T>(&self, key: &str, parse: impl FnOnce(&str) -> Parsed<T>) -> Result<Option<T>> {
        self.get(key).map(|pair| pair.read(parse)).transpose()
    }

    /// Returns `None` if the key is absent or unlimited.
    pub fn number(&self, key: &str) -> Result<Option<u32>> {
        Ok(self.read(key, number)?.flatten())
    }

    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.read(key, boolean)?.unwrap_or(false))
    }

    /// Reads the defaults for jobs, whose keys are the same for the cluster and for a partition.
    pub fn job_defaults(&self) -> Result<JobDefaults> {
        let amount = |key| self.number(key).map(|amount| amount.filter(|&amount| amount > 0));
        let memory = |per_node, per_cpu| -> Result<_> {
            let per_cpu = amount(per_cpu)?.map(|size| Memory::PerCpu(size.into()));
            Ok(amount(per_node)?.map(|size| Memory::PerNode(size.into())).or(per_cpu))
        };
        Ok(JobDefaults {
            memory: memory("DefMemPerNode", "DefMemPerCPU")?,
            max_memory: memory("MaxMemPerNode", "MaxMemPerCPU")?,
            memory_per_gpu: amount("DefMemPerGPU")?.map(u64::from),
            cpus_per_gpu: amount("DefCPUPerGPU")?,
        })
    }

    pub fn over_time_limit(&self) -> Result<Option<Seconds>> {
        let minutes = self.read("OverTimeLimit", number)?;
        Ok(minutes.map(|minutes| minutes.map_or(NEVER, |minutes| Seconds::from(minutes) * 60)))
    }

    /// Converts the pairs that `scontrol show` prints to the spelling of a conf.
    pub fn from_scontrol<'a>(
        origin: &str,
        pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
        keys: &KeyTable,
    ) -> Self {
        let mut record = Self::default();
        let mut add = |key: &str, value: &str| {
            let value = [" sec", " min"].iter().find_map(|unit| value.strip_suffix(unit)).unwrap_or(value);
            if keys.has(key) && !matches!(value, "" | "(null)" | "N/A" | "NONE") {
                record.insert(Pair::given(origin, key, value));
            }
        };
        for (key, value) in pairs {
            if key.eq_ignore_ascii_case("JobDefaults") {
                value.split(',').filter_map(key_value::split_line).for_each(|(key, value)| add(key, value));
            } else {
                add(key, value.trim());
            }
        }
        record
    }
}

/// Builds the error for a value that contains another pair.
fn joined_pairs_error(pair: &Pair) -> crate::problem::Problem {
    let item = pair.items().find(|item| item.contains('=')).unwrap_or(pair.value());
    let cause = format!("{} has become part of the value of {}", quoted(item), pair.key());
    pair.problem(Level::Error, item, cause).hint("a blank, a line break or a value is missing before it")
}

/// Reads a number as C does, so `010` is 8, with `k` for 1024. `None` is unlimited.
pub fn number(text: &str) -> Parsed<Option<u32>> {
    if is_among(text, &["UNLIMITED", "INFINITE"]) {
        return Ok(None);
    }
    let (digits, scale) = text.strip_suffix(['k', 'K']).map_or((text, 1), |digits| (digits, 1024));
    let value = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hexadecimal) => u32::from_str_radix(hexadecimal, 16),
        None => u32::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    value.ok().and_then(|value| value.checked_mul(scale)).map(Some).ok_or_else(|| {
        let hint = match units::megabytes(text) {
            Ok(size) if text.contains(['M', 'G', 'T']) => format!(" (memory is in MiB, so write {size})"),
            Ok(_) if text.starts_with('0') => " (a leading 0 makes it octal)".to_owned(),
            _ => String::new(),
        };
        format!("{} is not a whole number from 0 to {}{hint}", quoted(text), u32::MAX)
    })
}

pub fn boolean(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "up" | "true" | "1" => Ok(true),
        "no" | "down" | "false" | "0" => Ok(false),
        _ => Err(format!("{} is neither YES nor NO", quoted(text))),
    }
}
