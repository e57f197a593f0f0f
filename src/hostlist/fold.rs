//! Folds names into a host list.

use super::expand::MAX_DIGITS;

/// Slurm refuses a longer range.
const MAX_RANGE: u64 = 65_536;

/// Folds neighbours that differ only in their final number, as `scontrol show hostlist` does.
/// The list expands to the same names in the same order, in every release of Slurm.
pub fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut list = String::new();
    let mut names = names.into_iter().map(HostName::split).peekable();
    while let Some(first) = names.next() {
        if !list.is_empty() {
            list.push(',');
        }
        list.push_str(first.stem);
        if !names.peek().is_some_and(|next| first.has_same_stem(next)) {
            list.push_str(first.digits);
            continue;
        }
        list.push('[');
        let (mut low, mut high) = (first, first);
        while let Some(next) = names.next_if(|next| first.has_same_stem(next)) {
            if next.number != high.number + 1 || !low.can_reach(&next) {
                push_range(&mut list, &low, &high, ',');
                low = next;
            }
            high = next;
        }
        push_range(&mut list, &low, &high, ']');
    }
    list
}

fn push_range(list: &mut String, low: &HostName, high: &HostName, end: char) {
    list.push_str(low.digits);
    if high.number > low.number {
        list.push('-');
        list.push_str(high.digits);
    }
    list.push(end);
}

/// A name, split before its final number.
#[derive(Clone, Copy)]
struct HostName<'a> {
    stem: &'a str,
    /// Empty when the name does not end in a number.
    digits: &'a str,
    number: u64,
}

impl<'a> HostName<'a> {
    fn split(name: &'a str) -> Self {
        let length = name.bytes().rev().take(MAX_DIGITS).take_while(u8::is_ascii_digit).count();
        let (stem, digits) = name.split_at(name.len() - length);
        Self { stem, digits, number: digits.bytes().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')) }
    }

    fn has_same_stem(&self, other: &Self) -> bool {
        !self.digits.is_empty() && !other.digits.is_empty() && self.stem == other.stem
    }

    /// Whether a range that starts here would spell `later` with the zeros that it has.
    fn can_reach(&self, later: &Self) -> bool {
        let (width, length) = (self.digits.len(), later.digits.len());
        let same_padding = length == width || (length > width && !later.digits.starts_with('0'));
        same_padding && later.number - self.number < MAX_RANGE
    }
}
