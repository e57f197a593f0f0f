//! The SVG plot: bars for the waits and costs, and curves for the distribution of waits.

use std::fmt::{self, Write};

use super::table::length;
use super::view::{SimulationReport, title};
use crate::model::Seconds;
use crate::report::text::html;
use crate::simulate::{Durations, Measures};

/// Okabe and Ito's colours, which most people can tell apart.
const COLOURS: [&str; 7] = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const RECORDED_COLOUR: &str = "#999999";
const WIDTH: f64 = 900.0;
const MARGIN: f64 = 20.0;
const LINE: f64 = 20.0;
/// The width of one character, roughly.
const LETTER: f64 = 7.0;
const PANELS_IN_A_ROW: usize = 3;
const CURVE_HEIGHT: f64 = 150.0;
/// The marks on the axis of waits, which is logarithmic.
const MARKS: [(Seconds, &str); 7] = [
    (10, "10 s"),
    (60, "1 min"),
    (600, "10 min"),
    (3600, "1 h"),
    (21_600, "6 h"),
    (86_400, "1 d"),
    (604_800, "7 d"),
];

/// One bar chart: its title, the value for a policy, and how that value is written.
struct Panel(&'static str, fn(&Measures) -> Option<f64>, fn(f64) -> String);

const PANELS: [Panel; 6] = [
    Panel("Hetjobs: mean wait", |all| all.hetjob_waits.mean(), length),
    Panel("Preemptions", |all| Some(all.costs.as_ref()?.evictions as f64), fixed::<0>),
    Panel("Wasted preemptions", |all| Some(all.costs.as_ref()?.wasted_evictions as f64), fixed::<0>),
    Panel("Other jobs: mean wait", |all| all.ordinary_waits.mean(), length),
    Panel("CPU-hours lost to preemption", |all| Some(all.costs.as_ref()?.cpu_hours_lost), fixed::<0>),
    Panel(
        "Node-hours idle behind fences",
        |all| Some(all.costs.as_ref()?.fenced_idle_node_hours),
        fixed::<1>,
    ),
];

fn fixed<const DECIMALS: usize>(value: f64) -> String {
    format!("{value:.DECIMALS$}")
}

/// One policy's figures and colour.
struct Series<'a> {
    /// Already escaped for SVG.
    title: String,
    colour: &'static str,
    measures: &'a Measures,
}

/// The SVG so far. It is drawn from the top down, and `top` is where the next row goes.
struct Canvas<'a> {
    series: Vec<Series<'a>>,
    body: String,
    top: f64,
}

impl SimulationReport<'_> {
    pub fn plot(&self) -> String {
        let recorded = self.experiment.recorded.iter().zip([RECORDED_COLOUR]);
        let replays = self.experiment.replays.iter().zip(COLOURS.into_iter().cycle());
        let series = recorded
            .chain(replays)
            .map(|(result, colour)| Series {
                title: html(&title(result)),
                colour,
                measures: &result.measures,
            })
            .collect();
        let mut canvas = Canvas { series, body: String::new(), top: MARGIN };
        // Writing to a string cannot fail.
        let _ = canvas.draw();
        let Canvas { body, top: height, .. } = canvas;
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' width='{WIDTH}' role='img' \
             font-family='sans-serif' font-size='12' fill='#222'>\n\
             <title>Waits and costs under each policy; less is better</title>\n\
             <rect width='100%' height='100%' fill='#fff'/>\n{body}</svg>\n"
        )
    }
}

