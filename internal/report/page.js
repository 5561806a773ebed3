"use strict";
// Users' text reaches the page only as text nodes. Long lists are drawn in part: the nodes
// that are in view, and the others a batch at a time.

const data = JSON.parse(document.getElementById("data").textContent);
for (const list of Object.keys(data)) data[list] ??= [];

const $ = (selector) => document.querySelector(selector);
const search = $("#search"), viewport = $("#nodes"), rows = $("#rows");
const resources = [...data.resources.keys()], columns = resources.filter((r) => data.resources[r].column);
const largest = resources.map((r) => data.shapes.reduce((most, shape) => Math.max(most, shape.capacity[r]), 0));
const palette = ["#4c7fe0", "#f0923b", "#35a882", "#dd5a6a", "#9570d6", "#e3bd32", "#3fb3d1", "#d874b8", "#86b340", "#a9764f"];

let filter; // what the search box or the chosen share lets through
let shown = []; // the nodes that pass it
let selected = 0; // an index into shown
let typing; // the timer of a search that waits for the next key
let rowHeight = 0; // which is greater on a phone
let trackPixels = 0; // the width of the largest node's bar

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

const div = (className, ...children) => element("div", { className }, ...children);
const small = (text, className = "") => element("small", { className }, text);
const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
const percent = (part, whole) => `${whole > 0 ? (100 * part) / whole : 0}%`;
const colour = (workload) => palette[workload] ?? `hsl(${(workload * 137.508) % 360} 48% ${[68, 46, 58][workload % 3]}%)`;
const swatch = (workload) => styled(element("i"), { background: colour(workload) });
const workloadOf = (run) => data.sizes[run.size].workload;
const isSpare = (node) => node.name !== "" && node.runs.length === 0;
const podCount = (runs) => runs.reduce((sum, run) => sum + run.pods.length, 0);

// fill shows the first batch of items, and a button that adds the next.
function fill(list, items, batch, draw, wrap = (button) => element("li", {}, button)) {
  const add = (from) => {
    const drawn = items.slice(from, from + batch).map(draw);
    list.append(...drawn);
    const left = items.length - from - batch;
    if (left > 0) {
      const more = wrap(element("button", { className: "more", onclick: () => {
        more.remove();
        const first = add(from + batch)[0];
        first.tabIndex = -1;
        first.focus();
      } }, `Show more (${left} left)`));
      list.append(more);
    }
    return drawn;
  };
  list.replaceChildren();
  add(0);
  return list;
}

// Filters

const none = [];

function textFilter(query) {
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const whole = new RegExp(`(?:^|/)${pattern.source}$`, "im");
  const text = (...texts) => texts.some((candidate) => pattern.test(candidate));
  const workloads = data.workloads.map((w) => text(`${w.kind} ${w.name}`));
  const shapes = data.shapes.map((shape) => text(shape.name, shape.place, shape.detail));
  // Most nodes have no pod of such a name, and one look at all their names tells.
  const namesOn = (node) => (node.names ??= node.runs.map((run) => run.pods.join("\n")).join("\n"));
  const named = new Set(query ? data.nodes.filter((node) => pattern.test(namesOn(node))) : []);
  const residents = data.shapes.map((shape) => query !== "" && text(...(shape.residents ?? none)));
  const number = query.match(/^(?:node\s+)?(\d+\.\d+)$/i)?.[1];
  return {
    active: query !== "",
    text,
    node: (node) => shapes[node.shape] || node.name === number,
    holds: (node) => residents[node.shape],
    reasons: query ? data.workloads.filter((w, index) => w.reason && workloads[index]) : none,
    pods: (node, run) => (workloads[workloadOf(run)] ? run.pods : named.has(node) ? run.pods.filter((pod) => pattern.test(pod)) : none),
    isWhole: (pod) => whole.test(pod),
    best: data.nodes.find((node) => node.name === number) ?? [...named].find((node) => whole.test(node.names)),
  };
}

function shareFilter(button, owns) {
  const pods = (_, run) => (owns(workloadOf(run)) ? run.pods : none);
  const reasons = data.workloads.filter((w, index) => w.reason && owns(index));
  // query is the text that the box goes back to.
  return { active: true, button, query: filter.query ?? search.value, pods, reasons,
    text: () => true, node: () => false, holds: () => false, isWhole: () => false };
}

