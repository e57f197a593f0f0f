//! Slurm's releases, and what to ask of each.

use crate::problem::Problem;

/// The year and month of a release.
pub type Release = (u32, u32);

/// The data parser that came with each release. Before these, `--json` takes no name.
const PARSERS: [(Release, u32); 6] =
    [((23, 11), 40), ((24, 5), 41), ((24, 11), 42), ((25, 5), 43), ((25, 11), 44), (NEWEST, 45)];
const NEWEST: Release = (26, 5);

/// Reads `26.05.5`.
pub fn parse(version: &str) -> Option<Release> {
    let mut numbers = version.trim().split(['.', '-']).map(|piece| piece.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// The option that asks for JSON in a known shape. The default moves with each release, and with the
/// site's `DataParserParameters`.
pub fn json_option(release: Option<Release>) -> String {
    match PARSERS.iter().rfind(|(first, _)| Some(*first) <= release) {
        Some((_, parser)) => format!("--json=v0.0.{parser}"),
        None => "--json".into(),
    }
}

/// Whether `squeue --json` heeds `--jobs` and `--states`. If not, it always prints the whole queue.
pub fn filters_json(release: Option<Release>) -> bool {
    release >= Some((24, 5))
}

/// Whether it takes `--segment`, and shows it in no job record.
pub fn hides_segments(release: Release) -> bool {
    ((24, 5)..(25, 5)).contains(&release)
}

/// Whether `sacctmgr show config` prints slurmdbd's own `PrivateData`. Later it repeats that of slurm.conf there.
pub fn shows_private_data_of_slurmdbd(release: Release) -> bool {
    release < (26, 5)
}

pub fn warn_if_newer(release: Option<Release>) -> Option<Problem> {
    let name = |(year, month): Release| format!("{year}.{month:02}");
    let (theirs, ours) = (name(release.filter(|&release| release > NEWEST)?), name(NEWEST));
    let cause = format!("Slurm {theirs} is newer than {ours}, the newest release that hetplan knows");
    Some(Problem::warning(cause).hint("what it has added is not seen, so look for a newer hetplan"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_release_is_asked_for_a_parser_that_it_has() {
        let options =
            ["22.05.8", "23.02.7", "24.11.5", "26.05.5", "26.11.0-0rc1"].map(parse).map(json_option);
        assert_eq!(options, ["--json", "--json", "--json=v0.0.42", "--json=v0.0.45", "--json=v0.0.45"]);
        assert!(warn_if_newer(parse("26.05.9")).is_none());
        assert!(warn_if_newer(parse("26.11.0")).unwrap().cause.starts_with("Slurm 26.11 is newer"));
    }
}
