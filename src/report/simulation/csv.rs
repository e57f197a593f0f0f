//! The CSV of a simulation: one line for each job under each policy.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use super::view::SimulationReport;
use crate::report::text::safe;
use crate::simulate::wait_time;

const HEADER: &str = "policy,settings,job,user,qos,components,cpus,arrival,estimate,first_start,start,end,wait_s,evictions,state";

impl SimulationReport<'_> {
    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{HEADER}")?;
        for result in self.experiment.results() {
            let settings = result.settings.join(" ");
            let jobs = self.workload.records.iter().zip(&result.history.outcomes);
            for (record, outcome) in jobs.filter(|(_, outcome)| outcome.arrived) {
                let [settings, user, qos] = [&settings, &*record.user, &*record.qos].map(field);
                write!(out, "{},{settings},{},{user},{qos},", result.name, record.id)?;
                write!(out, "{},{},{},", record.components.len(), record.cpus(), record.arrival)?;
                let wait = wait_time(record, outcome, result.history.end);
                for time in [outcome.estimate, outcome.first_start, outcome.start, outcome.end, wait] {
                    write!(out, "{},", time.as_ref().map_or(&"" as &dyn Display, |time| time))?;
                }
                writeln!(out, "{},{}", outcome.evictions, outcome.state)?;
            }
        }
        Ok(())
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
