// The form of a method's arguments. `set(name, value)` hears of each edit; undefined means "leave it out".

const [MOST_FIELDS, LONGEST_MENU] = [1000, 40];
let lists = 0; // Each needs an id of its own.

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const isCell = (value) => value === null || typeof value !== "object";
const typesOf = (schema) => (schema.anyOf ?? [schema]).map((each) => each.type);

// A number goes as one only if that loses nothing. Otherwise the model reads the text, as in a file.
const numberOr = (text) => (String(Number(text)) === text.trim() && Number.isFinite(Number(text)) ? Number(text) : text);
const optionOr = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);

function field(name, control, help = "", isWide = control.tagName === "TEXTAREA") {
  const tip = help ? [make("small", {}, help.replaceAll("`", ""))] : [];
  return make("label", { class: isWide ? "field wide" : "field" }, make("span", {}, name), control, tip);
}

function box(value, edited, rows = 0) {
  const control = rows ? make("textarea", { rows }) : make("input", { type: "text", autocapitalize: "off" });
  return Object.assign(control, { value: value ?? "", oninput: () => edited(control.value) });
}

// Training's mean, to the digits that a person would type.
function typical(value, column) {
  if (typeof value !== "number" || Number.isInteger(value)) return value;
  const [low, high] = column?.range ?? [0, 0];
  const isWhole = Number.isInteger(low) && Number.isInteger(high) && high - low > 1;
  const digits = 3 + Math.max(0, Math.floor(Math.log10(Math.abs(value) / (high - low || Infinity))));
  return isWhole || Math.abs(value) >= 1000 ? Math.round(value) : Number(value.toPrecision(Math.min(digits, 15)));
}

function menu(choices, value, edited) {
  const control = make("select", { onchange: () => edited(choices[control.selectedIndex]) }, choices.map((choice) => new Option(choice ?? "(none)")));
  return Object.assign(control, { selectedIndex: choices.indexOf(value) });
}

// A cell, with what training had in its column.
function cellField(name, value, { kind, range, choices, count } = {}, edited) {
  if (count <= LONGEST_MENU) return field(name, menu([...new Set([...choices, value, null])], value, edited));
  const control = box(value, (text) => edited(text === "" ? null : kind === "number" ? numberOr(text) : text), kind === "text" ? 5 : 0);
  if (choices) {
    const list = make("datalist", { id: `choices-${lists++}` }, choices.map((choice) => make("option", { value: choice })));
    control.setAttribute("list", list.id);
    return make("div", {}, field(name, control, `${count.toLocaleString("en")} categories`), list);
  }
  return field(name, control, range?.every(Number.isFinite) ? range.map(spelled).join(" to ") : { date: "a date", duration: "a duration" }[kind]);
}

// The first argument, if it holds rows: a box for a text, or a field for each cell of the first row.
function rowFields(rows, model, edited) {
  const [row] = Array.isArray(rows) ? rows : [];
  const change = (first) => edited((rows = [first, ...rows.slice(1)]));
  let fields;
  if (typeof row === "string") {
    fields = [field("Text", box(row, change, 7))];
  } else if (isObject(row) && Object.values(row).every(isCell) && Object.keys(row).length <= MOST_FIELDS) {
    const columns = new Map(model.columns.map((column) => [column.name, column]));
    const names = new Set([...columns.keys(), ...Object.keys(row)].filter((name) => Object.hasOwn(row, name)));
    fields = [...names].map((name) => cellField(name, row[name], columns.get(name), (cell) => change({ ...rows[0], [name]: cell })));
  } else if (Array.isArray(row) && row.length === model.columns.length && row.every(isCell)) {
    fields = model.columns.map((column, n) => cellField(column.name, row[n], column, (cell) => change(rows[0].with(n, cell))));
  } else {
    return null;
  }
  return rows.length > 1 ? [...fields, make("p", { class: "tip" }, `This is the first of ${rows.length} rows. The others are in the JSON.`)] : fields;
}

// Any other argument, by its schema. Null if only JSON can say it.
function argumentField(name, schema, value, edited) {
  const types = typesOf(schema), help = schema.description;
  const choices = (schema.anyOf ?? [schema]).find((each) => each.enum)?.enum;
  value ??= schema.default;
  if (choices) return field(name, menu(choices, value, edited), help);
  if (types[0] === "boolean") {
    const control = make("input", { type: "checkbox", onchange: () => edited(control.checked) });
    return field(name, Object.assign(control, { checked: Boolean(value) }), help);
  }
  if (types.includes("array")) {
    const { items } = (schema.anyOf ?? [schema]).find((each) => each.type === "array");
    if (!(items.type || items.anyOf) || !(value == null || (Array.isArray(value) && value.every(isCell)))) return null;
    const lines = (text) => text.split("\n").filter((line) => line.trim()).map((line) => (typesOf(items).includes("string") ? line.trim() : optionOr(line)));
    return field(name, box(value?.join("\n"), (text) => edited(text.trim() ? lines(text) : undefined), 3), "One on each line.");
  }
  if (types.includes("object") || !isCell(value ?? null)) return null;
  return field(name, box(value, (text) => edited(text.trim() === "" ? undefined : types.includes("string") ? text : optionOr(text))), help);
}

// What a call needs, and then its options.
function formOf(method, values, model, set) {
  const [cells, usual, options] = [[], [], []];
  for (const [name, schema] of Object.entries(method.schema.properties ?? {})) {
    const edited = (value) => set(name, value), value = values[name];
    const rows = name === method.rows && rowFields(value, model, edited);
    const fields = rows || [argumentField(name, schema, value, edited) ?? make("p", { class: "tip" }, `Edit “${name}” in the JSON.`)];
    (rows ? cells : Object.hasOwn(method.example, name) ? usual : options).push(...fields);
  }
  const isUsed = Object.keys(values).some((name) => !Object.hasOwn(method.example, name));
  const more = make("details", isUsed ? { open: "" } : {}, make("summary", {}, "Options"), make("div", { class: "fields" }, options));
  return [...[cells, usual].map((fields) => make("div", { class: "fields" }, fields)), ...(options.length ? [more] : [])];
}
