//! Tests reading SWF logs and sacct dumps.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;
use crate::simulate::workload::{MachineSize, Shape, TraceJob};

/// 2026-01-01T00:00:00.
const NEW_YEAR: i64 = 1_767_225_600;

const SWF: &str = "; MaxNodes: 4 (batch)\n; MaxProcs: 16\n; UnixStartTime: 1000\n\
    2 20 -1 500 4 1.5 -1 -1 300 -1 1 7 -1 -1 -1 -1 -1 -1\n\
    1 10 5 100 8 -1 -1 6 300 -1 1 3 -1 -1 -1 -1 -1 -1\n\
    3 30 0 0 4 -1 -1 4 300 -1 5 7 -1 -1 -1 -1 -1 -1\n\
    4 40 0 10 4 -1 -1 4 -1 -1 1 7 -1 -1 -1 -1 -1 -1\n";

const HEADER: &str = "JobID|Submit|Start|Elapsed|Timelimit|State|AllocTRES\n";

fn parse(text: impl AsRef<[u8]>) -> Result<Workload> {
    read(text.as_ref(), "trace", None, &Zone::Utc)
}

fn refusal(text: impl AsRef<[u8]>) -> String {
    parse(text).unwrap_err().to_string()
}

/// Rows under `HEADER`, in which `@` stands for the date and the hour.
fn dump(rows: &str) -> Workload {
    parse(format!("{HEADER}{}", rows.replace('@', "2026-01-01T00:"))).unwrap()
}

/// The id, and in minutes the arrival, the recorded start and the run time.
fn summary(workload: &Workload) -> Vec<String> {
    let one = |job: &TraceJob| {
        let start = job.recorded_start.map(|start| (start - NEW_YEAR) / 60);
        format!("{} {} {start:?} {}", job.id, (job.arrival - NEW_YEAR) / 60, job.run_time / 60)
    };
    workload.records.iter().map(one).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(bytes).unwrap();
    packed.finish().unwrap()
}

#[test]
fn swf_follows_the_published_method() {
    let workload = parse(SWF).unwrap();
    let facts = |job: &TraceJob| (job.id.number, job.arrival, job.recorded_start, job.run_time, job.cpus());
    let jobs: Vec<_> = workload.records.iter().map(facts).collect();
    assert_eq!(jobs, [(1, 1010, Some(1015), 100, 6), (2, 1020, None, 300, 4)]);
    assert_eq!(workload.size, Some(MachineSize { processors: 16, nodes: Some(4) }));
    assert_eq!(workload.causes(), "1 without a requested time, 1 without a run time");
}

#[test]
fn ordinary_variants_read_alike() {
    let sacct =
        format!("{HEADER}1|2026-01-01T00:00:00|2026-01-01T00:01:00|00:02:00|01:00:00|COMPLETED|cpu=2\n");
    for clean in [SWF, &sacct] {
        let variants = [
            format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")).into_bytes(),
            format!("$ sacct -P -o JobID,Submit | tee dump\n{clean}").into_bytes(),
            clean.to_uppercase().replace('|', ";").into_bytes(),
            clean.trim_end().into(),
            [gzip(&clean.as_bytes()[..30]), gzip(&clean.as_bytes()[30..])].concat(),
        ];
        variants.iter().for_each(|variant| assert_eq!(parse(variant), parse(clean)));
    }
}

const PLAIN: &str = "JobID|User|JobName|Submit|Elapsed|Timelimit|NCPUS|AllocTRES|Comment\n\
    1|user1|a, \"b\"; c|2026-01-05T00:00:12|02:35:53|06:00:00|8|cpu=8,mem=4G|\n\
    1.0||\"step|2026-01-05T00:00:14|02:35:50||8|cpu=8,mem=4G|\n\
    2|user2|d|2026-01-05T00:00:18|00:28:27|1-00:00:00|4|cpu=4,mem=4G|\n";

/// `PLAIN` as a spreadsheet would save it, with each cell passed through `edit`.
fn resaved(builder: &csv::WriterBuilder, edit: impl Fn(&str) -> &str) -> Vec<u8> {
    let mut writer = builder.from_writer(Vec::new());
    PLAIN.lines().for_each(|line| writer.write_record(line.split('|').map(&edit)).unwrap());
    writer.into_inner().unwrap()
}

