// The time slider and live updates. The server draws everything; the pages read well without this file.
"use strict";

const REFRESH_MS = 2000;
// A tab that nobody looks at still has a title to keep true.
const HIDDEN_REFRESH_MS = 15000;
// The health check does no work, so it is never this slow while the collector runs.
const PULSE_PATIENCE_MS = 4000;
const PAGE_PATIENCE_MS = 30000;
// A page that is slow to draw rests for this many times as long.
const REST_FACTOR = 5;
const SLIDER = ".timed input[type=range]";
// A report has several sliders and no address to share.
const served = !document.body.classList.contains("report");
const lost = document.getElementById("lost");
let chosenTime = served ? instant(new URLSearchParams(location.search).get("t")) : 0;
let wake = () => {};

// Unix seconds, from those or from RFC 3339.
function instant(text) {
  return Number(text) || Date.parse(text) / 1000 || 0;
}

function show(slider) {
  const section = slider.closest(".timed");
  const step = Number(slider.value);
  for (const readout of section.querySelectorAll("[data-texts]")) {
    const text = readout.dataset.texts.split("|")[step] ?? "";
    if (readout.textContent !== text) readout.textContent = text;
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

// The step goes with the instant, since a step of another length would read differently.
function share(slider) {
  const url = new URL(location);
  url.searchParams.set("t", chosenTime);
  if (slider.dataset.pins !== undefined) url.searchParams.set("step", slider.dataset.step);
  if (served) history.replaceState(null, "", url);
}

function unpin() {
  const url = new URL(location);
  ["t", "step"].forEach((name) => url.searchParams.delete(name));
  location.assign(url);
}

function restoreSliders() {
  for (const slider of document.querySelectorAll(SLIDER)) {
    const step = Math.floor((chosenTime - slider.dataset.from) / slider.dataset.step);
    slider.value = chosenTime && step >= 0 && step <= slider.max ? step : slider.defaultValue;
    show(slider);
  }
}

// Changes only what differs, so that focus, selected text, scrolling and opened details survive an update.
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

// Takes back everything that speaks of the present. The next good update puts it there again.
function admitStale() {
  if (!lost.hidden) return;
  lost.hidden = false;
  document.title = `Out of date · ${document.title.split(" · ").slice(-2).join(" · ")}`;
  const stamp = document.querySelector(".stamp");
  stamp.textContent = stamp.textContent.replace("Live,", "Out of date since");
  const status = document.querySelector("main > .status");
  if (!status) return;
  status.className = "status unknown";
  status.querySelector("h1").textContent = "The fabric's present state is not known";
}

async function load(path, patience) {
  const reply = await fetch(location.origin + path, { signal: AbortSignal.timeout(patience) });
  if (!reply.ok) throw new Error(reply.statusText);
  return reply.text();
}

async function update() {
  const text = await load(location.pathname + location.search, PAGE_PATIENCE_MS);
  const page = new DOMParser().parseFromString(text, "text/html");
  lost.hidden = true;
  document.title = page.title;
  morph(document.querySelector("main"), page.querySelector("main"));
  restoreSliders();
}

async function keepUpdating() {
  for (let rest = REFRESH_MS; ; ) {
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, document.hidden ? Math.max(rest, HIDDEN_REFRESH_MS) : rest);
    });
    if (document.hidden && !document.querySelector("main > .status")) continue;
    const started = performance.now();
    await update().catch(admitStale);
    rest = Math.max(REFRESH_MS, lost.hidden ? REST_FACTOR * (performance.now() - started) : 0);
  }
}

// A page may take long to draw, so a hung collector is told from a busy one by its health check.
async function keepTakingPulse() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    await load("/healthz", PULSE_PATIENCE_MS).then(() => lost.hidden || wake(), admitStale);
  }
}

document.addEventListener("input", ({ target }) => target.matches(SLIDER) && choose(target));
document.addEventListener("change", ({ target }) => target.matches(SLIDER) && share(target));
document.addEventListener("click", ({ target, clientX }) => {
  const plot = target.closest(".plot");
  if (!plot) return;
  const slider = plot.closest(".timed").querySelector(SLIDER);
  const { left, width } = plot.getBoundingClientRect();
  slider.value = Math.floor(((clientX - left) / width) * (Number(slider.max) + 1));
  choose(slider);
  share(slider);
});
document.addEventListener("click", (event) => {
  if (!event.target.matches("[data-print], [data-unpin]")) return;
  event.preventDefault();
  if (event.target.matches("[data-print]")) print();
  else unpin();
});
document.addEventListener("visibilitychange", () => document.hidden || wake());
restoreSliders();
if ("live" in document.body.dataset) {
  keepUpdating();
  keepTakingPulse();
}
