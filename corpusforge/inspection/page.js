// The browser of rows. Corpus text reaches the page only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const sections = JSON.parse(byId("data").textContent);
const tabs = [...byId("tabs").children];
const CONTROL = /([\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069])/;
const KEY = {
  masked: "masked",
  random: "true → random",
  kept: "kept",
  ranked: "target, with its rank",
  unit: "selected as one",
  edge: "span edge",
  phrase: "phrase",
  entity: "entity",
  unknown: "unknown",
};
let section = sections[0];
let place = 0;
let onShow = []; // {token, node}
let sees = null; // (viewer, seen) => boolean, for positions of a permuted row

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function visible(text) {
  return text.split(CONTROL).flatMap((part, index) => {
    if (index % 2 === 0) return [part];
    if (part === "\n") return [element("span", "control", "↵"), "\n"];
    const code = part.charCodeAt(0).toString(16).padStart(4, "0");
    return [element("bdi", "control", part === "\t" ? "⇥" : `\\u${code}`)];
  });
}

function tokenNode(token, isEdge) {
  const asSeen = byId("as-seen").checked;
  const fate = token.rank === undefined ? token.fate : "ranked";
  const flags = ["special", "unknown", "flagged"].filter((flag) => token[flag]);
  const classes = ["token", fate && "target", fate, token.within, isEdge && "edge", ...flags];
  const isReplaced = asSeen && (fate === "masked" || fate === "random");
  const text = isReplaced ? token.shown : token.text;
  // A <bdi> keeps Latin names such as [CLS] from setting the direction of a Hebrew row.
  const tag = token.special || token.unknown || isReplaced ? "bdi" : "span";
  const node = element(tag, classes.filter(Boolean).join(" "), ...visible(text ?? ""));
  if (fate === "random" && !asSeen) {
    node.append(element("bdi", "instead", "→", element("bdi", "", ...visible(token.shown ?? ""))));
  }
  if (fate === "ranked") node.append(element("sup", "", element("bdi", "", token.rank)));
  node.onmouseenter = () => describe(token);
  onShow.push({ token, node });
  return node;
}

function segmentNode({ name, document: number, origin, pieces: tokens }) {
  const text = element("div", "text");
  text.dir = "auto";
  const hasEdges = section.labels.includes("span_boundaries");
  let unit = null;
  tokens.forEach((token, index) => {
    const [before, after] = [tokens[index - 1], tokens[index + 1]];
    if (!token.fate || token.opens) unit = null;
    if (token.space && before) {
      (unit ?? text).append(element("span", (token.continues && token.within) || "", " "));
    }
    if (token.fate && !unit && after?.fate && !after.opens) {
      unit = text.appendChild(element("span", "unit"));
    }
    const isEdge = hasEdges && !token.fate && Boolean(before?.fate || after?.fate);
    (unit ?? text).append(tokenNode(token, isEdge));
  });
  const source = element("div", "source", element("b", "", name ?? ""), `document ${number}`);
  source.title = origin;
  return element("div", "segment", source, text);
}

const quoted = (token) => `“\u2068${token.text ?? ""}\u2069”`;

function describe(token) {
  const facts = [quoted(token), `position ${token.position}`, `id ${token.ids.join(" ")}`];
  if (token.fate) facts.push(token.rank === undefined ? token.fate : `rank ${token.rank}`);
  if (token.level) facts.push(`selected as ${token.level}`);
  if (token.fate && token.targets < token.ids.length) facts.push(`${token.targets} of its tokens`);
  if (sees) facts.push("it cannot see the faded tokens");
  byId("detail").textContent = facts.join(" · ");
  fadeUnseen(token.position);
}

function fadeUnseen(viewer) {
  if (!sees) return;
  for (const { token, node } of onShow) {
    node.classList.toggle("unseen", viewer !== null && !sees(viewer, token.position));
  }
}

function drawMatrix(canvas, positions) {
  const size = (canvas.width = canvas.height = positions.length);
  const pen = canvas.getContext("2d");
  pen.fillStyle = getComputedStyle(canvas).getPropertyValue("--bar");
  positions.forEach((viewer, line) =>
    positions.forEach((seen, column) => sees(viewer, seen) && pen.fillRect(column, line, 1, 1)),
  );
  canvas.onmousemove = ({ offsetX, offsetY }) => {
    const at = (offset) => positions[Math.floor((offset / canvas.clientWidth) * size)] ?? 0;
    const name = (position) =>
      `${quoted(onShow.findLast(({ token }) => token.position <= position).token)} at ${position}`;
    const [viewer, seen] = [at(offsetY), at(offsetX)];
    const verb = sees(viewer, seen) ? "sees" : "cannot see";
    byId("detail").textContent = `${name(viewer)} ${verb} ${name(seen)}`;
    fadeUnseen(viewer);
  };
}

function showSight(row) {
  byId("sight").hidden = !row.blocked;
  if (!row.blocked) return;
  const bits = atob(row.blocked);
  sees = (viewer, seen) => {
    const bit = viewer * row.tokens + seen;
    return !(bits.charCodeAt(bit >> 3) & (128 >> bit % 8));
  };
  drawMatrix(byId("by-position"), [...Array(row.tokens).keys()]);
  const targets = onShow.filter(({ token }) => token.fate).map(({ token }) => token.position);
  const inSight = new Map(targets.map((one) => [one, targets.filter((t) => sees(one, t)).length]));
  drawMatrix(byId("by-rank"), targets.sort((a, b) => inSight.get(a) - inSight.get(b)));
}

function showRow(step) {
  byId("browser").hidden = !section.rows.length;
  if (!section.rows.length) return;
  place = (place + step + section.rows.length) % section.rows.length;
  const row = section.rows[place];
  [onShow, sees] = [[], null];
  byId("row").replaceChildren(...row.segments.map(segmentNode));
  byId("row-name").textContent = `Row ${row.row}`;
  byId("row-facts").textContent = `${row.tokens} tokens${row.targets ? `, ${row.targets} targets` : ""}`;
  byId("row-label").textContent = row.label ?? "";
  byId("row-label").hidden = !row.label;
  byId("row-place").textContent = `${place + 1} of ${section.rows.length}`;
  byId("as-seen-choice").hidden = !row.targets || section.permutes;
  byId("detail").textContent = "Point at a token to learn more.";
  const flagged = section.labels.filter((label) => label !== "span_boundaries").join(" or ");
  const key = Object.entries({ ...KEY, flagged }).filter(([kind]) => byId("row").querySelector(`.${kind}`));
  byId("key").replaceChildren(...key.map(([kind, meaning]) => element("span", kind, meaning)));
  showSight(row);
}

function showSection(number) {
  [section, place] = [sections[number], 0];
  tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", index === number));
  document.querySelectorAll(".statistics").forEach((part, index) => (part.hidden = index !== number));
  showRow(0);
}

tabs.forEach((tab, index) => (tab.onclick = () => showSection(index)));
byId("tabs").hidden = tabs.length < 2;
byId("previous").onclick = () => showRow(-1);
byId("next").onclick = () => showRow(1);
byId("as-seen").onchange = () => showRow(0);
byId("browser").onmouseleave = () => fadeUnseen(null);
document.onkeydown = ({ key }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) showRow(step);
};
showSection(0);
