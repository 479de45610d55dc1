// The time slider and live updates. The server draws everything; the pages read well without this file.
"use strict";

const REFRESH_MS = 2000;
const PATIENCE_MS = 30000;
const SLIDER = ".timed input[type=range]";
// A report has several sliders and no address to share.
const served = !document.body.classList.contains("report");
let chosenTime = served ? Number(new URLSearchParams(location.search).get("t")) : 0;
let pointerDown = false;

function show(slider) {
  const section = slider.closest(".timed");
  const step = Number(slider.value);
  for (const readout of section.querySelectorAll("[data-texts]")) {
    readout.textContent = readout.dataset.texts.split("|")[step] ?? "";
  }
  for (const node of section.querySelectorAll("[data-levels]")) {
    node.dataset.level = node.dataset.levels[step] ?? "0";
  }
  for (const cursor of section.querySelectorAll(".cursor")) {
    cursor.setAttribute("x", `${(100 * (step + 0.5)) / (Number(slider.max) + 1)}%`);
  }
  slider.setAttribute("aria-valuetext", section.querySelector(".slider output").textContent);
}

function choose(slider) {
  show(slider);
  if (served) chosenTime = Number(slider.dataset.from) + slider.value * slider.dataset.step;
}

function share() {
  const url = new URL(location);
  url.searchParams.set("t", chosenTime);
  if (served) history.replaceState(null, "", url);
}

function restoreSliders() {
  for (const slider of document.querySelectorAll(SLIDER)) {
    slider.value = chosenTime ? (chosenTime - slider.dataset.from) / slider.dataset.step : slider.defaultValue;
    show(slider);
  }
}

// Changes only what differs, so that focus, scrolling and opened details survive an update.
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  olds.forEach((child, n) => (n < freshes.length ? morph(child, freshes[n]) : child.remove()));
  freshes.slice(olds.length).forEach((child) => old.append(child));
}

async function refresh() {
  const started = performance.now();
  const lost = document.getElementById("lost");
  try {
    if (document.hidden) return;
    const reply = await fetch(location.origin + location.pathname + location.search, {
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    lost.hidden = reply.ok;
    if (reply.ok && !pointerDown && getSelection().isCollapsed) {
      document.title = page.title;
      morph(document.querySelector("main"), page.querySelector("main"));
      restoreSliders();
    }
  } catch {
    lost.hidden = false;
  } finally {
    // A page that is slow to draw asks less often.
    setTimeout(refresh, lost.hidden ? Math.max(REFRESH_MS, 5 * (performance.now() - started)) : REFRESH_MS);
  }
}

document.addEventListener("input", ({ target }) => target.matches(SLIDER) && choose(target));
document.addEventListener("change", ({ target }) => target.matches(SLIDER) && share());
document.addEventListener("click", ({ target, clientX }) => {
  const plot = target.closest(".plot");
  if (!plot) return;
  const slider = plot.closest(".timed").querySelector(SLIDER);
  const { left, width } = plot.getBoundingClientRect();
  slider.value = Math.floor(((clientX - left) / width) * (Number(slider.max) + 1));
  choose(slider);
  share();
});
document.addEventListener("click", (event) => {
  if (!event.target.matches("[data-print]")) return;
  event.preventDefault();
  print();
});
for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  document.addEventListener(name, () => (pointerDown = name === "pointerdown"));
}
restoreSliders();
if ("live" in document.body.dataset) setTimeout(refresh, REFRESH_MS);
