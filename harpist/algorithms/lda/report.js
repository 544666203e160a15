"use strict";
// The topics, with their words and documents, and a search for a word.

SECTIONS.topics = ({ topics, index, is_stemmed: isStemmed }) => {
  const rows = topics.map((topic, n) => [n, topic.share, topic.coherence, topic.words.slice(0, 6).map(([word]) => word).join(" ")]);
  const detail = make("div", { class: "detail" }), found = make("p", { role: "status", class: "choices" });
  const pick = ([n]) => detail.replaceChildren(
    make("h3", {}, `Topic ${n}: its words`), barList(topics[n].words), make("h3", {}, "Its top documents"),
    make("ol", {}, topics[n].documents.map(([id, weight, excerpt]) =>
      make("li", {}, make("strong", {}, String(id)), ` (${shown(100 * weight, 2)}% this topic) `, excerpt))));
  const cell = (value, c) => (c === 1 ? `${shown(100 * value, 2)}%` : shown(value, c ? 2 : 9));
  const table = sortable(["topic", "share", "NPMI", "words"], rows, { cell, pick });

  // A stem stands for the words that begin with it, but for a last letter that stemmers change.
  function entryOf(typed) {
    const exact = index.find(([word, stem]) => [word.toLowerCase(), stem].includes(typed));
    if (exact || !isStemmed) return exact;
    const fits = index.filter(([, stem]) => stem.length > 2 && typed.startsWith(stem.replace(/(?<=...)[ie]$/, "")) && typed.length - stem.length < 6);
    return fits.sort((a, b) => b[1].length - a[1].length)[0];
  }
  function search() {
    const typed = box.value.trim().toLowerCase(), entry = typed && entryOf(typed);
    table.fill(entry ? entry[2].map((n) => rows[n]) : rows);
    if (!typed) return found.replaceChildren();
    const offers = index.filter((other) => other !== entry && other[0].toLowerCase().startsWith(typed)).slice(0, 8)
      .map(([word]) => make("button", { onclick: () => ((box.value = word), search(), box.focus()) }, word));
    if (!entry) return found.replaceChildren(`“${typed}” is not among the ${shown(index.length, 9)} most frequent words. `, ...offers);
    const [word, stem, numbers, counts] = entry, more = numbers.length - 5;
    const name = [word.toLowerCase(), stem].includes(typed) ? `“${typed}”` : `The nearest stem is “${stem}”, as in “${word}”. It`;
    const places = numbers.slice(0, 5).map((n, place) => `topic ${n} (${shown(counts[place])})`).join(", ");
    found.replaceChildren(`${name} is mostly in ${places}${more > 0 ? `, and in ${more} more, all listed below` : ""}. `, ...offers);
    if (numbers.length) pick(numbers);
  }
  pick([0]);
  const box = make("input", { type: "search", placeholder: "Search for a word", "aria-label": "Search for a word", oninput: search });
  return make("div", { class: "columns" }, make("div", {}, box, found, table), detail);
};
