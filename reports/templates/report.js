"use strict";
// Text from logs only ever becomes a text node: `make` is the one way in which elements are built.

const PAGE = 50;
// The keys are the values of `Mark` in span_map.py.
const MARKS = {
  r: ["★", "the repair, confirmed"],
  p: ["✓", "passed"],
  f: ["×", "failed"],
  u: ["?", "could not be judged"],
  d: ["~", "verdict not trusted"],
  n: ["·", "not tried"],
};

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** `make("p.note", {title}, ...children)`. A child that is null, false or "" is left out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const child of children.flat(Infinity)) {
    if (child?.constructor === Object) {
      for (const [name, value] of Object.entries(child)) element.setAttribute(name, value);
    } else if (child || child === 0) element.append(child);
  }
  return element;
}

// The parts of a case

const note = (...text) => make("p.note", text);
const section = (title, ...parts) => make("section", make("h3", title), parts);
const fold = (title, ...parts) => make("details.fold", make("summary", title), parts);
const scroll = (label, table) =>
  make("div.scroll", { role: "region", "aria-label": label, tabindex: 0 }, table);
const facts = (pairs) =>
  make("dl.facts", pairs.map(([name, fact]) => [make("dt", name), make("dd", fact)]));
const leftOut = (rows, total) =>
  total > rows.length && note(`${number(total - rows.length)} more are left out of this page.`);
const columns = (...parts) => parts.some(Boolean) && make("div.columns", parts);

function mark(key, place) {
  const [sign, words] = MARKS[key];
  const label = `${place}: ${words}`;
  const told = place ? { role: "img", "aria-label": label, title: label } : { "aria-hidden": true };
  return make(`span.mark.${key}`, told, sign);
}

const verdict = (key) => make("span.verdict", mark(key), " ", MARKS[key][1]);

function legend(marks) {
  const present = Object.keys(MARKS).filter((key) => marks.includes(key));
  return make("p.note.legend", present.map(verdict));
}

function table(label, headings, rows) {
  const head = make("tr", headings.map((heading) => make("th", { scope: "col" }, heading)));
  const body = rows.map((row) => make("tr", row.map((cell) => make("td", cell))));
  return scroll(label, make("table.rows", make("thead", head), make("tbody", body)));
}

/** Rows of `[name, [first, marks]]` that share their first column. */
function strips(label, corner, rows, place) {
  const first = rows[0][1][0];
  const width = Math.max(...rows.map(([, [, marks]]) => marks.length));
  const head = Array.from({ length: width }, (_, i) => make("th", { scope: "col" }, first + i));
  const body = rows.map(([name, [, marks]]) =>
    make("tr", make("th", { scope: "row" }, name),
      [...marks].map((key, i) => make("td", mark(key, place(first + i, name))))));
  const grid = make("table.strips", make("tr", make("th", corner), head), body);
  return [scroll(label, grid), legend(rows.map(([, [, marks]]) => marks).join(""))];
}

function someStarts([, marks], steps) {
  return marks.length < steps + 1 && note(`Only ${marks.length} places are drawn.`);
}

function timelinePart(timeline, steps) {
  const place = (step) => (step ? `after step ${step}` : "the start state");
  return section("Timeline",
    strips("timeline", "after step", [["check", timeline]], place),
    note("The check's verdict after each recorded step; 0 is the start state."),
    someStarts(timeline, steps));
}

function mapPart(map) {
  const rows = map.map(([length, strip]) => [`length ${length}`, strip]);
  const distrusted = map.some(([, [, marks]]) => marks.includes("d"));
  return section("Spans",
    strips("spans", "start", rows, (start, length) => `start ${start}, ${length}`),
    note("A span failed if every replacement that was tried there failed.",
      distrusted && " A verdict is not trusted once snapshots have misled, or the check is flaky."));
}

