//! Expands a host list to its names.

use std::ops::Range;

use nom::bytes::complete::take_till;
use nom::character::complete::char;
use nom::combinator::opt;
use nom::sequence::delimited;
use nom::{IResult, Offset, Parser};

/// The most names that one list may stand for. A fuzzer would spend all its time on long ones.
pub const MAX_HOSTS: u64 = if cfg!(fuzzing) { 200 } else { 1_000_000 };
/// The most bytes in one name.
pub const MAX_NAME: usize = 255;
/// The most digits in a number, so that it fits a `u64`.
pub const MAX_DIGITS: usize = 18;

/// Why a host list cannot be read, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct HostlistError {
    /// The bytes of the list to point at.
    pub span: Range<usize>,
    pub cause: String,
}

impl HostlistError {
    /// The message is `slice` in quotes, and then `fault`.
    fn new(list: &str, slice: &str, fault: &str) -> Self {
        let (start, shown) = (list.offset(slice), slice.chars().take(60).collect::<String>());
        Self { span: start..start + slice.len(), cause: format!("{shown:?} in a host list {fault}") }
    }
}

pub fn expand(list: &str) -> Result<Vec<String>, HostlistError> {
    let mut names = Vec::new();
    for_each(list, |name| names.push(name.to_owned()))?;
    Ok(names)
}

/// Visits each name in order, repeats included. A list that is refused visits none.
pub fn for_each(list: &str, mut visit: impl FnMut(&str)) -> Result<(), HostlistError> {
    count(list)?;
    let mut name = String::new();
    items(list).for_each(|item| expand_item(item, &mut name, &mut visit));
    Ok(())
}

/// Checks a list and counts its names, without making them.
pub fn count(list: &str) -> Result<u64, HostlistError> {
    items(list).try_fold(0_u64, |hosts, item| match hosts.saturating_add(measure(list, item)?) {
        hosts @ ..=MAX_HOSTS => Ok(hosts),
        _ => Err(HostlistError::new(list, item, &format!("makes more than {MAX_HOSTS} names"))),
    })
}

/// Splits a list at the commas and blanks that lie outside brackets.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let separates = move |next: char| {
        inside = (inside || next == '[') && next != ']';
        !inside && (next == ',' || next.is_ascii_whitespace())
    };
    list.split(separates).filter(|item| !item.is_empty())
}

fn is_bracket(next: char) -> bool {
    next == '[' || next == ']'
}

/// Splits an item into its leading text, the inside of the brackets that follow, and the rest.
fn piece(item: &str) -> (&str, Option<&str>, &str) {
    let bracket = delimited(char('['), take_till(is_bracket), char(']'));
    let parsed: IResult<_, _, ()> = (take_till(is_bracket), opt(bracket)).parse(item);
    parsed.map_or((item, None, ""), |(rest, (text, inside))| (text, inside, rest))
}

/// A range inside brackets, such as `01-16`.
struct NumberRange {
    low: u64,
    high: u64,
    /// Slurm pads to the length of the low end as it was written.
    width: usize,
}

fn numbers(text: &str) -> Option<NumberRange> {
    let is_number =
        |digits: &str| digits.len() <= MAX_DIGITS && digits.bytes().all(|byte| byte.is_ascii_digit());
    let number = |digits: &str| digits.parse().ok().filter(|_| is_number(digits));
    let text = text.trim_ascii_start();
    let (low, high) = text.split_once('-').unwrap_or((text, text));
    Some(NumberRange { low: number(low)?, high: number(high)?, width: low.len() })
}

fn measure(list: &str, item: &str) -> Result<u64, HostlistError> {
    let refuse = |slice, fault: &str| HostlistError::new(list, slice, fault);
    let (mut rest, mut hosts, mut length) = (item, 1_u64, 0);
    while !rest.is_empty() {
        let (text, inside, after) = piece(rest);
        rest = after;
        let (mut choices, mut widest) = (u64::from(inside.is_none()), 0);
        for range in inside.iter().flat_map(|inside| inside.split(',')) {
            let NumberRange { low, high, width } =
                numbers(range).ok_or_else(|| refuse(range, "is not a number or a range such as 1-4"))?;
            let steps = high.checked_sub(low).ok_or_else(|| refuse(range, "runs backwards"))?;
            choices = choices.saturating_add(steps + 1);
            widest = widest.max(width).max(high.max(1).ilog10() as usize + 1);
        }
        if inside.is_none() && !rest.is_empty() {
            let never = if rest.starts_with('[') { "closed" } else { "opened" };
            return Err(refuse(rest, &format!("has a bracket that is never {never}")));
        }
        hosts = hosts.saturating_mul(choices);
        length += text.len() + widest;
        if length > MAX_NAME {
            return Err(refuse(item, &format!("makes a name longer than {MAX_NAME} bytes")));
        }
    }
    Ok(hosts)
}

/// Visits `name` followed by each spelling of a checked `item`. `MAX_NAME` bounds the recursion.
fn expand_item(item: &str, name: &mut String, visit: &mut impl FnMut(&str)) {
    let (text, inside, rest) = piece(item);
    if inside.is_none() && name.is_empty() {
        return visit(text);
    }
    let start = name.len();
    name.push_str(text);
    let stem = name.len();
    if inside.is_none() {
        visit(name);
    }
    for NumberRange { low, high, width } in
        inside.iter().flat_map(|inside| inside.split(',')).filter_map(numbers)
    {
        for number in low..=high {
            push_padded(name, number, width);
            match rest {
                "" => visit(name),
                _ => expand_item(rest, name, visit),
            }
            name.truncate(stem);
        }
    }
    name.truncate(start);
}

/// Appends a number with leading zeros. `write!` would be most of the cost of expanding a list.
fn push_padded(name: &mut String, mut number: u64, width: usize) {
    let mut digits = [b'0'; MAX_DIGITS];
    let mut first = MAX_DIGITS;
    while number > 0 {
        first -= 1;
        digits[first] += (number % 10) as u8;
        number /= 10;
    }
    name.extend(digits[first.min(MAX_DIGITS - width)..].iter().map(|&digit| char::from(digit)));
}
