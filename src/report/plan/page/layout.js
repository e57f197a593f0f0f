// Where each job lies among the CPUs of its nodes. Nothing here knows of pixels or of the page.

/**
 * @typedef {{nodes: number[], cpus: number}} Share So many CPUs on each of these nodes.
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
 * @property {Share[][]} components Empty for a job that has no place.
 * @property {string[]} related Its victims, or the job that evicts it.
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
 * @typedef {{job: Job, cpus: number}} Booking
 * @typedef {{job: Job, from: number, to: number}} Lane A range of one node's CPUs.
 */

/**
 * Each node's bookings, the earliest first.
 * @param {Plan} plan
 * @returns {Booking[][]}
 */
function bookingsByNode(plan) {
  const bookings = plan.nodes.map(() => /** @type {Booking[]} */ ([]));
  for (const job of [...plan.jobs].sort((a, b) => a.start - b.start)) {
    for (const { nodes, cpus } of job.components.flat()) {
      for (const node of nodes) bookings[node].push({ job, cpus });
    }
  }
  return bookings;
}

/**
 * Gives each booking the lowest CPUs that are free at its start. One that is to preempt or to
 * oversubscribe finds too few, and is laid over the others.
 * @param {Booking[]} bookings
 * @param {number} capacity
 * @returns {Lane[]}
 */
function lanesOf(bookings, capacity) {
  /** @type {Lane[]} */
  const lanes = [];
  /** @type {Lane[]} */
  let live = [];
  for (const { job, cpus } of bookings) {
    live = live.filter((lane) => lane.job.end > job.start).sort((a, b) => a.from - b.from);
    /** @type {Lane[]} */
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
    lanes.push(...taken);
  }
  return lanes;
}

/**
 * The share of some nodes' CPUs that is booked, at `samples` even steps from `from` to `to`.
 * @param {Booking[]} bookings
 * @param {number} capacity
 * @param {{from: number, to: number, samples: number}} range
 * @returns {number[]}
 */
function loadOf(bookings, capacity, { from, to, samples }) {
  const changes = new Float64Array(samples + 1);
  /** @param {number} time */
  const sampleAt = (time) => Math.min(samples, Math.max(0, Math.ceil(((time - from) / (to - from)) * samples)));
  for (const { job, cpus } of bookings) {
    changes[sampleAt(job.start)] += cpus;
    changes[sampleAt(job.end)] -= cpus;
  }
  let booked = 0;
  return Array.from(changes.subarray(0, samples), (change) => Math.min(1, (booked += change) / capacity));
}
