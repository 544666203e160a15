"use strict";
// The pieces that sections are made of. Text only ever becomes text nodes.

function make(tag, attributes = {}, ...children) {
  const isDrawn = ["svg", "line", "polyline", "text", "circle", "rect"].includes(tag);
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat());
  return node;
}

// A sentence in which what stands between backticks is set as code.
const withCode = (sentence) => sentence.split(/`((?:--|harpist )[^`]*)`/).map((part, n) => (n % 2 ? make("code", {}, part) : part));

// A number to so many digits, with no sign that it was rounded.
function digitsOf(value, digits) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toExponential(digits - 1);
  return value.toLocaleString("en", size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}

// Any value as text. A number that loses digits says so.
function shown(value, digits = 4) {
  if (typeof value !== "number") return value === null ? "–" : String(value);
  const text = digitsOf(value, digits);
  return Number(text.replaceAll(",", "")) === value ? text : `≈\u00a0${text}`;
}

// Past these, hues cannot be told apart, so all others are grey.
const PALETTE = [
  "#3b7dd8", "#f58231", "#2fa37c", "#e6194b", "#911eb4", "#e3c800", "#42d4f4", "#f032e6", "#9a6324", "#8fd632",
  "#2a2ac0", "#f7a1c0", "#0b6b2b", "#a01030", "#b79cf5", "#808000", "#7fe3b5", "#ffc48a", "#14707d", "#6a4a6e",
];
const colour = (index) => PALETTE[index] ?? "#9aa0a8";
const swatch = (fill) => make("span", { class: "swatch", style: `background:${fill}` });
const legend = (names, fill = colour) => make("p", { class: "legend" }, names.map((name, n) => make("span", {}, swatch(fill(n)), name)));
const stretch = (from, size, fill) => make("i", { style: `left:${100 * from}%;width:${100 * size}%;background:${fill}` });

// Rows of a name, a size and a label. If any size is negative, zero is in the middle.
function barList(bars) {
  const most = Math.max(...bars.map(([, size]) => Math.abs(size))) || 1;
  const zero = bars.some(([, size]) => size < 0) ? 0.5 : 0;
  return make("div", { class: "bars" }, bars.flatMap(([name, size, label = size]) => {
    const width = (Math.abs(size) / most) * (1 - zero);
    const bar = stretch(size < 0 ? zero - width : zero, width, colour(size < 0 ? 1 : 0));
    return [make("span", {}, String(name)), make("span", { class: "track" }, bar), make("span", { class: "number" }, shown(label))];
  }));
}

// `cell` may draw a value. A click on a heading sorts by it, with missing values last. The table's
// `fill` shows other rows, in the order that the reader chose.
function sortable(columns, rows, { cell = (value) => shown(value, 6), pick } = {}) {
  const body = make("tbody");
  const kinds = columns.map((_, c) => (rows.some((row) => typeof row[c] === "number") ? "number" : ""));
  let visible = rows, order = () => 0;
  function fill(list) {
    visible = list;
    body.replaceChildren(...[...list].sort(order).map((row) => {
      const onkeydown = (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), pick(row));
      const actions = pick ? { tabindex: 0, onclick: () => pick(row), onkeydown } : {};
      return make("tr", actions, columns.map((_, c) => make("td", { class: kinds[c] }, cell(row[c], c, row))));
    }));
  }
  const headings = columns.map((name, c) => make("th", { class: kinds[c] }, make("button", { onclick: () => sort(c) }, name)));
  function sort(c) {
    const sign = headings[c].getAttribute("aria-sort") === "descending" ? 1 : -1;
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[c].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const key = (row) => ({ inf: Infinity, "-inf": -Infinity })[kinds[c] && row[c]] ?? row[c];
    order = (a, b) => (a[c] === null) - (b[c] === null) || sign * ((key(a) > key(b)) - (key(a) < key(b)));
    fill(visible);
  }
  fill(rows);
  return Object.assign(scrolling(make("thead", {}, make("tr", {}, headings)), body), { fill });
}

// A table in a box that the arrow keys scroll.
const scrolling = (...parts) => make("div", { class: "scroll", tabindex: 0 }, make("table", {}, parts));
