//! The options of `hetplan simulate`.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use crate::cli::options::{FormatOption, SourceOptions};
use crate::model::Seconds;
use crate::simulate::SchedulerKind;
use crate::slurm::units;

#[derive(clap::Args)]
#[command(mut_arg("snapshots", |option| option.help("Take the cluster, its QOS and its jobs from this file, directory or -; may be repeated")))]
pub struct Arguments {
    /// An SWF log or the output of sacct -P, gzipped or not; - is standard input
    #[arg(required_unless_present = "snapshots")]
    pub trace: Option<PathBuf>,

    #[command(flatten)]
    pub source: SourceOptions,

    /// The columns of an sacct dump that has no header
    #[arg(long, value_name = "LIST", requires = "trace")]
    pub columns: Option<String>,

    /// Replay under this policy; may be repeated [default: stock and sticky, or sticky without a trace]
    #[arg(long = "policy", value_name = "NAME", value_delimiter = ',')]
    pub policies: Vec<SchedulerKind>,

    /// Let sticky serve only these jobs, within the caps of `hetplan run`, and leave the rest to stock
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = ["hetjobs", "all"], ignore_case = true)]
    pub jobs: Vec<String>,

    /// Override a key of slurm.conf or hetplan.conf, or an option of SchedulerParameters; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,

    /// Replay once for each of these values; may be repeated
    #[arg(long, value_name = "KEY=A,B,C", value_parser = sweep)]
    pub sweep: Vec<Sweep>,

    /// Stop after this much virtual time, in Slurm's spelling: 90 (minutes), 1:30:00, 2-0
    #[arg(long, value_name = "TIME", value_parser = length)]
    pub until: Option<Seconds>,

    /// Replay nothing, but check likely starts against the starts that the trace has recorded
    #[arg(long, requires = "trace", conflicts_with_all = NOT_IN_A_BACKTEST)]
    pub backtest: bool,

    /// How many jobs the backtest estimates
    #[arg(long, value_name = "COUNT", default_value_t = 1000, requires = "backtest", value_parser = clap::value_parser!(u32).range(1..))]
    pub samples: u32,

    /// The seed of every random draw
    #[arg(long, value_name = "NUMBER", default_value_t = 1)]
    pub seed: u64,

    /// Turn this share of the jobs on several nodes into hetjobs, such as 0.1 or 10%
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "0", help_heading = WORKLOAD)]
    pub hetjobs: f64,

    /// Move this share of the jobs to a QOS that all others may preempt
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "0", help_heading = WORKLOAD)]
    pub preemptible: f64,

    /// The GraceTime of that QOS [default: 60]
    #[arg(long, value_name = "SECONDS", help_heading = WORKLOAD)]
    pub grace: Option<u32>,

    /// Cancel this share of the jobs, each at a random time
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "0", help_heading = WORKLOAD)]
    pub cancellations: f64,

    /// How many seconds the epilog of a job takes
    #[arg(long, value_name = "MIN[-MAX]", value_parser = seconds, default_value = "2-20", help_heading = MACHINE)]
    pub cleanup: RangeInclusive<Seconds>,

    /// Let nodes fail, each with this mean time between failures
    #[arg(long, value_name = "TIME", value_parser = length, help_heading = MACHINE)]
    pub node_mtbf: Option<Seconds>,

    /// How long a failed node stays down
    #[arg(long, value_name = "TIME", value_parser = length, default_value = "2:00:00", help_heading = MACHINE)]
    pub repair_time: Seconds,

    /// Print each commit, signal, cleanup and start, as is done without a trace
    #[arg(long, help_heading = OUTPUT)]
    pub events: bool,

    /// Write a line for each job under each policy
    #[arg(long, value_name = "FILE.csv", help_heading = OUTPUT)]
    pub csv: Option<PathBuf>,

    /// Write an HTML report with the table and plots
    #[arg(long, value_name = "FILE.html", help_heading = OUTPUT)]
    pub report: Option<PathBuf>,

    /// Write the plots alone
    #[arg(long, value_name = "FILE.svg", help_heading = OUTPUT)]
    pub plot: Option<PathBuf>,

    #[command(flatten, next_help_heading = OUTPUT)]
    pub format: FormatOption,
}

const NOT_IN_A_BACKTEST: [&str; 12] = [
    "policies",
    "sweep",
    "until",
    "hetjobs",
    "preemptible",
    "grace",
    "cancellations",
    "cleanup",
    "node_mtbf",
    "repair_time",
    "events",
    "csv",
];
const WORKLOAD: &str = "The workload";
const MACHINE: &str = "The virtual cluster";
const OUTPUT: &str = "Output";

/// One `--sweep`, as `KEY=VALUE` for each of its values.
#[derive(Clone)]
pub struct Sweep(pub Vec<String>);

impl Sweep {
    pub fn key(&self) -> &str {
        self.0.first().and_then(|setting| setting.split('=').next()).unwrap_or_default()
    }
}

fn sweep(text: &str) -> Result<Sweep, &'static str> {
    let (key, values) = text.split_once('=').ok_or("give a key and its values, such as bf_interval=10,30")?;
    let values = values.split(',').map(str::trim);
    if values.clone().any(str::is_empty) {
        return Err("one of the values is empty");
    }
    Ok(Sweep(values.map(|value| format!("{}={value}", key.trim())).collect()))
}

fn length(text: &str) -> Result<Seconds, String> {
    units::duration(text)?.filter(|&length| length > 0).ok_or("it must be finite and more than 0".into())
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    let share = number.parse::<f64>().ok().map(|number| number / whole);
    share.filter(|share| (0.0..=1.0).contains(share)).ok_or("give a share from 0 to 1, or from 0% to 100%")
}

fn seconds(text: &str) -> Result<RangeInclusive<Seconds>, &'static str> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    let bounds =
        least.parse::<u32>().ok().zip(most.parse::<u32>().ok()).filter(|(least, most)| least <= most);
    bounds
        .map(|(least, most)| least.into()..=most.into())
        .ok_or("give seconds, such as 10, or the least and then the most, such as 5-120")
}
