//! Seeded random kinds of node, as GPU clusters have them.

use std::fmt::Write;

use fastrand::Rng;

use super::{one_in, pick};

/// The GPUs of a node by type; the empty type is none.
type Gpus = &'static [(&'static str, u32)];

const GPUS: [Gpus; 8] = [
    &[("", 4)],
    &[("", 8)],
    &[("big", 4)],
    &[("big", 4)],
    &[("big", 8)],
    &[("big", 8)],
    &[("small", 2)],
    &[("big", 2), ("small", 2)],
];

#[derive(Clone)]
pub struct Hardware {
    pub sockets: u32,
    /// On each socket.
    pub cores: u32,
    pub threads: u32,
    pub memory_mb: u32,
    pub gpus: Gpus,
    /// The CPUs that Slurm has to give.
    pub cpus: u32,
    /// gres.conf ties each GPU to the cores of one socket.
    ties_gpus: bool,
    more_keys: String,
}

impl Hardware {
    pub fn new(has_gpus: bool, selector: &str, rng: &mut Rng) -> Self {
        let (sockets, cores) = (pick(rng, &[1, 2, 2, 2]), pick(rng, &[8, 12, 16, 32]));
        let threads = pick(rng, &[1, 2]);
        let mut cpus = sockets * cores * threads;
        let more_keys = match rng.u32(..10) {
            // Only a slurmd turns CoreSpecCount into such a list.
            0 if selector.contains("cons_tres") && !selector.contains("CR_Socket") => {
                cpus -= threads;
                ["", "CpuSpecList=0", "CpuSpecList=0,1"][threads as usize].to_owned()
            }
            1 => "MemSpecLimit=4000".to_owned(),
            2 if threads == 2 => {
                cpus /= threads;
                format!("CPUs={cpus}")
            }
            _ => String::new(),
        };
        let memory_mb = sockets * cores * pick(rng, &[4000, 8000, 16000]);
        let gpus = if has_gpus { pick(rng, &GPUS) } else { &[] };
        Self { sockets, cores, threads, memory_mb, gpus, cpus, ties_gpus: !one_in(rng, 2), more_keys }
    }

    pub fn gpu_count(&self) -> u32 {
        self.gpus.iter().map(|(_, count)| count).sum()
    }

    /// For a node's line in slurm.conf.
    pub fn keys(&self) -> String {
        let Self { sockets, cores, threads, memory_mb, more_keys, .. } = self;
        let gres = self.gpus.iter().map(|(kind, count)| format!("gpu:{kind}:{count}").replace("::", ":"));
        let gres = gres.collect::<Vec<_>>().join(",");
        let gres = if gres.is_empty() { gres } else { format!("Gres={gres}") };
        format!(
            "Sockets={sockets} CoresPerSocket={cores} ThreadsPerCore={threads} RealMemory={memory_mb} {gres} {more_keys}"
        )
    }

    /// The lines of gres.conf for these nodes.
    pub fn gres_conf(&self, nodes: &str) -> String {
        let kinds = self.gpus.iter().flat_map(|&(kind, count)| (0..count).map(move |_| kind));
        let mut lines = String::new();
        for (index, kind) in (0..).zip(kinds) {
            write!(lines, "NodeName={nodes} Name=gpu File=/dev/gpu{index}").unwrap();
            if !kind.is_empty() {
                write!(lines, " Type={kind}").unwrap();
            }
            if self.ties_gpus {
                let first = index * self.sockets / self.gpu_count() * self.cores;
                write!(lines, " Cores={first}-{}", first + self.cores - 1).unwrap();
            }
            lines.push('\n');
        }
        lines
    }
}
