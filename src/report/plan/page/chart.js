// Draws nodes against time.

/** The width of the column of names, and the height of a partition's band, in pixels. */
const [GUTTER, BAND] = [150, 36];
/** Running jobs fill this share of the width before now, so that one that is about to end can be seen. */
const PAST = 0.06;
/** With more hetjobs than this, the lines that link their components are faint until one is pointed at. */
const MOST_BOLD_TIES = 8;
const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const TICKS = [MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 7 * DAY, 56 * DAY];

/** @typedef {{left: number, right: number, top: number, bottom: number}} Box */

/**
 * Adds an SVG element. Users' text only ever arrives as `text`, which is never parsed.
 * @param {Element} parent
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 * @param {string} [text]
 * @returns {SVGElement}
 */
function shape(parent, name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  element.textContent = text;
  return parent.appendChild(element);
}

/**
 * Joins the boxes that touch. They must be sorted from the top down.
 * @param {Box[]} boxes
 * @returns {Box[]}
 */
function join(boxes) {
  /** @type {Box[]} */
  const joined = [];
  for (const box of boxes) {
    const last = joined.at(-1);
    if (last && Math.abs(last.bottom - box.top) < 0.01) last.bottom = box.bottom;
    else joined.push({ ...box });
  }
  return joined;
}

/**
 * @param {Box[]} boxes
 * @returns {string}
 */
function outline(boxes) {
  return join(boxes).map((box) => `M${box.left} ${box.top}H${box.right}V${box.bottom}H${box.left}z`).join("");
}

class Chart {
  /** @param {Plan} plan */
  constructor(plan) {
    this.plan = plan;
    this.allocations = allocationsByNode(plan);
    this.rowHeight = Math.max(12, Math.min(44, Math.floor(520 / plan.nodes.length)));
    /** @type {Map<Job, SVGElement>} What is drawn of each job. */
    this.drawn = new Map();
    /** @type {Map<number, number>} The top of each unfolded node's row. */
    this.rows = new Map();
    /** @type {number[]} The middle of each node's row, or of its band while that is folded. */
    this.middles = [];
    this.width = this.from = this.to = 0;
  }

  /**
   * @param {number} time
   * @returns {number}
   */
  x(time) {
    const share = Math.min(1, Math.max(0, (time - this.from) / (this.to - this.from)));
    return Math.round((GUTTER + share * (this.width - GUTTER)) * 10) / 10;
  }

  /**
   * Redraws the chart, and returns the top of each group's band.
   * @param {{axis: Element, drawing: Element, width: number, span: number, unfolded: Set<Group>}} view
   * @returns {number[]}
   */
  draw({ axis, drawing, width, span, unfolded }) {
    Object.assign(this, { width, from: this.plan.now - (span * PAST) / (1 - PAST), to: this.plan.now + span });
    axis.replaceChildren();
    drawing.replaceChildren();
    this.drawn.clear();
    this.rows.clear();
    let height = 0;
    const tops = this.plan.groups.map((group) => {
      const top = height;
      height = this.drawGroup(drawing, group, top, unfolded.has(group));
      return top;
    });
    axis.setAttribute("style", `width: ${width}px; height: 28px`);
    drawing.setAttribute("style", `width: ${width}px; height: ${height}px`);
    this.drawTicks(axis, drawing, height);
    this.drawReservations(drawing);
    this.drawJobs(drawing);
    shape(drawing, "path", { class: "now", d: `M${this.x(this.plan.now)} 0V${height}` });
    // Drawn in reverse, so that the first jobs of the plan end up on top.
    for (const job of [...this.plan.jobs].reverse()) this.drawMarks(drawing, job);
    drawing.classList.toggle("crowded", this.plan.jobs.filter((job) => job.components.length > 1).length > MOST_BOLD_TIES);
    return tops;
  }

  /**
   * A band with the group's load, and a row for each node unless it is folded. Returns its bottom.
   * @param {Element} drawing
   * @param {Group} group
   * @param {number} top
   * @param {boolean} unfolded
   * @returns {number}
   */
  drawGroup(drawing, group, top, unfolded) {
    const capacity = group.nodes.reduce((sum, node) => sum + this.plan.nodes[node].cpus, 0) || 1;
    const samples = Math.max(1, this.width - GUTTER);
    const load = loadOf(group.nodes.flatMap((node) => this.allocations[node]), capacity, { ...this, samples });
    // A folded band is all that is seen of its nodes, so it is made as tall as fits.
    const height = unfolded ? BAND : Math.max(BAND, Math.min(140, Math.floor(560 / this.plan.groups.length)));
    let y = top + height;
    const steps = load.map((share) => `V${(y - share * (height - 6)).toFixed(1)}h1`).join("");
    const band = shape(drawing, "g", { "data-about": `The share of these ${capacity} CPUs that is allocated.` });
    shape(band, "rect", { class: "band", y: top, width: this.width, height });
    shape(band, "path", { class: "load", d: `M${GUTTER} ${y}${steps}V${y}z` });
    shape(drawing, "path", { class: "rule", d: `M0 ${y}H${this.width}` });
    for (const node of group.nodes) {
      this.middles[node] = unfolded ? y + this.rowHeight / 2 : top + height / 2;
      if (unfolded) y = this.drawRow(drawing, node, y);
    }
    return y;
  }