function filesPart(files) {
  if (!files) return section("Files that the repair changed", note("Not known for this case."));
  const [rows, total] = files;
  return section("Files that the repair changed",
    total ? facts(rows.map(([how, path]) => [how, make("code", path)])) : note("None in the workdir."),
    leftOut(rows, total));
}

function picksPart(picks) {
  const rows = picks.map(([step, share]) => [
    make("span", `step ${step}`),
    make("progress", { value: share, max: 1, "aria-hidden": true }),
    make("span", `${(100 * share).toFixed(1)}%`),
  ]);
  return section("Probability of each pick", make("div.picks", rows),
    note("Model-labelled: at which step did the run go wrong?"));
}

/** The lines that `other` lacks are marked. */
function pane(title, ending, output, other) {
  const known = new Set(other?.split("\n"));
  const lines = output?.split("\n").map((line, index) => [
    index > 0 && "\n",
    other == null || known.has(line) ? line : make("mark", line),
  ]);
  const text = output ? make("pre", lines) : note(output === "" ? "No output." : "No output was recorded.");
  return make("div", note(title, ending && `: ${ending}`), text);
}

function outputs(status, [ending, output], replayed) {
  if (!replayed) return pane(status === "ran" ? "Gave back" : "Recorded", ending, output);
  const [endingNow, outputNow] = replayed;
  if (outputNow === null && ending === endingNow) return pane("Recorded and replayed alike", ending, output);
  const now = outputNow ?? output;
  return [pane("Recorded", ending, output, now), pane("Replayed", endingNow, now, output)];
}

function stepRow([step, action, status, recorded, replayed, divergence], span) {
  const inSpan = span && step >= span[0] && step < span[0] + span[1];
  const told = [inSpan && "replaced", (replayed ?? recorded)[0], status].filter(Boolean).join(" · ");
  const row = make("details.step",
    make("summary", make("span.note", step), make("code", action), make("span.note", told)),
    make("div", divergence && note(`It diverged: ${divergence}`),
      make("div.panes", outputs(status, recorded, replayed))));
  row.classList.toggle("in-span", Boolean(inSpan));
  row.classList.toggle("diverged", Boolean(divergence));
  row.open = Boolean(divergence || (inSpan && span[1] <= 4 && recorded[1]));
  return row;
}

function stepsPart(steps, total, span) {
  const some = `Steps ${steps[0][0]} to ${steps.at(-1)[0]} of ${number(total)} are shown.`;
  return section("Steps", steps.length < total && note(some), steps.map((row) => stepRow(row, span)));
}

function checksPart(checks) {
  const panes = checks.map(([run, ending, output]) => pane(run, ending, output));
  return section("What the check said", make("div.panes", panes));
}

function trailPart([rows, total]) {
  const attempts = rows.map(([heading, transcript, file]) => [
    make("p", heading, " (", make("a", { href: `./${file}` }, "result"), ")"),
    transcript && make("pre", transcript),
  ]);
  return section("Trail", attempts, leftOut(rows, total));
}

function rolloutsPart([rows, total]) {
  const headings = ["verdict", "method", "sample", "steps kept", "new steps", "why it stopped"];
  const body = rows.map(([key, ...rest]) => [verdict(key), ...rest]);
  const part = fold(count(total, "rollout"), table("rollouts", headings, body), leftOut(rows, total));
  part.open = total <= 12;
  return part;
}

function attemptsPart([rows, total]) {
  const headings = ["attempt", "verdict", "start", "length", "by", "replacement", "why"];
  const body = rows.map(([key, attempt, start, length, by, replacement, why]) =>
    [attempt, verdict(key), start, length, by, replacement ? make("code", replacement) : "nothing", why]);
  return fold(count(total, "attempt"), table("attempts", headings, body), leftOut(rows, total));
}

