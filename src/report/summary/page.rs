//! The summary as a self-contained page. It has no script, so that it can be mailed and printed.

use super::outline::{Figure, Listing, NOTHING, Part};
use super::whole::Summary;
use crate::report::text::html;

impl Summary {
    pub fn page(&self) -> String {
        let parts: String = self.parts().iter().map(Part::markup).collect();
        format!(
            include_str!("page.html"),
            title = html(&self.title()),
            period = html(&self.period()),
            zone = html(&self.zone.name(self.now)),
            notes = self.notes.iter().map(|note| format!("<li>{}</li>", html(note))).collect::<String>(),
            parts = if parts.is_empty() { format!("<p>{NOTHING}</p>") } else { parts },
            style = include_str!("page.css"),
        )
    }
}

impl Part {
    fn markup(&self) -> String {
        let figure = |Figure { label, value, detail }: &Figure| {
            format!("<div><dt>{label}</dt><dd><b>{}</b> {}</dd></div>\n", html(value), html(detail))
        };
        let figures: String = self.figures.iter().map(figure).collect();
        let tables: String = self.tables.iter().map(Listing::markup).collect();
        format!("<section>\n<h2>{}</h2>\n<dl>{figures}</dl>\n{tables}</section>\n", self.title)
    }
}

impl Listing {
    fn markup(&self) -> String {
        let head = self.columns.iter().map(|title| match title.strip_prefix('>') {
            Some(title) => format!("<th class=number>{}</th>", html(title)),
            None => format!("<th>{}</th>", html(title)),
        });
        let scales = Vec::from_iter((0..self.columns.len()).map(|column| self.scale(column)));
        let row = |row: &Vec<String>| {
            let cells = row.iter().zip(self.columns).zip(&scales);
            let cells = cells.map(|((text, title), &scale)| cell(text, title.starts_with('>'), scale));
            format!("<tr>{}</tr>\n", cells.collect::<String>())
        };
        let (head, rows): (String, String) = (head.collect(), self.rows.iter().map(row).collect());
        let remark = html(&format!("{} {}", self.remark, self.cut().unwrap_or_default()));
        let (title, length) = (self.title, self.length);
        let table = format!(
            "<div class=scrolls tabindex=0 role=region aria-label='{title}'><table>\n\
             <thead><tr>{head}</tr></thead>\n<tbody>\n{rows}</tbody></table></div>\n<p class=remark>{}</p>\n",
            remark.trim()
        );
        match self.is_detail {
            true => format!("<details><summary>{title} <span>{length}</span></summary>\n{table}</details>\n"),
            false => format!("<h3>{title}</h3>\n{table}"),
        }
    }

    /// The number that fills a bar, for a column whose rows can be compared.
    fn scale(&self, column: usize) -> Option<f64> {
        let numbers = self.rows.iter().filter_map(|row| row[column].parse().ok());
        numbers
            .reduce(f64::max)
            .filter(|&most| self.has_bars && self.columns[column].starts_with('>') && most > 0.0)
    }
}

fn cell(text: &str, is_number: bool, scale: Option<f64>) -> String {
    /// A longer text may be broken into lines.
    const SHORT: usize = 24;
    let attributes = match scale.zip(text.parse::<f64>().ok()) {
        Some((most, number)) => format!(" class='number bar' style='--share:{:.2}'", number / most),
        None if is_number => " class=number".to_owned(),
        None if text.len() > SHORT => " class=long".to_owned(),
        None => String::new(),
    };
    format!("<td{attributes}>{}</td>", html(text))
}
