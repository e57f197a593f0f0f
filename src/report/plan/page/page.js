// Ties the chart to the search box, the list of jobs, the pointer and the keyboard.

/** A larger cluster begins folded, and a longer list of jobs is cut. */
const [MOST_UNFOLDED_NODES, MOST_LISTED_JOBS] = [128, 300];
/** @type {[number, string][]} */
const SPANS = [
  [10 * MINUTE, "10 minutes"], [HOUR, "1 hour"], [3 * HOUR, "3 hours"], [6 * HOUR, "6 hours"],
  [12 * HOUR, "12 hours"], [DAY, "1 day"], [2 * DAY, "2 days"], [3 * DAY, "3 days"],
  [7 * DAY, "1 week"], [14 * DAY, "2 weeks"], [30 * DAY, "30 days"],
];

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [searchBox, spanBox] = [/** @type {HTMLInputElement} */ (byId("search")), /** @type {HTMLSelectElement} */ (byId("span"))];
const [drawing, list, tip] = [byId("drawing"), byId("jobs"), byId("tip")];

/** @type {Plan} */
const plan = JSON.parse(byId("plan").textContent ?? "");
const chart = new Chart(plan);
const jobsById = new Map(plan.jobs.map((job) => [job.id, job]));
const nodesByName = new Map(plan.nodes.map((node, index) => [node.name.toLowerCase(), index]));
const unfolded = new Set(plan.nodes.length <= MOST_UNFOLDED_NODES ? plan.groups : []);

/**
 * Adds an HTML element. Users' text only ever arrives as `text`, which is never parsed.
 * @param {Element} parent
 * @param {string} name
 * @param {string} text
 * @returns {HTMLElement}
 */
function add(parent, name, text) {
  return parent.appendChild(Object.assign(document.createElement(name), { textContent: text }));
}

const folds = plan.groups.map((group) => {
  const button = add(byId("folds"), "button", `${group.name} `);
  add(button, "small", `${group.nodes.length} node${group.nodes.length === 1 ? "" : "s"}`);
  button.addEventListener("click", () => {
    if (!unfolded.delete(group)) unfolded.add(group);
    redraw();
  });
  return button;
});

function redraw() {
  const width = byId("viewport").clientWidth;
  const tops = chart.draw({ axis: byId("axis"), drawing, width, span: Number(spanBox.value), unfolded });
  folds.forEach((button, index) => {
    button.setAttribute("aria-expanded", String(unfolded.has(plan.groups[index])));
    Object.assign(button.style, { top: `${tops[index]}px`, width: `${GUTTER}px` });
  });
  markMatches();
}

/**
 * The jobs that match every word: as a node's name, or as part of an id, name, user or state.
 * @returns {Job[]}
 */
function matches() {
  const words = searchBox.value.toLowerCase().split(/\s+/).filter(Boolean)
    .map((word) => word.replace(/^(\d+)\+\d*$/, "$1")); // A component stands for its hetjob.
  const found = words.reduce((jobs, word) => {
    const onNode = new Set(chart.allocations[nodesByName.get(word) ?? -1]?.map((allocation) => allocation.job));
    return jobs.filter((job) => onNode.has(job) || `${job.id} ${job.name} ${job.user} ${job.kind}`.toLowerCase().includes(word));
  }, plan.jobs);
  const exact = jobsById.get(words.join(" "));
  return exact ? [exact, ...found.filter((job) => job !== exact)] : found;
}

function markMatches() {
  const found = new Set(matches());
  drawing.classList.toggle("searching", found.size < plan.jobs.length);
  for (const [job, element] of chart.drawn) element.classList.toggle("match", found.has(job));
}

function listMatches() {
  const found = matches();
  const cut = found.length > MOST_LISTED_JOBS ? `; the first ${MOST_LISTED_JOBS} are listed` : "";
  byId("matches").textContent = `${found.length} of ${plan.jobs.length} jobs${cut}`;
  list.replaceChildren();
  for (const [index, job] of found.slice(0, MOST_LISTED_JOBS).entries()) {
    const button = add(list, "button", `${job.id} `);
    add(button, "small", `${job.kind} · ${job.user} · ${job.name}`);
    // The list is one stop for Tab; the arrow keys move within it.
    Object.assign(button, { className: job.kind, tabIndex: index ? -1 : 0 });
    button.dataset.job = job.id;
    button.setAttribute("aria-describedby", "tip");
  }
}

