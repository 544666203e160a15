"use strict";
// A function for each kind of section. A plugin's script may add its own.

const SECTIONS = {
  conclusion: ({ sentences }) => make("p", { class: "conclusion" }, sentences.flatMap((sentence) => [...withCode(sentence), " "])),

  // The curve runs along the first option that tells the rows apart, with a line for each setting of those before it.
  comparison({ columns, rows, kept, by }) {
    const distinct = (count) => new Set(rows.map((row) => String(row.slice(0, count)))).size;
    const option = Math.max(0, columns.findIndex((_, c) => distinct(c + 1) === rows.length)), values = rows.map((row) => row[option]);
    const isSpread = Math.min(...values) > 0 && Math.max(...values) >= 100 * Math.min(...values), place = isSpread ? Math.log10 : Number;
    const lines = new Map();
    for (const row of rows.toSorted((a, b) => a[option] - b[option])) {
      const name = columns.slice(0, option).map((column, c) => `${column} ${shown(row[c])}`).join(", ") || columns[by];
      lines.set(name, [...(lines.get(name) ?? []), [place(row[option]), row[by]]]);
    }
    const cell = (value, c, row) => (c === 0 && row === rows[kept] ? `${shown(value)}\u00a0(kept)` : shown(value, c > option ? 5 : 4));
    const table = sortable(columns, rows, { cell }), caption = `${columns[by]}, by ${columns[option]}`;
    table.mark(rows[kept]);
    const curve = chart({ caption, lines: [...lines], marks: [[place(values[kept]), "kept"]] }, isSpread ? { across: POWERS_OF_TEN } : {});
    return make("div", { class: "columns" }, table, curve);
  },

  figures: ({ pairs }) => make("dl", { class: "figures" }, pairs.map(([name, value, meaning]) =>
    make("div", {}, make("dt", {}, name.replaceAll("_", " ")), make("dd", {}, shown(value)), make("dd", { class: "tip" }, meaning)))),

  facts: ({ command, pairs, notes }) => [
    ...(command ? [make("p", {}, "To repeat it, run this in the folder where it was started:"), make("pre", {}, command)] : []),
    make("ul", {}, notes.map((note) => make("li", {}, withCode(note)))),
    make("dl", { class: "facts" }, pairs.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, String(value))])),
  ],

  charts: ({ charts }) => make("div", { class: "columns" }, charts.map((each) => chart(each))),

  // A series keeps its colour in every chart: the test data's, the training data's, or one loop's.
  curves({ charts }) {
    const seriesOf = ({ caption, lines }) => lines.map(([name]) => name.replace(caption.replace(/, by step$/, ""), "").replace(/: ends at .*/, ""));
    const all = [...new Set(charts.flatMap(seriesOf))];
    return make("div", { class: "columns" }, charts.map((each) => chart(each, { fills: seriesOf(each).map((name) => colour(all.indexOf(name))) })));
  },

  bars: ({ bars }) => barList(bars),
  confusions: ({ bars }) => barList(bars),
  importance: ({ bars }) => barList(bars),

  time({ phases, workers }) {
    const sum = (seconds) => seconds.reduce((a, b) => a + b, 0);
    const most = Math.max(...workers.map(([, seconds]) => sum(seconds)));
    const rows = workers.flatMap(([name, seconds]) => {
      const parts = seconds.map((spent, n) => stretch(sum(seconds.slice(0, n)) / most, spent / most, colour(n)));
      return [make("span", {}, name), make("span", { class: "track" }, parts), make("span", { class: "number" }, `${shown(sum(seconds), 3)} s`)];
    });
    const means = phases.map((phase, n) => `${phase} ${shown(sum(workers.map(([, seconds]) => seconds[n])) / workers.length, 2)} s`);
    const seconds = () => sortable(["worker", ...phases], workers.map(([name, spent]) => [name, ...spent]), { cell: (value) => shown(value, 3) });
    return [make("div", { class: "bars" }, rows), legend(means), folded("The seconds of each worker", seconds)];
  },

  heatmap({ rows, columns, cells, tints_diagonal: tintsDiagonal = true }) {
    const isPlain = (r, c) => r === c && !tintsDiagonal;
    const most = cells.flatMap((row, r) => row.filter((value, c) => Number.isFinite(value) && !isPlain(r, c))).reduce((a, b) => Math.max(a, Math.abs(b)), 0) || 1;
    const tint = (value) => `background:color-mix(in srgb, ${colour(value < 0 ? 1 : 0)} ${(65 * Math.abs(value)) / most}%, transparent)`;
    const text = (value) => (Number.isFinite(value) && !Number.isInteger(value) ? `≈\u00a0${value.toFixed(2).replace("-0.00", "0.00")}` : shown(value, 15));
    const look = (value, r, c) => (isPlain(r, c) ? { class: "number diagonal" } : { class: "number", style: tint(value) });
    // Long names stand upright, and are cut short so that they leave room for the cells.
    const isUpright = columns.length > 2 && columns.some((name) => String(name).length > 7);
    const heading = (name, scope) => make("th", { scope, class: scope === "row" ? "" : isUpright ? "upright" : "number" }, make("span", { class: "clipped", title: name }, String(name)));
    return scrolling(
      make("thead", {}, make("tr", {}, make("td"), columns.map((name) => heading(name, "col")))),
      make("tbody", {}, rows.map((name, r) => make("tr", {}, heading(name, "row"), cells[r].map((value, c) => make("td", look(value, r, c), text(value)))))));
  },

  scatter({ axes, points, groups }) {
    const caption = `${axes[0]} across, ${axes[1]} up`, count = Math.max(...groups) + 1;
    const drawing = plot(caption, points, 340, () => true, (x, y) =>
      points.map(([a, b], n) => make("circle", { cx: x(a), cy: y(b), r: 2.2, fill: colour(groups[n]), opacity: 0.75 })));
    const names = Array.from({ length: Math.min(count, PALETTE.length + 1) }, (_, n) => (n < PALETTE.length ? String(n) : "the others"));
    return make("figure", {}, make("figcaption", {}, caption), drawing, legend(names));
  },

  table: ({ columns, rows, labels = 1 }) => sortable(columns, rows, { cell: (value, c) => (c < labels ? named(value) : shown(value, 6)) }),
};
