"use strict";
// Draws the page, once every kind of section has been defined.

for (const section of JSON.parse(document.getElementById("data").textContent)) {
  const heading = section.title ? [make("h2", {}, section.title)] : [];
  if (section.about) heading.push(make("p", { class: "tip" }, section.about));
  document.querySelector("main").append(make("section", { id: section.kind }, heading, SECTIONS[section.kind](section)));
}
