//! Random clusters.

use fastrand::Rng;

use super::NOW;
use super::reference::{Size, Uses};
use crate::model::*;

const GRACE: Seconds = 120;
const QOS: [&str; 4] = ["scavenger", "low", "normal", "high"];

pub struct Params {
    pub nodes: u32,
    pub pending: u32,
    /// Whether `high` may preempt `scavenger` and `low`, and `normal` may preempt `scavenger`.
    pub preemption: bool,
}

fn gpus(count: u64) -> Vec<Gres> {
    (count > 0).then(|| Gres { name: "gpu".into(), kind: None, count }).into_iter().collect()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn resources(rng: &mut Rng, with_gpus: bool) -> Resources {
    let gres = gpus(if with_gpus { pick(rng, &[0, 1, 2, 4]) } else { 0 });
    Resources {
        cpus: pick(rng, &[1, 2, 3, 4, 6, 8, 8, 8]),
        memory_mb: pick(rng, &[1000, 8000, 15_000, 30_000]),
        gres,
    }
}

pub fn cluster(seed: u64, params: &Params) -> Cluster {
    let rng = &mut Rng::with_seed(seed);
    let first_gpu = params.nodes * 2 / 3;
    let node = |at: u32| Node {
        name: format!("n{at}"),
        capacity: Resources {
            cpus: pick(rng, &[8, 8, 8, 12]),
            memory_mb: pick(rng, &[32_000, 64_000]),
            gres: gpus(if at >= first_gpu { 4 } else { 0 }),
        },
        weight: pick(rng, &[1, 1, 1, 5]),
        ..Node::default()
    };
    let mut cluster = Cluster { nodes: (0..params.nodes).map(node).collect(), ..Cluster::default() };
    for (name, nodes) in [("cpu", 0..first_gpu), ("gpu", first_gpu..params.nodes), ("all", 0..params.nodes)] {
        cluster.partitions.push(Partition {
            name: name.into(),
            nodes: nodes.collect(),
            ..Partition::default()
        });
    }
    for (priority, name) in (1..).zip(QOS) {
        let outranked = if name == "high" { 2 } else { usize::from(name == "normal") };
        let preempts = QOS[..outranked].iter().map(|name| name.to_string()).collect();
        cluster.qos.push(Qos { name: name.into(), priority, grace_time: GRACE, preempts, ..Qos::default() });
    }
    let backfill = &mut cluster.settings.backfill;
    (backfill.resolution, backfill.window) = pick(rng, &[(60, 3600), (300, 14_400), (600, 28_800)]);
    if params.preemption {
        cluster.settings.preemption.rule = PreemptRule::Qos;
        cluster.settings.preemption.mode.action = PreemptAction::Requeue;
    }
    let (start, nodes) = (NOW + rng.i64(1..20_000), (0..params.nodes).filter(|_| rng.u8(..5) == 0).collect());
    cluster.reservations.push(Reservation {
        name: "window".into(),
        start,
        end: start + 3000,
        nodes,
        ..Reservation::default()
    });
    (0..params.nodes * 3).for_each(|_| add_running(&mut cluster, rng));
    (0..params.pending).for_each(|_| add_pending(&mut cluster, rng));
    cluster
}

/// Small clusters with preemption: `count` plain ones, and as many with all that `complicate` adds.
pub fn worlds(count: u64) -> impl Iterator<Item = Cluster> {
    (0..2 * count).map(move |seed| {
        let mut cluster =
            cluster(seed, &Params { nodes: 6 + seed as u32 % 7, pending: 14, preemption: true });
        if seed >= count {
            complicate(&mut cluster, &mut Rng::with_seed(!seed));
        }
        cluster
    })
}

/// Adds a license, limits, a topology, exempt times and several grace times.
fn complicate(cluster: &mut Cluster, rng: &mut Rng) {
    let mut in_use = 0;
    for job in cluster.jobs.iter_mut() {
        job.user = format!("user{}", rng.u8(..2));
        if rng.u8(..4) == 0 {
            job.components[0].request.licenses.push(("solver".into(), 1));
            in_use += u64::from(!job.is_pending());
        }
    }
    cluster.licenses.push(License {
        name: "solver".into(),
        total: in_use + rng.u64(1..3),
        used_elsewhere: 0,
    });
    cluster.settings.enforces_limits = true;
    for qos in &mut cluster.qos {
        qos.grace_time = pick(rng, &[10, 120, 600]);
        qos.exempt_time = pick(rng, &[None, Some(1800), Some(5400)]);
        qos.limits.per_user.jobs = rng.bool().then(|| rng.u64(3..9));
        qos.limits.group.tres.extend(rng.bool().then(|| ("cpu".to_owned(), rng.u64(24..80))));
    }
    let all: Vec<NodeId> = (0..cluster.nodes.len() as NodeId).collect();
    let groups = all.chunks(pick(rng, &[2, 4])).map(|nodes| nodes.iter().copied().collect::<NodeSet>());
    let switch = |level, nodes| Switch { level, nodes };
    cluster.topology = match rng.u8(..3) {
        0 => Topology::Flat,
        1 => Topology::Tree(
            groups.map(|nodes| switch(0, nodes)).chain([switch(1, all.iter().copied().collect())]).collect(),
        ),
        _ => Topology::Blocks { blocks: groups.collect(), sizes: Vec::new() },
    };
}

fn add(cluster: &mut Cluster, mut components: Vec<Component>) {
    let number = cluster.jobs.last().map_or(1, |job| job.id.number + 4);
    (number..).zip(&mut components).for_each(|(number, component)| component.number = number);
    cluster.jobs.push(Job { id: number.into(), user: "user1".into(), components, ..Job::default() });
}

fn add_running(cluster: &mut Cluster, rng: &mut Rng) {
    let uses = Uses::of_running(cluster, |_| true);
    let (qos, start, end) = (pick(rng, &QOS[..3]), NOW - rng.i64(1..9000), NOW + rng.i64(400..15_000));
    let mut taken = NodeSet::new();
    let mut components = Vec::new();
    for _ in 0..pick(rng, &[1, 1, 1, 2]) {
        let partition = &cluster.partitions[rng.usize(..2)];
        let each = resources(rng, partition.name == "gpu");
        let fits =
            |node: &NodeId| !taken.contains(*node) && uses.free(*node, NOW..NOW + 1).holds(Size::of(&each));
        let mut open: Vec<NodeId> = partition.nodes.iter().filter(fits).collect();
        rng.shuffle(&mut open);
        let nodes: NodeSet = open.into_iter().take(pick(rng, &[1, 1, 1, 2, 3])).collect();
        if nodes.is_empty() {
            return;
        }
        taken |= &nodes;
        components.push(Component {
            state: JobState::Running,
            qos: qos.into(),
            partitions: vec![partition.name.clone()],
            restarts: rng.u32(..2),
            run: Some(Run { start, end, allocation: vec![Share { nodes, each }], ..Run::default() }),
            ..Component::default()
        });
    }
    add(cluster, components);
}

fn add_pending(cluster: &mut Cluster, rng: &mut Rng) {
    let (qos, priority, limit) = (pick(rng, &QOS), rng.u32(1..1000), rng.i64(1..180) * 60);
    let count = pick(rng, &[1, 1, 1, 2, 3]);
    let widest = (cluster.nodes.len() as u32 / 5).max(2);
    let component = |_| {
        let partition = &cluster.partitions[rng.usize(..3)];
        let each = resources(rng, partition.name == "gpu");
        let nodes = if rng.bool() { 1 } else { rng.u32(1..=widest) };
        let mut request = Request {
            memory: Some(Memory::PerNode(each.memory_mb)),
            gres_per_node: each.gres,
            ..Request::default()
        };
        if count == 1 && rng.u8(..5) == 0 {
            request.tasks = Some(rng.u32(2..=widest * 8));
        } else {
            (request.min_nodes, request.max_nodes, request.tasks_per_node) =
                (nodes, Some(nodes), Some(each.cpus));
        }
        let (qos, partitions) = (qos.into(), vec![partition.name.clone()]);
        Component { qos, priority, partitions, request, time_limit: Some(limit), ..Component::default() }
    };
    let components = (0..count).map(component).collect();
    add(cluster, components);
}
