"use strict";
// The columns' statistics, with a picture of each one's range.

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
