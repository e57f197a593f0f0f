//! Reads the confs that sites have published.

use std::path::{Path, PathBuf};

use super::*;

fn corpus() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/corpus/conf")
}

/// The unfinished ones, each with the place and the words of its first error.
const REFUSED: [(&str, &str, &str); 2] =
    [("hotep.conf", "hotep.conf:125", "defines \"Compute\""), ("hfcluster", "slurm.conf:68", "cannot read")];

#[test]
#[ignore = "needs ../shared"]
fn every_public_conf_is_read_or_refused_with_line_and_cause() {
    let mut read = 0;
    for entry in fs::read_dir(corpus()).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        let main = match name {
            "topology" => continue,
            "aws-parallelcluster" => path.join("slurm_parallelcluster.conf"),
            _ if path.is_dir() => path.join("slurm.conf"),
            _ => path.clone(),
        };
        match (Conf::read(&main), REFUSED.iter().find(|(refused, ..)| *refused == name)) {
            (Err(error), Some((_, start, words))) => assert_one(&[error], Level::Error, start, words),
            (Ok(conf), None) => {
                assert!(!conf.cluster().nodes.is_empty(), "{name}");
                read += 1;
            }
            (outcome, _) => panic!("{name}: {:?}", outcome.err()),
        }
    }
    assert!(read >= 20, "only {read} were found");
}

#[test]
#[ignore = "needs ../shared"]
fn every_public_topology_is_read() {
    for (name, plugin, units) in [
        ("schedmd-large-tree", "tree", 529),
        ("topograph-block", "block", 12),
        ("cyclecloud-block", "block", 4),
    ] {
        let text = fs::read_to_string(corpus().join(format!("topology/{name}.conf"))).unwrap();
        let setting = format!("TopologyPlugin=topology/{plugin}");
        let conf = inspect(&[("slurm.conf", &setting), ("topology.conf", &text)]);
        assert_eq!(conf.diagnostics(), [], "{name}");
        assert_eq!(conf.topology.0[0].units.len(), units, "{name}");
    }
}
