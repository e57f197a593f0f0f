//! Seeded random jobs.

use fastrand::Rng;

use super::request::request;
use super::site::Site;
use super::verdict::Placement;
use super::{one_in, pick};

pub const USERS: [&str; 2] = ["user1", "user2"];

#[derive(Clone, Debug)]
pub struct Probe {
    pub island: usize,
    pub user: &'static str,
    /// sbatch options, for each component.
    pub components: Vec<Vec<String>>,
}

impl Probe {
    /// `running` are jobs on the same island, for it to depend on.
    pub fn new(site: &Site, island: usize, running: &[u32], rng: &mut Rng) -> Self {
        let mut drawn = std::iter::repeat_with(|| Self::draw(site, island, running, rng));
        drawn.find(|probe| !probe.contradicts_itself()).unwrap()
    }

    /// sbatch refuses these pairs, even across components, before the controller sees the job.
    fn contradicts_itself(&self) -> bool {
        let pairs = [
            ("--hint", "--sockets-per-node"),
            ("--ntasks-per-gpu", "--gpus-per-socket"),
            ("--ntasks-per-gpu", "--gpus-per-task"),
            ("--ntasks-per-gpu", "--ntasks-per-node"),
        ];
        pairs.iter().any(|(one, other)| self.has(one) && self.has(other))
    }

    fn draw(site: &Site, island: usize, running: &[u32], rng: &mut Rng) -> Self {
        let (place, user) = (&site.islands[island], pick(rng, &USERS));
        let name = place.name;
        let (qos, partition) = (pick(rng, &["low", "low", "high"]), pick(rng, &["main", "spare"]));
        let mut shared =
            vec![format!("-A {name}{}", pick(rng, &["one", "one", "two"])), format!("-q {name}{qos}")];
        shared.extend((!one_in(rng, 10)).then(|| format!("-t {}", pick(rng, &[30, 60, 120, 240]))));

        let count = if one_in(rng, 7) { 2 } else { 1 };
        shared.push(format!("-p {name}{partition}"));
        // sbatch refuses a hetjob whose components ask for memory in different ways.
        let memory = rng.u32(..10);
        // A hetjob's components are meant for different kinds of node, if the island has such.
        let first_kind = rng.usize(..2);
        let component =
            |offset| [shared.clone(), request(site, place, (first_kind + offset) % 2, memory, rng)].concat();
        let mut components: Vec<Vec<String>> = (0..count).map(component).collect();
        // sbatch 26.05 refuses --gpus-per-node in a component after one with --gres=gpu.
        if components.iter().flatten().any(|option| option.starts_with("--gres=gpu:")) {
            for option in components.iter_mut().flatten() {
                *option = option.replace("--gpus-per-node=", "--gres=gpu:");
            }
        }
        if let [options] = &mut components[..] {
            // Slurm preempts for one task of an array at a time, with long pauses between.
            let may_preempt = match site.preempter {
                "preempt/qos" => qos == "high",
                "preempt/partition_prio" => partition == "main",
                _ => false,
            };
            match rng.u32(..24) {
                0 | 1 if !may_preempt => {
                    options.push(format!("--array={}", pick(rng, &["1-3", "1-4%2", "2-6:2"])))
                }
                2 | 3 => {
                    options.retain(|option| !option.starts_with("-t "));
                    options.push("-t 240 --time-min=60".into());
                }
                4 => options.push(format!("--deadline=now+{}minutes", pick(rng, &[100, 200, 1000]))),
                5 => options.extend(rng.choice(running).map(|job| {
                    format!(
                        "--dependency={}:{job}",
                        pick(rng, &["after", "afterok", "afterany", "afternotok"])
                    )
                })),
                6 | 7 => {
                    options.retain(|option| !option.starts_with("-p "));
                    options.push(format!("-p {name}main,{name}spare"));
                }
                8..=10 => {
                    options.push(format!("-L {name}lic:{}", pick(rng, &[1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 5])))
                }
                11..=17 if user == "user1" => {
                    options.extend(place.reservation.iter().map(|name| format!("--reservation={name}")));
                }
                _ => {}
            }
        }
        Self { island, user, components }
    }

