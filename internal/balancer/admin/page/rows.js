// The rows of the three tables.

import { clock, code, element, muted, named, tag } from "./dom.js";

const row = (className, ...cells) => element("tr", className, cells.map((cell) => element("td", "", cell)));

// A long id breaks at its slashes first.
const breakable = (id) => id.split(/(?=\/)/).flatMap((part) => [part, element("wbr", "")]);

export function drawProblem({ severity, app, label, message }) {
  const link = named(`${app} ${label}`, element("a", "", breakable(app)));
  link.href = `#${new URLSearchParams({ filter: app })}`;
  return row("", tag(severity, severity), app ? element("b", "", link) : muted("the balancer"),
    [label && code(label), element("span", "", message)]);
}

export function drawChange({ at, kind, reason, delaySeconds }) {
  const delay = delaySeconds < 1 ? `${Math.ceil(delaySeconds * 1000)} ms` : `${delaySeconds.toFixed(1)} s`;
  return row("", tag("", kind), muted(clock(at)), reason, delaySeconds > 0 && muted(delay));
}

// The states of a task and their colours. Green takes a check that HAProxy has seen pass.
const taskColours = { up: "good", in: "", draining: "warning", maint: "warning", down: "error", out: "error" };
const stateByVerdict = { UP: "up", DOWN: "down", MAINT: "maint", DRAIN: "draining", NOLB: "draining" };

export function stateOf({ state, haproxy }) {
  return (state === "in" && stateByVerdict[haproxy.status.split(" ")[0]]) || state;
}

// The kinds of trouble, the worst first. A test gets a service and its app's worst severity.
const troubles = [
  { name: "down", colour: "error", test: ({ state }) => state === "down" },
  { name: "error", colour: "error", test: (_, severity) => severity === "error" },
  { name: "starting", colour: "warning", test: ({ state }) => state === "starting" },
  { name: "degraded", colour: "warning", test: ({ state, tasks }) => state === "up" && tasks.some((task) => taskColours[stateOf(task)] === "error") },
  { name: "warning", colour: "warning", test: (_, severity) => severity === "warning" },
  { colour: "warning", test: ({ pending }) => pending !== "" },
];

// rankOf is a place in troubles, or the one after them.
export function rankOf(service, severity) {
  const at = troubles.findIndex(({ test }) => test(service, severity));
  return at < 0 ? troubles.length : at;
}

const pendingTexts = { added: "to be added", changed: "to be changed", removed: "to be removed", unconfirmed: "last good config" };

export function drawService(service) {
  const { app, portIndex, mode, pending } = service;
  const trouble = troubles[service.rank];
  return row(trouble ? `has-${trouble.colour}` : "",
    [
      element("b", "", breakable(app)),
      portIndex > 0 && muted(`index ${portIndex}`),
      trouble?.name && tag(trouble.colour, trouble.name),
      pending && tag("warning", pendingTexts[pending]),
    ],
    drawRoute(service),
    [drawPort(service), muted(mode)],
    drawTasks(service),
  );
}

function drawPort({ port, binds, pending }) {
  if (port === 0 && binds.length === 0) return muted("none");
  return binds.length > 0 || pending ? code(binds.join(" ") || String(port)) : element("s", "muted", String(port));
}

function drawRoute(service) {
  const { backend, vhosts, path, pending } = service;
  const routed = vhosts.length > 0;
  const shown = vhosts.length > 4 ? 3 : 4;
  return [
    routed ? element("span", "", vhosts.slice(0, shown).join(", ")) : muted(pending === "unconfirmed" ? "not known yet" : "no vhost"),
    routed && path.length > 0 && code(path.join(" ")),
    ...drawShares(service),
    routed && service.redirectToHttps && tag("", "to HTTPS"),
    routed && service.acme && tag("", "ACME"),
    routed && service.sslPassthrough && tag("", "TLS passthrough"),
    service.rateLimit && service.mode === "http" && tag("", `limit ${service.rateLimit}`),
    service.auth && tag("", "password"),
    service.backendProto && tag("", `${service.backendProto} to tasks`),
    ["https", "h2"].includes(service.backendProto) && tag("", verificationOf(service)),
    service.timeoutServer && tag("", `server timeout ${service.timeoutServer}`),
    service.timeoutTunnel && tag("", `tunnel timeout ${service.timeoutTunnel}`),
    service.maxconn && tag("", `maxconn ${service.maxconn}`),
    service.customRules && tag("", "custom rules"),
    vhosts.length > shown &&
      fold(`vhosts of ${backend}`, muted(`${vhosts.length - shown} more`), () => vhosts.slice(shown).map((vhost) => element("li", "", vhost))),
  ];
}

function verificationOf({ backendCaFile, backendTlsName }) {
  if (!backendCaFile && !backendTlsName) return "not verified by a label";
  return `verified for ${backendTlsName ?? "any name"} by ${backendCaFile ?? "the system's authorities"}`;
}

// A share names its route, unless it holds for all of the service's.
function drawShares({ shares, vhosts, path }) {
  const routes = vhosts.length * Math.max(1, path.filter((word) => word !== "-i").length);
  return [...Map.groupBy(shares, ({ percent }) => percent)].map(([percent, same]) => {
    const more = same.length > 1 ? ` and ${same.length - 1} more` : "";
    return tag("", same.length === routes ? `${percent}% share` : `${percent}% of ${same[0].vhost}${same[0].path}${more}`);
  });
}

function drawTasks({ backend, state, tasks }) {
  const suspended = state === "suspended" && tag("", "suspended");
  if (tasks.length === 0) return suspended || tag("error", "no task");
  const states = tasks.map(stateOf);
  const tallies = Object.entries(taskColours).flatMap(([name, colour]) => {
    const n = states.filter((state) => state === name).length;
    return n > 0 ? [tag(colour, `${n} ${name}`), " "] : [];
  });
  return fold(`tasks of ${backend}`, [...tallies, suspended], () => tasks.map(drawTask));
}

function drawTask(task) {
  const { id, address, reason, pending, haproxy } = task;
  const notes = [
    id, reason,
    haproxy.status && `HAProxy: ${[haproxy.status, haproxy.check].filter(Boolean).join(", ")}`,
    pending && task.state === "in" && "the next reload takes it out",
  ];
  return element("li", "task", tag(taskColours[stateOf(task)], stateOf(task)), " ", code(address),
    notes.map((note) => note && element("small", "", note)));
}

// opened holds the names of what the reader has unfolded, which outlast their rows.
const opened = new Set();

// fold draws its items only once it is opened.
function fold(name, title, drawItems) {
  const summary = named(name, element("summary", "", title));
  const list = element("ul", "");
  const details = element("details", "", summary, list);
  if ((details.open = opened.has(name))) list.append(...drawItems());
  summary.addEventListener("click", () => {
    if (!opened.delete(name)) opened.add(name);
    list.replaceChildren(...drawItems());
  });
  return details;
}
