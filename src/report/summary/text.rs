//! The summary as a terminal shows it.

use std::io::{self, Write};

use super::outline::{Figure, Listing, NOTHING};
use super::whole::Summary;
use crate::report::text::{BOLD, Colour, DIM, NOTICE, PLAIN, Table, safe};

impl Summary {
    pub fn write(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        writeln!(out, "{} {}", safe(&self.title()), self.period())?;
        let mut notes = self.notes.iter().flat_map(|note| sentences(note));
        notes.try_for_each(|note| writeln!(out, "{}", colour.paint(NOTICE, note)))?;
        let parts = self.parts();
        if parts.is_empty() {
            writeln!(out, "{NOTHING}")?;
        }
        for part in parts {
            writeln!(out, "\n{}", colour.paint(BOLD, format!("== {} ==", part.title)))?;
            for Figure { label, value, detail } in &part.figures {
                let joint = if detail.is_empty() { "" } else { "; " };
                writeln!(out, "{label:<20}{value}{joint}{detail}")?;
            }
            part.tables
                .iter()
                .filter(|table| !table.is_detail)
                .try_for_each(|table| table.write(out, colour))?;
        }
        Ok(())
    }
}

impl Listing {
    fn write(&self, out: &mut impl Write, colour: Colour) -> io::Result<()> {
        let titles = Vec::from_iter(self.columns.iter().map(|title| title.to_uppercase().replace(' ', "_")));
        let mut table = Table::new(&Vec::from_iter(titles.iter().map(String::as_str)));
        self.rows.iter().for_each(|row| table.row(PLAIN, row));
        writeln!(out, "\n{}", self.title)?;
        table.write(out, colour)?;
        let cut = self.cut();
        let mut remarks = sentences(self.remark).chain(cut.as_deref());
        remarks.try_for_each(|sentence| writeln!(out, "{}", colour.paint(DIM, sentence)))
    }
}

/// Each gets a line of its own.
fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(". ").map(str::trim_end)
}
