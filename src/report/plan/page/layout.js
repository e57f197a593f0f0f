// Where each job lies among the CPUs of its nodes. Nothing here deals with pixels or the DOM.

/**
 * @typedef {{nodes: number[], cpus: number}} Share This many CPUs on each of these nodes.
 * @typedef {{name: string, cpus: number, in_service: boolean}} ClusterNode
 * @typedef {{name: string, nodes: number[]}} Group A partition's own nodes.
 * @typedef {{about: string, start: number, end: number, nodes: number[]}} Reservation
 *
 * @typedef {object} Job
 * @property {string} id
 * @property {string} name
 * @property {string} user
 * @property {string} kind Its state, or "victim".
 * @property {number} start 0 for a job that runs already.
 * @property {number} end
 * @property {boolean} fenced
 * @property {Share[][]} components Empty for a job that has no planned start.
 * @property {string[]} related Its victims, or the job that preempts it.
 * @property {string[]} lines Its explanation.
 *
 * @typedef {object} Plan
 * @property {number} now
 * @property {number} utc_offset
 * @property {ClusterNode[]} nodes
 * @property {Group[]} groups
 * @property {Reservation[]} reservations
 * @property {Job[]} jobs
 *
 * @typedef {{job: Job, cpus: number}} Allocation
 * @typedef {{job: Job, from: number, to: number}} CpuRange A range of one node's CPUs.
 */

/**
 * Each node's allocations, the earliest first.
 * @param {Plan} plan
 * @returns {Allocation[][]}
 */
function allocationsByNode(plan) {
  const allocations = plan.nodes.map(() => /** @type {Allocation[]} */ ([]));
  for (const job of [...plan.jobs].sort((a, b) => a.start - b.start)) {
    for (const { nodes, cpus } of job.components.flat()) {
      for (const node of nodes) allocations[node].push({ job, cpus });
    }
  }
  return allocations;
}

/**
 * Gives each allocation the lowest CPUs that are free at its start. One that is to preempt or to
 * oversubscribe finds too few, and is laid over the others.
 * @param {Allocation[]} allocations
 * @param {number} capacity
 * @returns {CpuRange[]}
 */
function cpuRangesOf(allocations, capacity) {
  /** @type {CpuRange[]} */
  const ranges = [];
  /** @type {CpuRange[]} */
  let live = [];
  for (const { job, cpus } of allocations) {
    live = live.filter((range) => range.job.end > job.start).sort((a, b) => a.from - b.from);
    /** @type {CpuRange[]} */
    let taken = [];
    let [from, missing] = [0, cpus];
    for (const next of [...live, { from: capacity, to: capacity }]) {
      const width = Math.min(missing, next.from - from);
      if (width > 0) {
        taken.push({ job, from, to: from + width });
        missing -= width;
      }
      from = Math.max(from, next.to);
    }
    if (missing > 0) taken = [{ job, from: 0, to: Math.min(cpus, capacity) }];
    live.push(...taken);
    ranges.push(...taken);
  }
  return ranges;
}

/**
 * The share of some nodes' CPUs that is allocated, at `samples` even steps from `from` to `to`.
 * @param {Allocation[]} allocations
 * @param {number} capacity
 * @param {{from: number, to: number, samples: number}} range
 * @returns {number[]}
 */
function loadOf(allocations, capacity, { from, to, samples }) {
  const changes = new Float64Array(samples + 1);
  /** @param {number} time */
  const sampleAt = (time) => Math.min(samples, Math.max(0, Math.ceil(((time - from) / (to - from)) * samples)));
  for (const { job, cpus } of allocations) {
    changes[sampleAt(job.start)] += cpus;
    changes[sampleAt(job.end)] -= cpus;
  }
  let allocated = 0;
  return Array.from(changes.subarray(0, samples), (change) => Math.min(1, (allocated += change) / capacity));
}
