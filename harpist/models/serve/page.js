// Keeps the form, the JSON and the answer in step with each other, and with the model that is served.

const byId = (id) => document.getElementById(id);
const [select, json, answer, state, raw] = ["method", "json", "answer", "status", "raw"].map(byId);
const LONGEST_JSON = 100_000, WATCH_MS = 2000;

let model, methods; // From the OpenAPI description.
let pending; // Aborts the request that is under way.
const typed = new Map(); // What the user has entered, by the slot that the methods share.
const drafts = new Map(); // By method, JSON that is not yet an object of arguments.
const current = () => methods.get(select.value);

// An id past 2^53 would lose digits as a number.
const parsed = (text) => JSON.parse(text, (_, value, { source } = {}) => (/^-?\d+$/.test(source) && !Number.isSafeInteger(value) ? source : value));

function methodOf({ summary, requestBody }, model) {
  const { schema, example } = requestBody.content["application/json"];
  const [first] = schema.required ?? [], list = (schema.properties?.[first]?.anyOf ?? []).find((each) => each.type === "array");
  const rows = list && !list.items.type && !list.items.anyOf ? first : null; // A list of anything.
  const blankRows = model.takes_texts ? [""] : model.columns.length ? [Object.fromEntries(model.columns.map(({ name }) => [name, null]))] : [];
  const blank = (name) => (name === rows ? blankRows : typesOf(schema.properties[name]).includes("array") ? [] : null);
  const start = example ?? Object.fromEntries((schema.required ?? []).map((name) => [name, blank(name)]));
  const columns = new Map(model.columns.map((column) => [column.name, column]));
  const tidy = (row) =>
    Array.isArray(row) ? row.map((cell, n) => typical(cell, model.columns[n]))
    : isObject(row) ? Object.fromEntries(Object.entries(row).map(([name, cell]) => [name, typical(cell, columns.get(name))])) : row;
  return { summary, schema, rows, example: Array.isArray(start[rows]) ? { ...start, [rows]: start[rows].map(tidy) } : start };
}

// Rows are one slot, whatever a method calls them.
const slotOf = (name) => (name === current().rows ? "" : name);