function sealPart(seal, folder) {
  if (!seal) return section("Seal", note("The case has no readable record."));
  const [signer, root, events] = seal;
  return section("Seal",
    facts([
      ["record", [make("code", `cases/${folder}/record.cbor`), `, ${count(events, "event")}`]],
      ["signer", make("code", signer)],
      ["Merkle root", make("code", root)],
    ]),
    note("This page proves nothing by itself. ", make("code", "spanmend verify RUN --public-key HEX"),
      " checks the seal against the files."));
}

function marked(lines) {
  const tags = { "-": "del", "+": "ins" };
  return make("pre.diff", lines.map((line) => make(tags[line[0]] ?? "span", line)));
}

const diffPart = (diff) => section("Repair", marked(diff));
const explanationPart = (paragraphs) =>
  section("Explanation", paragraphs.map(([text, lines]) => [make("p", text), lines.length > 0 && marked(lines)]));

function draw({ entry, detail, folder, task, diff, steps }) {
  if (entry.querySelector(".body")) return;
  const it = detail();
  const [timeline, map] = [it.timeline && timelinePart(it.timeline, steps), it.map && mapPart(it.map)];
  entry.append(make("div.body",
    task && section("Task", make("p.task", task)),
    it.error && section(`Error: ${it.error[0]}`, make("pre", it.error[1])),
    it.explanation && explanationPart(it.explanation),
    diff.length > 0 && [diffPart(diff), filesPart(it.files)],
    steps > 16 ? [map, timeline] : columns(map, timeline),
    columns(it.answers && section("Answers", facts(it.answers)), it.picks && picksPart(it.picks)),
    it.steps && stepsPart(it.steps, steps, it.span),
    it.checks && checksPart(it.checks),
    it.trail && trailPart(it.trail),
    it.rollouts && rolloutsPart(it.rollouts),
    it.attempts && attemptsPart(it.attempts),
    it.facts && section("Facts", facts(it.facts)),
    sealPart(it.seal, folder),
    note(make("a", { href: `#${entry.id}` }, "Link to this case"))));
}

// The list. A case gets its elements when its page is first shown.

const cases = [];
const filters = [];
let matching = cases;
let page = 0;

/** The page holds the cases in batches, each a list and then the details that go with it. */
function readBatch(list) {
  JSON.parse(list.textContent).forEach((each, index) => {
    const detail = () => JSON.parse(list.nextElementSibling.textContent)[index];
    cases.push(Object.assign(each, { detail, place: cases.length }));
  });
}

function words(each) {
  return (each.words ??= [each.id, each.ended, each.finding, each.task, ...each.diff].join("\n").toLowerCase());
}

function offerValues(select) {
  const counts = new Map();
  for (const { [select.id]: value } of cases) if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
  const options = [...counts.keys()].sort().map((value) =>
    make("option", { value }, `${value.replaceAll("_", " ")} (${number(counts.get(value))})`));
  select.append(make("option", { value: "" }, "any"), ...options);
  select.parentElement.hidden = !counts.size;
}

/** Cases that lack the key come last, whichever way the rest go. */
function order() {
  const key = byId("sort").value;
  const sign = byId("reverse").getAttribute("aria-pressed") === "true" ? -1 : 1;
  const alphabet = new Intl.Collator("en", { numeric: true }).compare;
  const compare = key === "id" || key === "ended" ? alphabet : (a, b) => a - b;
  cases.sort((a, b) =>
    (a[key] === null) - (b[key] === null) || sign * compare(a[key], b[key]) || a.place - b.place);
  narrow();
}

function narrow() {
  const sought = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = filters.filter((select) => select.value).map((select) => [select.id, select.value]);
  matching = cases.filter((each) =>
    chosen.every(([key, value]) => each[key] === value) &&
    sought.every((word) => words(each).includes(word)));
  turnTo(0);
}

