//! A backtest as a table, as JSON, as a plot and as an HTML report.

use std::fmt::{self, Write as _};
use std::io::{self, Write};

use serde_json::{Value, json};

use super::simulation::{STYLE, length};
use super::text::{self, Colour, Table, html, safe};
use crate::estimate::{Backtest, Score};

/// The title, JSON key and colour of each score.
const WAYS: [(&str, &str, &str); 3] = [
    ("by time limits", "by_limits", "#d55e00"),
    ("uncorrected", "uncorrected", "#999999"),
    ("likely", "likely", "#0072b2"),
];
const TITLES: [&str; 5] = ["ESTIMATE", ">MEDIAN_ERROR", ">MEAN_ERROR", ">COVERED", ">BOUND_LOSS"];
const READING: &str = "COVERED is the share of jobs that started by the bound, which aims at 90%. BOUND_LOSS is the \
    bound's mean pinball loss: less is better.";
/// The marks on the axes of time, which are logarithmic and reach from the first to the last.
const MARKS: [(f64, &str); 6] = [
    (60.0, "1 min"),
    (600.0, "10 min"),
    (3600.0, "1 h"),
    (21_600.0, "6 h"),
    (86_400.0, "1 d"),
    (604_800.0, "7 d"),
];
/// The size of each panel, and where the panels begin.
const SIDE: f64 = 360.0;
const TOP: f64 = 65.0;
const LEFTS: [f64; 2] = [60.0, 510.0];

/// A backtest, with what is needed to render it.
pub struct BacktestReport<'a> {
    backtest: &'a Backtest,
    scores: [Score; 3],
    notes: Vec<String>,
}

impl<'a> BacktestReport<'a> {
    pub fn new(backtest: &'a Backtest, notes: &[String]) -> Self {
        let left_out = [
            (backtest.had_room, "for which there was room at their submission"),
            (backtest.without_estimate, "that get no estimate on this cluster"),
        ];
        let left_out = left_out.into_iter().filter(|&(jobs, _)| jobs > 0);
        let left_out = left_out.map(|(jobs, which)| format!("The sample leaves out jobs {which} ({jobs})."));
        Self { backtest, scores: backtest.scores(), notes: notes.iter().cloned().chain(left_out).collect() }
    }

    /// How many times smaller a figure is for the likely starts than by time limits.
    fn gain(&self, figure: fn(&Score) -> f64) -> f64 {
        figure(&self.scores[0]) / figure(&self.scores[2]).max(1.0)
    }

    fn summary(&self) -> String {
        format!(
            "Tested {} of the {} jobs that had to wait. The median error by time limits is {:.1} times that of the \
             likely start.",
            self.backtest.jobs.len(),
            self.backtest.waited,
            self.gain(Score::median_error),
        )
    }

    fn rows(&self) -> impl Iterator<Item = [String; 5]> {
        WAYS.iter().zip(&self.scores).map(|((title, ..), score)| {
            let [median, mean, loss] =
                [score.median_error(), score.mean_error(), score.bound_loss].map(length);
            [title.to_string(), median, mean, format!("{:.1}%", 100.0 * score.covered), loss]
        })
    }

    pub fn write_table(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        let mut table = Table::new(&TITLES);
        self.rows().for_each(|row| table.row(text::PLAIN, row));
        table.write(out, colour)?;
        writeln!(out)?;
        for note in self.notes.iter().map(String::as_str).chain([READING]) {
            writeln!(out, "{} {}", colour.paint(text::NOTICE, "note:"), safe(note))?;
        }
        writeln!(out, "{}", self.summary())
    }

    pub fn json(&self) -> Value {
        let mut all = json!({
            "samples": self.backtest.jobs.len(),
            "waited": self.backtest.waited,
            "had_room": self.backtest.had_room,
            "without_estimate": self.backtest.without_estimate,
            "median_gain": self.gain(Score::median_error),
            "mean_gain": self.gain(Score::mean_error),
            "bound_gain": self.gain(|score| score.bound_loss),
            "covered": self.scores[2].covered,
            "notes": self.notes,
        });
        for ((_, key, _), score) in WAYS.iter().zip(&self.scores) {
            all[key] = json!({
                "median_error_s": score.median_error().round(),
                "mean_error_s": score.mean_error().round(),
                "covered": score.covered,
                "bound_loss_s": score.bound_loss.round(),
            });
        }
        all
    }