impl Canvas<'_> {
    fn draw(&mut self) -> fmt::Result {
        self.legend()?;
        let has_values =
            |Panel(_, value, _): &&Panel| self.series.iter().any(|series| value(series.measures).is_some());
        let panels: Vec<&Panel> = PANELS.iter().filter(has_values).collect();
        let width = (WIDTH - MARGIN) / PANELS_IN_A_ROW as f64;
        for row in panels.chunks(PANELS_IN_A_ROW) {
            for (place, panel) in row.iter().enumerate() {
                self.bars(panel, MARGIN + place as f64 * width, width - MARGIN)?;
            }
            self.top += LINE * (self.series.len() + 2) as f64;
        }
        let half = (WIDTH - MARGIN) / 2.0;
        if self.series.iter().any(|series| series.measures.hetjob_waits.count() > 0) {
            self.curves("Hetjobs", |all| &all.hetjob_waits, MARGIN, half - MARGIN)?;
            self.curves("Other jobs", |all| &all.ordinary_waits, MARGIN + half, half - MARGIN)?;
        } else {
            self.curves("Jobs", |all| &all.waits, MARGIN, WIDTH - 2.0 * MARGIN)?;
        }
        self.top += CURVE_HEIGHT + 3.0 * LINE;
        Ok(())
    }

    fn legend(&mut self) -> fmt::Result {
        let mut left = MARGIN;
        for Series { title, colour, .. } in &self.series {
            let width = 2.0 * LINE + LETTER * title.chars().count() as f64;
            if left > MARGIN && left + width > WIDTH {
                (left, self.top) = (MARGIN, self.top + LINE);
            }
            let top = self.top;
            write!(self.body, "<rect x='{left:.0}' y='{top:.0}' width='12' height='12' fill='{colour}'/>")?;
            writeln!(self.body, "<text x='{:.0}' y='{:.0}'>{title}</text>", left + 17.0, top + 10.0)?;
            left += width;
        }
        self.top += 2.0 * LINE;
        Ok(())
    }

    fn heading(&mut self, text: impl fmt::Display, left: f64) -> fmt::Result {
        writeln!(self.body, "<text x='{left:.0}' y='{:.0}' font-weight='bold'>{text}</text>", self.top + 10.0)
    }

    fn bars(&mut self, Panel(heading, value, format): &Panel, left: f64, width: f64) -> fmt::Result {
        self.heading(heading, left)?;
        let values: Vec<_> =
            self.series.iter().filter_map(|series| Some((series, value(series.measures)?))).collect();
        let largest = values.iter().map(|&(_, value)| value).fold(f64::MIN_POSITIVE, f64::max);
        for (place, (Series { title, colour, .. }, value)) in values.into_iter().enumerate() {
            let (top, text) = (self.top + LINE * (place + 1) as f64, format(value));
            let length = (value / largest * (width - 11.0 * LETTER)).max(2.0);
            write!(self.body, "<rect x='{left:.0}' y='{top:.0}' width='{length:.1}' height='15' ")?;
            write!(self.body, "fill='{colour}'><title>{title}: {text}</title></rect>")?;
            writeln!(self.body, "<text x='{:.0}' y='{:.0}'>{text}</text>", left + length + 5.0, top + 12.0)?;
        }
        Ok(())
    }

    /// For each length of wait, the share of jobs that waited no longer.
    fn curves(
        &mut self,
        whose: &str,
        waits: fn(&Measures) -> &Durations,
        left: f64,
        width: f64,
    ) -> fmt::Result {
        self.heading(format_args!("{whose}: share started within a wait of"), left)?;
        let (left, width, bottom) = (left + 36.0, width - 46.0, self.top + LINE + 5.0 + CURVE_HEIGHT);
        let worst = self.series.iter().filter_map(|series| waits(series.measures).percentile(100)).max();
        let (shortest, longest) = (MARKS[0].0 as f64, worst.unwrap_or(0).max(MARKS[2].0) as f64 + 1.0);
        let span = (longest / shortest).ln();
        for percent in [0, 50, 100] {
            let y = bottom - CURVE_HEIGHT * f64::from(percent) / 100.0;
            write!(self.body, "<path d='M{left:.0} {y:.0}h{width:.0}' stroke='#ddd'/>")?;
            let (x, y) = (left - 4.0, y + 4.0);
            writeln!(self.body, "<text x='{x:.0}' y='{y:.0}' text-anchor='end'>{percent}%</text>")?;
        }
        for (wait, mark) in MARKS.into_iter().filter(|&(wait, _)| wait as f64 <= longest) {
            let x = left + width * (wait as f64 / shortest).ln() / span;
            write!(self.body, "<path d='M{x:.0} {bottom:.0}v-{CURVE_HEIGHT}' stroke='#ddd'/>")?;
            let y = bottom + 16.0;
            writeln!(self.body, "<text x='{x:.0}' y='{y:.0}' text-anchor='middle'>{mark}</text>")?;
        }
        for Series { title, colour, measures } in &self.series {
            write!(self.body, "<polyline fill='none' stroke='{colour}' stroke-width='2' points='")?;
            for along in (0..=100).map(|step| f64::from(step) / 100.0) {
                let share = waits(measures).share_within((shortest * (along * span).exp()) as Seconds);
                write!(self.body, "{:.0},{:.0} ", left + width * along, bottom - CURVE_HEIGHT * share)?;
            }
            writeln!(self.body, "'><title>{title}</title></polyline>")?;
        }
        Ok(())
    }
}
