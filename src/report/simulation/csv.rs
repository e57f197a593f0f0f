//! One line for each job under each policy.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use super::SimulationReport;
use crate::report::text::safe;
use crate::simulate::{Standing, wait};

const HEADER: &str = "policy,settings,job,user,qos,components,cpus,arrival,estimate,first_start,start,end,wait_s,evictions,state";

impl SimulationReport<'_> {
    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{HEADER}")?;
        for column in self.comparison.columns() {
            let settings = column.settings.join(" ");
            let jobs = self.workload.records.iter().zip(&column.history.fates);
            for (record, fate) in jobs.filter(|(_, fate)| fate.arrived) {
                let [settings, user, qos] = [&settings, &*record.user, &*record.qos].map(field);
                write!(out, "{},{settings},{},{user},{qos},", column.name, record.id)?;
                write!(out, "{},{},{},", record.parts.len(), record.cpus(), record.arrival)?;
                for time in [
                    fate.estimate,
                    fate.first_start,
                    fate.start,
                    fate.end,
                    wait(record, fate, column.history.end),
                ] {
                    write!(out, "{},", time.as_ref().map_or(&"" as &dyn Display, |time| time))?;
                }
                writeln!(out, "{},{}", fate.evictions, state(fate.standing))?;
            }
        }
        Ok(())
    }
}

fn state(standing: Standing) -> &'static str {
    match standing {
        Standing::Waiting => "waiting",
        Standing::Blocked => "blocked",
        Standing::Running => "running",
        Standing::Finished => "finished",
        Standing::Cancelled => "cancelled",
    }
}

/// Quoted where needed, and kept from being read as a spreadsheet's formula.
fn field(text: &str) -> Cow<'_, str> {
    let text = safe(text);
    let guard = if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    match guard.is_empty() && !text.contains([',', '"']) {
        true => text,
        false => format!("\"{guard}{}\"", text.replace('"', "\"\"")).into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn users_text_stays_one_field_of_text() {
        let fields = ["user1", "a,\"b\"", "=1+1", "a\nb"].map(super::field);
        assert_eq!(fields, ["user1", r#""a,""b""""#, r#""'=1+1""#, r"a\nb"]);
    }
}
