//! What the readers have to say, gathered so that a thousand like cases make one sentence.

use super::record::Record;
use crate::problem::Problem;
use crate::slurm::units::quoted;

const EXAMPLES: usize = 5;
const MAX_WARNINGS: usize = 20;

#[derive(Default)]
pub struct Remarks {
    topics: Vec<Topic>,
    pub warnings: Vec<Problem>,
}

struct Topic {
    sentence: &'static str,
    examples: Vec<String>,
    more: bool,
}

impl Remarks {
    pub fn note(&mut self, sentence: &'static str) {
        self.topic(sentence);
    }

    /// Adds a job or a node to those that `sentence` is about.
    pub fn about(&mut self, sentence: &'static str, example: impl ToString) {
        let topic = self.topic(sentence);
        if topic.more {
            return;
        }
        let example = example.to_string();
        if !topic.examples.contains(&example) {
            topic.more = topic.examples.len() == EXAMPLES;
            topic.examples.extend((!topic.more).then_some(example));
        }
    }

    /// Placing a warning costs a pass over its file, so it is made only if it will be shown.
    pub fn warn(&mut self, problem: impl FnOnce() -> Problem) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(problem());
        }
    }

    pub fn check_keys(&mut self, record: &Record) {
        if let Some(key) = record.unknown {
            let problem = Problem::warning(format!("{} is ignored", quoted(key)));
            self.warn(|| {
                record.chunk.document.point_at(key, problem.hint("hetplan-snapshot(5) lists the keys"))
            });
        }
    }

    /// Takes over what was gathered later, elsewhere.
    pub fn absorb(&mut self, later: Self) {
        for topic in later.topics {
            topic.examples.iter().for_each(|example| self.about(topic.sentence, example));
            self.topic(topic.sentence).more |= topic.more;
        }
        later.warnings.into_iter().for_each(|warning| self.warn(|| warning));
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.topics.iter().map(|topic| match (&topic.examples[..], topic.more) {
            ([], _) => format!("{}.", topic.sentence),
            (examples, false) => format!("{}: {}.", topic.sentence, examples.join(", ")),
            (examples, true) => format!("{}: {} and more.", topic.sentence, examples.join(", ")),
        })
    }

    fn topic(&mut self, sentence: &'static str) -> &mut Topic {
        let index = self.topics.iter().position(|topic| topic.sentence == sentence).unwrap_or_else(|| {
            self.topics.push(Topic { sentence, examples: Vec::new(), more: false });
            self.topics.len() - 1
        });
        &mut self.topics[index]
    }
}
