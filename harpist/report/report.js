// One function for each kind of section that sections.py makes.

const SECTIONS = {
  figures: ({ pairs }) => make("dl", { class: "figures" }, pairs.map(([name, value]) =>
    make("div", {}, make("dt", {}, name.replaceAll("_", " ")), make("dd", {}, shown(value))))),

  facts: ({ pairs, notes }) => [
    make("dl", { class: "facts" }, pairs.flatMap(([name, value]) => [make("dt", {}, name), make("dd", {}, String(value))])),
    make("ul", {}, notes.map((note) => make("li", {}, note))),
  ],

  curves: ({ charts }) => make("div", { class: "columns" }, charts.map(chart)),

  bars: ({ bars }) => barList(bars),

  time({ phases, workers }) {
    const sum = (seconds) => seconds.reduce((a, b) => a + b, 0);
    const most = Math.max(...workers.map(([, seconds]) => sum(seconds)));
    const rows = workers.flatMap(([name, seconds]) => {
      const parts = seconds.map((spent, n) =>
        Object.assign(stretch(sum(seconds.slice(0, n)) / most, spent / most, colour(n)), { title: `${phases[n]}: ${shown(spent, 3)} s` }));
      return [make("span", {}, name), make("span", { class: "track" }, parts), make("span", { class: "number" }, `${shown(sum(seconds), 3)} s`)];
    });
    const means = phases.map((phase, n) => `${phase} ${(sum(workers.map(([, seconds]) => seconds[n])) / workers.length).toFixed(2)} s`);
    return [make("div", { class: "bars" }, rows), legend(means)];
  },

  table({ columns, rows, has_ranges }) {
    if (!has_ranges) return sortable(columns, rows);
    // The last column draws one deviation around the mean, between the minimum and the maximum.
    const placed = rows.map((row) => [...row, (row[4] - row[3]) / (row[5] - row[3]) || 0]);
    return sortable([...columns, "mean ± deviation, in the range"], placed, {
      cell(value, c, [, count, missing, low, , high, deviation]) {
        if (c === 2 && missing) return `${shown(missing)} (${shown((100 * missing) / (count + missing), 2)}%)`;
        if (c < columns.length) return shown(value, 6);
        const reach = deviation / (high - low) || 0, from = Math.max(0, value - reach);
        return make("span", { class: "track range" }, stretch(from, Math.min(1, value + reach) - from, colour(0)), stretch(value, 0.015, "var(--text)"));
      },
    });
  },

  topics({ topics, index }) {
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
  },

  flight({ places, generations, ids, members, clusters }) {
    const size = 1000, last = generations.length - 1;
    const cells = new Uint16Array(Uint8Array.from(atob(places), (sign) => sign.charCodeAt(0)).buffer);
    const canvas = make("canvas", { width: size, height: size, onpointermove: point, onpointerdown: point });
    const slider = make("input", { type: "range", min: 0, max: last, step: "any", value: last, "aria-label": "Generation", oninput: () => (pause(), draw()) });
    const button = make("button", { onclick: () => (timer ? pause() : play()) }, "Play");
    const label = make("output"), tip = make("p", { class: "tip" }, "Point at a bird to see its id.");
    let timer = null, chosen = null;

    // Between two frames a bird takes the shorter way round the sky.
    function place(bird) {
      const frame = Math.floor(slider.value), part = slider.value - frame;
      return [0, 1].map((axis) => {
        const [from, to] = [frame, Math.min(last, frame + 1)].map((f) => cells[2 * (f * ids.length + bird) + axis]);
        return (((from + part * (((to - from) << 16) >> 16)) & 65535) * size) / 65536;
      });
    }
    function draw() {
      const pen = canvas.getContext("2d");
      pen.clearRect(0, 0, size, size);
      members.forEach((cluster, bird) => {
        pen.globalAlpha = chosen === null || chosen === cluster ? 0.85 : 0.1;
        pen.fillStyle = colour(cluster);
        pen.beginPath();
        pen.arc(...place(bird), ids.length < 300 ? 8 : 4, 0, 7);
        pen.fill();
      });
      label.textContent = `generation ${generations[Math.round(slider.value)]}`;
    }
    function point({ offsetX, offsetY }) {
      const [x, y] = [offsetX, offsetY].map((offset) => (offset * size) / canvas.clientWidth);
      const distances = ids.map((_, bird) => place(bird)).map(([a, b]) => Math.hypot(a - x, b - y));
      const bird = distances.indexOf(Math.min(...distances));
      if (distances[bird] < 30) tip.replaceChildren(swatch(colour(members[bird])), `${ids[bird]}, in cluster ${members[bird]}`);
    }
    function play() {
      if (slider.value >= last) slider.value = 0;
      button.textContent = "Pause";
      timer = setInterval(() => {
        slider.value = Number(slider.value) + 0.15;
        draw();
        if (slider.value >= last) pause();
      }, 30);
    }
    function pause() {
      clearInterval(timer);
      timer = null;
      button.textContent = "Play";
    }
    const table = sortable(["cluster", "size", "about"], clusters.map((cluster, n) => [n, ...cluster]), {
      cell: (value, c) => (c ? shown(value) : make("span", {}, swatch(colour(value)), String(value))),
      pick([n]) { chosen = chosen === n ? null : n; draw(); },
    });
    draw();
    return make("div", { class: "columns" }, make("div", {}, canvas, make("p", { class: "controls" }, button, slider, label), tip), table);
  },
};

for (const section of JSON.parse(document.getElementById("data").textContent)) {
  const heading = section.title ? [make("h2", {}, section.title)] : [];
  document.querySelector("main").append(make("section", { id: section.kind }, heading, SECTIONS[section.kind](section)));
}
