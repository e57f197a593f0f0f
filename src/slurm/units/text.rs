//! What the readers of all values share.

/// A value, or why its text cannot be read. The caller adds the place to make a `Problem`.
pub type Parsed<T> = Result<T, String>;

/// The most items in a list of GRES or licenses.
pub const MAX_ITEMS: usize = 1000;

/// Whether `word` is one of `words`, in any letter case.
#[inline]
pub fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|other| word.eq_ignore_ascii_case(other))
}

/// Does the same as [`is_among`] for words with blanks between them.
pub fn is_listed(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|other| word.eq_ignore_ascii_case(other))
}

/// Whether this is one of the ways in which Slurm prints "nothing".
pub fn is_absent(text: &str) -> bool {
    text.is_empty() || is_among(text, &["(null)", "N/A", "none"])
}

/// Quotes the start of some input, for a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
