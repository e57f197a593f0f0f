//! Turns what a file or a command holds into text.

use std::borrow::Cow;

/// The text of `bytes`, without a byte order mark. What is not valid becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