    /// Its command line, with `more` added to each component.
    pub fn options(&self, more: &str) -> String {
        let components = self.components.iter().map(|options| format!("{} {more}", options.join(" ")));
        components.collect::<Vec<_>>().join(" : ")
    }

    pub fn without(&self, option: &str) -> Self {
        let mut probe = self.clone();
        probe.components.iter_mut().for_each(|options| options.retain(|given| !given.starts_with(option)));
        probe
    }

    /// The same job, but waiting neither for another job nor for fewer switches.
    pub fn impatient(&self) -> Self {
        self.without("--dependency").without("--switches")
    }

    /// The same job with its GPUs on any socket.
    pub fn on_any_socket(&self) -> Self {
        let mut probe =
            self.without("--sockets-per-node").without("--gpus-per-socket").without("--gres-flags");
        for (options, given) in probe.components.iter_mut().zip(&self.components) {
            let per_socket = given.iter().find_map(|option| option.strip_prefix("--gpus-per-socket="));
            let Some(kind) = per_socket.map(|gpus| gpus.trim_end_matches(char::is_numeric)) else { continue };
            let count =
                number(given, "--gpus-per-socket=").unwrap() * number(given, "--sockets-per-node=").unwrap();
            options.push(format!("--gpus-per-node={kind}{count}"));
        }
        probe
    }

    pub fn on_whole_nodes(&self) -> Self {
        let mut probe = self.without("--oversubscribe");
        probe.components.iter_mut().for_each(|options| options.push("--exclusive".into()));
        probe
    }

    /// The same job, packed, and with memory that does not grow with the sockets that it gets.
    pub fn on_few_sockets(self, placements: &[Placement]) -> Self {
        let mut probe = self.with_memory_per_node(placements);
        for options in &mut probe.components {
            options.push("--distribution=block:block --use-min-nodes".into());
        }
        probe
    }

    /// The same job, asking for each node's memory outright. sbatch wants that of all components or none.
    pub fn with_memory_per_node(&self, placements: &[Placement]) -> Self {
        if !self.has("--mem-per-") {
            return self.clone();
        }
        let mut probe = self.without("--mem-per-");
        for (options, placement) in probe.components.iter_mut().zip(placements) {
            options.push(format!("--mem={}", placement.memory_mb));
        }
        probe
    }

    /// The same job, told where to run.
    pub fn placed(mut self, placements: &[Placement]) -> Self {
        for (options, Placement { partition, nodes, .. }) in self.components.iter_mut().zip(placements) {
            // Slurm refuses counts in brackets beside a list of nodes that meets them.
            options.retain(|option| !option.contains("*1&"));
            options.push(format!("-p {partition} -N{} -w {}", nodes.len(), nodes.join(",")));
        }
        self
    }

    /// In seconds from its submission.
    pub fn deadline(&self) -> Option<u64> {
        let given = self.components[0].iter().find_map(|option| option.strip_prefix("--deadline=now+"))?;
        Some(given.trim_end_matches("minutes").parse::<u64>().unwrap() * 60)
    }

    /// For each component, the product of `-n` and `-c` or of `-N` and `--mincpus`; else 0.
    pub fn cpus_asked(&self) -> impl Iterator<Item = u32> {
        let product =
            |options: &[String], count, each| Some(number(options, count)? * number(options, each)?);
        self.components.iter().map(move |options| {
            product(options, "-n", "-c").or(product(options, "-N", "--mincpus=")).unwrap_or(0)
        })
    }

    /// For each component, the count of `--gpus`.
    pub fn gpus_asked(&self) -> impl Iterator<Item = Option<u32>> {
        self.components.iter().map(|options| number(options, "--gpus="))
    }

    /// It keeps other users off its nodes.
    pub fn owns_nodes(&self, site: &Site) -> bool {
        self.has("--exclusive=user")
            || site.islands[self.island].partitions_with(&["ExclusiveUser"]).any(|name| self.has(name))
    }

    pub fn has(&self, option: &str) -> bool {
        self.components.iter().flatten().any(|given| given.contains(option))
    }
}

/// The number with which this option ends.
fn number(options: &[String], name: &str) -> Option<u32> {
    options.iter().find_map(|option| option.strip_prefix(name)?.rsplit(':').next()?.parse().ok())
}