/**
 * @param {EventTarget | null} target
 * @returns {Job | undefined}
 */
function jobAt(target) {
  const element = target instanceof Element ? target.closest("[data-job]") : null;
  return jobsById.get(element?.getAttribute("data-job") ?? "");
}

/**
 * Explains what `target` stands for, beside a point, and highlights a job with its victims.
 * @param {EventTarget | null} target
 * @param {number} x
 * @param {number} y
 */
function explain(target, x = 0, y = 0) {
  const job = jobAt(target);
  const about = target instanceof Element && target.closest("[data-about]")?.getAttribute("data-about");
  for (const element of drawing.querySelectorAll(".lit")) element.classList.remove("lit");
  Object.assign(tip, { hidden: !job && !about, className: job?.kind ?? "", textContent: about || "" });
  if (job) {
    add(tip, "strong", `Job ${job.id} of ${job.user}: ${job.name}`);
    for (const line of job.lines) add(tip, "p", line);
    for (const id of [job.id, ...job.related]) chart.drawn.get(jobsById.get(id) ?? job)?.classList.add("lit");
  }
  const left = x + 16 + tip.offsetWidth < innerWidth ? x + 16 : x - 16 - tip.offsetWidth;
  const top = Math.min(y + 12, innerHeight - tip.offsetHeight - 8);
  Object.assign(tip.style, { left: `${Math.max(4, left)}px`, top: `${Math.max(4, top)}px` });
}

/** @param {EventTarget | null} target */
function explainBeside(target) {
  const box = target instanceof Element ? target.getBoundingClientRect() : undefined;
  explain(target, box?.left, box?.top);
}

/**
 * Unfolds, widens and scrolls until the job can be seen.
 * @param {Job | undefined} job
 */
function reveal(job) {
  if (!job?.components.length) return;
  const nodes = new Set(job.components.flat().flatMap((share) => share.nodes));
  for (const group of plan.groups) if (group.nodes.some((node) => nodes.has(node))) unfolded.add(group);
  if (job.start >= chart.to) showUntil(job.end);
  redraw();
  const top = [...nodes].reduce((top, node) => Math.min(top, chart.middles[node]), Infinity);
  byId("viewport").scrollTo({ top: top - byId("viewport").clientHeight / 3 });
}

/** @param {number} time */
function showUntil(time) {
  spanBox.value = String((SPANS.find(([span]) => plan.now + span >= time) ?? SPANS[SPANS.length - 1])[0]);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const focused = document.activeElement;
  const inList = list.contains(focused);
  /** @type {Record<string, Element | null | undefined>} */
  const moves = {
    "/": focused === searchBox ? null : searchBox,
    ArrowDown: focused === searchBox ? list.firstElementChild : inList ? focused?.nextElementSibling : null,
    ArrowUp: inList ? (focused?.previousElementSibling ?? searchBox) : null,
  };
  if (event.key === "Enter" && focused === searchBox) reveal(matches()[0]);
  const next = moves[event.key];
  if (event.key === "Escape") explain(null);
  if (next instanceof HTMLElement) {
    event.preventDefault();
    next.focus();
  }
}

for (const [span, label] of SPANS) spanBox.add(new Option(label, String(span)));
// Far enough to show the last start with some of its run, and no less than an hour.
showUntil(plan.jobs.reduce((last, job) => Math.max(last, plan.now + (job.start - plan.now) * 1.1), plan.now + HOUR));

searchBox.addEventListener("input", () => (listMatches(), markMatches()));
spanBox.addEventListener("change", redraw);
list.addEventListener("click", (event) => (reveal(jobAt(event.target)), explainBeside(event.target)));
document.addEventListener("pointermove", (event) => explain(event.target, event.clientX, event.clientY));
document.addEventListener("focusin", (event) => explainBeside(event.target));
document.addEventListener("keydown", onKey);
addEventListener("resize", redraw);
listMatches();
redraw();
