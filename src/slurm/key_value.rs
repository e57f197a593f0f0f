//! Splits `Key=Value` in each of the ways that Slurm writes it.

use nom::branch::alt;
use nom::bytes::complete::{take_till, take_till1, take_while, take_while1};
use nom::character::complete::{char, one_of, satisfy};
use nom::combinator::{not, opt};
use nom::sequence::{delimited, preceded};
use nom::{IResult, Parser};

/// Splits a line that is one `Key = value`, and trims both sides.
pub fn split_line(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').map(|(key, value)| (key.trim(), value.trim()))
}

/// Splits `name=value`, or a `name` that stands alone.
pub fn split_option(option: &str) -> (&str, Option<&str>) {
    option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)))
}

/// Finds each line of `text` that begins with `key`, and returns all that follows its `=`.
pub fn values<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(split_line).filter(move |(name, _)| *name == key).map(|(_, value)| value)
}

/// Whether a key of slurm.conf may contain this character.
pub fn is_in_key(next: char) -> bool {
    next.is_ascii_alphanumeric() || next == '_' || next == '.'
}

/// Parses the first pair of a line of slurm.conf, where a value may be in double quotes.
pub fn conf_pair(text: &str) -> IResult<&str, (&str, &str), ()> {
    let blanks = || take_while(char::is_whitespace);
    let equals = (blanks(), opt(one_of("+-*/")), char('='), blanks());
    let end = (char('"'), not(satisfy(|next| !next.is_whitespace())));
    let value =
        alt((delimited(char('"'), take_till(|next| next == '"'), end), take_till1(char::is_whitespace)));
    (take_while1(is_in_key), preceded(equals, value)).parse(text)
}

/// Iterates over the pairs that scontrol prints: the words with a `=`. It holds the unread text.
pub struct PrintedPairs<'a>(pub &'a str);

impl<'a> Iterator for PrintedPairs<'a> {
    type Item = (&'a str, &'a str);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let text = self.0.trim_ascii_start();
            let key_end = find_blank_or(text.as_bytes(), b'=');
            let (key, rest) = text.split_at(key_end);
            self.0 = rest;
            if *rest.as_bytes().first()? == b'=' {
                let value;
                (value, self.0) = rest[1..].split_at(find_blank_or(&rest.as_bytes()[1..], b' '));
                return Some((key, value));
            }
            self.0 = &rest[1..];
        }
    }
}

/// Finds the first blank, control character or `mark`, or else the end. Words are too short for memchr to
/// pay off, so this tests eight bytes at a time in a register.
#[inline(always)]
pub fn find_blank_or(bytes: &[u8], mark: u8) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word & (ONES << 7);
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let hits = below(word, b' ' + 1) | below(word ^ (ONES * u64::from(mark)), 1);
        if hits != 0 {
            return index * 8 + hits.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&byte| byte > b' ' && byte != mark).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_by_the_first_key_of_a_line() {
        let text = "KillWait   = 30 sec\nName=a KillWait=1\nKillWait=b=c\n";
        assert_eq!(values(text, "KillWait").collect::<Vec<_>>(), ["30 sec", "b=c"]);
    }
}
