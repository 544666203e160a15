"use strict";
// The topics, with their words and documents, and a search for a word.

SECTIONS.topics = ({ topics, index, is_exact: isExact, word_count: wordCount }) => {
  const rows = topics.map((topic, n) => [n, topic.words.slice(0, 6).map(([word]) => word).join(" "), topic.share, topic.coherence]);
  const detail = make("div", { class: "detail", tabindex: -1 }), found = make("p", { role: "status", class: "choices" });
  function show(n) {
    const line = table.mark(rows[n]), back = make("button", { class: "back", onclick: () => line.focus() }, "Back to the topics");
    detail.replaceChildren(
      make("h3", {}, `Topic ${n}: its top words `, back), barList(topics[n].words), make("h3", {}, "Its top documents"),
      make("ol", {}, topics[n].documents.map(([id, weight, excerpt]) =>
        make("li", {}, make("strong", {}, String(id)), ` (${percent(weight)} this topic) `, excerpt))));
  }
  function pick([n]) {
    show(n);
    if (detail.offsetTop > table.offsetTop) detail.focus({ preventScroll: true }); // It lies below the list.
    reveal(detail);
  }
  const cell = (value, c) => (c === 2 ? percent(value) : shown(value, c ? 2 : 9));
  const table = sortable(["topic", "words", "share", "NPMI"], rows, { cell, pick });

  // The job lists the corpus's forms of each term, so nothing here guesses what the stemmer does.
  const entries = new Map(index.flatMap((entry) => entry[1].split("\n").map((form) => [form, entry])));
  function entryOf(typed) {
    const plain = typed.normalize("NFKC");
    return [plain, plain.toLowerCase(), plain.toLocaleLowerCase("tr"), plain.toLowerCase().replaceAll(" ", "_")].map((form) => entries.get(form)).find(Boolean);
  }
  function search() {
    const typed = box.value.trim().toLowerCase(), entry = typed && entryOf(box.value.trim());
    table.fill(entry ? entry[2].map((n) => rows[n]) : rows);
    if (!typed) return found.replaceChildren();
    const offers = index.filter((other) => other !== entry && other[0].toLowerCase().startsWith(typed)).slice(0, 8)
      .map(([word]) => make("button", { onclick: () => ((box.value = word), search(), box.focus()) }, word));
    if (!entry) {
      const words = index.length < wordCount ? `the ${shown(index.length, 9)} most frequent of the model's ${shown(wordCount, 9)} words` : "the model's words";
      return found.replaceChildren(`“${typed}” is not among ${words}. `, isExact ? "" : "This result knows only the commonest form of each. ", ...offers);
    }
    const [word, , numbers, counts] = entry, more = numbers.length - 5;
    const name = word.toLowerCase() === typed ? `“${typed}”` : `“${typed}” counts as “${word}”, which`;
    const places = numbers.slice(0, 5).map((n, place) => `topic ${n} (${shown(counts[place], 9)})`).join(", ");
    if (!numbers.length) return found.replaceChildren(`${name} is in none of these topics. `, ...offers);
    found.replaceChildren(`${name} is mostly in ${places}${more > 0 ? `, and in ${more} more, all listed below` : ""}. `, ...offers);
    show(numbers[0]);
  }
  show(0);
  const box = make("input", { type: "search", placeholder: "Search for a word", "aria-label": "Search for a word", oninput: search });
  return make("div", { class: "columns" }, make("div", {}, box, found, table), detail);
};
