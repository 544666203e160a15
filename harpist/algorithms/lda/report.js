"use strict";
// The topics, with their words and documents, and a search for a word.

SECTIONS.topics = ({ topics, index }) => {
  const rows = topics.map((topic, n) => [n, topic.share, topic.coherence, topic.words.slice(0, 6).map(([word]) => word).join(" ")]);
  const detail = make("div", { class: "detail" }), found = make("p", { role: "status" });
  const pick = ([n]) => detail.replaceChildren(
    make("h3", {}, `Topic ${n}: its words`), barList(topics[n].words), make("h3", {}, "Its top documents"), barList(topics[n].documents));
  const cell = (value, c) => (c === 1 ? `${(100 * value).toFixed(1)}%` : c === 2 && value !== null ? value.toFixed(2) : shown(value));
  const table = sortable(["topic", "share", "NPMI", "words"], [...rows], { cell, pick });
  function search({ target }) {
    const typed = target.value.trim().toLowerCase();
    const entry = typed && (index.find(([word]) => word.toLowerCase() === typed) ?? index.find(([word]) => word.toLowerCase().startsWith(typed)));
    const [word, numbers, counts] = entry || [null, [], []];
    found.textContent = !typed ? "" : entry
      ? `“${word}” is mostly in ${numbers.map((n, place) => `topic ${n} (${shown(counts[place])})`).join(", ")}.`
      : `It is not among the ${shown(index.length)} most frequent words.`;
    table.fill(typed ? numbers.map((n) => rows[n]) : rows);
    if (numbers.length) pick(numbers);
  }
  pick([0]);
  const box = make("input", { type: "search", placeholder: "Search for a word", "aria-label": "Search for a word", oninput: search });
  return make("div", { class: "columns" }, make("div", {}, box, found, table), detail);
};
