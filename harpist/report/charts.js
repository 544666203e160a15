"use strict";
// Curves and points between two axes.

function ticks(low, high) {
  const rough = (high - low) / 5, power = 10 ** Math.floor(Math.log10(rough));
  return multiples(low, high, power * [1, 2, 5, 10].find((factor) => factor * power >= rough));
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, n) => (first + n) * step + 0);
}

// Labels with the fewest digits that tell the ticks apart.
function tickLabels(values) {
  const labelled = (digits) => values.map((value) => digitsOf(value, digits));
  return labelled([4, 6, 8, 10].find((count) => new Set(labelled(count)).size === values.length) ?? 12);
}

// The kinds of axis, each with its ticks and their labels. Months count from January of the year 0.
const NUMBERS = { ticks, labels: tickLabels };
const WHOLE_NUMBERS = { ticks: (low, high) => ticks(low, high).filter(Number.isInteger), labels: tickLabels };
const POWERS_OF_TEN = { ticks: WHOLE_NUMBERS.ticks, labels: (powers) => powers.map((power) => digitsOf(10 ** power, 1)) };
const MONTHS = {
  ticks: (low, high) => multiples(low, high, [1, 2, 3, 6].find((step) => 4 * step >= high - low) ?? 12 * Math.ceil((high - low) / 48)),
  labels: (months) => months.map((month) => `${Math.floor(month / 12)}-${String(1 + (month % 12)).padStart(2, "0")}`),
};

// Axes around the points, with margins that fit the labels. `draw` gets the two scales.
function plot(name, points, height, isTick, draw, { across: kind = NUMBERS, width = 420 } = {}) {
  const [across, up] = [0, 1].map((axis) => {
    const values = points.length ? points.map((point) => point[axis]) : [0];
    const [low, high] = [Math.min, Math.max].map((end) => values.reduce((a, b) => end(a, b)));
    const spare = high - low > 1e-9 * Math.abs(high) ? 0 : Math.abs(high) / 10 || 1;
    return [low - spare, high + spare];
  });
  const xs = kind.ticks(...across).filter(isTick), ys = ticks(...up), xLabels = kind.labels(xs), yLabels = tickLabels(ys);
  const room = (labels) => 8 * Math.max(1, ...labels.map((label) => label.length));
  const left = 10 + Math.max(room(yLabels), room(xLabels) / 2), right = width - 8 - room(xLabels) / 2, bottom = height - 26;
  const x = (value) => left + ((value - across[0]) / (across[1] - across[0])) * (right - left);
  const y = (value) => bottom - ((value - up[0]) / (up[1] - up[0])) * (bottom - 20);
  return make("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name },
    ys.flatMap((value, n) => [
      make("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      make("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, yLabels[n]),
    ]),
    xs.map((value, n) => make("text", { x: x(value), y: height - 8, "text-anchor": "middle" }, xLabels[n])),
    draw(x, y));
}

// Named lines, each with a dot at its end or, if it is short, at every point.
function chart({ caption, lines, marks = [], about }, { fills, across, isWide } = {}) {
  lines = lines.map(([name, points]) => [name, points.filter((point) => point.every(Number.isFinite))]);
  fills ??= lines.map(([name], n) => colour(name === "ideal" ? -1 : n));
  const all = lines.flatMap(([, points]) => points), width = isWide && innerWidth > 900 ? 1000 : 420;
  across ??= all.every(([a]) => Number.isInteger(a)) ? WHOLE_NUMBERS : NUMBERS;
  marks = marks.filter(([place]) => all.some(([a]) => a <= place) && all.some(([a]) => a >= place));
  const drawing = plot(caption, all, width > 420 ? 320 : 230, () => true, (x, y) => [
    ...marks.flatMap(([place, label]) => [
      make("line", { class: "mark", x1: x(place), x2: x(place), y1: 16, y2: 204 }),
      make("text", { x: x(place), y: 12, "text-anchor": x(place) < width / 2 ? "start" : "end" }, label),
    ]),
    ...lines.flatMap(([name, points], n) => [
      make("polyline", { class: name === "ideal" ? "mark" : "", stroke: fills[n], points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ") }),
      ...points.slice(points.length > 24 ? -1 : 0).filter(() => name !== "ideal").map(([a, b]) => make("circle", { cx: x(a), cy: y(b), r: 3, fill: fills[n] })),
    ]),
  ], { across, width });
  const names = legend(lines.map(([name]) => name), (n) => fills[n]);
  return make("figure", { class: isWide ? "wide" : "" }, make("figcaption", {}, caption), drawing, names, about ? make("p", { class: "tip" }, withCode(about)) : []);
}
