// The status page. It polls /_mlb/status, and puts all text into text nodes.

const pollMilliseconds = 2000;
const timeoutMilliseconds = 15000;

const $ = (selector, within = document) => within.querySelector(selector);

function element(name, className, ...children) {
  const node = document.createElement(name);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

const tag = (className, text) => element("span", `tag ${className}`, text);
const code = (text) => element("code", "", text);
const muted = (text) => element("span", "muted", text);
const row = (...cells) => element("tr", "", cells.map((cell) => element("td", "", cell)));
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "medium", hourCycle: "h23" });
}

// A List draws only its first rows, however many items it has. It leaves those that
// have not changed in place, with the reader's selection, focus and open details.
class List {
  #items = [];
  #rows = new Map();

  constructor(id, firstRows, draw) {
    Object.assign(this, { section: $(id), firstRows, limit: firstRows, draw });
    $("button", this.section).addEventListener("click", () => {
      this.limit += 100;
      this.#render();
    });
  }

  show(items, summary) {
    this.#items = items;
    $(".count", this.section).textContent = summary;
    this.#render();
  }

  #render() {
    const body = $("tbody", this.section);
    const rows = new Map();
    for (const item of this.#items.slice(0, this.limit)) {
      const key = JSON.stringify(item);
      rows.set(key, this.#rows.get(key) ?? this.draw(item));
    }
    for (const [key, node] of this.#rows) {
      if (!rows.has(key)) node.remove();
    }
    [...rows.values()].forEach((node, i) => {
      if (body.children[i] !== node) body.insertBefore(node, body.children[i] ?? null);
    });
    this.#rows = rows;
    $("table", this.section).hidden = rows.size === 0;
    $(".empty", this.section).hidden = rows.size > 0;
    $("button", this.section).hidden = this.#items.length <= this.limit;
  }
}

function drawProblem({ severity, app, label, message }) {
  return row(tag(severity, severity), app ? element("b", "", app) : muted("the balancer"),
    [label && code(label), element("span", "", message)]);
}

function drawChange({ at, kind, reason, delaySeconds }) {
  const delay = delaySeconds < 1 ? `${Math.ceil(delaySeconds * 1000)} ms` : `${delaySeconds.toFixed(1)} s`;
  return row(tag(kind === "runtime" ? "good" : "", kind), muted(clock(at)), reason, delaySeconds > 0 && muted(delay));
}

function drawService(service) {
  const { app, portIndex, vhosts, path, binds } = service;
  const routed = vhosts.length > 0;
  return row(
    [element("b", "", app), portIndex > 0 && muted(`index ${portIndex}`)],
    [
      routed ? element("span", "", vhosts.join(", ")) : muted("no vhost"),
      routed && path.length > 0 && code(path.join(" ")),
      routed && service.redirectToHttps && tag("", "to HTTPS"),
      service.auth && tag("", "password"),
      service.customRules && tag("", "custom rules"),
    ],
    [binds.length > 0 ? code(binds.join(" ")) : element("s", "muted", String(service.port)), muted(service.mode)],
    drawTasks(service),
  );
}

// opened holds the backends whose tasks the reader has unfolded.
const opened = new Set();

function drawTasks({ backend, tasks }) {
  if (tasks.length === 0) return tag("error", "no task");
  const tallies = ["in", "draining", "out"].map((state) => {
    const n = tasks.filter((task) => task.state === state).length;
    return n > 0 && [tag(state, `${n} ${state}`), " "];
  });
  const list = element("ul", "");
  const details = element("details", "", element("summary", "", ...tallies), list);
  const fill = () => list.replaceChildren(...tasks.map(drawTask));
  if ((details.open = opened.has(backend))) fill();
  $("summary", details).addEventListener("click", () => {
    if (!opened.delete(backend)) opened.add(backend);
    fill();
  });
  return details;
}

function drawTask({ id, address, state, reason }) {
  return element("li", "", tag(state, state), " ", code(address), element("small", "", id), reason && element("small", "", reason));
}

const problems = new List("#problems", 10, drawProblem);
const changes = new List("#changes", 3, drawChange);
const services = new List("#services", 100, drawService);
const filter = $("#filter");
let searchable = [];

function searchText({ app, backend, mode, vhosts, path, binds, tasks }) {
  const ofTasks = tasks.flatMap((task) => [task.id, task.address, task.state]);
  return [app, backend, mode, ...vhosts, ...path, ...binds, ...ofTasks].join(" ").toLowerCase();
}

function showServices() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = searchable.filter((entry) => words.every((word) => (entry.text ??= searchText(entry.service)).includes(word)));
  const total = count(searchable.length, "service");
  services.show(found.map((entry) => entry.service), words.length > 0 ? `${found.length.toLocaleString("en")} of ${total}` : total);
}

function show(status) {
  const errors = status.problems.filter((problem) => problem.severity === "error").length;
  const warnings = status.problems.length - errors;
  document.title = status.problems.length > 0 ? `(${status.problems.length}) marathon-lb` : "marathon-lb";
  $("#version").textContent = status.version;
  $("#state").replaceChildren(
    status.ready ? tag("good", "ready") : tag("error", "not ready"),
    status.streaming ? tag("good", "following events") : tag("", "no event stream"),
    muted(status.lastSync ? `synced at ${clock(status.lastSync)} with ${status.marathon}` : "not synced with Marathon yet"),
  );
  problems.show(status.problems, [errors && count(errors, "error"), warnings && count(warnings, "warning")].filter(Boolean).join(", "));
  changes.show(status.changes, "");
  searchable = status.services.map((service) => ({ service }));
  showServices();
  $("main").hidden = false;
}

let shownTag = "";
let heardAt;

async function refresh() {
  // The origin leaves out any password in the page's URL, which fetch would refuse.
  const response = await fetch(`${location.origin}/_mlb/status`, {
    cache: "no-store",
    headers: shownTag ? { "If-None-Match": shownTag } : {},
    signal: AbortSignal.timeout(timeoutMilliseconds),
  });
  if (response.status !== 304) {
    if (!response.ok) throw new Error(`status ${response.status}`);
    show(await response.json());
    shownTag = response.headers.get("ETag");
  }
  heardAt = Date.now();
}

function showFailure(error) {
  const banner = $("#unreachable");
  const age = heardAt ? ` This is how things stood at ${clock(heardAt)}.` : "";
  banner.textContent = error ? `The balancer cannot be reached (${error.message}).${age} Trying again…` : "";
  banner.hidden = !error;
  document.body.classList.toggle("stale", Boolean(error));
}

async function poll() {
  if (!document.hidden || !heardAt) await refresh().then(() => showFailure(null), showFailure);
  setTimeout(poll, pollMilliseconds);
}

// The filter lives in the address, so that it survives a reload and can be shared.
filter.value = new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
filter.addEventListener("input", () => {
  services.limit = services.firstRows;
  showServices();
  history.replaceState(null, "", `#${filter.value && new URLSearchParams({ filter: filter.value })}`);
});
poll();
