"use strict";
// The columns' statistics, with pictures of each one's range and distribution.

SECTIONS.ranges = ({ columns, rows }) => {
  // The last column draws one deviation around the mean, between the minimum and the maximum.
  const placed = rows.map((row) => [...row, (row[4] - row[3]) / (row[5] - row[3]) || 0]);
  return sortable([...columns, "mean ± deviation"], placed, {
    cell(value, c, [, count, missing, low, , high, deviation]) {
      if (c === 2 && missing) return `${shown(missing, 15)} (${percent(missing / (count + missing))})`;
      if (c < columns.length) return shown(value, 6);
      const reach = deviation / (high - low) || 0, from = Math.max(0, value - reach);
      return make("span", { class: "track range" }, stretch(from, Math.min(1, value + reach) - from, colour(0)), stretch(value, 0.015, "var(--text)"));
    },
  });
};

// Values far outside the bulk get a bar of their own at its side, in another colour.
SECTIONS.histograms = ({ columns }) => make("div", { class: "cards" }, columns.map(([name, column]) => {
  if (!column) return make("figure", {}, make("figcaption", {}, name), make("p", {}, "No value to draw."));
  const { counts, span, outliers, quantiles: [lowest, first, median, third, highest], stand_in: standIn } = column;
  const most = Math.max(...counts), all = [...counts, ...outliers].reduce((a, b) => a + b);
  const [left, right] = outliers.map((count) => (count ? 9 : 0)), width = (100 - left - right) / counts.length;
  const bar = (x, size, count, fill) => {
    const height = count && Math.min(1, Math.max(0.03, count / most));
    return make("rect", { x, y: 1 - height, width: size, height, fill });
  };
  const bars = [...counts.map((count, n) => bar(left + (n + 0.05) * width, 0.9 * width, count, colour(0))), ...outliers.map((count, side) => bar(96 * side, 4, count, colour(1)))];
  const beyond = outliers.flatMap((count, side) => (count ? make("p", {}, swatch(colour(1)), `${percent(count / all)} ${side ? "above, up to" : "below, down to"} ${shown(side ? highest : lowest, 6)}`) : []));
  return make("figure", {}, make("figcaption", {}, name),
    make("svg", { class: "histogram", viewBox: "0 0 100 1", preserveAspectRatio: "none", role: "img", "aria-label": `Histogram of ${name}` }, bars),
    make("p", { class: "ends tip", style: `padding:0 ${right}% 0 ${left}%` }, span.map((end) => make("span", {}, shown(end, 5)))),
    beyond,
    median === null ? [] : make("p", {}, `Quartiles: ${[first, median, third].map((value) => shown(value)).join("; ")}`),
    standIn ? make("p", {}, make("strong", {}, `${standIn[0]} fills ${percent(standIn[1])}, and may mean missing.`)) : []);
}));
