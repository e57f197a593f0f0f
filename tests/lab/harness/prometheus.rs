//! A real Prometheus on a loopback port, with the project's alert rules.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::TcpStream;
use std::process::{Child, Command};

use serde_json::{Value, json};

use super::{Lab, await_some, await_true, project_file, succeed};

/// The status and the body of the answer.
pub fn get(address: &str, path: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    let answer = io::read_to_string(stream).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}

/// The address that a program names after `mark` in its log, once it does.
pub fn await_address(mark: &str, log: impl Fn() -> String) -> String {
    await_some(&format!("the log has {mark:?}"), || {
        Some(log().split_once(mark)?.1.split_once('\n')?.0.to_owned())
    })
}

/// Dropping it ends it.
pub struct Prometheus {
    child: Child,
    address: String,
}

impl Prometheus {
    /// Scrapes the targets every second, in the job `lab`.
    pub fn scraping(lab: &Lab, targets: &[&str]) -> Self {
        let [conf, log, data] =
            ["prometheus.yml", "prometheus.log", "prometheus"].map(|name| lab.scratch(name));
        let settings = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [project_file("conf/prometheus/alerts.yml")],
            "scrape_configs": [{"job_name": "lab", "static_configs": [{"targets": targets}]}],
        });
        fs::write(&conf, settings.to_string()).unwrap();
        let mut command = Command::new("prometheus");
        command.arg("--config.file").arg(conf).arg("--storage.tsdb.path").arg(data);
        command.arg("--web.listen-address=127.0.0.1:0").stderr(File::create(&log).unwrap());
        let mut this =
            Self { child: command.spawn().expect("Prometheus is installed"), address: String::new() };
        this.address = await_address("msg=\"Listening on\" address=", || fs::read_to_string(&log).unwrap());
        await_true("Prometheus is ready", || get(&this.address, "/-/ready").0 == 200);
        this
    }

    /// The `data` that Prometheus's API gives for this path and these parameters.
    pub fn ask(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let escape = |text: &str| String::from_iter(text.bytes().map(|byte| format!("%{byte:02X}")));
        let query = Vec::from_iter(parameters.iter().map(|(key, value)| format!("{key}={}", escape(value))));
        let (status, body) = get(&self.address, &format!("/api/v1/{path}?{}", query.join("&")));
        assert_eq!(status, 200, "{parameters:?}: {body}");
        serde_json::from_str::<Value>(&body).unwrap()["data"].take()
    }

    /// The present value of the first series of a query.
    pub fn value(&self, query: &str) -> Option<f64> {
        self.ask("query", &[("query", query)])["result"][0]["value"][1].as_str()?.parse().ok()
    }

    /// Fails unless the text follows Prometheus's format and its rules for names.
    pub fn lint(lab: &Lab, metrics: &str) {
        let path = lab.scratch("linted.prom");
        fs::write(&path, metrics).unwrap();
        succeed(Command::new("promtool").args(["check", "metrics"]).stdin(File::open(path).unwrap()));
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        // Both fail only when it has ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
