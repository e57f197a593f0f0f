//! What the readers of all values share.

/// A value, or why its text cannot be read. The caller adds the place to make a `Problem`.
pub type Parsed<T> = Result<T, String>;

/// The most items in a list of GRES or licenses.
pub const MAX_ITEMS: usize = 1000;

/// Whether this is one of the ways in which Slurm prints "nothing".
pub fn is_absent(text: &str) -> bool {
    text.is_empty() || ["(null)", "N/A", "none"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Quotes the start of some input, for a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
