//! Suggests the intended name for a mistyped one.

/// Returns the known name that `typed` is most likely a misspelling of, in any letter case.
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_ascii_lowercase();
    let allowed = (typed.len() / 4).clamp(1, 3);
    let distance = |name: &str| {
        let is_near = name.len().abs_diff(typed.len()) <= allowed;
        let distance = is_near.then(|| strsim::osa_distance(&typed, &name.to_ascii_lowercase()));
        distance
            .filter(|&distance| distance <= allowed)
            .or_else(|| lacks_a_word(&typed, name).then_some(usize::MAX))
    };
    known.into_iter().filter_map(|name| Some((distance(name)?, name))).min().map(|(_, name)| name)
}

/// Words a suggestion as a hint.
pub fn did_you_mean(name: &str) -> String {
    format!("did you mean {name}?")
}

/// Whether `typed` is a long name with one of its words left out.
fn lacks_a_word(typed: &str, name: &str) -> bool {
    let (count, mut words) = (name.split('_').count(), name.split('_'));
    count > 3
        && typed.split('_').count() + 1 == count
        && typed.split('_').all(|word| words.any(|own| own.eq_ignore_ascii_case(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_near() {
        let known = ["bf_window", "bf_interval", "KillWait"];
        assert_eq!(closest("bf_widnow", known), Some("bf_window"));
        assert_eq!(closest("killwai", known), Some("KillWait"));
        assert_eq!(closest("bf_max_test", ["bf_max_job_test", "bf_max_job_user"]), Some("bf_max_job_test"));
        assert_eq!(closest("bf_depth", known), None);
    }
}
