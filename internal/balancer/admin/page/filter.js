// The one filter of problems and routes. An item must match each of its terms.

import { stateOf } from "./rows.js";

// These stand for a state, so that "down" does not find /markdown.
const states = new Set(["up", "down", "no task", "starting", "suspended", "omitted", "pending", "draining", "maint", "out", "error", "warning"]);

function marksOf(service) {
  const { state, pending, tasks } = service;
  return [
    state, ...tasks.map(stateOf),
    tasks.length === 0 && state !== "suspended" && "no task",
    (pending || tasks.some((task) => task.pending)) && "pending",
  ];
}

const texts = new WeakMap();

function textOf(service) {
  if (!texts.has(service)) {
    const { app, backend, mode, vhosts, path, binds, tasks } = service;
    const ofTasks = tasks.flatMap((task) => [task.id, task.address, task.reason, task.haproxy.check]);
    texts.set(service, [app, backend, mode, ...vhosts, ...path, ...binds, ...ofTasks].join(" ").toLowerCase());
  }
  return texts.get(service);
}

// An app id, such as /shop or east:/shop, is no URL.
function asURL(word) {
  try {
    return /^([\w-]+:)?\/(?!\/)/.test(word) ? null : new URL(word.includes("://") ? word : `http://${word}`);
  } catch {
    return null;
  }
}

function isHostOf(url, vhost) {
  return vhost.startsWith("*") ? url.hostname.endsWith(vhost.slice(1)) : vhost === url.hostname || vhost === url.host;
}

// A path holds the words of HAProxy's path_beg: flags, and then prefixes.
function isPathOf(url, path) {
  const fold = (text) => (path.includes("-i") ? text.toLowerCase() : text);
  return path.length === 0 || path.some((prefix) => fold(url.pathname).startsWith(fold(prefix)));
}

class Term {
  constructor(word) {
    this.text = word.toLowerCase().replace(/^no\s+tasks?$/, "no task");
    this.isState = states.has(this.text);
    this.url = asURL(word);
  }

  findsService(service) {
    if (this.isState) return marksOf(service).includes(this.text);
    return textOf(service).includes(this.text) || (this.url !== null && this.#mayReach(service));
  }

  // Which of several routes wins is for `marathon-lb explain` to say.
  #mayReach({ port, vhosts, path }) {
    return this.url.port === String(port) || (vhosts.some((vhost) => isHostOf(this.url, vhost)) && isPathOf(this.url, path));
  }

  findsProblem({ severity, app, label, message }) {
    return this.isState ? severity === this.text : [app, label, message].join(" ").toLowerCase().includes(this.text);
  }

  findsVHost(vhost) {
    return vhost.includes(this.text) || (this.url !== null && isHostOf(this.url, vhost));
  }
}

export class Filter {
  #terms;

  constructor(text) {
    this.#terms = (text.match(/no\s+tasks?(?!\S)|\S+/gi) ?? []).map((word) => new Term(word));
    this.isEmpty = this.#terms.length === 0;
  }

  // A term that finds a route also finds its app's problems, and a severity finds their routes.
  apply({ problems, services }) {
    const all = { problems, services };
    const appsOf = (items) => new Set(items.map((item) => item.app));
    for (const term of this.#terms) {
      const byRoute = appsOf(all.services.filter((service) => term.findsService(service)));
      const bySeverity = appsOf(all.problems.filter((problem) => problem.severity === term.text));
      problems = problems.filter((problem) => term.findsProblem(problem) || byRoute.has(problem.app));
      services = services.filter((service) => term.findsService(service) || bySeverity.has(service.app));
    }
    return { problems, services };
  }

  // soughtFirst keeps the vhost that was asked for from being folded away.
  soughtFirst(vhosts) {
    const isSought = (vhost) => this.#terms.some((term) => term.findsVHost(vhost));
    return [...vhosts].sort((a, b) => isSought(b) - isSought(a));
  }
}