function entryOf(each) {
  if (each.entry) return each.entry;
  const span = each.length !== null && `span ${each.length}`;
  const size = [each.certificate, span, count(each.steps, "step")].filter(Boolean).join(" · ");
  each.entry = make("details.case", { id: `case-${each.folder}`, "data-ended": each.ended },
    make("summary", make("b", each.id), make("span.ended", each.ended),
      make("span.finding", each.finding), make("span.size", size)));
  each.entry.addEventListener("toggle", () => onToggle(each));
  return each.entry;
}

function turnTo(wanted) {
  const last = Math.max(0, Math.ceil(matching.length / PAGE) - 1);
  page = Math.max(0, Math.min(wanted, last));
  const shown = matching.slice(page * PAGE, (page + 1) * PAGE);
  byId("list").replaceChildren(...shown.map(entryOf));
  const among = matching.length < cases.length ? ` of ${number(cases.length)}` : "";
  const range = last ? `; showing ${number(page * PAGE + 1)} to ${number(page * PAGE + shown.length)}` : "";
  const noun = cases.length === 1 ? "case" : "cases";
  byId("count").textContent = `${number(matching.length)}${among} ${noun}${range}`;
  // Not `disabled`, which would take the keyboard's focus away on the last page.
  for (const [id, end] of [["previous", 0], ["next", last]]) {
    byId(id).hidden = !last;
    byId(id).setAttribute("aria-disabled", page === end);
  }
}

function goTo(index) {
  if (Math.floor(index / PAGE) !== page) turnTo(Math.floor(index / PAGE));
  matching[index].entry.firstElementChild.focus();
}

function followHash() {
  const hash = location.hash.slice(1).replaceAll("%2B", "+");
  const wanted = cases.find((each) => `case-${each.folder}` === hash);
  if (!wanted) return;
  if (!matching.includes(wanted)) {
    for (const control of [byId("search"), ...filters]) control.value = "";
    narrow();
  }
  goTo(matching.indexOf(wanted));
  draw(wanted);
  wanted.entry.open = true;
  wanted.entry.scrollIntoView();
}

function onToggle(each) {
  const { entry } = each;
  if (entry.open) draw(each);
  const hash = `#${entry.id}`;
  if (entry.open && entry.contains(document.activeElement)) history.replaceState(null, "", hash);
  else if (!entry.open && location.hash === hash) history.replaceState(null, "", "#cases");
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const entry = target.closest(".case");
  const at = entry ? matching.findIndex((each) => each.entry === entry) : -1;
  const onRow = target.matches(".case > summary");
  const move = { j: 1, k: -1, ...(onRow && !entry.open && { ArrowDown: 1, ArrowUp: -1 }) }[key];
  if (target.id === "search" && (key === "Enter" || key === "ArrowDown")) {
    if (matching.length) goTo(page * PAGE);
  } else if (target.matches("input, select")) return;
  else if (key === "/") byId("search").focus();
  else if (key === "Escape" && entry) {
    entry.open = false;
    goTo(at);
  } else if (move && matching.length) {
    goTo(at < 0 ? page * PAGE : Math.max(0, Math.min(at + move, matching.length - 1)));
  } else return;
  event.preventDefault();
}

function start() {
  if (!byId("browser")) return;
  document.querySelectorAll("script.listed").forEach(readBatch);
  filters.push(...document.querySelectorAll("[data-filter]"));
  filters.forEach(offerValues);
  for (const control of [byId("search"), ...filters]) control.addEventListener("input", narrow);
  byId("sort").addEventListener("input", order);
  byId("reverse").addEventListener("click", ({ target }) => {
    target.setAttribute("aria-pressed", target.getAttribute("aria-pressed") !== "true");
    order();
  });
  byId("previous").addEventListener("click", () => turnTo(page - 1));
  byId("next").addEventListener("click", () => turnTo(page + 1));
  document.addEventListener("keydown", onKey);
  window.addEventListener("hashchange", followHash);
  byId("browser").hidden = byId("keys").hidden = false;
  order();
  if (cases.length === 1) cases[0].entry.open = true;
  followHash();
}

document.addEventListener("DOMContentLoaded", start);
