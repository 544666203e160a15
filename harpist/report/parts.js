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

// A number to so many digits, with no sign that it was rounded. Below 10,000 it may be a year, and has no comma.
function digitsOf(value, digits) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-4)) return value.toExponential(digits - 1);
  const precision = size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return value.toLocaleString("en", { ...precision, useGrouping: "min2" });
}

// Any value as text. A number that loses digits says so.
function shown(value, digits = 4) {
  if (typeof value !== "number") return value === null ? "–" : String(value);
  const text = digitsOf(value, digits);
  return Number(text.replaceAll(",", "")) === value ? text : `≈\u00a0${text}`;
}

const percent = (share) => `${shown(Number((100 * share).toPrecision(12)), share > 0.99 ? 4 : 2)}%`;

// Past these, hues cannot be told apart, so all others are grey.
const PALETTE = [
  "#3b7dd8", "#f58231", "#2fa37c", "#e6194b", "#911eb4", "#e3c800", "#42d4f4", "#f032e6", "#9a6324", "#8fd632",
  "#2a2ac0", "#f7a1c0", "#0b6b2b", "#a01030", "#b79cf5", "#808000", "#7fe3b5", "#ffc48a", "#14707d", "#6a4a6e",
];
const colour = (index) => PALETTE[index] ?? "#9aa0a8";
const swatch = (fill) => make("span", { class: "swatch", style: `background:${fill}` });
const legend = (names, fill = colour) => make("p", { class: "legend" }, names.map((name, n) => make("span", {}, swatch(fill(n)), String(name))));
const stretch = (from, size, fill) => make("i", { style: `left:${100 * from}%;width:${100 * size}%;background:${fill}` });

// Rows of a name, a size and a label. If any size is negative, zero is in the middle.
function barList(bars) {
  const most = Math.max(...bars.map(([, size]) => Math.abs(size) || 0)) || 1;
  const zero = bars.some(([, size]) => size < 0) ? 0.5 : 0;
  return make("div", { class: "bars" }, bars.flatMap(([name, size, label = size]) => {
    const width = (Math.abs(size) / most) * (1 - zero);
    const bar = stretch(size < 0 ? zero - width : zero, width, colour(size < 0 ? 1 : 0));
    return [make("span", {}, String(name)), make("span", { class: "track" }, bar), make("span", { class: "number" }, shown(label))];
  }));
}

// A whole number that names something, such as an id or a postcode, has no commas.
const named = (value) => (Number.isInteger(value) ? String(value) : shown(value, 6));

// A table whose first column names the rows. `cell` may draw a value, and `pick` is given a row that
// is clicked. A click on a heading sorts by it, with missing values last. The table's `fill` shows
// other rows, in the order that the reader chose, and its `mark` marks one row, or none.
function sortable(columns, rows, { cell = (value) => shown(value, 6), pick } = {}) {
  const body = make("tbody"), lines = new Map();
  const kinds = columns.map((_, c) => {
    if (rows.some((row) => typeof row[c] === "number")) return "number";
    return rows.some((row) => row[c]?.length > 30) ? "prose" : "";
  });
  let visible = rows, order = () => 0, marked = null;

  // The rows are one stop for the Tab key, and the arrow keys move among them.
  const takeStop = (line) => (body.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1), line?.setAttribute("tabindex", 0));
  function press(event, row) {
    const line = lines.get(row), next = { ArrowDown: line.nextSibling, ArrowUp: line.previousSibling }[event.key];
    if (next) next.focus();
    else if (["Enter", " "].includes(event.key)) pick(row);
    else return;
    event.preventDefault();
  }
  function lineOf(row) {
    const actions = { tabindex: -1, onclick: () => pick(row), onkeydown: (event) => press(event, row), onfocus: ({ target }) => takeStop(target) };
    if (!lines.has(row)) lines.set(row, make("tr", pick ? actions : {}, columns.map((_, c) => make("td", { class: kinds[c] }, cell(row[c], c, row)))));
    return lines.get(row);
  }
  function fill(list) {
    visible = list;
    takeStop(null);
    body.replaceChildren(...[...list].sort(order).map(lineOf));
    if (pick) takeStop(body.firstChild);
  }
  function mark(row) {
    marked?.removeAttribute("aria-current");
    (marked = row && lineOf(row))?.setAttribute("aria-current", true);
    return marked;
  }
  const headings = columns.map((name, c) => make("th", { class: kinds[c], scope: "col" }, make("button", { title: name, onclick: () => sort(c) }, name)));
  function sort(c) {
    const sign = headings[c].getAttribute("aria-sort") === "descending" ? 1 : -1;
    headings.forEach((heading) => heading.removeAttribute("aria-sort"));
    headings[c].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const key = (row) => (kinds[c] === "number" && { inf: Infinity, "-inf": -Infinity }[row[c]]) || row[c];
    order = (a, b) => (a[c] === null) - (b[c] === null) || sign * ((key(a) > key(b)) - (key(a) < key(b)));
    fill(visible);
  }
  fill(rows);
  return Object.assign(scrolling(make("thead", {}, make("tr", {}, headings)), body), { fill, mark });
}

// A table in a box that the arrow keys scroll, above a line that counts what lies past its edges.
function scrolling(...parts) {
  const table = make("table", {}, parts), sign = make("p", { class: "tip beyond" });
  const box = make("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "A table that scrolls", onscroll: count }, table);
  function count() {
    const past = (nodes, side, noun, where) => {
      const edge = box.getBoundingClientRect()[side] + 2;
      const hidden = nodes.length - 1 - [...nodes].findLastIndex((node) => node.getBoundingClientRect()[side] <= edge);
      return hidden ? [`${shown(hidden, 9)} more ${noun}${hidden > 1 ? "s" : ""} ${where}`] : [];
    };
    const cells = table.tBodies[0]?.rows[0]?.cells ?? [];
    const found = [...past(table.rows, "bottom", "row", "below"), ...past(cells, "right", "column", "to the right")];
    sign.textContent = found.length ? `Scroll for ${found.join(", and ")}.` : "";
  }
  const watcher = new ResizeObserver(() => requestAnimationFrame(count));
  [box, table].forEach((node) => watcher.observe(node));
  return make("div", {}, box, sign);
}

// A summary that opens onto what `draw` then makes.
function folded(summary, draw) {
  const details = make("details", {}, make("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(draw()), { once: true });
  return details;
}

// Bring a node's top on screen, where a narrow page has put it far from what was tapped.
function reveal(node) {
  const { top } = node.getBoundingClientRect();
  if (top < 0 || top > innerHeight - 160) node.scrollIntoView();
}
