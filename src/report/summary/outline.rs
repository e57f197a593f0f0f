//! The shape in which the terminal and the page get the summary, and the tables and cells that its parts share.

use std::collections::BTreeMap;

use super::enforced::Declined;
use crate::model::Seconds;
use crate::slurm::Zone;
use crate::slurm::units::format_duration;

/// A longer table is cut. The JSON has every row.
const MOST_ROWS: usize = 1000;
pub const NOTHING: &str = "No job was served, declined or preempted in this time.";
pub const UNKNOWN: &str = "-";

/// What was enforced, or what a dry run saw.
pub struct Part {
    pub title: &'static str,
    pub figures: Vec<Figure>,
    pub tables: Vec<Listing>,
}

/// One of the leading figures.
pub struct Figure {
    pub label: &'static str,
    pub value: String,
    pub detail: String,
}

/// A table with its title.
#[derive(Default)]
pub struct Listing {
    pub title: &'static str,
    /// How to read it.
    pub remark: &'static str,
    /// A title that begins with `>` is that of a column of numbers.
    pub columns: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
    /// The number of rows before it was cut.
    pub length: usize,
    /// It has a row for each job, and so is on the page only.
    pub is_detail: bool,
    /// The numbers of each column are also drawn, each column to its own scale.
    pub has_bars: bool,
}

impl Listing {
    pub fn new<const N: usize>(
        title: &'static str,
        columns: &'static [&'static str; N],
        rows: impl ExactSizeIterator<Item = [String; N]>,
    ) -> Self {
        let length = rows.len();
        Self {
            title,
            columns,
            length,
            rows: rows.take(MOST_ROWS).map(Vec::from).collect(),
            ..Self::default()
        }
    }

    pub fn detail(self) -> Self {
        Self { is_detail: true, ..self }
    }

    pub fn with_bars(self) -> Self {
        Self { has_bars: self.rows.len() > 1, ..self }
    }

    /// Says so if rows are left out.
    pub fn cut(&self) -> Option<String> {
        let (shown, all) = (self.rows.len(), self.length);
        (shown < all)
            .then(|| format!("These are {shown} of {all} rows; `hetplan status --summary --json` has all."))
    }
}

pub fn by_class(declined: &[Declined]) -> Listing {
    let mut classes = BTreeMap::<&str, (usize, &Declined)>::new();
    for it in declined {
        let (jobs, latest) = classes.entry(&it.class).or_insert((0, it));
        (*jobs, *latest) = (*jobs + 1, it);
    }
    let mut classes = Vec::from_iter(classes.into_values());
    classes.sort_by_key(|(jobs, _)| std::cmp::Reverse(*jobs));
    let row = |(jobs, it): (usize, &Declined)| {
        [it.class.clone(), jobs.to_string(), it.job.clone(), it.cause.clone()]
    };
    let remark =
        "A declined job is left to Slurm for as long as the cause lasts. It counts once in each class.";
    let columns = &["Class", ">Jobs", "Latest job", "Its cause"];
    Listing { remark, ..Listing::new("Why jobs were declined", columns, classes.into_iter().map(row)) }
        .with_bars()
}

pub fn declined_jobs(declined: &[Declined], zone: Zone) -> Listing {
    let row = |Declined { time, job, user, class, cause }: &Declined| {
        [zone.format(*time), job.clone(), name(user), class.clone(), cause.clone()]
    };
    Listing::new("Declined jobs", &["Time", "Job", "User", "Class", "Cause"], declined.iter().rev().map(row))
        .detail()
}

pub fn hours(seconds: u64) -> String {
    format!("{:.2}", seconds as f64 / 3600.0)
}

pub fn duration(seconds: Option<Seconds>) -> String {
    seconds.map_or(UNKNOWN.to_owned(), format_duration)
}

pub fn name(user: &str) -> String {
    if user.is_empty() { UNKNOWN } else { user }.to_owned()
}
