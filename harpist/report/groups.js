"use strict";
// Each group's or month's share of the largest topics or clusters, or of the one that is chosen.

SECTIONS.groups = ({ part, is_by_month: isByMonth, groups, parts }) => {
  const TOGETHER = isByMonth ? 8 : PALETTE.length, drawing = make("div");
  const nameOf = ([number, words]) => (number < 0 ? `no ${part}` : `${part} ${number}: ${words}`);
  // Up to the palette's end, a cluster has the colour that it has in the sky.
  const fillOf = ([number]) => colour(number);

  function overTime(chosen) {
    const months = groups.map(([name]) => 12 * Number(name.slice(0, -3)) + Number(name.slice(-2)) - 1);
    const lines = chosen.map((each) => [nameOf(each), each[2].map((share, n) => [months[n], 100 * share])]);
    return chart({ caption: "Per cent of the month's documents", lines }, { fills: chosen.map(fillOf), across: MONTHS, isWide: true });
  }
  function stacked(chosen) {
    const sum = (some, n) => some.reduce((total, each) => total + each[2][n], 0);
    const rows = groups.flatMap(([name, size], n) => [
      make("span", {}, name || "(blank)"),
      make("span", { class: "track" }, chosen.map((each, place) => stretch(sum(chosen.slice(0, place), n), each[2][n], fillOf(each)))),
      make("span", { class: "number" }, `${chosen.length > 1 ? "" : `${percent(chosen[0][2][n])} of `}${shown(size, 15)}`),
    ]);
    const caption = make("figcaption", {}, "Shares of each group, beside its number of documents");
    return make("figure", { class: "wide" }, caption, legend(chosen.map(nameOf), (n) => fillOf(chosen[n])), make("div", { class: "bars" }, rows));
  }
  function draw() {
    const chosen = menu.selectedIndex ? [parts[menu.selectedIndex - 1]] : parts.slice(0, TOGETHER);
    drawing.replaceChildren((isByMonth ? overTime : stacked)(chosen));
  }
  const all = parts.length > TOGETHER ? `the ${TOGETHER} largest of ${parts.length}` : `all ${part}s`;
  const menu = make("select", { onchange: draw }, [all, ...parts.map(nameOf)].map((name) => make("option", {}, name)));
  const numbers = () => sortable([isByMonth ? "month" : "group", "documents", ...parts.map(([number]) => (number < 0 ? "none" : `${part} ${number}`))],
    groups.map(([name, size], n) => [name || "(blank)", size, ...parts.map((each) => each[2][n])]), { cell: (value, c) => (c > 1 ? percent(value) : shown(value, 15)) });
  draw();
  return [make("p", {}, make("label", { class: "controls" }, "Show", menu)), drawing, folded("The shares as a table", numbers)];
};
