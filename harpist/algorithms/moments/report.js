"use strict";
// The columns' statistics, with pictures of each one's range and distribution.

SECTIONS.ranges = ({ columns, rows }) => {
  // The last column draws one deviation around the mean, between the minimum and the maximum.
  const placed = rows.map((row) => [...row, (row[4] - row[3]) / (row[5] - row[3]) || 0]);
  return sortable([...columns, "mean ± deviation, in the range"], placed, {
    cell(value, c, [, count, missing, low, , high, deviation]) {
      if (c === 2 && missing) return `${shown(missing)} (${shown((100 * missing) / (count + missing), 2)}%)`;
      if (c < columns.length) return shown(value, 6);
      const reach = deviation / (high - low) || 0, from = Math.max(0, value - reach);
      return make("span", { class: "track range" }, stretch(from, Math.min(1, value + reach) - from, colour(0)), stretch(value, 0.015, "var(--text)"));
    },
  });
};

SECTIONS.histograms = ({ columns }) => make("div", { class: "cards" }, columns.filter(([, column]) => column).map(([name, column]) => {
  const { counts, quantiles: [low, first, median, third, high], stand_in: standIn } = column, most = Math.max(...counts);
  const bins = counts.map((count, n) => make("rect", { x: n, y: 1 - count / most, width: 0.9, height: count / most, fill: colour(0) }));
  const hint = standIn && `${standIn[0]} fills ${shown(100 * standIn[1], 2)}% and is left out here. If it means missing, pass --missing=${standIn[0]}.`;
  return make("figure", {}, make("figcaption", {}, name),
    make("svg", { class: "histogram", viewBox: `0 0 ${counts.length} 1`, preserveAspectRatio: "none", role: "img", "aria-label": `Histogram of ${name}` }, bins),
    make("p", { class: "ends tip" }, make("span", {}, shown(low)), make("span", {}, shown(high))),
    make("p", {}, `Quartiles: ${[first, median, third].map((value) => shown(value)).join("; ")}`),
    hint ? make("p", {}, make("strong", {}, hint)) : []);
}));
