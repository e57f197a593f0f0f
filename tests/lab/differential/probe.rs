//! Seeded random jobs.

use fastrand::Rng;

use super::site::{Island, Site};
use super::verdict::Placement;
use super::{one_in, pick};

const CONSTRAINTS: [&str; 10] = [
    "red",
    "green",
    "red&green",
    "red|blue",
    "red|green&blue",
    "(red&green)|blue",
    "[red|green]",
    "[green|blue]&any",
    "red*2",
    "[red*1&blue*1]",
];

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
        let (place, user) = (&site.islands[island], pick(rng, &["user1", "user2"]));
        let name = place.name;
        let (qos, partition) = (pick(rng, &["low", "low", "high"]), pick(rng, &["main", "spare"]));
        let mut shared =
            vec![format!("-A {name}{}", pick(rng, &["one", "one", "two"])), format!("-q {name}{qos}")];
        shared.extend((!one_in(rng, 10)).then(|| format!("-t {}", pick(rng, &[30, 60, 120, 240]))));

        let count = if one_in(rng, 7) { 2 } else { 1 };
        shared.push(format!("-p {name}{partition}"));
        // sbatch refuses a hetjob whose components ask for memory in different ways.
        let memory = rng.u32(..10);
        let component = |_| [shared.clone(), request(site, place, memory, rng)].concat();
        let mut components: Vec<Vec<String>> = (0..count).map(component).collect();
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
                8..=10 => options.push(format!("-L {name}lic:{}", pick(rng, &[1, 2, 2, 3, 5]))),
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
        let mut probe = self.clone();
        for option in probe.components.iter_mut().flatten() {
            *option = option.replace("--sockets-per-node=1 --gpus-per-socket", "--gpus-per-node");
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
        let product = |option: &String| {
            let (count, each) = option[2..].split_once(" -c").or(option[2..].split_once(" --mincpus="))?;
            Some(count.parse::<u32>().ok()? * each.parse::<u32>().ok()?)
        };
        self.components.iter().map(move |options| options.iter().find_map(product).unwrap_or(0))
    }

    /// For each component, the count of `--gpus`.
    pub fn gpus_asked(&self) -> impl Iterator<Item = Option<u32>> {
        let count = |option: &String| option.strip_prefix("--gpus=")?.rsplit(':').next()?.parse().ok();
        self.components.iter().map(move |options| options.iter().find_map(count))
    }

    pub fn has_more_tasks_than_gpus_give_cpus(&self) -> bool {
        self.components.iter().zip(self.gpus_asked()).any(|(options, gpus)| {
            let words = || options.iter().flat_map(|option| option.split(' '));
            let number = |name| words().find_map(|word| word.strip_prefix(name)?.parse::<u32>().ok());
            let tasks = number("-n").or_else(|| Some(number("-N")? * number("--ntasks-per-node=")?));
            gpus.zip(number("--cpus-per-gpu=")).is_some_and(|(gpus, each)| tasks > Some(gpus * each))
        })
    }

    pub fn has(&self, option: &str) -> bool {
        self.components.iter().flatten().any(|given| given.contains(option))
    }
}

/// What one component asks of the nodes. `memory` picks its way of asking for memory.
fn request(site: &Site, island: &Island, memory: u32, rng: &mut Rng) -> Vec<String> {
    let has_tres = site.selector.contains("cons_tres");
    let nodes = pick(rng, &[1, 1, 1, 1, 2, 2, 2, 3]);
    let each = if one_in(rng, 3) { rng.u32(1..=island.cpus) } else { rng.u32(1..=4) };
    let (shape, tasks) = match rng.u32(..7) {
        0 => (format!("-N{nodes}"), None),
        1 => (format!("-n{}", nodes * each), Some(nodes * each)),
        2 => (format!("-N{nodes} -n{}", nodes * each + 1), Some(nodes * each + 1)),
        3 => (format!("-N{nodes} --ntasks-per-node={each}"), Some(nodes * each)),
        4 => (format!("-n{nodes} -c{each}"), Some(nodes)),
        5 => (format!("-N{nodes}-{} -n{}", nodes + 1, nodes + each), Some(nodes + each)),
        _ => (format!("-N{nodes} --mincpus={each}"), None),
    };
    let sets_cpus = shape.contains("-c");
    let mut options = vec![shape];

    let wants_gpus = island.gpus > 0 && one_in(rng, 3);
    if wants_gpus {
        let (kind, count) =
            (pick(rng, &["", "", "", "big:", "big:", "small:"]), pick(rng, &[1, 1, 1, 2, 2, 3]));
        options.push(match rng.u32(..if has_tres { 6 } else { 1 }) {
            1 => format!("--gpus-per-node={kind}{count}"),
            2 | 3 if options[0].starts_with("-N") || tasks >= Some(nodes) => {
                format!("--gpus={kind}{}", nodes * count)
            }
            4 if tasks.is_some_and(|tasks| tasks <= 6) => format!("--gpus-per-task={kind}1"),
            5 => format!("--sockets-per-node=1 --gpus-per-socket={kind}{count}"),
            _ => format!("--gres=gpu:{kind}{count}"),
        });
        if has_tres && !sets_cpus && one_in(rng, 6) {
            options.push(format!("--cpus-per-gpu={}", rng.u32(1..=3)));
        }
    }
    options.extend(match memory {
        0..=2 => Some(format!("--mem={}", pick(rng, &["1G", "4000M", "4G", "7000", "15G", "30G", "0"]))),
        3 | 4 => Some(format!("--mem-per-cpu={}", pick(rng, &["500M", "1G", "3000"]))),
        5 | 6 if wants_gpus && has_tres => Some(format!("--mem-per-gpu={}", pick(rng, &["2G", "5000M"]))),
        _ => None,
    });
    let node = format!("{}{}", island.name, rng.u32(1..=island.nodes));
    options.extend(match rng.u32(..28) {
        0 | 1 => Some("--exclusive".into()),
        2 => Some("--exclusive=user".into()),
        3 | 4 => Some("--oversubscribe".into()),
        5..=8 => Some(format!("-C '{}'", pick(rng, &CONSTRAINTS))),
        9 => Some(format!("--prefer='{}'", pick(rng, &CONSTRAINTS[..4]))),
        10 => Some(format!("-w {node}")),
        11 => Some(format!("-x {node}")),
        12 => Some(pick(rng, &["--threads-per-core=1", "--hint=nomultithread"]).into()),
        13 => Some("--contiguous".into()),
        14..=16 if site.has_switches => Some("--switches=1@10:00:00".into()),
        _ => None,
    });
    options
}
