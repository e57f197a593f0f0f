//! A self-contained HTML report with the plot, the table and the notes.

use super::table::FigureGroup;
use super::view::SimulationReport;
use crate::report::text::html;

pub const STYLE: &str = "\
body { font: 15px/1.5 sans-serif; color: #222; background: #fff; max-width: 900px; margin: 2em auto; padding: 0 1em }
svg { max-width: 100%; height: auto }
.scrolls { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .1em .9em; text-align: right; white-space: nowrap }
th[scope=row] { text-align: left; font-weight: normal }
th[scope=rowgroup] { text-align: left; padding: .8em 0 .1em; border-bottom: 1px solid #bbb }
tbody tr:hover { background: #f2f2f2 }";

const READING: &str = "In every bar, less is better. A wait lasts from a job's arrival to the start of its last run, \
so the victims of preemption wait longer. A preemption is wasted when its preemptor did not then start on what it \
freed. A fence is the reservation that keeps other jobs off a commitment's nodes while its victims clean up.";

fn row(label: &str, cells: &[impl AsRef<str>], tag: &str) -> String {
    let cells: String = cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", html(cell.as_ref()))).collect();
    format!("<tr><th scope=row>{}</th>{cells}</tr>\n", html(label))
}

impl SimulationReport<'_> {
    pub fn page(&self) -> String {
        let names: Vec<&str> = self.experiment.results().map(|result| result.name).collect();
        let swept: String = self.swept().iter().map(|(key, values)| row(key, values, "th")).collect();
        let section = |FigureGroup { title, rows }: &FigureGroup| {
            let rows: String = rows.iter().map(|(label, cells)| row(label, cells, "td")).collect();
            let (span, title) = (names.len() + 1, html(title));
            format!("<tbody><tr><th scope=rowgroup colspan={span}>{title}</th></tr>\n{rows}</tbody>\n")
        };
        let sections: String = self.sections().iter().map(section).collect();
        let notes: String = self.notes.iter().map(|note| format!("<li>{}</li>\n", html(note))).collect();
        format!(
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n\
             <meta name=viewport content='width=device-width, initial-scale=1'>\n\
             <title>hetplan simulate</title>\n<style>\n{STYLE}\n</style>\n\
             <h1>What each policy gains and costs</h1>\n<p>{}</p>\n<ul>\n{notes}</ul>\n{}<p>{READING}</p>\n\
             <div class=scrolls><table>\n<thead>{}{swept}</thead>\n{sections}</table></div>\n</html>\n",
            html(&self.summary()),
            self.plot(),
            row("", &names, "th"),
        )
    }
}
