// Draws a reply by its shape and its columns' names, whichever model gave it.

const [MOST_ROWS, MOST_COLUMNS, MOST_BARS] = [100, 30, 10];

// Whole numbers are ids, years and labels as often as amounts, so they keep their digits.
function spelled(value) {
  if (typeof value === "number") return Number.isInteger(value) ? String(value) : digitsOf(value, 4);
  const text = value === null ? "–" : typeof value === "object" ? JSON.stringify(value) : String(value);
  return text.length > 300 ? `${text.slice(0, 300)}…` : text;
}

const isShare = (name, value) => /^(probability|weight$)/.test(name) && typeof value === "number" && value >= 0 && value <= 1;
const chance = (share) => (share > 0 && share < 0.0005 ? "< 0.1%" : share < 1 && share >= 0.9995 ? "> 99.9%" : `${(100 * share).toFixed(1)}%`);
const track = (share) => make("span", { class: "track" }, stretch(0, share, colour(0)));
const cellText = (name, value) => (isShare(name, value) ? chance(value) : spelled(value));
const isOnlyRow = (name, value) => ["id", "query"].includes(name) && value === 0; // Its number says nothing.
const leftOut = (count, what) => (count > 0 ? [make("p", { class: "tip" }, `The JSON has ${count.toLocaleString("en")} more ${what}.`)] : []);

// Pairs of a name and a number, the largest first. Shares are drawn as parts of the whole.
function largest(pairs, areShares, what) {
  const bars = pairs.toSorted((a, b) => Math.abs(b[1]) - Math.abs(a[1])).slice(0, MOST_BARS).map(([name, size]) => [spelled(name), size]);
  const line = ([name, share]) => [make("span", {}, name), track(share), make("span", { class: "number" }, chance(share))];
  const list = areShares ? make("div", { class: "bars" }, bars.flatMap(line)) : barList(bars.map((bar) => [...bar, spelled(bar[1])]));
  return [list, ...leftOut(pairs.length - MOST_BARS, what)];
}

function tableOf(names, rows) {
  const kept = names.slice(0, MOST_COLUMNS), first = rows.slice(0, MOST_ROWS);
  const kinds = kept.map((_, c) => (first.some((row) => typeof row[c] === "number") ? "number" : first.some((row) => row[c]?.length > 12) ? "long" : ""));
  const line = (row) => make("tr", {}, kept.map((name, c) => make("td", { class: kinds[c] }, cellText(name, row[c]), isShare(name, row[c]) ? [track(row[c])] : [])));
  const head = make("thead", {}, make("tr", {}, kept.map((name, c) => make("th", { class: kinds[c] }, spelled(name)))));
  return [scrolling(head, make("tbody", {}, first.map(line))), ...leftOut(rows.length - MOST_ROWS, "rows"), ...leftOut(names.length - MOST_COLUMNS, "columns")];
}

// One row of a table: its cells, its classes' probabilities, and its reasons.
function recordOf(row) {
  const cells = Object.entries(row);
  const classes = cells.filter(([name]) => name.startsWith("probability_")).map(([name, share]) => [name.slice("probability_".length), share]);
  const reasons = cells.filter(([name, column]) => /^reason_\d+$/.test(name) && column).map(([name, column]) => [column, row[name.replace("reason", "effect")]]);
  const rest = cells.filter(([name, value]) => !/^(probability_|(reason|effect)_\d+$)/.test(name) && !isOnlyRow(name, value) && value !== "");
  const fact = ([name, value]) => [make("dt", {}, name), make("dd", { class: /^(prediction|cluster$|topic$)/.test(name) ? "lead" : "" }, cellText(name, value))];
  return [
    make("dl", { class: "facts" }, rest.slice(0, MOST_ROWS).flatMap(fact)),
    ...leftOut(rest.length - MOST_ROWS, "columns"),
    ...(classes.length ? [make("h3", {}, "Probabilities"), ...largest(classes, true, "classes")] : []),
    ...(reasons.length ? [make("h3", {}, "What moved the prediction"), ...largest(reasons, false, "reasons")] : []),
  ];
}

// The legend names a matrix's columns, and the clusters in a list of them.
function resultOf(result, legend) {
  const labels = legend.map((row) => row.map(spelled).join(": "));
  if (!Array.isArray(result)) return isObject(result) ? recordOf(result) : [make("p", {}, spelled(result))];
  if (!result.length) return [make("p", {}, "The answer has no rows.")];
  if (result.every(isObject)) {
    if (result.length === 1) return recordOf(result[0]);
    // The columns that open every row alike, such as the user of a list, are said once.
    const names = Object.keys(result[0]), first = Math.max(0, names.findIndex((name) => result.some((row) => row[name] !== result[0][name])));
    const alike = Object.fromEntries(Object.entries(result[0]).slice(0, first)), others = names.slice(first);
    return [...recordOf(alike), ...tableOf(others, result.map((row) => others.map((name) => row[name])))];
  }
  if (result.every(Array.isArray)) {
    const [row] = result, names = labels.length === row.length ? labels : row.map((_, n) => `column ${n + 1}`);
    if (result.length > 1 || !row.every(Number.isFinite)) return tableOf(names, result);
    const areShares = row.every((it) => it >= 0) && Math.abs(row.reduce((a, b) => a + b, 0) - 1) < 1e-6;
    return largest(row.map((value, n) => [names[n], value]), areShares, "numbers");
  }
  const named = new Map(legend.map(([key], n) => [key, labels[n]]));
  return tableOf(["result"], result.map((value) => [named.get(value) ?? value]));
}

const message = (kind, label, text) => make("p", { class: kind, role: kind === "error" ? "alert" : "note" }, make("strong", {}, `${label}: `), text);
const errorOf = (text) => message("error", "Error", text);
const noteOf = (text) => message("note", "Note", text);

function answerOf(reply, legend) {
  if (reply.error !== undefined) return [errorOf(reply.error)];
  return [make("h2", {}, "Answer"), ...reply.notes.map(noteOf), ...resultOf(reply.result, legend)];
}
