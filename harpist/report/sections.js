"use strict";
// A function for each kind of section. A plugin's script may add its own.

const SECTIONS = {
  conclusion: ({ sentences }) => make("p", {}, sentences.flatMap((sentence) => [...withCode(sentence), " "])),

  comparison: ({ columns, rows, kept }) => sortable([...columns, ""], rows.map((row, n) => [...row, n === kept ? "kept" : ""])),

  figures: ({ pairs }) => make("dl", { class: "figures" }, pairs.map(([name, value, meaning]) =>
    make("div", {}, make("dt", {}, name.replaceAll("_", " ")), make("dd", {}, shown(value)), make("dd", { class: "tip" }, meaning)))),

  facts: ({ command, pairs, notes }) => [
    ...(command ? [make("p", {}, "To repeat it, in the folder where it ran:"), make("pre", {}, command)] : []),
    make("dl", { class: "facts" }, pairs.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, String(value))])),
    make("ul", {}, notes.map((note) => make("li", {}, note))),
  ],

  curves: ({ charts }) => make("div", { class: "columns" }, charts.map(chart)),

  bars: ({ bars }) => barList(bars),
  importance: ({ bars }) => barList(bars),

  time({ phases, workers }) {
    const sum = (seconds) => seconds.reduce((a, b) => a + b, 0);
    const most = Math.max(...workers.map(([, seconds]) => sum(seconds)));
    const rows = workers.flatMap(([name, seconds]) => {
      const parts = seconds.map((spent, n) => stretch(sum(seconds.slice(0, n)) / most, spent / most, colour(n)));
      return [make("span", {}, name), make("span", { class: "track" }, parts), make("span", { class: "number" }, `${shown(sum(seconds), 3)} s`)];
    });
    const means = phases.map((phase, n) => `${phase} ${shown(sum(workers.map(([, seconds]) => seconds[n])) / workers.length, 2)} s`);
    const details = make("details", {}, make("summary", {}, "The seconds of each worker"));
    const seconds = workers.map(([name, spent]) => [name, ...spent]);
    details.addEventListener("toggle", () => details.append(sortable(["worker", ...phases], seconds, { cell: (value) => shown(value, 3) })), { once: true });
    return [make("div", { class: "bars" }, rows), legend(means), details];
  },

  heatmap({ rows, columns, cells }) {
    const most = Math.max(...cells.flat().map(Math.abs)) || 1;
    const tint = (value) => `background:color-mix(in srgb, ${colour(value < 0 ? 1 : 0)} ${(65 * Math.abs(value)) / most}%, transparent)`;
    const text = (value) => (Number.isInteger(value) || value === null ? shown(value, 15) : `≈\u00a0${value.toFixed(2)}`);
    return scrolling(
      make("thead", {}, make("tr", {}, make("td"), columns.map((name) => make("th", { class: "number", scope: "col" }, String(name))))),
      make("tbody", {}, rows.map((name, r) => make("tr", {}, make("th", { scope: "row" }, String(name)),
        cells[r].map((value) => make("td", { class: "number", style: tint(value) }, text(value)))))));
  },

  scatter({ axes, points, groups }) {
    const caption = `${axes[0]} across, ${axes[1]} up`, count = Math.max(...groups) + 1;
    const drawing = plot(caption, points, 340, () => true, (x, y) =>
      points.map(([a, b], n) => make("circle", { cx: x(a), cy: y(b), r: 2.2, fill: colour(groups[n]), opacity: 0.75 })));
    const names = Array.from({ length: Math.min(count, PALETTE.length + 1) }, (_, n) => (n < PALETTE.length ? String(n) : "the others"));
    return make("figure", {}, make("figcaption", {}, caption), drawing, legend(names));
  },

  table: ({ columns, rows }) => sortable(columns, rows),
};
