"use strict";
// Curves and points between two axes.

function ticks(low, high) {
  const rough = (high - low) / 4, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

// Labels with the fewest digits that tell the ticks apart.
function tickLabels(values) {
  const labelled = (digits) => values.map((value) => digitsOf(value, digits));
  const digits = [4, 6, 8, 10].find((count) => new Set(labelled(count)).size === values.length);
  const mayBeYears = values.every((value) => value >= 1800 && value <= 2200);
  return labelled(digits ?? 12).map((label) => (mayBeYears ? label.replace(",", "") : label));
}

// Axes around the points, with margins that fit the labels. `draw` gets the two scales.
function plot(name, points, height, isTick, draw) {
  const [across, up] = [0, 1].map((axis) => {
    const values = points.map((point) => point[axis]);
    const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
    const spare = high - low > 1e-9 * Math.abs(high) ? 0 : Math.abs(high) / 10 || 1;
    return [low - spare, high + spare];
  });
  const [xs, ys] = [ticks(...across).filter(isTick), ticks(...up)], [xLabels, yLabels] = [xs, ys].map(tickLabels);
  const room = (labels) => 7.5 * Math.max(1, ...labels.map((label) => label.length));
  const width = 420, left = 10 + Math.max(room(yLabels), room(xLabels) / 2), right = width - 8 - room(xLabels) / 2, bottom = height - 26;
  const x = (value) => left + ((value - across[0]) / (across[1] - across[0])) * (right - left);
  const y = (value) => bottom - ((value - up[0]) / (up[1] - up[0])) * (bottom - 16);
  return make("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": name },
    ys.flatMap((value, n) => [
      make("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      make("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, yLabels[n]),
    ]),
    xs.map((value, n) => make("text", { x: x(value), y: height - 8, "text-anchor": "middle" }, xLabels[n])),
    draw(x, y));
}

// A series keeps its colour in every chart: the test data's, the training data's, or one loop's.
const seriesSeen = [];
function seriesColour(name, title) {
  const series = name.replace(title, "");
  if (!seriesSeen.includes(series)) seriesSeen.push(series);
  return colour(seriesSeen.indexOf(series));
}

function chart({ title, lines, marks = [], has_card: hasCard }) {
  lines = lines.map(([name, points]) => [name, points.filter(([, y]) => typeof y === "number")]);
  const fills = lines.map(([name]) => seriesColour(name, title)), all = lines.flatMap(([, points]) => points);
  marks = marks.filter(([step]) => all.some(([a]) => a <= step) && all.some(([a]) => a >= step));
  const drawing = plot(`${title} by step`, all, 230, Number.isInteger, (x, y) => [
    ...marks.flatMap(([step, label]) => [
      make("line", { class: "mark", x1: x(step), x2: x(step), y1: 14, y2: 204 }),
      make("text", { x: x(step), y: 11, "text-anchor": x(step) < 210 ? "start" : "end" }, label),
    ]),
    ...lines.flatMap(([, points], n) => [
      make("polyline", { stroke: fills[n], points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ") }),
      ...points.slice(-1).map(([a, b]) => make("circle", { cx: x(a), cy: y(b), r: 3, fill: fills[n] })),
    ]),
  ]);
  const names = lines.map(([name, points]) => (hasCard ? name : `${name}: ${shown(points.at(-1)?.[1] ?? null)}`));
  return make("figure", {}, make("figcaption", {}, `${title.replaceAll("_", " ")}, by step`), drawing, legend(names, (n) => fills[n]));
}
