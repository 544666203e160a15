"use strict";
// A function for each kind of section. A plugin's script may add its own.

const SECTIONS = {
  figures: ({ pairs }) => make("dl", { class: "figures" }, pairs.map(([name, value]) =>
    make("div", {}, make("dt", {}, name.replaceAll("_", " ")), make("dd", {}, shown(value))))),

  facts: ({ pairs, notes }) => [
    make("dl", { class: "facts" }, pairs.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, String(value))])),
    make("ul", {}, notes.map((note) => make("li", {}, note))),
  ],

  curves: ({ charts }) => make("div", { class: "columns" }, charts.map(chart)),

  bars: ({ bars }) => barList(bars),

  time({ phases, workers }) {
    const sum = (seconds) => seconds.reduce((a, b) => a + b, 0);
    const most = Math.max(...workers.map(([, seconds]) => sum(seconds)));
    const rows = workers.flatMap(([name, seconds]) => {
      const parts = seconds.map((spent, n) =>
        Object.assign(stretch(sum(seconds.slice(0, n)) / most, spent / most, colour(n)), { title: `${phases[n]}: ${shown(spent, 3)} s` }));
      return [make("span", {}, name), make("span", { class: "track" }, parts), make("span", { class: "number" }, `${shown(sum(seconds), 3)} s`)];
    });
    const means = phases.map((phase, n) => `${phase} ${(sum(workers.map(([, seconds]) => seconds[n])) / workers.length).toFixed(2)} s`);
    return [make("div", { class: "bars" }, rows), legend(means)];
  },

  table: ({ columns, rows }) => sortable(columns, rows),
};
