//! Collects notes and warnings on a snapshot, so that a thousand similar cases make one sentence.

use super::record::Record;
use crate::problem::Problem;
use crate::slurm::units::quoted;

const EXAMPLES: usize = 5;
const MAX_WARNINGS: usize = 20;

/// The assumptions made, and the oddities found, while reading a snapshot.
#[derive(Default)]
pub struct SnapshotNotes {
    groups: Vec<GroupedNote>,
    pub warnings: Vec<Problem>,
}

/// A sentence, with the first few jobs or nodes that it applies to.
struct GroupedNote {
    sentence: &'static str,
    examples: Vec<String>,
    more: bool,
}

impl SnapshotNotes {
    pub fn note(&mut self, sentence: &'static str) {
        self.group(sentence);
    }

    /// Notes that `sentence` applies to a job or a node.
    pub fn note_for(&mut self, sentence: &'static str, example: impl ToString) {
        let group = self.group(sentence);
        if group.more {
            return;
        }
        let example = example.to_string();
        if !group.examples.contains(&example) {
            group.more = group.examples.len() == EXAMPLES;
            group.examples.extend((!group.more).then_some(example));
        }
    }

    /// Builds the warning only if it will be shown, because finding its line takes a pass over the file.
    pub fn warn(&mut self, problem: impl FnOnce() -> Problem) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(problem());
        }
    }

    pub fn check_keys(&mut self, record: &Record) {
        if let Some(key) = record.unknown {
            let problem = Problem::warning(format!("{} is ignored", quoted(key)));
            self.warn(|| {
                record.raw.document.point_at(key, problem.hint("hetplan-snapshot(5) lists the keys"))
            });
        }
    }

    /// Appends the notes that another thread collected from later records.
    pub fn merge(&mut self, later: Self) {
        for group in later.groups {
            group.examples.iter().for_each(|example| self.note_for(group.sentence, example));
            self.group(group.sentence).more |= group.more;
        }
        later.warnings.into_iter().for_each(|warning| self.warn(|| warning));
    }

    pub fn sentences(&self) -> impl Iterator<Item = String> {
        self.groups.iter().map(|group| match (&group.examples[..], group.more) {
            ([], _) => format!("{}.", group.sentence),
            (examples, false) => format!("{}: {}.", group.sentence, examples.join(", ")),
            (examples, true) => format!("{}: {} and more.", group.sentence, examples.join(", ")),
        })
    }

    fn group(&mut self, sentence: &'static str) -> &mut GroupedNote {
        let index = self.groups.iter().position(|group| group.sentence == sentence).unwrap_or_else(|| {
            self.groups.push(GroupedNote { sentence, examples: Vec::new(), more: false });
            self.groups.len() - 1
        });
        &mut self.groups[index]
    }
}