function values() {
  const { schema, example } = current();
  const entries = Object.keys(schema.properties ?? {}).map((name) => [name, typed.has(slotOf(name)) ? typed.get(slotOf(name)) : example[name]]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

// A row's `user` is also the `users` of another method, and the other way round.
function keep(name, value) {
  const apply = methods.get("apply"), rows = typed.get("") ?? apply?.example[apply.rows];
  const before = isObject(rows?.[0]) ? rows[0] : {}, column = name.slice(0, -1);
  if (slotOf(name) === "" && isObject(value?.[0])) {
    for (const [key, cell] of Object.entries(value[0])) if (cell !== null && cell !== before[key]) typed.set(`${key}s`, [cell]);
  } else if (name.endsWith("s") && Object.hasOwn(before, column) && Array.isArray(value) && value.length) {
    typed.set("", [{ ...before, [column]: value[0] }, ...rows.slice(1)]);
  }
  typed.set(slotOf(name), value);
}

function showJson() {
  json.value = drafts.get(select.value) ?? JSON.stringify(values(), null, Array.isArray(values()[current().rows]?.[0]) ? 0 : 1);
}

function showForm() {
  byId("fields").replaceChildren(...formOf(current(), values(), model, (name, value) => {
    keep(name, value);
    drafts.delete(select.value);
    showJson();
    edited();
  }));
}

// No answer may stand beside a question that it is not for.
function clear(...shown) {
  pending?.abort();
  answer.replaceChildren(...shown);
  answer.setAttribute("aria-busy", false);
  [state.textContent, raw.hidden, raw.lastChild.textContent] = ["", true, ""];
}

function edited() {
  if (answer.getAttribute("aria-busy") === "true") clear();
  else if (answer.firstChild) state.textContent = "The input has changed since this answer.";
}

function showMethod() {
  byId("summary").textContent = current().summary.replaceAll("`", "");
  byId("route").textContent = `POST ${new URL(encodeURIComponent(select.value), location.href)}`;
  showForm();
  showJson();
}

function scoreOf({ name, value, baselines, about }) {
  const beside = Object.entries(baselines).flatMap(([kind, score]) => [" ", make("small", {}, `${kind} ${score === null ? "–" : digitsOf(score, 3)}`)]);
  return make("div", {}, make("dt", {}, name.replaceAll("_", " ")), make("dd", {}, digitsOf(value, 3), beside), make("dd", { class: "tip" }, about));
}

// Describe the model, unless the page already does. Says whether it is another one.
async function describe() {
  const get = async (path) => {
    const response = await fetch(path, { cache: "no-store" }), found = parsed(await response.text());
    if (!response.ok) throw new Error(found.error);
    return found;
  };
  if (model && (await get("health")).checksum === model.checksum) return false;
  const { info, paths, "x-model": next } = await get("openapi.json"), earlier = model, chosen = select.value;
  if (next.checksum === earlier?.checksum) return false;
  model = next;
  methods = new Map(Object.keys(paths).filter((path) => paths[path].post).map((path) => [path.slice(1), methodOf(paths[path].post, model)]));
  // A new model may have other columns. What was entered stays in those that it shares.
  const apply = methods.get("apply"), [usual] = apply?.example[apply.rows] ?? [], rows = typed.get("");
  const fitted = (row) => Object.fromEntries(Object.entries({ ...usual, ...row }).filter(([name]) => Object.hasOwn(usual, name)));
  if (isObject(usual) && isObject(rows?.[0])) typed.set("", rows.map(fitted));
  else if (typeof usual !== "string" || typeof rows?.[0] !== "string") typed.delete("");
  document.title = document.querySelector("h1").textContent = info.title;
  byId("purpose").textContent = `${info.description} ${model.scores.length ? "" : "It has no score from its training."}`;
  byId("scores").replaceChildren(...model.scores.map(scoreOf));
  select.replaceChildren(...[...methods.keys()].map((name) => new Option(name, name, false, name === chosen)));
  showMethod();
  return Boolean(earlier);
}

async function send() {
  clear();
  const { signal } = (pending = new AbortController()), start = performance.now();
  answer.setAttribute("aria-busy", true);
  state.textContent = "Waiting…";
  let shown, status = "", text = "";
  try {
    const response = await fetch(encodeURIComponent(select.value), { method: "POST", headers: { "Content-Type": "application/json" }, body: json.value, signal });
    const body = await response.text();
    status = `Status ${response.status}, in ${Math.round(performance.now() - start)} ms`;
    const reply = parsed(body), isNew = await describe().catch(() => false);
    shown = isNew ? [REPLACED()] : answerOf(reply, model.legend);
    text = isNew ? "" : body.length > LONGEST_JSON ? body : JSON.stringify(reply, null, 1);
  } catch {
    shown = [errorOf(status ? "the reply is not the model's JSON." : "the service did not answer. Is it still running?")];
  }
  if (signal.aborted) return;
  clear(...shown);
  [state.textContent, raw.hidden, raw.lastChild.textContent] = [status, !text, text];
  answer.scrollIntoView({ block: "nearest" });
}
const REPLACED = () => noteOf("The model was replaced, and this page now describes the new one. Send again for its answer.");

async function watch() {
  try {
    if (!document.hidden && (await describe())) clear(REPLACED());
  } catch (error) {
    if (!model) clear(errorOf(`the model's description did not load: ${error.message}`));
  }
  setTimeout(watch, WATCH_MS);
}

select.onchange = () => (clear(), showMethod());
json.oninput = () => {
  let given;
  try { given = parsed(json.value); } catch { /* It is still being typed. */ }
  const names = Object.keys(current().schema.properties ?? {});
  drafts.set(select.value, json.value);
  if (isObject(given)) {
    for (const name of names) keep(name, given[name]);
    if (Object.keys(given).every((name) => names.includes(name))) drafts.delete(select.value);
    showForm();
  }
  edited();
};
document.querySelector("form").onsubmit = (event) => (event.preventDefault(), send());
document.onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && send());
watch();
