//! What every renderer needs: escaping of users' text, colour, and a plain table.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Whether output has ANSI styles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    On,
    Off,
}

impl Colour {
    pub fn paint(self, style: Style, text: impl Display) -> String {
        if self == Self::On { format!("{style}{text}{style:#}") } else { text.to_string() }
    }
}

/// Makes text safe for one line of a terminal: control characters and the marks that reorder text are
/// escaped, as `\n` or `\u{1b}`.
pub fn safe(text: &str) -> Cow<'_, str> {
    let needs_escape =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_plain = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if needs_escape(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

/// Text for an HTML or SVG element, or a quoted attribute.
pub fn html(text: &str) -> String {
    let escaped = safe(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    escaped.replace('"', "&quot;").replace('\'', "&#39;")
}

/// Columns under a header, as `squeue` has them. Every cell is made safe.
pub struct Table {
    right_aligned: Vec<bool>,
    rows: Vec<(Style, Vec<String>)>,
}

impl Table {
    /// A wider cell does not widen its column; it only shifts the rest of its own row.
    const WIDEST_COLUMN: usize = 32;

    /// A title that begins with `>` has its column aligned to the right.
    pub fn new(titles: &[&str]) -> Self {
        let header = titles.iter().map(|title| title.trim_start_matches('>').to_owned()).collect();
        let right_aligned = titles.iter().map(|title| title.starts_with('>')).collect();
        Self { right_aligned, rows: vec![(BOLD, header)] }
    }

    pub fn row(&mut self, style: Style, cells: impl IntoIterator<Item = impl Into<String>>) {
        let made_safe = |cell: String| if let Cow::Owned(escaped) = safe(&cell) { escaped } else { cell };
        self.rows.push((style, cells.into_iter().map(|cell| made_safe(cell.into())).collect()));
    }

    pub fn write(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        let widths: Vec<usize> = (0..self.right_aligned.len()).map(|column| self.width_of(column)).collect();
        let (mut line, spaces) = (String::new(), " ".repeat(Self::WIDEST_COLUMN + 2));
        for (style, cells) in &self.rows {
            line.clear();
            for ((cell, width), &right) in cells.iter().zip(&widths).zip(&self.right_aligned) {
                let gap = width.saturating_sub(width_of(cell));
                let before = if right { gap } else { 0 };
                line.push_str(&spaces[..before]);
                line.push_str(cell);
                line.push_str(&spaces[..gap - before + 2]);
            }
            writeln!(out, "{}", colour.paint(*style, line.trim_ascii_end()))?;
        }
        Ok(())
    }

    fn width_of(&self, column: usize) -> usize {
        let widths = self.rows.iter().filter_map(|(_, cells)| cells.get(column)).map(|cell| width_of(cell));
        widths.filter(|&width| width <= Self::WIDEST_COLUMN).max().unwrap_or(0)
    }
}

fn width_of(cell: &str) -> usize {
    if cell.is_ascii() { cell.len() } else { cell.width() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text() {
        assert_eq!(safe("a\x1b[2J\nb\u{202e}é"), r"a\u{1b}[2J\nb\u{202e}é");
        assert_eq!(html("<a b='c'>\"&"), "&lt;a b=&#39;c&#39;&gt;&quot;&amp;");
    }

    #[test]
    fn a_table_lines_up_by_display_width() {
        let mut table = Table::new(&[">JOBID", "NAME", "NODES"]);
        table.row(GOOD, ["7", "計算機", "n1"]);
        table.row(PLAIN, ["101", "a\tb", ""]);
        let mut out = Vec::new();
        table.write(&mut out, Colour::Off).unwrap();
        assert_eq!(
            String::from_utf8(out).unwrap(),
            "JOBID  NAME    NODES\n    7  計算機  n1\n  101  a\\tb\n"
        );
    }
}
