//! Suggestions for a mistyped name.

/// The known name that `typed` is most likely a slip for, whatever its letter case.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_ascii_lowercase();
    let allowed = (typed.len() / 4).clamp(1, 3);
    let near = known.into_iter().filter(|name| name.len().abs_diff(typed.len()) <= allowed);
    let scored = near.map(|name| (strsim::osa_distance(&typed, &name.to_ascii_lowercase()), name));
    scored.filter(|(slips, _)| *slips <= allowed).min().map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_near() {
        let known = ["bf_window", "bf_interval", "KillWait"];
        assert_eq!(closest("bf_widnow", known), Some("bf_window"));
        assert_eq!(closest("killwai", known), Some("KillWait"));
        assert_eq!(closest("bf_depth", known), None);
    }
}
