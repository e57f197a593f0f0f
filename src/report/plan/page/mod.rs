//! `plan --report`: a self-contained HTML report. Its script draws what `data` serializes.

mod data;

use super::view::PlanView;
use crate::model::Seconds;
use crate::report::text::html;

impl PlanView<'_> {
    /// `utc_offset` is that of the cluster's zone, for the time axis. `what_if` lists the options of a what-if.
    pub fn page(&self, utc_offset: Seconds, what_if: Option<&str>) -> String {
        let kind = if what_if.is_some() { "What-if plan" } else { "Plan" };
        let title = match &self.cluster.settings.cluster_name {
            Some(name) => format!("{kind} for {name}"),
            None => kind.into(),
        };
        let warning = what_if.map(|changes| format!("This is not the real plan: it assumes {changes}."));
        let changes = self.changes().map(|change| change.message);
        let notes = warning.into_iter().chain(changes).chain(self.notes().map(String::from));
        let data = serde_json::to_string(&self.page_data(utc_offset)).expect("the data has no map");
        format!(
            include_str!("page.html"),
            title = html(&title),
            summary = html(&self.summary()),
            notes = notes.map(|note| format!("<li>{}</li>", html(&note))).collect::<String>(),
            // Without a `<`, nothing in the data can end its element.
            data = data.replace('<', r"\u003c"),
            style = include_str!("page.css"),
            script = concat!(include_str!("layout.js"), include_str!("chart.js"), include_str!("page.js")),
        )
    }
}