#[test]
fn a_dump_from_a_spreadsheet_reads_as_the_dump_itself() {
    use csv::{QuoteStyle, Terminator};
    let clean = parse(PLAIN).unwrap();
    assert_eq!((clean.records.len(), clean.causes().as_str()), (2, ""));
    fn as_floats(cell: &str) -> &str {
        [("1", "1.0"), ("2", "2.0"), ("4", "4.00"), ("8", "8,0")]
            .iter()
            .find(|it| it.0 == cell)
            .map_or(cell, |it| it.1)
    }
    for delimiter in *b",;\t|" {
        for (style, end) in
            [(QuoteStyle::Necessary, Terminator::CRLF), (QuoteStyle::Always, Terminator::Any(b'\r'))]
        {
            let mut builder = csv::WriterBuilder::new();
            builder.delimiter(delimiter).quote_style(style).terminator(end);
            for text in [
                resaved(&builder, |cell| cell),
                resaved(&builder, as_floats),
                resaved(&builder, |cell| if cell == "1.0" { "1" } else { cell }),
                resaved(&builder, |cell| if cell == "d" { "two\nlines" } else { cell }),
            ] {
                assert_eq!(parse(&text).as_ref(), Ok(&clean), "{}", String::from_utf8_lossy(&text));
            }
        }
    }
    let in_one_column: String =
        PLAIN.lines().map(|line| format!("\"{}\"\n", line.replace('"', "\"\""))).collect();
    assert_eq!(parse(in_one_column).as_ref(), Ok(&clean));
    assert_eq!(parse(PLAIN.replace('\n', ",,\n")), Ok(clean));
}

#[test]
fn a_value_that_a_spreadsheet_has_changed_is_refused() {
    for (intact, changed) in [
        ("2", "1.23457E+06"),
        ("2", "1.234"),
        ("4", "1,024"),
        ("00:28:27", "00:28"),
        ("00:28:27", "0.0197"),
        ("2026-01-05T00:00:18", "1/5/2026 0:00"),
        ("2026-01-05T00:00:18", "2026-01-05 00:00"),
        ("2026-01-05T00:00:18", "46027"),
    ] {
        let error =
            refusal(resaved(&csv::WriterBuilder::new(), |cell| if cell == intact { changed } else { cell }));
        assert!(
            error.starts_with("trace:4:") && error.contains(changed) && error.contains("spreadsheet"),
            "{error}"
        );
    }
}

#[test]
fn steps_arrays_and_unfinished_jobs() {
    let workload = dump(
        "1|@00:00|@01:00|00:02:00|01:00:00|COMPLETED|cpu=2\n\
         1.batch|@01:00|@01:00|00:02:00||COMPLETED|cpu=2\n\
         5_1|@02:00|@03:00|00:10:30|00:10:00|TIMEOUT|cpu=1\n\
         5_[2-9%1]|@02:00|Unknown|00:00:00|00:10:00|PENDING|\n\
         6|@03:00|@04:00|00:05:00|UNLIMITED|RUNNING|cpu=1\n\
         7|@04:00|@09:00|00:00:00|01:00:00|CANCELLED by 1000|\n\
         8.0|@06:00|@06:00|00:01:00||COMPLETED|cpu=1\n\
         8.1|@08:00|@08:00|00:02:00||COMPLETED|cpu=4\n",
    );
    assert_eq!(summary(&workload), ["1 0 Some(1) 2", "5_1 2 Some(3) 10", "6 3 Some(4) 5", "8 6 None 4"]);
    assert_eq!((workload.causes().as_str(), workload.notes.len()), ("2 never started", 2));
    assert_eq!((workload.records[2].time_limit, workload.records[3].cpus()), (None, 4));
}

#[test]
fn requeues_rollbacks_and_components_make_one_job() {
    let workload = dump(
        "1|@00:00|@01:00|00:02:00|01:00:00|PREEMPTED|cpu=2\n\
         3+0|@02:00|@03:00|00:00:00|00:30:00|PENDING|cpu=2,node=1\n\
         1|@04:00|@10:00|00:20:00|01:00:00|COMPLETED|cpu=2\n\
         3+1|@02:00|@06:00|00:09:00|00:30:00|COMPLETED|cpu=16,gres/gpu=8,mem=64G,node=2\n\
         3+0|@04:00|@06:00|00:08:00|00:30:00|COMPLETED|cpu=2,node=1\n\
         1|@04:00|@10:00|00:20:00|01:00:00|COMPLETED|cpu=2\n\
         1|@40:00|@41:00|00:01:00|01:00:00|FAILED|cpu=2\n",
    );
    assert_eq!(summary(&workload), ["1 0 Some(10) 20", "3 2 Some(6) 9", "1 40 Some(41) 1"]);
    let second = Shape { nodes: Some(2), cpus: 16, gpus: 8, memory_mb: Some(65_536), ..Shape::default() };
    assert_eq!(workload.records[1].components[1].shape, second);
    assert_eq!(workload.causes(), "1 listed twice");
}