const matching = (node, run) => (filter.node(node) ? run.pods : filter.pods(node, run));

function applyFilter(next) {
  typing = clearTimeout(typing);
  filter = next;
  let pods = 0;
  const workloads = new Set();
  shown = data.nodes.filter((node) => {
    const before = pods;
    for (const run of node.runs) {
      const found = matching(node, run).length;
      pods += found;
      if (found) workloads.add(workloadOf(run));
    }
    return pods > before || filter.holds(node) || (filter.node(node) && (filter.active || !node.idle));
  });
  const nodes = count(data.nodes.filter((node) => !node.idle).length + shown.filter((node) => node.idle).length, "node");
  $("#status").textContent = `${count(pods, "pod")} on ${filter.active ? `${shown.length} of ${nodes}` : nodes}`;
  viewport.scrollTop = 0;
  select(shown.indexOf(filter.best));
  drawPackings(new Set(shown.map((node) => node.shape)));
  return workloads;
}

function applySearch() {
  const workloads = applyFilter(textFilter(search.value.trim()));
  drawShares(workloads);
  drawGroups($("#unplaced"), data.unplaced);
  drawGroups($("#exempt"), data.exempt);
  drawGroups($("#relaxed"), data.relaxed);
}

// Nodes

function track(node, resource, toScale = $("#scale").checked) {
  const shape = data.shapes[node.shape], capacity = shape.capacity[resource];
  if (capacity === 0) return "";
  const part = (className, amount) => styled(element("span", { className }), { width: percent(amount, capacity) });
  const width = toScale ? percent(capacity, largest[resource]) : "100%";
  const bar = styled(div("track", part("taken", shape.taken[resource])), { width });
  for (const run of node.runs) {
    const size = data.sizes[run.size], found = matching(node, run).length;
    for (const [pods, className] of [[found, "run"], [run.pods.length - found, "run dim"]]) {
      if (pods === 0 || size.requests[resource] === 0) continue;
      const segment = part(className, pods * size.requests[resource]);
      segment.title = `${data.workloads[size.workload].name}: ${count(pods, "pod")} of ${size.text}`;
      // A line parts the pods, unless they are so narrow that the lines would hide the colour.
      const podPixels = (size.requests[resource] / capacity) * parseFloat(width) / 100 * trackPixels;
      bar.append(styled(segment, { backgroundColor: colour(size.workload), backgroundSize: podPixels >= 4 ? percent(1, pods) : "100%" }));
    }
  }
  bar.append(part("reserve", shape.reserve[resource]));
  return bar;
}

function drawRow(index) {
  const node = shown[index], shape = data.shapes[node.shape];
  const facts = shape.place.split(" · ").map((fact) => element("span", {}, fact));
  const label = div("clip", div("clip", element("span", { className: "index" }, node.name), element("b", {}, shape.name)),
    element("small", { className: "clip place" }, ...facts));
  label.title = `${shape.name}, ${shape.place}`;
  const row = element("div", { className: "row", id: `node-${index}`, role: "option", onclick: () => choose(index) },
    label, ...columns.map((r) => div(isSpare(node) ? "spare" : "", track(node, r))));
  row.ariaSelected = index === selected;
  row.ariaPosInSet = index + 1;
  row.ariaSetSize = shown.length;
  row.ariaLabel = `${shape.name}, ${shape.place}, ${isSpare(node) ? "spare" : count(podCount(node.runs), "pod")}`;
  return styled(row, { top: `${index * rowHeight}px` });
}

function measureRows() {
  rowHeight = parseFloat(getComputedStyle(viewport).getPropertyValue("--row"));
  rows.style.height = `${shown.length * rowHeight}px`;
}

function drawRows() {
  const margin = 4;
  measureRows();
  const first = Math.max(0, Math.floor(viewport.scrollTop / rowHeight) - margin);
  const end = Math.min(shown.length, Math.ceil((viewport.scrollTop + viewport.clientHeight) / rowHeight) + margin);
  trackPixels = $(".head").lastElementChild.clientWidth;
  const drawn = [];
  for (let index = first; index < end; index++) drawn.push(drawRow(index));
  if (selected < shown.length && (selected < first || selected >= end)) drawn.push(drawRow(selected));
  rows.replaceChildren(...drawn);
}

