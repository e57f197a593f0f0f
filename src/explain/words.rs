//! Numbers and lengths of time as people say them.

use std::fmt::Display;

use crate::model::Seconds;

/// `1 node`, `2 nodes`.
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    format!("{number} {noun}{}", if number == N::from(1) { "" } else { "s" })
}

pub fn exact_length(seconds: Seconds) -> String {
    spelt(units(seconds))
}

/// Roughly, in two units at most: `1 minute 2 seconds`, `45 minutes`, `1 day 2 hours`.
pub fn length(seconds: Seconds) -> String {
    let seconds = if seconds < 300 { seconds } else { (seconds + 30) / 60 * 60 };
    let mut parts = units(seconds).skip_while(|&(amount, _)| amount == 0).take(2).peekable();
    if parts.peek().is_none() { count(0, "second") } else { spelt(parts) }
}

fn units(seconds: Seconds) -> impl Iterator<Item = (Seconds, &'static str)> {
    let s = seconds.max(0);
    [(s / 86_400, "day"), (s / 3600 % 24, "hour"), (s / 60 % 60, "minute"), (s % 60, "second")].into_iter()
}

fn spelt(parts: impl Iterator<Item = (Seconds, &'static str)>) -> String {
    let parts = parts.filter(|&(amount, _)| amount > 0).map(|(amount, unit)| count(amount, unit));
    parts.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_keep_their_two_largest_units() {
        let spelt = [0, 1, 2689, 3661, 86_460, 93_600].map(length);
        assert_eq!(
            spelt,
            ["0 seconds", "1 second", "45 minutes", "1 hour 1 minute", "1 day", "1 day 2 hours"]
        );
    }
}
