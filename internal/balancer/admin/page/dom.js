// What the page is built from. All text goes into text nodes.

export const $ = (selector, within = document) => within.querySelector(selector);

export function element(name, className, ...children) {
  const node = document.createElement(name);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

export const tag = (className, text) => element("span", `tag ${className}`, text);
export const code = (text) => element("code", "", text);
export const muted = (text) => element("span", "muted", text);
export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

export function clock(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "medium", hourCycle: "h23" });
}

// say leaves equal text alone, or a screen reader would read it again.
export function say(node, text) {
  if (node.textContent !== text) node.textContent = text;
  node.hidden = !text;
}

// named gives a control a name by which the focus finds it again in a redrawn row.
export function named(name, control) {
  control.dataset.name = name;
  return control;
}

// A List draws only its first rows, however many items it has. It leaves those that
// have not changed in place, with the reader's selection.
export class List {
  #items = [];
  #rows = new Map();

  constructor(id, firstRows, draw) {
    Object.assign(this, { section: $(id), firstRows, limit: firstRows, draw });
    $("button", this.section).addEventListener("click", () => {
      this.limit += 100;
      this.#render();
    });
  }

  show(items, summary, whenEmpty) {
    this.#items = items;
    say($(".count", this.section), summary);
    say($(".empty", this.section), items.length > 0 ? "" : whenEmpty);
    this.#render();
  }

  #render() {
    const focused = this.section.contains(document.activeElement) && document.activeElement;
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
    $("button", this.section).hidden = this.#items.length <= this.limit;
    if (focused && (focused !== document.activeElement || focused.hidden)) this.#refocus(focused.dataset.name);
  }

  // If the control has gone, the next Tab at least goes on from its section.
  #refocus(name) {
    const control = [...this.section.querySelectorAll("[data-name]")].find((node) => node.dataset.name === name);
    (control ?? this.section).focus({ preventScroll: true });
  }
}
