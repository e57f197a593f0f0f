//! Reads the simple values in a record's fields.

use std::str::FromStr;

use crate::slurm::units::{Parsed, is_among, quoted};

/// Splits a comma list. This is faster than `str::split` on such short items.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut rest = list;
    let items = std::iter::from_fn(move || {
        let (item, later) = rest.split_at(rest.bytes().position(|byte| byte == b',').unwrap_or(rest.len()));
        let is_done = rest.is_empty();
        rest = later.get(1..).unwrap_or("");
        (!is_done).then(|| item.trim_ascii())
    });
    items.filter(|item| !item.is_empty())
}

#[inline]
pub fn is_given(value: &str) -> bool {
    match value.as_bytes() {
        [] | [b'*'] => false,
        [b'(' | b'N' | b'n' | b'U' | b'u', ..] => !is_among(value, &["(null)", "N/A", "None", "Unknown"]),
        _ => true,
    }
}

/// Reads `4`, and assoc_mgr's `4(2)`, which is a limit and its usage.
pub fn number<T: FromStr>(value: &str) -> Parsed<Option<T>> {
    if let Ok(number) = value.parse() {
        return Ok(Some(number));
    }
    match before_bracket(value) {
        limit if !is_given(limit) || is_among(limit, &["N", "UNLIMITED", "INFINITE", "-1"]) => Ok(None),
        limit => match limit.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) if limit.bytes().all(|byte| byte.is_ascii_digit()) => {
                Err(format!("{} is too large", quoted(value)))
            }
            Err(_) => Err(format!("{} is not a whole number", quoted(value))),
        },
    }
}

/// Returns the name in `name(id)`, or the limit in `limit(usage)`.
pub fn before_bracket(value: &str) -> &str {
    value.bytes().position(|byte| byte == b'(').map_or(value, |at| &value[..at])
}

/// Counts the ids in a list such as `0-3,8`.
pub fn count_ids(list: &str) -> Option<u32> {
    list.split(',').filter(|range| !range.is_empty()).try_fold(0_u32, |sum, range| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        sum.checked_add(high.parse::<u32>().ok()?.checked_sub(low.parse().ok()?)?)?.checked_add(1)
    })
}

/// Returns the amount of `name` in a TRES list.
pub fn tres_item<'a>(list: &'a str, name: &str) -> Option<&'a str> {
    items(list).find_map(|item| item.strip_prefix(name)?.strip_prefix('='))
}