  /**
   * Returns the row's bottom.
   * @param {Element} drawing
   * @param {number} node
   * @param {number} y
   * @returns {number}
   */
  drawRow(drawing, node, y) {
    const [{ name, in_service }, height] = [this.plan.nodes[node], this.rowHeight];
    this.rows.set(node, y);
    shape(drawing, "text", { x: GUTTER - 10, y: y + height / 2 + 4, "text-anchor": "end" }, name);
    shape(drawing, "path", { class: "rule", d: `M${GUTTER} ${y + height}H${this.width}` });
    if (!in_service) {
      const about = `${name} is out of service.`;
      shape(drawing, "rect", { class: "closed", x: GUTTER, y, width: this.width, height, "data-about": about });
    }
    return y + height;
  }

  /**
   * @param {Element} axis
   * @param {Element} drawing
   * @param {number} height
   */
  drawTicks(axis, drawing, height) {
    const { now, utc_offset: offset } = this.plan;
    const step = TICKS.find((step) => ((this.to - this.from) / step) * 70 < this.width - GUTTER) ?? 365 * DAY;
    /** @param {number} seconds */
    const iso = (seconds) => new Date(seconds * 1000).toISOString();
    const zone = offset ? `UTC${offset < 0 ? "-" : "+"}${iso(Math.abs(offset)).slice(11, 16)}` : "UTC";
    shape(axis, "text", { x: 12, y: 18 }, zone);
    shape(axis, "text", { x: this.x(now), y: 18, "text-anchor": "middle", "font-weight": 700 }, "now");
    for (let local = Math.ceil((now + offset) / step) * step; local - offset < this.to; local += step) {
      const x = this.x(local - offset);
      const label = local % DAY ? iso(local).slice(11, 16) : iso(local).slice(0, 10);
      shape(drawing, "path", { class: "rule", d: `M${x} 0V${height}` });
      if (x > this.x(now) + 44 && x < this.width - 30) shape(axis, "text", { x, y: 18, "text-anchor": "middle" }, label);
    }
  }

  /**
   * The whole rows of those of `nodes` that are unfolded, over a stretch of time.
   * @param {number[]} nodes
   * @param {number} start
   * @param {number} end
   * @returns {Box[]}
   */
  rowBoxes(nodes, start, end) {
    const tops = nodes.flatMap((node) => this.rows.get(node) ?? []).sort((a, b) => a - b);
    return tops.map((top) => ({ left: this.x(start), right: this.x(end), top, bottom: top + this.rowHeight }));
  }

  /** @param {Element} drawing */
  drawReservations(drawing) {
    for (const { about, start, end, nodes } of this.plan.reservations) {
      const boxes = this.rowBoxes(nodes, start, end);
      if (boxes.length) shape(drawing, "path", { class: "closed", d: outline(boxes), "data-about": about });
    }
  }

  /** @param {Element} drawing */
  drawJobs(drawing) {
    /** @type {Map<Job, Box[]>} */
    const boxes = new Map();
    for (const [node, y] of this.rows) {
      const capacity = this.plan.nodes[node].cpus || 1;
      const scale = this.rowHeight / capacity;
      for (const { job, from, to } of cpuRangesOf(this.allocations[node], capacity)) {
        if (job.start >= this.to) break;
        const left = this.x(job.start);
        const box = { left, right: Math.max(left + 2, this.x(job.end)), top: y + from * scale, bottom: y + to * scale };
        if (!boxes.get(job)?.push(box)) boxes.set(job, [box]);
      }
    }
    for (const [job, own] of [...boxes].sort(([a], [b]) => a.start - b.start)) {
      const group = shape(drawing, "g", { class: `job ${job.kind}`, "data-job": job.id });
      shape(group, "path", { class: "bar", d: outline(own) });
      for (const { left, right, top, bottom } of join(own)) {
        const fits = bottom - top >= 11.9 && right - left > 11 + 7 * job.id.length;
        if (fits) shape(group, "text", { x: left + 9, y: (top + bottom) / 2 + 4 }, job.id);
      }
      this.drawn.set(job, group);
    }
  }

  /**
   * A commitment's fence, and the line that ties a hetjob's components together.
   * @param {Element} drawing
   * @param {Job} job
   */
  drawMarks(drawing, job) {
    if (job.start >= this.to || !(job.fenced || job.components.length > 1)) return;
    const marks = this.drawn.get(job) ?? shape(drawing, "g", { class: `job ${job.kind}`, "data-job": job.id });
    this.drawn.set(job, drawing.appendChild(marks));
    const nodes = job.components.map((shares) => shares.flatMap((share) => share.nodes));
    const fence = job.fenced ? this.rowBoxes(nodes.flat(), this.plan.now, job.end) : [];
    if (fence.length) shape(marks, "path", { class: "fence", d: outline(fence) });
    if (nodes.length < 2) return;
    const x = this.x(job.start) + 4;
    const middles = nodes.flatMap((own) => this.middles[own[0]] ?? []);
    shape(marks, "path", { class: "tie", d: `M${x} ${Math.min(...middles)}V${Math.max(...middles)}` });
    for (const cy of middles) shape(marks, "circle", { class: "tie", cx: x, cy, r: 2.5 });
  }
}