function select(index) {
  selected = Math.max(0, Math.min(index, shown.length - 1));
  measureRows();
  const top = selected * rowHeight;
  viewport.scrollTop = Math.min(top, Math.max(viewport.scrollTop, top + rowHeight - viewport.clientHeight));
  if (shown.length) viewport.setAttribute("aria-activedescendant", `node-${selected}`);
  else viewport.removeAttribute("aria-activedescendant");
  drawRows();
  drawDetail(shown[selected]);
}

// choose is a selection that the user made. In a narrow window the detail stands below the nodes.
function choose(index) {
  select(index);
  $("#detail").scrollIntoView({ block: "nearest" });
  $(`#node-${selected}`)?.scrollIntoView({ block: "nearest" });
}

// podNames is a summary that opens on the names, which are drawn only then.
function podNames(summary, names, open, marked = new Set()) {
  const details = element("details", { open }, element("summary", {}, ...summary));
  const draw = () => {
    if (!details.open || details.childElementCount > 1) return;
    details.append(fill(element("ul", { className: "names" }), names, 50, (name) => element("li", {}, marked.has(name) ? element("mark", {}, name) : name)));
  };
  details.ontoggle = draw;
  draw();
  return element("li", {}, details);
}

function drawDetail(node) {
  const reasons = filter.reasons.slice(0, 10).map((w) => div("reason", element("b", {}, `${w.name} is not placed`), small(w.reason)));
  if (!node) {
    $("#detail").replaceChildren(reasons.length ? div("scroll", ...reasons) : small(filter.active ? "No node matches." : "No pod was placed."));
    return;
  }
  const shape = data.shapes[node.shape];
  const used = (r) => node.runs.reduce((sum, run) => sum + run.pods.length * data.sizes[run.size].requests[r], shape.taken[r]);
  const gauge = (r) => {
    const { name, unit, scale } = data.resources[r], figure = (x) => Number((x / scale).toFixed(2)) + unit;
    return div("gauge", small(`${figure(used(r))} of ${figure(shape.capacity[r] - shape.reserve[r])} ${name}`), track(node, r, false));
  };
  const runs = node.runs.map((run) => {
    const found = filter.active ? filter.pods(node, run) : none, whole = found.filter(filter.isWhole);
    return { run, found, whole };
  });
  runs.sort((a, b) => b.whole.length - a.whole.length || (b.found.length > 0) - (a.found.length > 0));
  const list = fill(element("ul"), runs, 100, ({ run, found, whole }) => {
    const size = data.sizes[run.size];
    const summary = [swatch(size.workload), div("wrap", data.workloads[size.workload].name, small(size.text)), div("number", `× ${run.pods.length}`)];
    return podNames(summary, [...new Set([...whole, ...found, ...run.pods])], found.length > 0, new Set(found));
  });
  const part = (title, ...content) => [element("h3", {}, title), ...content];
  const residents = () => fill(element("ul", { className: "names residents" }), shape.residents, 50, (name) =>
    element("li", {}, filter.holds(node) && filter.text(name) ? element("mark", {}, name) : name));
  $("#detail").replaceChildren(
    element("h2", {}, node.name ? `${shape.name}, node ${node.name}` : shape.name),
    div("scroll", ...reasons, small(shape.place), small(shape.detail), isSpare(node) ? small("A spare node, for a guarantee or for headroom") : "",
      ...resources.filter((r) => shape.capacity[r] > 0).map(gauge),
      ...part(count(podCount(node.runs), "new pod"), list),
      ...(shape.residents ? part(count(shape.residents.length, node.name ? "DaemonSet" : "running pod"), residents()) : []),
      ...(shape.options ? part("Other types that would do", small(shape.options)) : [])));
}

// Shares, packings and pods left out

