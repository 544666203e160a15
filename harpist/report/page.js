"use strict";
// Draws the page, once every kind of section has been defined. One that fails spares the others.

for (const section of JSON.parse(document.getElementById("data").textContent)) {
  const node = make("section", { id: section.kind }, section.title ? make("h2", {}, section.title) : []);
  if (section.about) node.append(make("p", { class: "tip" }, withCode(section.about)));
  document.querySelector("main").append(node);
  try {
    node.append(...[SECTIONS[section.kind](section)].flat());
  } catch (error) {
    node.append(make("p", {}, `This section could not be drawn: ${error}`));
    reportError(error);
  }
}
