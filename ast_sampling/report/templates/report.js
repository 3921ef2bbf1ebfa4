"use strict";

const all = (root, selector) => [...root.querySelectorAll(selector)];
const number = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 15 });
const MOST_READINGS = 6;

// The index of the point that gives a line its value at x, or -1 if it has none there.
function pointAt({ x: xs, isHeld }, x) {
  const reach = (xs.at(-1) - xs[0]) / Math.max(xs.length - 1, 1) || 0;
  if (!xs.length || x > xs.at(-1) + (isHeld ? 1e-5 * Math.abs(x) : reach / 2)) return -1;
  // A step's action has acted by the step's end, so that is where the slider finds it.
  if (isHeld) return x < xs[0] ? -1 : Math.max(xs.findLastIndex((it) => it < x * (1 - 1e-5)), 0);
  return xs.reduce((best, it, i) => (Math.abs(it - x) < Math.abs(xs[best] - x) ? i : best), 0);
}

// Each chart gives its values where the pointer is, or else where its slider is.
const charts = new Map();
for (const chart of all(document, "[data-readings]")) {
  const { span, around, unit, levels, lines } = JSON.parse(chart.dataset.readings);
  const [plot, cursor, reading] = [".plot", ".cursor", ".reading"].map((it) => chart.querySelector(it));
  const names = new Map(levels);
  const place = (x) => `${around[0]}${number(x)}${around[1]}`;
  const amount = (y) => names.get(y) ?? `${number(y)} ${unit}`.trim();
  let resting = null;

  const read = (x) => {
    cursor.setAttribute("display", x === null ? "none" : "inline");
    if (x === null) return reading.replaceChildren();
    for (const end of ["x1", "x2"]) cursor.setAttribute(end, `${(100 * (x - span[0])) / (span[1] - span[0])}%`);
    const found = lines.map((line) => [line, pointAt(line, x)]).filter(([line, i]) => line.y[i] != null);
    const values = found.map(([line, i]) => line.y[i]);
    const parts = found.reverse().map(([line, i]) => {
      const elsewhere = line.isHeld || Math.abs(line.x[i] - x) <= 1e-5 * Math.abs(x) ? "" : ` (${place(line.x[i])})`;
      const textContent = `${line.name} ${amount(line.y[i])}${elsewhere}`.trim();
      return Object.assign(document.createElement("span"), { className: line.style.split(" ")[0], textContent });
    });
    const range = () => [`${amount(Math.min(...values))} to ${amount(Math.max(...values))}`];
    const told = parts.length > MOST_READINGS ? range() : parts.flatMap((it) => [it, " "]);
    reading.replaceChildren(`${place(x)}: `, ...(told.length ? told : ["no value"]));
  };
  const follow = ({ clientX }) => {
    const { left, width } = plot.querySelector(".axis").getBoundingClientRect();
    const x = span[0] + Math.min(Math.max((clientX - left) / width, 0), 1) * (span[1] - span[0]);
    const line = lines.findLast((it) => !it.isHeld && pointAt(it, x) >= 0);
    const grain = 10 ** Math.floor(Math.log10((span[1] - span[0]) / 50));
    read(line ? line.x[pointAt(line, x)] : +(Math.round(x / grain) * grain).toPrecision(12));
  };

  for (const event of ["pointermove", "pointerdown"]) plot.parentElement.addEventListener(event, follow);
  // A finger leaves as soon as it is lifted.
  plot.parentElement.addEventListener("pointerleave", (it) => it.pointerType === "touch" || read(resting));
  charts.set(chart, (x) => read((resting = x)));
}

// Each element with a track gets its place for the slider's frame. A null frame hides it.
const players = [];
for (const { id } of all(document, ".mode")) {
  const parts = all(document, `[data-episode="${id}"]`);
  const within = (selector) => parts.flatMap((part) => all(part, selector));
  const [sliders, buttons] = [within(".controls input"), within(".controls button")];
  if (!sliders.length) continue;
  const { labels, times, seconds } = JSON.parse(sliders[0].parentElement.dataset.frames);
  const movers = within("[data-track]").map((element) => ({ element, track: JSON.parse(element.dataset.track) }));
  const last = labels.length - 1;
  let timer = null;

  const show = (frame) => {
    for (const slider of sliders) {
      slider.value = frame;
      slider.setAttribute("aria-valuetext", labels[frame]);
      slider.nextElementSibling.textContent = labels[frame];
    }
    for (const { element, track } of movers) {
      element.setAttribute("display", track[frame] ? "inline" : "none");
      if (!track[frame]) continue;
      const [x, y, degrees] = track[frame];
      element.setAttribute("transform", `translate(${x} ${y})`);
      element.querySelector(":scope > .body")?.setAttribute("transform", `rotate(${degrees})`);
    }
    for (const scene of within(".scene")) scene.classList.toggle("earlier", frame < last);
    for (const chart of within("[data-readings]")) charts.get(chart)(times[frame]);
  };
  const label = (text) => buttons.forEach((button) => (button.textContent = text));
  const pause = () => {
    clearInterval(timer);
    timer = null;
    label("Play");
  };
  const frame = () => sliders[0].valueAsNumber;
  const play = () => {
    if (frame() === last) show(0);
    label("Pause");
    timer = setInterval(() => (frame() < last ? show(frame() + 1) : pause()), (1000 * seconds) / labels.length);
  };
  const stopAt = (frame) => {
    pause();
    show(frame);
  };

  for (const slider of sliders) slider.addEventListener("input", () => stopAt(slider.valueAsNumber));
  for (const button of buttons) button.addEventListener("click", () => (timer === null ? play() : pause()));
  for (const controls of within(".controls")) controls.hidden = false;
  players.push(() => stopAt(last));
  show(last);
}

// Paper shows the failure, and cannot be unfolded.
const toPaper = () => {
  for (const showFailure of players) showFailure();
  for (const fold of all(document, "details")) fold.open = true;
};
addEventListener("beforeprint", toPaper);
matchMedia("print").addEventListener("change", ({ matches }) => matches && toPaper());
