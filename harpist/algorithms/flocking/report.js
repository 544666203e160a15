"use strict";
// The flight as an animation, beside the clusters.

SECTIONS.flight = ({ places, generations, ids, excerpts, members, clusters }) => {
  const size = 1000, last = generations.length - 1;
  const cells = new Uint16Array(Uint8Array.from(atob(places), (sign) => sign.charCodeAt(0)).buffer);
  const canvas = make("canvas", { width: size, height: size, onpointermove: hover, onclick: click, onkeydown: step, tabindex: 0, role: "application", "aria-label": "The sky. The arrow keys choose a bird, and Escape lets it go." });
  const slider = make("input", { type: "range", min: 0, max: last, step: "any", value: last, "aria-label": "Generation", oninput: () => (pause(), draw()) });
  const button = make("button", { onclick: () => (timer ? pause() : play()) }, "Play");
  const HINT = "Point at a bird, or use the arrow keys in the sky, to read about it.";
  const label = make("output"), tip = make("p", { class: "tip chosen", "aria-live": "polite" }, HINT);
  let timer = null, chosen = null, picked = null, isHeld = false; // A held bird stays, wherever the pointer goes.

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
    if (picked !== null) {
      Object.assign(pen, { globalAlpha: 1, lineWidth: 4, strokeStyle: getComputedStyle(canvas).color });
      pen.beginPath();
      pen.arc(...place(picked), 16, 0, 7);
      pen.stroke();
    }
    label.textContent = `generation ${generations[Math.round(slider.value)]}`;
  }
  function birdAt({ offsetX, offsetY }) {
    const [x, y] = [offsetX, offsetY].map((offset) => (offset * size) / canvas.clientWidth);
    const distances = ids.map((_, bird) => place(bird)).map(([a, b]) => Math.hypot(a - x, b - y));
    const bird = distances.indexOf(Math.min(...distances));
    return distances[bird] < 50 ? bird : null;
  }
  function hover(event) {
    if (!isHeld) pickBird(birdAt(event) ?? picked, false);
  }
  function click(event) {
    pickBird(birdAt(event), true);
    tip.scrollIntoView({ block: "nearest" });
  }
  function step(event) {
    const by = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") pickBird(null, false);
    if (!by) return;
    event.preventDefault();
    pickBird(picked === null ? 0 : (picked + by + ids.length) % ids.length, true);
  }
  function pickBird(bird, holds) {
    [picked, isHeld] = [bird, holds && bird !== null];
    draw();
    if (bird === null) return tip.replaceChildren(HINT);
    const cluster = members[bird], about = clusters[cluster] ? `: ${clusters[cluster][1]}` : "";
    const release = make("button", { onclick: () => (pickBird(null, false), canvas.focus()) }, "Let go");
    tip.replaceChildren(swatch(colour(cluster)), make("strong", {}, `${ids[bird]}, in ${cluster < 0 ? "no cluster" : `cluster ${cluster}`}`), about, make("br"),
      excerpts[bird], isHeld ? make("span", { class: "choices" }, " ", release) : "");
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
    cell: (value, c) => (c ? (c > 1 ? named(value) : shown(value, 15)) : make("span", {}, swatch(colour(value)), String(value))),
    pick(row) {
      chosen = chosen === row[0] ? null : row[0];
      table.mark(chosen === null ? null : row);
      draw();
      reveal(canvas);
    },
  });
  draw();
  return make("div", { class: "columns" }, make("div", {}, canvas, make("p", { class: "controls" }, button, slider, label)), make("div", {}, tip, table));
};
