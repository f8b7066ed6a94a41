"use strict";

// Names come from the data, so they only ever reach the page as textContent.
function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.className = className;
  return element;
}

function share(part, whole) {
  const percent = (100 * part) / Math.max(whole, 1);
  if (part > 0 && percent < 1) return "<1%";
  return (part < whole && percent > 99 ? 99 : Math.round(percent)) + "%";
}

const area = (node) => Math.max(node.memory, node.change?.was ?? 0);

// squarify lays out nodes, largest first, in rows that keep each tile near a square.
function squarify(unsorted, x, y, w, h) {
  const boxes = [], nodes = [...unsorted].sort((a, b) => area(b) - area(a));
  let rest = nodes.reduce((sum, node) => sum + area(node), 0);
  for (let start = 0; start < nodes.length && w > 0 && h > 0; ) {
    const side = Math.min(w, h), scale = (w * h) / rest;
    let end = start, sum = 0, best = Infinity;
    for (; end < nodes.length; end++) {
      const squared = (((sum + area(nodes[end])) * scale) / side) ** 2;
      const worst = Math.max((area(nodes[start]) * scale) / squared, squared / (area(nodes[end]) * scale));
      if (worst > best) break;
      best = worst;
      sum += area(nodes[end]);
    }
    const thickness = (sum * scale) / side, upright = w >= h;
    let along = 0;
    for (const node of nodes.slice(start, end)) {
      const length = (side * area(node)) / sum;
      boxes.push(upright ? { node, x, y: y + along, w: thickness, h: length } : { node, x: x + along, y, w: length, h: thickness });
      along += length;
    }
    [x, y, w, h] = upright ? [x + thickness, y, w - thickness, h] : [x, y + thickness, w, h - thickness];
    [start, rest] = [end, rest - sum];
  }
  return boxes;
}

function place(element, box) {
  Object.assign(element.style, { left: box.x + "px", top: box.y + "px", width: box.w + "px", height: box.h + "px" });
}

const colours = ["#2f6db3", "#1f7f72", "#a55d1c", "#7656b0", "#ad4560", "#4f7a2b", "#256f8c", "#86691a", "#9a4a94", "#59657a"];
const treemap = document.getElementById("treemap");
const root = JSON.parse(document.getElementById("tree").textContent);
let path = [root];

const about = (node) => (node.approximate ? "~" : "");
const keysOf = (node) => about(node) + node.keys.toLocaleString("en");

// changeColour goes from grey to red for growth and to blue for loss. A change by half of the larger size is the strongest.
function changeColour(node) {
  const strength = Math.min(1, Math.sqrt((2 * Math.abs(node.change.memory)) / area(node)));
  const grey = [104, 112, 124], full = node.change.memory > 0 ? [196, 48, 34] : [24, 98, 196];
  return `rgb(${grey.map((part, i) => Math.round(part + (full[i] - part) * strength))})`;
}

function drawTreemap() {
  treemap.replaceChildren();
  squarify(path.at(-1).children, 0, 0, treemap.clientWidth, treemap.clientHeight).forEach((box, i) => {
    const { node } = box, tile = add(treemap, "button");
    let figures = `${about(node)}${node.size} · ${keysOf(node)} key${node.keys === 1 ? "" : "s"}`;
    if (node.change) figures = `${about(node)}${node.change.size} (${node.change.percent}) · now ${figures}`;
    place(tile, box);
    tile.style.background = node.change ? changeColour(node) : colours[i % colours.length];
    tile.title = `${node.name}\n${figures} · ${share(node.withTTL, node.keys)} with a TTL`;
    tile.disabled = !node.children;
    tile.onclick = () => show([...path, node]);
    if (box.w < 44 || box.h < 24) return;
    add(tile, "b", node.name);
    if (box.h > 44) add(tile, "small", figures);
    for (const inner of squarify(node.children ?? [], 6, 46, box.w - 14, box.h - 54)) {
      const label = inner.node.name.slice(node.name.length) + (node.change ? " " + inner.node.change.size : "");
      const part = add(tile, "i", inner.w > 44 && inner.h > 20 ? label : "");
      place(part, inner);
      if (node.change) part.style.background = changeColour(inner.node);
    }
  });
}

function drawPrefixTable() {
  const table = document.getElementById("prefixes");
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  table.tBodies[0].replaceChildren();
  for (const node of path.at(-1).children) {
    const row = add(table.tBodies[0], "tr"), name = add(row, "td", node.children ? "" : node.name, "key");
    if (node.children) add(name, "button", node.name).onclick = () => show([...path, node]);
    add(row, "td", keysOf(node), "n").dataset.v = node.keys;
    if (node.change) {
      add(row, "td", node.change.keys.toLocaleString("en", { signDisplay: "exceptZero" }), "n").dataset.v = node.change.keys;
      add(row, "td", about(node) + node.size, "n").dataset.v = node.memory;
      add(row, "td", about(node) + node.change.size, "n").dataset.v = node.change.memory;
      add(row, "td", node.change.percent, "n").dataset.v = node.change.memory / Math.max(node.change.was, 1);
      continue;
    }
    add(row, "td", share(node.withTTL, node.keys), "n").dataset.v = node.withTTL / node.keys;
    add(row, "td", about(node) + node.size, "n").dataset.v = node.memory;
    const cell = add(row, "td", "", "share");
    cell.dataset.v = node.memory;
    add(cell, "span", share(node.memory, root.memory));
    add(cell, "meter").value = node.memory / root.memory;
  }
}

function show(newPath) {
  path = newPath;
  const trail = document.getElementById("trail");
  trail.replaceChildren();
  path.forEach((node, i) => {
    const step = add(trail, "button", node.name);
    step.disabled = i === path.length - 1;
    step.onclick = () => show(path.slice(0, i + 1));
  });
  drawTreemap();
  drawPrefixTable();
}

// sortBy orders a table by one column: numbers largest first, text from A, and the other way on a second click.
function sortBy(heading) {
  const table = heading.closest("table"), rows = [...table.tBodies[0].rows], column = heading.cellIndex;
  const numeric = rows.every((row) => "v" in row.cells[column].dataset);
  const order = heading.getAttribute("aria-sort");
  const descending = order ? order === "ascending" : numeric || heading.className === "n";
  const collator = new Intl.Collator("en", { numeric: true });
  rows.sort((a, b) => {
    const [x, y] = descending ? [b.cells[column], a.cells[column]] : [a.cells[column], b.cells[column]];
    return numeric ? x.dataset.v - y.dataset.v : collator.compare(x.textContent, y.textContent);
  });
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  for (const row of rows) table.tBodies[0].append(row);
}

for (const heading of document.querySelectorAll("th")) {
  const title = heading.textContent;
  heading.replaceChildren();
  add(heading, "button", title);
  heading.onclick = () => sortBy(heading);
}

// Under each chart stand the figures of the column that the pointer is on, at first the highest.
for (const chart of document.querySelectorAll(".chart")) {
  const readout = chart.nextElementSibling, highest = chart.querySelector(".highest");
  if (highest) readout.textContent = "Highest: " + highest.title;
  for (const column of chart.querySelectorAll("div")) column.onpointerenter = () => (readout.textContent = column.title);
}

if (treemap) {
  show(path);
  addEventListener("resize", drawTreemap);
}
