// What the interactive parts of a page share. Data reaches the page only as text, never as markup.

// For each `data-widget`, the function that starts it from its element and the JSON inside that.
const widgets = {};

function startWidgets(root) {
  for (const element of root.querySelectorAll("[data-widget]")) {
    const json = element.querySelector(":scope > script");
    widgets[element.dataset.widget](element, json && JSON.parse(json.textContent));
  }
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function show(value, digits = 4) {
  if (value == null) return "n/a";
  if (typeof value !== "number") return String(value);
  const size = Math.abs(value);
  const format = size >= 10 ** (digits - 1) ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  const extreme = (size && size < 1e-4) || size >= 1e12;
  return (extreme ? value.toExponential(1) : (value + 0).toLocaleString("en", format)).replaceAll("-", "−");
}

// About four round numbers from `low` to `high`, at least `least` apart.
function ticks(low, high, least = 0) {
  const rough = Math.max((high - low) / 5, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((multiple) => unit * multiple >= rough * 0.999);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

// Lines by period. Each has a `colour`, `x` and `y`.
function chart({ title, lines, levels = [] }, height = 240) {
  const [width, left, right, top, bottom] = [340, 52, 328, 28, height - 34];
  function range(values) {
    const finite = values.filter(Number.isFinite);
    const [low, high] = finite.length ? [Math.min(...finite), Math.max(...finite)] : [0, 0];
    const flat = high - low <= 1e-9 * Math.abs(high);
    return flat ? [low - (Math.abs(low) / 10 || 1), high + (Math.abs(high) / 10 || 1)] : [low, high];
  }
  const [first, last] = range(lines.flatMap((line) => line.x));
  const [low, high] = range([...lines.flatMap((line) => line.y), ...levels]);
  const x = (value) => left + ((right - left) * (value - first)) / (last - first);
  const y = (value) => bottom - 4 - ((bottom - top - 8) * (value - low)) / (high - low);
  const across = (value, kind) => svg("line", { x1: left, x2: right, y1: y(value), y2: y(value), class: kind });

  const parts = [svg("text", { x: 4, y: 15, class: "title" }, title)];
  for (const value of ticks(low, high)) {
    parts.push(across(value, "grid"), svg("text", { x: left - 5, y: y(value) + 4, "text-anchor": "end" }, show(value, 6)));
  }
  for (const value of ticks(first, last, 1)) {
    parts.push(svg("text", { x: x(value), y: bottom + 14, "text-anchor": "middle" }, show(value, 6)));
  }
  parts.push(svg("text", { x: (left + right) / 2, y: height - 5, "text-anchor": "middle" }, "period"));
  parts.push(...levels.map((value) => across(value, "level")));
  for (const line of lines) {
    const points = line.x.flatMap((at, i) => (Number.isFinite(line.y[i]) ? [[x(at), y(line.y[i])]] : []));
    if (points.length === 1) parts.push(svg("circle", { cx: points[0][0], cy: points[0][1], r: 3, fill: line.colour }));
    else parts.push(svg("polyline", { points: points.join(" "), stroke: line.colour }));
  }
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, class: "chart", role: "img", "aria-label": title }, ...parts);
}

widgets.charts = (figure, charts) => {
  figure.querySelector(".panels").append(...charts.map((each) => html("div", {}, chart(each))));
};

// Only one part is in the document at a time. The others wait in templates until they are chosen.
widgets.choice = (element) => {
  const menu = element.querySelector("select");
  const templates = element.querySelectorAll(":scope > template");
  let current = element.querySelector(".part");
  const started = new Map([[menu.selectedIndex, current]]);
  menu.onchange = () => {
    const index = menu.selectedIndex;
    const next = started.get(index) ?? html("div", { class: "part" }, templates[index].content);
    current.replaceWith(next);
    if (!started.has(index)) startWidgets(next);
    started.set(index, (current = next));
    for (const link of document.querySelectorAll("nav a")) link.hidden = !document.querySelector(link.hash);
  };
  for (const link of document.querySelectorAll("a[data-opens]")) {
    link.onclick = () => {
      menu.selectedIndex = Number(link.dataset.opens);
      menu.onchange();
    };
  }
};
