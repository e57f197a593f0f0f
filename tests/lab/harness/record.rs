//! `scontrol show` output, read apart from hetplan's own reader so that it can judge that reader.

use std::collections::BTreeMap;
use std::ops::Index;

/// One job, node, partition or reservation. A field that it lacks reads as empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record(BTreeMap<String, String>);

/// These take the rest of their line.
const FREE_TEXT: [&str; 2] = ["AdminComment", "Comment"];

impl Record {
    pub fn parse_all(text: &str) -> Vec<Self> {
        text.split("\n\n").map(Self::parse).filter(|record| !record.0.is_empty()).collect()
    }

    fn parse(text: &str) -> Self {
        let mut fields = BTreeMap::new();
        for line in text.lines().map(str::trim) {
            let is_free_text = line.split_once('=').is_some_and(|(key, _)| FREE_TEXT.contains(&key));
            let words = line.split(|letter| letter == ' ' && !is_free_text);
            for (key, value) in words.filter_map(|word| word.split_once('=')) {
                fields.entry(key.to_owned()).or_insert_with(|| value.to_owned());
            }
        }
        Self(fields)
    }

    pub fn forget(&mut self, keys: &[&str]) {
        self.0.retain(|key, _| !keys.contains(&key.as_str()));
    }

    /// A count, or a time in Unix seconds.
    #[track_caller]
    pub fn number(&self, key: &str) -> u64 {
        self[key].parse().unwrap_or_else(|_| panic!("{key} is no number in {self:?}"))
    }
}

impl Index<&str> for Record {
    type Output = str;

    fn index(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }
}
