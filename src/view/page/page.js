// Names come from the traced program, so they reach the document only through textContent.
"use strict";

const ROW_HEIGHT = 21;
const THINNEST = 1.5; // pixels
const NARROWEST_LABEL = 28;
const ROWS_AT_ONCE = 100;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function element(tag, text, className) {
  const made = document.createElement(tag);
  made.textContent = text;
  if (className) made.className = className;
  return made;
}

function formatTime(ns) {
  const units = ["ns", "\u00b5s", "ms", "s"];
  let unit = 0;
  for (; ns >= 999.5 && unit < units.length - 1; unit++) ns /= 1000;
  return `${ns.toFixed(unit ? (ns < 99.95) + (ns < 9.995) : 0)} ${units[unit]}`;
}

const formatCount = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatWeight = (weight) => (data.timed ? formatTime(weight) : counted(weight, "call"));
const formatShare = (weight) => `${((100 * weight) / (data.total || 1)).toFixed(1)}%`;

// The flame graph.

// A module has its own band of hues: warm ones for the program, which comes first.
const bands = new Map();
function hueOf(name, module) {
  const starts = [8, 190, 130, 215, 165, 85];
  if (!bands.has(module)) bands.set(module, bands.size && 1 + ((bands.size - 1) % 5));
  let hash = 0;
  for (const character of name) hash = (hash * 31 + character.codePointAt(0)) % 9973;
  return starts[bands.get(module)] + (hash % 36);
}

// Frames come depth first, five numbers each.
function buildTree() {
  const functions = data.names.map(([name, module]) => ({ name, module, hue: hueOf(name, module) }));
  const top = { name: "all", plain: true };
  const stack = [{ function: top, depth: 0, self: 0, total: data.total, children: [] }];
  for (let i = 0; i < data.frames.length; i += 5) {
    const [depth, number, calls, self, total] = data.frames.slice(i, i + 5);
    const parent = stack[depth];
    const frame = { function: functions[number], depth: depth + 1, parent, calls, self, total, children: [] };
    parent.children.push(frame);
    stack[depth + 1] = frame;
  }
  return { root: stack[0], functions };
}

const { root, functions } = buildTree();
const drawn = new WeakMap();
let zoomed = root;

function draw(into, frame, left, width, pixels) {
  const box = element("div", pixels < NARROWEST_LABEL ? "" : frame.function.name, "frame");
  box.style.cssText = `left:${left * 100}%;width:${width * 100}%;top:${frame.depth * ROW_HEIGHT}px`;
  box.style.setProperty("--hue", frame.function.hue);
  box.classList.toggle("plain", Boolean(frame.function.plain) || frame.function.name === "[gap]");
  box.classList.toggle("match", Boolean(frame.function.matches));
  box.classList.toggle("above", frame.depth < zoomed.depth);
  drawn.set(box, frame);
  into.append(box);
}

// The children that can be seen, and one frame that stands for all the thinner ones.
function visibleChildren(frame, least) {
  const shown = frame.children.filter((child) => child.total >= least);
  const total = shown.reduce((rest, child) => rest - child.total, frame.total - frame.self);
  if (total >= least) {
    const merged = { name: "thinner frames", plain: true };
    shown.push({ function: merged, depth: frame.depth + 1, parent: frame, total, self: total, children: [] });
  }
  return shown;
}

function drawGraph() {
  const boxes = document.createDocumentFragment();
  const pixels = byId("graph").clientWidth;
  const whole = zoomed.total || 1;
  const pending = [[zoomed, 0]];
  let deepest = 0;
  for (let frame = zoomed.parent; frame; frame = frame.parent) draw(boxes, frame, 0, 1, pixels);
  while (pending.length) {
    let [frame, left] = pending.pop();
    const width = frame === zoomed ? 1 : frame.total / whole;
    draw(boxes, frame, left, width, width * pixels);
    deepest = Math.max(deepest, frame.depth);
    for (const child of visibleChildren(frame, (whole * THINNEST) / pixels)) {
      pending.push([child, left]);
      left += child.total / whole;
    }
  }
  byId("graph").style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
  byId("graph").replaceChildren(boxes);
  byId("reset").disabled = zoomed === root;
}

function zoom(frame) {
  zoomed = frame.calls === undefined && frame.parent ? frame.parent : frame;
  byId("tip").hidden = true;
  drawGraph();
  showDetails(data.rows.find((row) => row.function === zoomed.function.name && row.module === zoomed.function.module));
}

