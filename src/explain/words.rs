//! Formats counts, durations and the scope for prose.

use std::fmt::Display;

use crate::model::{JobScope, Scope, Seconds};

/// `1 node`, `2 nodes`.
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    format!("{number} {noun}{}", if number == N::from(1) { "" } else { "s" })
}

pub fn exact_length(seconds: Seconds) -> String {
    in_words(units(seconds))
}

/// A rounded duration in at most two units: `1 minute 2 seconds`, `45 minutes`, `1 day 2 hours`.
pub fn length(seconds: Seconds) -> String {
    let seconds = if seconds < 300 { seconds } else { (seconds + 30) / 60 * 60 };
    let mut amounts = units(seconds).skip_while(|&(amount, _)| amount == 0).take(2).peekable();
    if amounts.peek().is_none() { count(0, "second") } else { in_words(amounts) }
}

fn units(seconds: Seconds) -> impl Iterator<Item = (Seconds, &'static str)> {
    let s = seconds.max(0);
    [(s / 86_400, "day"), (s / 3600 % 24, "hour"), (s / 60 % 60, "minute"), (s % 60, "second")].into_iter()
}

fn in_words(amounts: impl Iterator<Item = (Seconds, &'static str)>) -> String {
    let amounts = amounts.filter(|&(amount, _)| amount > 0).map(|(amount, unit)| count(amount, unit));
    amounts.collect::<Vec<_>>().join(" ")
}

pub fn kind_of_job(is_ordinary: bool) -> &'static str {
    if is_ordinary { "job" } else { "hetjob" }
}

/// `hetjobs in cpu, gpu`, or `hetjobs, and other jobs that ask for at least 2 nodes, in every partition`.
pub fn scope(scope: &Scope) -> String {
    let (mut conditions, mut jobs) = (Vec::new(), "all jobs".to_owned());
    if let Scope::Jobs(served) = scope {
        conditions
            .extend((!served.qos.is_empty()).then(|| format!("have the QOS {}", served.qos.join(" or "))));
        let sizes = [(served.min_nodes, "node"), (served.min_cpus, "CPU"), (served.min_gpus, "GPU")];
        let sizes =
            Vec::from_iter(sizes.iter().filter(|it| it.0 > 0).map(|&(least, noun)| count(least, noun)));
        conditions.extend((!sizes.is_empty()).then(|| format!("ask for at least {}", sizes.join(" and "))));
    }
    if matches!(scope, Scope::Hetjobs | Scope::HetjobsIn(_)) {
        jobs = "hetjobs".into();
    } else if !conditions.is_empty() {
        jobs = format!("hetjobs, and other jobs that {},", conditions.join(" and "));
    }
    match scope {
        Scope::HetjobsIn(names) | Scope::Jobs(JobScope { partitions: Some(names), .. }) => {
            format!("{jobs} in {}", names.join(", "))
        }
        _ => format!("{jobs} in every partition"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_names_each_condition() {
        let narrow = JobScope { qos: vec!["high".into()], min_nodes: 2, min_gpus: 1, ..JobScope::default() };
        assert_eq!(
            [Scope::HetjobsIn(vec!["a".into()]), Scope::Jobs(JobScope::default()), Scope::Jobs(narrow)]
                .each_ref()
                .map(scope),
            [
                "hetjobs in a",
                "all jobs in every partition",
                "hetjobs, and other jobs that have the QOS high and ask for at least 2 nodes and 1 GPU, in every partition"
            ]
        );
    }

    #[test]
    fn lengths_keep_their_two_largest_units() {
        let in_words = [0, 1, 2689, 3661, 86_460, 93_600].map(length);
        assert_eq!(
            in_words,
            ["0 seconds", "1 second", "45 minutes", "1 hour 1 minute", "1 day", "1 day 2 hours"]
        );
    }
}
