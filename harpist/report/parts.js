"use strict";
// The pieces that sections are made of. Text only ever becomes text nodes.

function make(tag, attributes = {}, ...children) {
  const isDrawn = ["svg", "line", "polyline", "text", "circle"].includes(tag);
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat());
  return node;
}

function shown(value, digits = 4) {
  if (typeof value !== "number") return value === null ? "–" : String(value);
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toExponential(digits - 1);
  return value.toLocaleString("en", size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits });
}

const PALETTE = ["#3b7dd8", "#e8833a", "#2fa37c", "#d6538a", "#8b6bd9", "#b59a1b", "#29a9c9", "#cf4a3e"];
const colour = (index) => PALETTE[index] ?? `hsl(${(index * 137.5) % 360} 55% ${42 + (index % 3) * 10}%)`;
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
    return [make("span", { title: name }, String(name)), make("span", { class: "track" }, bar), make("span", { class: "number" }, shown(label, 3))];
  }));
}

// `cell` may draw a value. A click on a heading sorts by it, with missing values last.
function sortable(columns, rows, { cell = (value) => shown(value, 6), pick } = {}) {
  const body = make("tbody");
  const kinds = columns.map((_, c) => (rows.some((row) => typeof row[c] === "number") ? "number" : ""));
  const fill = (list) => body.replaceChildren(...list.map((row) => {
    const actions = pick ? { tabindex: 0, onclick: () => pick(row), onkeydown: (event) => event.key === "Enter" && pick(row) } : {};
    return make("tr", actions, columns.map((_, c) => make("td", { class: kinds[c] }, cell(row[c], c, row))));
  }));
  const headings = columns.map((name, c) => make("th", { class: kinds[c] }, make("button", { onclick: () => sort(c) }, name)));
  function sort(c) {
    const sign = headings[c].getAttribute("aria-sort") === "descending" ? 1 : -1;
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[c].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const key = (row) => ({ inf: Infinity, "-inf": -Infinity })[kinds[c] && row[c]] ?? row[c];
    rows.sort((a, b) => (a[c] === null) - (b[c] === null) || sign * ((key(a) > key(b)) - (key(a) < key(b))));
    fill(rows);
  }
  fill(rows);
  const node = make("div", { class: "scroll" }, make("table", {}, make("thead", {}, make("tr", {}, headings)), body));
  return Object.assign(node, { fill });
}

function ticks(low, high) {
  const rough = (high - low) / 4, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

function chart({ title, lines }) {
  lines = lines.map(([name, points]) => [name, points.filter(([, y]) => typeof y === "number")]);
  const [width, height, left, bottom] = [420, 230, 58, 204];
  const [across, up] = [0, 1].map((axis) => {
    const values = lines.flatMap(([, points]) => points.map((point) => point[axis]));
    const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
    const spare = high - low > 1e-9 * Math.abs(high) ? 0 : Math.abs(high) / 10 || 1;
    return [low - spare, high + spare];
  });
  const x = (value) => left + ((value - across[0]) / (across[1] - across[0])) * (width - left - 16);
  const y = (value) => bottom - ((value - up[0]) / (up[1] - up[0])) * (bottom - 12);
  const drawing = make("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${title} by step` },
    ticks(...up).flatMap((value) => [
      make("line", { x1: left, x2: width - 16, y1: y(value), y2: y(value) }),
      make("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, shown(value, 5)),
    ]),
    ticks(...across).filter(Number.isInteger).map((value) => make("text", { x: x(value), y: height - 8, "text-anchor": "middle" }, shown(value))),
    lines.flatMap(([, points], n) => [
      make("polyline", { stroke: colour(n), points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ") }),
      ...points.slice(-1).map(([a, b]) => make("circle", { cx: x(a), cy: y(b), r: 3, fill: colour(n) })),
    ]));
  const names = lines.map(([name, points]) => `${name}: ${shown(points.at(-1)?.[1] ?? null)}`);
  return make("figure", {}, make("figcaption", {}, `${title}, by step`), drawing, legend(names));
}
