//! What a seeded random component asks of the nodes. Most users know the hardware, and ask for a part
//! of a node that exists.

use fastrand::Rng;

use super::hardware::Hardware;
use super::site::{Island, Network, Site};
use super::{one_in, pick};
use crate::harness::Release;

const CONSTRAINTS: [&str; 8] = [
    "red",
    "green",
    "red&green",
    "red|blue",
    "red|green&blue",
    "(red&green)|blue",
    "[red|green]",
    "[green|blue]&any",
];
/// Few users count features.
const COUNTS: [&str; 2] = ["red*2", "[red*1&blue*1]"];

/// sbatch's options for a part of the island's nodes of this `kind`. `memory` picks the way of asking for memory.
pub fn request(site: &Site, island: &Island, kind: usize, memory: u32, rng: &mut Rng) -> Vec<String> {
    let (known, count) = &island.kinds[kind];
    let hardware = if one_in(rng, 30) { Hardware::new(true, site.selector, rng) } else { known.clone() };
    let most = if island.network == Network::Blocks { island.nodes } else { *count };
    let nodes = pick(rng, &[1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 4, 6]).min(most);
    let has_tres = site.selector.contains("cons_tres");
    let wants_gpus = hardware.gpu_count() > 0 && !one_in(rng, 5);
    let mut options = match wants_gpus {
        true if has_tres && !one_in(rng, 6) => gpu_shape(&hardware, nodes, rng),
        true => [cpu_shape(&hardware, nodes, rng), vec![format!("--gres=gpu:{}", gpus(&hardware, rng).0)]]
            .concat(),
        false => cpu_shape(&hardware, nodes, rng),
    };
    let part = |of: u32, rng: &mut Rng| hardware.memory_mb / of * pick(rng, &[1, 2, 4, 7]) / 8;
    options.extend(match memory {
        0..=2 => Some(format!("--mem={}M", part(1, rng))),
        3 => Some("--mem=0".into()),
        4 | 5 => Some(format!("--mem-per-cpu={}M", part(hardware.cpus, rng))),
        6 if wants_gpus && has_tres => Some(format!("--mem-per-gpu={}M", part(hardware.gpu_count(), rng))),
        _ => None,
    });
    let node = format!("{}{}", island.name, rng.u32(1..=island.nodes));
    options.extend(match rng.u32(..40) {
        0..=4 => Some("--exclusive".into()),
        5 => Some("--exclusive=user".into()),
        6 | 7 => Some("--oversubscribe".into()),
        8 if one_in(rng, 4) => Some(format!("-C '{}'", pick(rng, &COUNTS))),
        8..=11 => Some(format!("-C '{}'", pick(rng, &CONSTRAINTS))),
        12 => Some(format!("--prefer='{}'", pick(rng, &CONSTRAINTS[..4]))),
        13 => Some(format!("-w {node}")),
        14 => Some(format!("-x {node}")),
        15 | 16 => Some(pick(rng, &["--threads-per-core=1", "--hint=nomultithread"]).into()),
        17 => Some("--contiguous".into()),
        18 | 19 => Some("--ntasks-per-core=1".into()),
        // slurmctld 24.11.5 crashes on --spread-job beside --gpus.
        20 if !wants_gpus || site.release != Release::V24_11 => Some("--spread-job".into()),
        21..=23 if wants_gpus && has_tres => Some("--gres-flags=enforce-binding".into()),
        24..=26 if island.network == Network::Tree => Some("--switches=1@10:00:00".into()),
        24..=26 if island.network == Network::Blocks && site.release >= Release::V24_11 => {
            Some("--exclusive=topo".into())
        }
        _ => None,
    });
    if island.network == Network::Blocks && options[0] == format!("-N{nodes}") && nodes > 1 && rng.bool() {
        let sizes: Vec<u32> = (1..=nodes.min(4)).filter(|size| nodes % size == 0).collect();
        options.push(format!("--segment={}", pick(rng, &sizes)));
    }
    options
}

/// Some of a node's GPUs, as `TYPE:COUNT` or `COUNT`; then the `TYPE:` and the count alone.
fn gpus(hardware: &Hardware, rng: &mut Rng) -> (String, String, u32) {
    let (kind, most) = match pick(rng, hardware.gpus) {
        (kind, count) if !kind.is_empty() && rng.bool() => (format!("{kind}:"), count),
        _ => (String::new(), hardware.gpu_count()),
    };
    let count = pick(rng, &[1, 1, 1, 2, 2, 3, most / 2, most, most]).min(most);
    (format!("{kind}{count}"), kind, count)
}

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

fn gpu_shape(hardware: &Hardware, nodes: u32, rng: &mut Rng) -> Vec<String> {
    let (per_node, kind, count) = gpus(hardware, rng);
    let fair = (hardware.cpus / hardware.gpu_count()).max(1);
    let cpus = if rng.bool() { fair } else { rng.u32(1..=fair) };
    let (total, sockets) = (nodes * count, rng.u32(1..=hardware.sockets));
    let on_each = format!("{}{per_node}", pick(rng, &["--gres=gpu:", "--gpus-per-node="]));
    words(&match rng.u32(..16) {
        0 => format!("-N{nodes} {on_each}"),
        1..=3 => format!("-N{nodes} --ntasks-per-node=1 -c{} {on_each}", cpus * count),
        4..=6 => format!("-N{nodes} --ntasks-per-node={count} -c{cpus} {on_each}"),
        7 => format!("-N{nodes} {on_each} --cpus-per-gpu={cpus}"),
        8 => format!("-n{total} -c{cpus} --gpus-per-task={kind}1"),
        9 => format!("-N{nodes} --ntasks-per-node={count} -c{cpus} --gpus-per-task={kind}1"),
        10 => format!("--gpus={kind}{total} --cpus-per-gpu={cpus}"),
        11 => format!("-N{nodes} --gpus={kind}{total}"),
        12 => format!("-n{} -c{cpus} --gpus={kind}{total}", pick(rng, &[nodes, total])),
        13 => format!("--gpus={kind}{total} --ntasks-per-gpu={}", rng.u32(1..=fair.min(2))),
        14 => format!("-N{nodes} {on_each} --ntasks-per-gpu={}", rng.u32(1..=fair.min(2))),
        _ => {
            let each = (count / hardware.sockets).max(1);
            format!(
                "-N{nodes} --sockets-per-node={sockets} --gpus-per-socket={kind}{each} -c{}",
                cpus * each * sockets
            )
        }
    })
}

fn cpu_shape(hardware: &Hardware, nodes: u32, rng: &mut Rng) -> Vec<String> {
    let each = if rng.bool() { rng.u32(1..hardware.cpus) } else { rng.u32(1..=4) };
    words(&match rng.u32(..8) {
        0 => format!("-N{nodes}"),
        1 => format!("-n{}", nodes * each),
        2 => format!("-N{nodes} -n{}", nodes * each + 1),
        3 => format!("-N{nodes} --ntasks-per-node={each}"),
        4 => format!("-n{nodes} -c{each}"),
        5 => format!("-N{nodes}-{} -n{}", nodes + 1, nodes + each),
        6 => {
            let on_socket = each.div_ceil(hardware.sockets);
            format!("-N{nodes} -n{} --ntasks-per-socket={on_socket}", nodes * each)
        }
        _ => format!("-N{nodes} --mincpus={each}"),
    })
}