    pub fn page(&self) -> String {
        let row = |cells: &[&str], tag: &str| {
            let cells: String = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", html(cell))).collect();
            format!("<tr>{cells}</tr>\n")
        };
        let rows: String =
            self.rows().map(|cells| row(&cells.each_ref().map(String::as_str), "td")).collect();
        let notes: String = self.notes.iter().map(|note| format!("<li>{}</li>\n", html(note))).collect();
        format!(
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
             <meta name=viewport content='width=device-width, initial-scale=1'>\n\
             <title>hetplan simulate --backtest</title>\n<style>\n{STYLE}\n</style>\n\
             <h1>Estimated and recorded starts</h1>\n<p>{}</p>\n<ul>\n{notes}</ul>\n{}\
             <div class=scrolls><table>\n{}{rows}</table></div>\n<p>{READING}</p>\n</html>\n",
            self.summary(),
            self.plot(),
            row(&TITLES.map(|title| title.trim_start_matches('>')), "th"),
        )
    }

    pub fn plot(&self) -> String {
        let mut body = String::new();
        // Writing to a string cannot fail.
        let _ = self.draw(&mut body);
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 900 460' width='900' role='img' \
             font-family='sans-serif' font-size='12' fill='#222'>\n\
             <title>The errors of likely starts, and of starts by time limits</title>\n\
             <rect width='100%' height='100%' fill='#fff'/>\n{body}</svg>\n"
        )
    }

    fn draw(&self, svg: &mut String) -> fmt::Result {
        let bottom = TOP + SIDE;
        let headings =
            ["Share of jobs with an error of at most", "Estimated wait (up) and recorded wait (across)"];
        for (left, heading) in LEFTS.into_iter().zip(headings) {
            writeln!(svg, "<text x='{left}' y='{}' font-weight='bold'>{heading}</text>", TOP - 12.0)?;
            for (seconds, mark) in MARKS {
                let x = left + along(seconds);
                write!(svg, "<path d='M{x:.0} {TOP}v{SIDE}' stroke='#ddd'/>")?;
                writeln!(svg, "<text x='{x:.0}' y='{}' text-anchor='middle'>{mark}</text>", bottom + 16.0)?;
            }
        }
        let shares =
            [(0.0, "0%"), (0.5, "50%"), (1.0, "100%")].map(|(share, mark)| (LEFTS[0], SIDE * share, mark));
        for (left, up, mark) in
            shares.into_iter().chain(MARKS.map(|(time, mark)| (LEFTS[1], along(time), mark)))
        {
            write!(svg, "<path d='M{left} {:.0}h{SIDE}' stroke='#ddd'/>", bottom - up)?;
            writeln!(
                svg,
                "<text x='{}' y='{:.0}' text-anchor='end'>{mark}</text>",
                left - 4.0,
                bottom - up + 4.0
            )?;
        }
        for (left, ((title, _, colour), score)) in (60..).step_by(130).zip(WAYS.iter().zip(&self.scores)) {
            write!(svg, "<rect x='{left}' y='14' width='12' height='12' fill='{colour}'/>")?;
            write!(svg, "<text x='{}' y='24'>{title}</text>", left + 17)?;
            write!(svg, "<polyline fill='none' stroke='{colour}' stroke-width='2' points='")?;
            for across in (0..=SIDE as u32).step_by(4).map(f64::from) {
                let within = score.errors.partition_point(|&error| along(error as f64) <= across);
                let share = within as f64 / score.errors.len() as f64;
                write!(svg, "{:.0},{:.0} ", LEFTS[0] + across, bottom - SIDE * share)?;
            }
            writeln!(svg, "'/>")?;
        }
        for job in &self.backtest.jobs {
            let x = LEFTS[1] + along((job.start - job.submit) as f64);
            for (said, (.., colour)) in [(job.by_limits, WAYS[0]), (job.likely.start, WAYS[2])] {
                let y = bottom - along((said - job.submit) as f64);
                writeln!(svg, "<circle cx='{x:.0}' cy='{y:.0}' r='2' fill='{colour}' opacity='.4'/>")?;
            }
        }
        writeln!(svg, "<path d='M{} {bottom}l{SIDE} -{SIDE}' stroke='#222'/>", LEFTS[1])
    }
}

/// How far along an axis a length of time lies.
fn along(seconds: f64) -> f64 {
    let (shortest, longest) = (MARKS[0].0, MARKS[MARKS.len() - 1].0);
    SIDE * (seconds.clamp(shortest, longest) / shortest).ln() / (longest / shortest).ln()
}
