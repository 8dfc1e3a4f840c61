// The status page. It polls /_mlb/status, and only reads.

import { $, List, clock, count, muted, say, tag } from "./dom.js";
import { Filter } from "./filter.js";
import { drawChange, drawProblem, drawService, rankOf } from "./rows.js";

const pollMilliseconds = 2000;
const timeoutMilliseconds = 15000;

const problems = new List("#problems", 10, drawProblem);
const services = new List("#services", 100, drawService);
const changes = new List("#changes", 5, drawChange);
const input = $("#filter");
let shown = { problems: [], services: [] };

function troubleFirst(status) {
  const worst = new Map([...status.problems].reverse().map((problem) => [problem.app, problem.severity])); // errors come first
  return status.services.map((service) => ({ ...service, rank: rankOf(service, worst.get(service.app)) })).sort((a, b) => a.rank - b.rank);
}

function showFiltered() {
  const filter = new Filter(input.value);
  const found = filter.apply(shown);
  const part = (items, whole) => (filter.isEmpty || !whole ? whole : `${items.length.toLocaleString("en")} of ${whole}`);
  const severities = ["error", "warning"].flatMap((severity) => {
    const n = shown.problems.filter((problem) => problem.severity === severity).length;
    return n > 0 ? count(n, severity) : [];
  });
  problems.show(found.problems, part(found.problems, severities.join(" and ")),
    shown.problems.length > 0 ? "No problem matches the filter." : "Nothing is wrong.");
  services.show(found.services.map((service) => ({ ...service, vhosts: filter.soughtFirst(service.vhosts) })),
    part(found.services, count(shown.services.length, "service")),
    shown.services.length > 0 ? "No route matches the filter." : "There is no route.");
}

function describeOrders({ frozen, frozenUntil, frozenClusters, drainedTasks, drainedAgents, shifts }) {
  const some = (names) => names.slice(0, 5).join(", ") + (names.length > 5 ? ` and ${names.length - 5} more` : "");
  return [
    frozen && `Frozen until ${frozenUntil ? clock(frozenUntil) : "it is thawed"}: changes to apps and labels wait.`,
    ...frozenClusters.map(({ name, until }) => `The cluster ${name} is frozen until ${until ? clock(until) : "it is thawed"}.`),
    drainedAgents.length > 0 && `Drained agents: ${some(drainedAgents)}.`,
    drainedTasks.length > 0 && `Drained tasks: ${some(drainedTasks)}.`,
    shifts.length > 0 && `Shifted: ${some(shifts.map(({ app, percent }) => `${app} to ${percent}%`))}.`,
  ].filter(Boolean).join("\n");
}

function drawMarathon({ marathon, streaming, lastSync }) {
  return [
    streaming ? tag("good", "following events") : tag("", "no event stream"),
    muted(lastSync ? `synced at ${clock(lastSync)} with ${marathon}` : "not synced with Marathon yet"),
  ];
}

function drawCluster({ name, marathon, up, streaming, lastSync }) {
  const state = up ? tag(streaming ? "good" : "", `${name} is up`) : tag("error", `${name} is down`);
  state.title = lastSync ? `synced at ${clock(lastSync)} with ${marathon}` : "not synced yet";
  return state;
}

function show(status) {
  document.title = status.problems.length > 0 ? `(${status.problems.length}) marathon-lb` : "marathon-lb";
  $("#version").textContent = status.version;
  $("#state").replaceChildren(
    status.ready ? tag("good", "ready") : tag("error", "not ready"),
    ...(status.noMarathon ? [] : drawMarathon(status)),
    ...status.clusters.map(drawCluster),
  );
  say($("#orders"), describeOrders(status.orders));
  say($("#waiting"), status.waiting && `Not up to date: ${status.waiting}.`);
  shown = { problems: status.problems, services: troubleFirst(status) };
  showFiltered();
  changes.show(status.changes, "", "Nothing has changed since the start.");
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
  const age = heardAt ? ` This is how things stood at ${clock(heardAt)}.` : "";
  say($("#unreachable"), error ? `The balancer cannot be reached (${error.message}).${age} Trying again…` : "");
  document.body.classList.toggle("stale", Boolean(error));
}

async function poll() {
  if (!document.hidden || !heardAt) await refresh().then(() => showFailure(null), showFailure);
  setTimeout(poll, pollMilliseconds);
}

function filterAnew() {
  for (const list of [problems, services]) list.limit = list.firstRows;
  showFiltered();
}

// The filter lives in the address, so that it survives a reload, can be shared, and follows Back.
function followAddress() {
  input.value = new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
  filterAnew();
}

addEventListener("hashchange", followAddress);
input.addEventListener("input", () => {
  filterAnew();
  history.replaceState(null, "", `#${input.value && new URLSearchParams({ filter: input.value })}`);
});
followAddress();
poll();