function drawShares(workloadsFound) {
  const draw = (share, mark, owns) => {
    const button = element("button", { className: "share", title: share.name, onclick: () => {
      const chosen = filter.button !== button;
      const next = chosen ? shareFilter(button, owns) : textFilter(filter.query.trim());
      search.value = !chosen ? filter.query : share.kind ? `${share.kind} ${share.name}` : `${share.name}/`;
      applyFilter(next);
      for (const other of document.querySelectorAll(".share")) other.ariaPressed = chosen && other === button;
      if (chosen) $(shown.length ? "#drawing" : "#detail").scrollIntoView({ block: "nearest" });
    } },
    mark,
    div("wrap", share.name, small(share.detail)),
    div("number", share.perMonth, small(share.share)));
    button.ariaPressed = false;
    return element("li", {}, button);
  };
  const namespaceOf = (index) => data.workloads[index].namespace;
  const workloads = [...data.workloads.keys()].filter((index) => workloadsFound.has(index) || filter.text(data.workloads[index].name));
  const namespaces = new Set(workloads.map(namespaceOf));
  fill($("#workloads"), workloads, 25, (index) => draw(data.workloads[index], swatch(index), (other) => other === index));
  fill($("#namespaces"), data.namespaces.filter((share) => namespaces.has(share.name)), 25,
    (share) => draw(share, element("span"), (index) => namespaceOf(index) === share.name));
}

function drawPackings(shapesFound) {
  const cell = (className, ...children) => element("td", { className }, ...children);
  const split = ({ name, mark, parts }) => div("split",
    div("wrap", name),
    div("track", ...["pods", "taken", "reserve", "waste"].map((className, i) => styled(element("span", { className }), { width: `${parts[i]}%` }))),
    div("number", parts.join(" / ") + " %"),
    element("b", {}, mark));
  const found = [...data.packings.keys()].filter((index) => shapesFound.has(index));
  $("#packings").hidden = found.length === 0;
  fill($("#packings tbody"), found, 50, (index) => {
    const packing = data.packings[index], shape = data.shapes[index];
    return element("tr", {}, cell("number", index + 1), cell("", element("b", {}, shape.name), small(`${shape.place} · ${shape.detail}`)),
      cell("number", packing.nodes), cell("number", packing.pods), cell("", ...packing.resources.map(split)),
      cell("number", packing.perHour), cell("number", packing.perMonth));
  }, (button) => element("tr", {}, element("td", { colSpan: 7 }, button)));
}

function drawGroups(section, groups) {
  const found = groups
    .map((group) => (filter.text(group.cause, group.reason) ? group : { ...group, pods: group.pods.filter((pod) => filter.text(pod)) }))
    .filter((group) => group.pods.length > 0);
  section.hidden = found.length === 0;
  fill(section.querySelector("ul"), found, 20, ({ cause, reason, pods }) => {
    const who = pods.length > 1 ? `${pods[0]} and ${pods.length - 1} more` : pods[0];
    return podNames([element("b", {}, cause), `${who}: ${reason}`], pods, false);
  });
}

// Input

// On a large plan a search waits for a pause in the typing, so that no key waits for a search.
const isLarge = data.nodes.reduce((pods, node) => pods + podCount(node.runs), podCount(data.unplaced) + podCount(data.relaxed)) > 5000;
search.oninput = !isLarge ? applySearch : () => {
  clearTimeout(typing);
  typing = setTimeout(applySearch, 200);
};
search.onkeydown = (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  if (typing) applySearch();
  viewport.focus();
  choose(selected);
};
viewport.onkeydown = (event) => {
  const page = Math.floor(viewport.clientHeight / rowHeight);
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
  if (step === undefined) return;
  event.preventDefault();
  choose(selected + step);
};
document.onkeydown = (event) => {
  if (event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
    search.select();
  } else if (event.key === "Escape" && filter.button) {
    filter.button.click();
  } else if (event.key === "Escape" && search.value) {
    search.value = "";
    applySearch();
  }
};
viewport.onscroll = $("#scale").onchange = drawRows;

const digits = Math.max(...[...document.querySelectorAll(".figure")].map((figure) => figure.textContent.length));
for (const [name, value] of Object.entries({ nodes: data.nodes.filter((node) => !node.idle).length, bars: columns.length, digits })) {
  document.body.style.setProperty(`--${name}`, value);
}
$(".head").append(...columns.map((r) => element("span", { className: "wrap" }, data.resources[r].column)));
$("#monthly").hidden = !data.packings[0]?.perMonth;
applySearch();
new ResizeObserver(drawRows).observe(viewport);
