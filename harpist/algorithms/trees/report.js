"use strict";
// Each leading column's effect: a curve over its numbers, or a bar for each category.

SECTIONS.effects = ({ columns }) => make("div", { class: "columns" }, columns.map(({ name, points, bars }) => {
  const curve = () => plot(`the effect of ${name}`, [...points, [points[0][0], 0]], 230, () => true, (x, y) => [
    make("line", { class: "mark", x1: x(points[0][0]), x2: x(points.at(-1)[0]), y1: y(0), y2: y(0) }),
    make("polyline", { stroke: colour(0), points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ") }),
    ...points.map(([a, b]) => make("circle", { cx: x(a), cy: y(b), r: 2.5, fill: colour(0) })),
  ]);
  return make("figure", {}, make("figcaption", {}, name), points ? curve() : barList(bars));
}));
