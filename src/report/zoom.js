// Zooms the records of a panel together: drag across one, or use the buttons.
"use strict";
const LEAST_SPAN = 1 / 2000;

function element(name, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.textContent = text;
  return made;
}

// Round values between low and high, each with its share of that range.
function ticks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find(factor => factor * power >= rough) ?? 10);
  const found = [];
  for (let i = Math.ceil(low / step); i * step <= high && found.length < 20; i++) {
    const value = Number((i * step).toPrecision(12));
    const isPlain = value === 0 || (Math.abs(value) >= 1e-4 && Math.abs(value) < 1e7);
    found.push([(value - low) / (high - low), isPlain ? String(value) : value.toExponential()]);
  }
  return found;
}

// The points of a path that is written as "M x y l dx dy dx dy ...".
function pointsOf(path) {
  const points = [];
  for (const stroke of path.getAttribute("d").split("M").slice(1)) {
    const steps = stroke.split(/[ l]/).map(Number);
    let [x, y] = [0, 0];
    for (let i = 0; i < steps.length; i += 2) {
      x += steps[i];
      y += steps[i + 1];
      points.push([x, y]);
    }
  }
  return points;
}

class Record {
  constructor(plot) {
    this.plot = plot;
    this.paths = plot.querySelector(".paths");
    this.width = this.paths.viewBox.baseVal.width;
    this.height = this.paths.viewBox.baseVal.height;
    this.x = plot.dataset.x.split(" ").map(Number);
    this.y = plot.dataset.y.split(" ").map(Number);
  }

  // The top and the bottom of what lies between two shares of the width.
  extent(from, to) {
    if (to - from === 1) return [0, this.height];
    this.points ??= [...this.paths.querySelectorAll(".signal, .area")].flatMap(pointsOf);
    let [top, bottom] = [Infinity, -Infinity];
    for (const [x, y] of this.points) {
      if (x < from * this.width || x > to * this.width) continue;
      top = Math.min(top, y);
      bottom = Math.max(bottom, y);
    }
    const margin = Math.max(0.05 * (bottom - top), 20);
    return top <= bottom ? [top - margin, bottom + margin] : [0, this.height];
  }

  show(from, to) {
    const [top, bottom] = this.extent(from, to);
    const box = [from * this.width, top, (to - from) * this.width, bottom - top];
    this.paths.setAttribute("viewBox", box.join(" "));
    const at = ([low, high], share) => low + share * (high - low);
    const size = this.plot.getBoundingClientRect();
    const marks = [];
    const stroke = "#e4e4e4";
    const across = ticks(at(this.x, from), at(this.x, to), Math.max(3, size.width / 80));
    for (const [share, text] of across) {
      const x = `${100 * share}%`;
      marks.push(element("line", { x1: x, x2: x, y2: "100%", stroke }));
      marks.push(element("text", { x, y: "100%", dy: 15, "text-anchor": "middle" }, text));
    }
    const [low, high] = [bottom, top].map(y => at(this.y, 1 - y / this.height));
    for (const [share, text] of ticks(low, high, Math.max(4.5, size.height / 36))) {
      const y = `${100 * (1 - share)}%`;
      marks.push(element("line", { y1: y, y2: y, x2: "100%", stroke }));
      marks.push(element("text", { x: -5, y, dy: 4, "text-anchor": "end" }, text));
    }
    this.plot.querySelector(".ticks").replaceChildren(...marks);
  }
}

// Calls `select` with the two shares of the plot's width that a drag covers.
function onDrag(plot, select) {
  const selection = element("rect", { height: "100%", fill: "#0072b2", opacity: 0.15 });
  let start = null;
  const share = event => {
    const size = plot.getBoundingClientRect();
    return Math.min(1, Math.max(0, (event.clientX - size.left) / size.width));
  };
  const covered = event => [Math.min(start, share(event)), Math.max(start, share(event))];
  const stop = () => {
    start = null;
    selection.remove();
  };
  plot.addEventListener("pointerdown", event => {
    start = share(event);
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", event => {
    if (start === null) return;
    const [left, right] = covered(event);
    selection.setAttribute("x", `${100 * left}%`);
    selection.setAttribute("width", `${100 * (right - left)}%`);
    plot.append(selection);
  });
  plot.addEventListener("pointerup", event => {
    const [left, right] = start === null ? [0, 0] : covered(event);
    stop();
    if (right - left > 0.01) select(left, right);
  });
  plot.addEventListener("pointercancel", stop);
}

function makeZoomable(panel) {
  const records = [...panel.querySelectorAll(".plot[data-x]")].map(plot => new Record(plot));
  if (records.length === 0) return;
  let [from, span] = [0, 1];
  // The new view, in shares of the present one.
  const select = (left, right) => {
    const middle = from + (span * (left + right)) / 2;
    span = Math.min(1, Math.max(LEAST_SPAN, span * (right - left)));
    from = Math.min(1 - span, Math.max(0, middle - span / 2));
    for (const record of records) record.show(from, from + span);
  };
  const buttons = document.createElement("div");
  buttons.className = "zoom";
  const moves = {
    "Zoom in": [0.375, 0.625],
    "Zoom out": [-1.5, 2.5],
    Earlier: [-0.75, 0.25],
    Later: [0.75, 1.75],
    All: [-1 / LEAST_SPAN, 1 / LEAST_SPAN],
  };
  for (const [name, view] of Object.entries(moves)) {
    const button = document.createElement("button");
    button.textContent = name;
    button.addEventListener("click", () => select(...view));
    buttons.append(button);
  }
  panel.querySelector(".charts").before(buttons);
  for (const record of records) onDrag(record.plot, select);
  // The ticks follow the width, also when a folded panel opens.
  new ResizeObserver(() => select(0, 1)).observe(panel);
}

document.querySelectorAll(".panel").forEach(makeZoomable);