function showTip(event) {
  const frame = drawn.get(event.target);
  const tip = byId("tip");
  tip.hidden = !frame;
  if (!frame) return;
  const facts = [`${formatWeight(frame.total)} (${formatShare(frame.total)})`];
  if (frame.calls !== undefined && data.timed) facts.push(`self ${formatTime(frame.self)}`, counted(frame.calls, "call"));
  else if (frame.calls !== undefined) facts.push(`${formatCount(frame.calls)} of this function`);
  tip.replaceChildren(
    element("div", frame.function.name),
    element("div", frame.function.module || "", "module"),
    element("div", facts.join(" \u00b7 ")),
  );
  const below = event.clientY + 18;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${below + tip.offsetHeight < innerHeight ? below : event.clientY - tip.offsetHeight - 8}px`;
}

// The table.

const columns = [
  { key: "function", title: "Function" },
  { key: "module", title: "Module" },
  { key: "defined", title: "Defined" },
  { key: "calls", title: "Calls", format: formatCount },
  { key: "total_ns", title: "Total", format: formatTime, share: true },
  { key: "self_ns", title: "Self", format: formatTime, share: true },
  { key: "off_cpu_ns", title: "Off CPU", format: formatTime },
  { key: "min_ns", title: "Min", format: formatTime },
  { key: "mean_ns", title: "Mean", format: formatTime },
  { key: "p50_ns", title: "p50", format: formatTime },
  { key: "p99_ns", title: "p99", format: formatTime },
  { key: "max_ns", title: "Max", format: formatTime },
].filter((column) => data.rows.some((row) => (row[column.key] ?? null) !== null));

let sortedBy = null;
let ascending = false;
let rowsShown = ROWS_AT_ONCE;
let matches = null; // a test for names, while there is a search

function tableCell(row, column) {
  const value = row[column.key];
  if (!column.format) {
    const cell = element("td", value ?? "", column.key === "function" ? "text" : "text module");
    cell.title = cell.textContent;
    return cell;
  }
  const cell = element("td", value === null ? "\u2013" : column.format(value), column.share && "share");
  if (column.share) cell.style.setProperty("--part", formatShare(value));
  return cell;
}

function drawTable() {
  const rows = data.rows.filter((row) => !matches || matches(row.function));
  const lines = rows.slice(0, rowsShown).map((row) => {
    const line = element("tr", "");
    line.append(...columns.map((column) => tableCell(row, column)));
    line.onclick = () => {
      if (!getSelection().isCollapsed) return;
      searchFor(`"${row.function}"`);
      showDetails(row);
      byId("details").scrollIntoView({ block: "nearest" });
    };
    return line;
  });
  byId("rows").replaceChildren(...lines);
  byId("more").hidden = rows.length <= rowsShown;
  byId("listed").textContent =
    `${formatCount(lines.length)} of ${formatCount(data.functions)}` +
    (data.rows.length < data.functions ? `; the page holds the top ${formatCount(data.rows.length)}` : "");
}

function sortBy(column) {
  const valueOf = (row) => row[column.key] ?? (column.format ? -1 : "");
  ascending = column === sortedBy ? !ascending : !column.format;
  sortedBy?.heading.removeAttribute("aria-sort");
  sortedBy = column;
  column.heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  data.rows.sort((a, b) => ((valueOf(a) > valueOf(b)) - (valueOf(a) < valueOf(b))) * (ascending ? 1 : -1));
  drawTable();
}

// The summary, with its headings picked out.

function drawSummary() {
  for (const line of data.summary.trimEnd().split("\n")) {
    const [, heading = "", rest] = /^(Hot paths|Most \w+(?: time)?|Waiting|Outliers|Gaps|Missing files|No symbols)?(.*)/s.exec(line);
    byId("summary").append(element("b", heading), `${rest}\n`);
  }
}

// One function's callers, histogram and slowest calls.

// The frames of a function. Time counts once, under the outermost of recursive calls.
function callsOf(row) {
  const pending = [[root, false]];
  const found = [];
  while (pending.length) {
    const [frame, within] = pending.pop();
    const isSubject = frame.function.name === row.function && frame.function.module === row.module;
    if (isSubject) found.push({ at: frame, calls: frame.calls, total: within ? 0 : frame.total });
    for (const child of frame.children) pending.push([child, within || isSubject]);
  }
  return found;
}

// A level is built when it is opened, since all of them could be far larger than the graph.
function callerList(calls) {
  const groups = new Map();
  for (const call of calls) {
    const at = call.at.parent;
    if (at === root) continue;
    if (!groups.has(at.function)) groups.set(at.function, { name: at.function.name, calls: 0, total: 0, members: [] });
    const group = groups.get(at.function);
    group.calls += call.calls;
    group.total += data.timed ? call.total : 0;
    group.members.push({ ...call, at });
  }
  return [...groups.values()].sort((a, b) => b.total - a.total || b.calls - a.calls).map((group) => {
    const item = element("details", "");
    const isOutermost = group.members.every((call) => call.at.parent === root);
    const line = element("summary", group.name, isOutermost && "outermost");
    const facts = [...(data.timed ? [formatTime(group.total)] : []), counted(group.calls, "call")];
    line.append(element("span", facts.join(" \u00b7 "), "module"));
    line.onclick = () => item.childElementCount > 1 || item.append(...callerList(group.members));
    item.append(line);
    return item;
  });
}

// Heights are logarithmic, or a single slow call could not be seen.
function drawHistogram(bins) {
  const counts = bins.filter((_, i) => i % 2);
  const tallest = Math.log1p(Math.max(...counts));
  const compact = new Intl.NumberFormat("en-US", { notation: "compact" });
  byId("histogram").replaceChildren(...counts.map((calls, i) => {
    const bin = element("div", calls ? compact.format(calls) : "", "bin");
    const bar = element("div", "");
    bar.style.height = `${(88 * Math.log1p(calls)) / tallest}%`;
    bin.title = `${formatTime(bins[2 * i])} to ${formatTime(bins[2 * i + 2])}: ${counted(calls, "call")}`;
    bin.append(bar);
    return bin;
  }));
  byId("axis").replaceChildren(...[formatTime(bins[0]), "both scales are logarithmic", formatTime(bins.at(-1))].map((text) => element("span", text)));
}

function slowCallLine([duration, start, end, tid, callers]) {
  const line = element("tr", "");
  const range = [start, end].map((ns) => `${(ns / 1e9).toFixed(9)}s`).join("~");
  line.append(element("td", formatTime(duration)), element("td", tid), element("td", range, "text"), element("td", callers, "text"));
  return line;
}

function showDetails(row) {
  byId("details").hidden = !row;
  if (!row) return;
  const { bins = [], slowest = [] } = row.details ?? {};
  const callers = callerList(callsOf(row));
  const facts = [row.module, counted(row.calls, "call")];
  if (row.p50_ns !== null) facts.push(`p50 ${formatTime(row.p50_ns)}`, `p99 ${formatTime(row.p99_ns)}`, `max ${formatTime(row.max_ns)}`);
  if (data.timed && !row.details) facts.push("the page has no room for its histogram and slowest calls");
  byId("subject").textContent = row.function;
  byId("subject-facts").textContent = facts.filter(Boolean).join(" \u00b7 ");
  byId("callers").replaceChildren(...(callers.length ? callers : [element("span", "None are known.")]));
  byId("thin").textContent = data.thinnest ? `Paths under ${formatWeight(data.thinnest)} are not in this page.` : "";
  byId("durations").hidden = !bins.length;
  if (bins.length) drawHistogram(bins);
  byId("slow").hidden = !slowest.length;
  byId("slowest").replaceChildren(...slowest.map(slowCallLine));
}

// Search: any part of a name in either case, or a whole name in quotes.

function matchedWeight() {
  const pending = [root];
  let weight = 0;
  while (pending.length) {
    const frame = pending.pop();
    if (frame.function.matches) weight += frame.total;
    else for (const child of frame.children) pending.push(child);
  }
  return weight;
}

function searchFor(text) {
  const whole = /^"(.+)"$/s.exec(text);
  const lower = text.toLowerCase();
  byId("search").value = text;
  matches = text && ((name) => (whole ? name === whole[1] : name.toLowerCase().includes(lower)));
  for (const entry of functions) entry.matches = matches && matches(entry.name);
  const weight = matchedWeight();
  const bound = data.thinnest ? "at least " : "";
  byId("matched").textContent = text && `${bound}${formatWeight(weight)} (${formatShare(weight)}) matched`;
  byId("graph").classList.toggle("searching", Boolean(text));
  rowsShown = ROWS_AT_ONCE;
  showDetails(whole && data.rows.find((row) => row.function === whole[1]));
  drawGraph();
  drawTable();
}

function onKey(event) {
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").select();
  } else if (event.key === "Escape") {
    zoomed = root;
    searchFor("");
  }
}

function start() {
  const facts = [counted(data.calls, "call"), counted(data.threads, "thread")];
  facts.push(data.timed ? `${formatTime(data.total)} traced` : "no timing");
  if (data.gaps) facts.push(counted(data.gaps, "gap"));
  facts.push(`engine: ${data.engine}${data.slowed ? ` (times are slowed: ${data.slowed})` : ""}`);
  byId("facts").textContent = facts.join(" \u00b7 ");
  byId("title").textContent = data.title;
  byId("hint").textContent = `Width is ${data.timed ? "time" : "the number of calls"}. Click a frame to zoom, and to see its callers.`;
  document.title = `${data.title} \u2013 pttrace`;

  const classes = document.documentElement.classList;
  const dark = matchMedia("(prefers-color-scheme: dark)");
  (dark.onchange = () => classes.toggle("dark", dark.matches))();
  byId("theme").onclick = () => classes.toggle("dark");

  for (const column of columns) {
    column.heading = element("th", "", column.format ? "" : "text");
    column.heading.append(element("button", column.title));
    column.heading.onclick = () => sortBy(column);
    byId("columns").append(column.heading);
  }
  byId("graph").onclick = (event) => drawn.has(event.target) && zoom(drawn.get(event.target));
  byId("graph").onmousemove = showTip;
  byId("graph").onmouseleave = () => (byId("tip").hidden = true);
  byId("reset").onclick = () => zoom(root);
  byId("search").oninput = (event) => searchFor(event.target.value);
  byId("more").onclick = () => {
    rowsShown *= 4;
    drawTable();
  };
  addEventListener("keydown", onKey);
  addEventListener("resize", drawGraph);

  data.rows.forEach((row, i) => (row.details = data.details[i]));
  drawSummary();
  drawGraph();
  if (columns.length) sortBy(columns.find((column) => column.key === (data.timed ? "total_ns" : "calls")));
}

start();