#[test]
fn delimiters_and_line_breaks_in_users_text_are_survived() {
    let text = "JobName|JobID|Constraints|Submit|ElapsedRaw|NCPUS|ReqMem|NNodes\n\
                a|b|1|x|y|z|2026-01-01T00:00:00|60|4|100Mc|2\n\
                name|2|two\nlines|2026-01-01T00:01:00|120|4|1Gn|2\n\
                cut|3||2026-01\n\
                plain|4||2026-01-01T00:02:00|180|4|3G|2\n";
    let workload = parse(text).unwrap();
    assert_eq!(summary(&workload), ["1 0 None 1", "2 1 None 2", "4 2 None 3"]);
    let memory: Vec<_> = workload.records.iter().map(|job| job.components[0].shape.memory_mb).collect();
    assert_eq!(memory, [Some(400), Some(2048), Some(3072)]);
    assert_eq!(workload.notes[0], "The first unreadable row is line 5: it has too few columns.");
}

#[test]
fn a_dump_without_a_header_needs_its_columns_named() {
    let row = "1|2026-01-01T00:00:00|2026-01-01T00:01:00|2026-01-01T00:03:00|4|\n";
    let refusal = refusal(row);
    assert!(
        refusal.contains("no column is known to be Submit") && refusal.contains("--columns"),
        "{refusal}"
    );
    let named = read(row.as_bytes(), "trace", Some("jobid%20,submit,start,end,ncpus"), &Zone::Utc);
    assert_eq!(summary(&named.unwrap()), ["1 0 Some(1) 2"]);
}

#[test]
fn bad_input_is_refused_with_its_line_and_cause() {
    let cases = [
        (
            "JobID|Start|NCPUS\n".into(),
            "trace:1: this dump has no Submit column, and no Elapsed column, nor Start",
        ),
        (format!("{HEADER}1|01/02/26|Unknown|00:01:00||FAILED|\n"), "trace:2: no row can be replayed"),
        (format!("{SWF}5 50 0"), "trace:8: this line has 3 of the 18 fields"),
        (SWF.replace("500", "1e99"), "trace:4: field 4, \"1e99\", is not a number"),
        (HEADER.into(), "trace: there is no job to replay"),
        (String::new(), "trace: this is neither an SWF log nor the output of sacct -P"),
        ("x".repeat(2 << 20), "trace:1: this line is longer than 1 MiB"),
    ];
    for (text, expected) in cases {
        assert!(refusal(&text).starts_with(expected), "{}", refusal(&text));
    }
    assert!(refusal(&gzip(SWF.as_bytes())[..60]).contains("cannot read it"));
    let blanks = format!("{}\n", " ".repeat(1 << 19));
    assert!(refusal(gzip(blanks.as_bytes()).repeat(100)).contains("more than 500 times its size"));
}

#[test]
fn damaged_input_never_panics() {
    let sacct = format!(
        "JobName|{HEADER}a|3+1|2026-01-01T00:00:00|2026-01-01T00:01:00|00:02:00|1-0|FAILED|cpu=2,mem=1G\n"
    );
    let mut rng = fastrand::Rng::with_seed(1);
    let mut read = 0;
    for clean in [SWF, &sacct].repeat(1000) {
        let mut bytes = clean.as_bytes().to_vec();
        for _ in 0..rng.usize(1..4) {
            let insert: &[u8] =
                rng.choice([&b"|"[..], b"\n", b"-", b"99999999999", b"\xff", b".", b" "]).unwrap();
            let at = rng.usize(..bytes.len());
            bytes.splice(at..at + rng.usize(0..2), insert.iter().copied());
        }
        read += usize::from(parse(bytes).is_ok());
    }
    assert!((200..1800).contains(&read), "{read}");
}
