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

// The keys are those of `LEGEND` in picture.py.
const SIGNS = { P: "✓", F: "×", "?": "?" };
// What Python has to say: the picture's `legend`, and the `names` of endings and kinds.
let words;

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

/** The map of spans: a row for each length, and a column for each start. */
function mapPart(map) {
  const first = map[0][1][0];
  const width = Math.max(...map.map(([, [, marks]]) => marks.length));
  const head = Array.from({ length: width }, (_, i) => make("th", { scope: "col" }, first + i));
  const body = map.map(([length, [, marks]]) =>
    make("tr", make("th", { scope: "row" }, `length ${length}`),
      [...marks].map((key, i) => make("td", mark(key, `start ${first + i}, length ${length}`)))));
  const used = map.map(([, [, marks]]) => marks).join("");
  return section("Spans",
    scroll("spans", make("table.strips", make("tr", make("th", "start"), head), body)),
    legend(used),
    note("A span failed if every replacement that was tried there failed.",
      used.includes("d") && " A verdict is not trusted once snapshots have misled, or the check is flaky."));
}

function bringRepairIntoView(body) {
  const repair = body.querySelector(".strips .mark.r");
  const map = repair?.closest(".scroll");
  if (!map) return;
  const fromTheEdge = repair.getBoundingClientRect().left - map.getBoundingClientRect().left;
  map.scrollLeft += fromTheEdge - map.clientWidth / 2;
}

/** Tests by step. Places are shares of the width, so that a run of any length is seen whole. */
function picturePart([steps, rows]) {
  const placed = (element, first, last = first) => {
    element.style.left = `${(100 * (first + last + 1)) / 2 / (steps + 1)}%`;
    element.style.width = `${(100 * (last - first + 1)) / (steps + 1)}%`;
    return element;
  };
  const stretch = (label, [first, last, key]) => {
    const where = first === last ? `step ${first}` : `steps ${first} to ${last}`;
    const told = `${label}, ${where}: ${words.legend[key]}`;
    return placed(cell(key, first, { role: "img", "aria-label": told, title: told }), first, last);
  };
  const cell = (key, step, told) =>
    make("span.cell", { "data-mark": key }, told, make("span", "BCM".includes(key) ? step : SIGNS[key.toUpperCase()]));
  const every = [1, 2, 5].flatMap((n) => [1, 10, 100, 1000, 10000].map((power) => n * power))
    .sort((a, b) => a - b).find((n) => steps / n <= 12);
  const ticks = Array.from({ length: Math.floor(steps / every) + 1 }, (_, i) => i * every);
  const used = new Set(rows.flatMap(([, stretches]) => stretches.map(([, , key]) => key)));
  return make("figure.picture",
    make("div.lanes",
      make("span.note", "after step"),
      make("div.lane.ticks", { "aria-hidden": true }, ticks.map((n) => placed(make("span", n), n))),
      rows.map(([label, stretches]) =>
        [make("span", label), make("div.lane", stretches.map((each) => stretch(label, each)))])),
    make("figcaption.note.legend", Object.keys(words.legend).filter((key) => used.has(key)).map((key) =>
      make("span", cell(key, "n", { "aria-hidden": true }), " ", words.legend[key]))));
}

function checkPart(check) {
  if (!check) return note("The case has no check.");
  const lines = check.split("\n");
  if (lines.length > 4) return fold([`Check: ${lines.length} lines, of which the last is `, make("code", lines.at(-1))], make("pre", check));
  return make("div", make("b", "Check: "), make(lines.length > 1 ? "pre" : "code", check));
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

function pane(title, ending, output) {
  const text = output ? make("pre", output) : note(output === "" ? "No output." : "No output was recorded.");
  return make("div", note(title, ending && `: ${ending}`), text);
}

function outputs(status, [ending, output], replayed, diff) {
  if (!replayed) return pane(status === "ran" ? "Gave back" : "Recorded", ending, output);
  const [endingNow, outputNow] = replayed;
  if (output === null) return [pane("Recorded", ending, output), pane("Replayed", endingNow, outputNow)];
  const endings = ending && ending !== endingNow ? `${ending}, and then ${endingNow}` : endingNow;
  if (!diff.length) return pane("Recorded and replayed", endings, output);
  return make("div", note(`As recorded (-) and as replayed (+): ${endings}`), marked(diff));
}

function stepRow([step, action, status, recorded, replayed, remark, diff], span) {
  const inSpan = span && step >= span[0] && step < span[0] + span[1];
  const told = [inSpan && "replaced", (replayed ?? recorded)[0], status].filter(Boolean).join(" · ");
  const row = make("details.step",
    make("summary", make("span.note", step), make("code", action), make("span.note", told)),
    make("div", remark && note(remark), make("div.panes", outputs(status, recorded, replayed, diff))));
  row.classList.toggle("in-span", Boolean(inSpan));
  row.classList.toggle("diverged", status === "diverged");
  row.open = Boolean(status === "diverged" || (inSpan && span[1] <= 4 && recorded[1]));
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

/** Each line comes in pieces, of which every second one is what changed within it. */
function marked(lines) {
  const tags = { "-": "del", "+": "ins" };
  return make("pre.diff", lines.map((pieces) => make(tags[pieces[0][0]] ?? "span",
    pieces.map((piece, index) => (index % 2 && piece ? make("mark", piece) : piece)))));
}

const explanationPart = (paragraphs) =>
  make("section.explanation", paragraphs.map(([text, lines]) => [make("p", text), lines.length > 0 && marked(lines)]));

function draw({ entry, detail, folder, task, diff, steps }) {
  if (entry.querySelector(".body")) return;
  const it = detail();
  if (it.headline) entry.querySelector(".finding").after(make("span.headline", it.headline));
  const body = make("div.body",
    checkPart(it.check),
    it.picture && picturePart(it.picture),
    it.error && section(`Error: ${it.error[0]}`, make("pre", it.error[1])),
    it.explanation && explanationPart(it.explanation),
    diff.length > 0 && [section("Repair", marked(diff)), filesPart(it.files)],
    task && section("Task", make("p.task", task)),
    columns(it.answers && section("Answers", facts(it.answers)), it.picks && picksPart(it.picks)),
    it.steps && stepsPart(it.steps, steps, it.span),
    it.checks && checksPart(it.checks),
    it.trail && trailPart(it.trail),
    it.rollouts && rolloutsPart(it.rollouts),
    it.map && mapPart(it.map),
    it.attempts && attemptsPart(it.attempts),
    it.facts && section("Facts", facts(it.facts)),
    sealPart(it.seal, folder),
    note(make("a", { href: `#${entry.id}` }, "Link to this case")));
  entry.append(body);
  bringRepairIntoView(body);
}

// The list. A case gets its elements when its page is first shown.

const cases = [];
const filters = [];
let matching = cases;
let page = 0;
let remark = "";

/** The page holds the cases in batches, each a list and then the details that go with it. */
function readBatch(list) {
  JSON.parse(list.textContent).forEach((each, index) => {
    const detail = () => JSON.parse(list.nextElementSibling.textContent)[index];
    cases.push(Object.assign(each, { detail, place: cases.length }));
  });
}

const plain = (text) => text.toLowerCase().replace(/\s+/g, " ");
const valuesOf = (each, field) => [each[field] ?? []].flat();
const labelsOf = (each) => [each.ended, each.kind, each.blames, each.certificate];

function textOf(each) {
  const diff = each.diff.map((pieces) => pieces.join(""));
  return (each.text ??= [each.id, each.finding, each.task, each.actions, ...diff].map((part) => plain(part)).join("\n"));
}

/** Those of that ending or kind; else those with the phrase; else those with each of its words. */
function search(query) {
  const typed = plain(query).trim();
  const having = (terms) => cases.filter((each) => terms.every((term) =>
    words.names.includes(term) ? labelsOf(each).includes(term) : textOf(each).includes(term)));
  if (/^".+"$/.test(typed)) return { found: cases.filter((each) => textOf(each).includes(typed.slice(1, -1))) };
  const named = words.names.reduce((text, name) => text.replace(` ${name.replaceAll("_", " ")} `, ` ${name} `), ` ${typed} `).trim();
  if (words.names.includes(named)) return { found: having([named]), how: " of that name; put it in quotes to search the text" };
  const found = having([typed]);
  if (found.length || !typed.includes(" ")) return { found };
  return { found: having(named.split(" ")), how: ", with each word but not the phrase" };
}

function offerValues(select) {
  const counts = new Map();
  for (const value of cases.flatMap((each) => valuesOf(each, select.id))) counts.set(value, (counts.get(value) ?? 0) + 1);
  const named = (value) => (words.names.includes(value) ? value.replaceAll("_", " ") : value);
  select.append(make("option", { value: "" }, "any"));
  for (const value of [...counts.keys()].sort()) {
    select.append(make("option", { value }, `${named(value)} (${number(counts.get(value))})`));
  }
  select.parentElement.hidden = !counts.size;
}

const isReversed = () => byId("reverse").getAttribute("aria-pressed") === "true";

/** Cases that lack the key come last, whichever way the rest go. */
function order() {
  const key = byId("sort").value;
  const sign = isReversed() ? -1 : 1;
  const alphabet = new Intl.Collator("en", { numeric: true }).compare;
  const compare = key === "id" || key === "ended" ? alphabet : (a, b) => a - b;
  cases.sort((a, b) =>
    (a[key] === null) - (b[key] === null) || sign * compare(a[key], b[key]) || a.place - b.place);
  narrow();
}

function narrow() {
  const chosen = filters.filter((select) => select.value);
  const { found, how } = search(byId("search").value);
  matching = found.filter((each) => chosen.every(({ id, value }) => valuesOf(each, id).includes(value)));
  remark = how ?? "";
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
  byId("count").textContent = `${number(matching.length)}${among} ${noun}${remark}${range}`;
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

// The address holds what is chosen, as in `#case-FOLDER&tool=NAME`, so a reload or a link keeps it.

function remember(entry) {
  const chosen = [byId("search"), ...filters].filter(({ value }) => value).map(({ id, value }) => [id, value]);
  if (byId("sort").selectedIndex) chosen.push(["sort", byId("sort").value]);
  if (isReversed()) chosen.push(["reverse", "true"]);
  if (page) chosen.push(["page", page + 1]);
  const parts = [entry?.id, `${new URLSearchParams(chosen)}`].filter(Boolean);
  history.replaceState(null, "", `#${parts.join("&") || "cases"}`);
  byId("unknown").hidden = true;
}

function sayUnknown(what) {
  byId("unknown").textContent = `This report has no ${what}.`;
  byId("unknown").hidden = false;
}

function followHash() {
  const hash = location.hash.slice(1);
  const given = new URLSearchParams(hash);
  byId("unknown").hidden = true;
  for (const control of [byId("search"), ...filters]) {
    const value = given.get(control.id) ?? "";
    control.value = value;
    if (control.value === value) continue;
    control.value = "";
    sayUnknown(`case whose ${control.id} is ${value}`);
  }
  byId("sort").value = given.get("sort");
  if (!byId("sort").value) byId("sort").selectedIndex = 0;
  byId("reverse").setAttribute("aria-pressed", given.has("reverse"));
  order();
  turnTo((Number(given.get("page")) || 1) - 1);
  if (hash && hash !== "numbers") byId("cases").scrollIntoView();
  // A folder's name may have a plus sign, which is no space here.
  const [name] = new URLSearchParams(hash.replaceAll("+", "%2B")).keys();
  if (name?.startsWith("case-")) openCase(name.slice("case-".length));
}

function openCase(name) {
  const wanted = cases.find(({ folder }) => folder === name) ?? cases.find(({ id }) => id === name);
  if (!wanted) return sayUnknown(`case ${name}`);
  if (!matching.includes(wanted)) {
    for (const control of [byId("search"), ...filters]) control.value = "";
    narrow();
  }
  goTo(matching.indexOf(wanted));
  wanted.entry.open = true;
  draw(wanted);
  wanted.entry.scrollIntoView();
}

function onToggle(each) {
  const { entry } = each;
  if (entry.open) draw(each);
  if (entry.contains(document.activeElement)) remember(entry.open ? entry : null);
}

/** A link to a part of the page, or to the case that is open, leaves the filters as they are. */
function onLink(event) {
  const id = event.target.closest("a")?.getAttribute("href").match(/^#([^=]+)$/)?.[1];
  if (!byId(id) || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  byId(id).scrollIntoView();
  if (byId(id).matches(".case")) remember(byId(id));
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
  const on = (control, event, act) => control.addEventListener(event, () => (act(), remember()));
  words = JSON.parse(byId("browser").dataset.words);
  document.querySelectorAll("script.listed").forEach(readBatch);
  filters.push(...document.querySelectorAll("[data-filter]"));
  filters.forEach(offerValues);
  for (const control of [byId("search"), ...filters]) on(control, "input", narrow);
  on(byId("sort"), "input", order);
  on(byId("reverse"), "click", () => {
    byId("reverse").setAttribute("aria-pressed", !isReversed());
    order();
  });
  on(byId("previous"), "click", () => turnTo(page - 1));
  on(byId("next"), "click", () => turnTo(page + 1));
  document.addEventListener("keydown", onKey);
  document.addEventListener("click", onLink);
  window.addEventListener("hashchange", followHash);
  byId("browser").hidden = byId("keys").hidden = false;
  order();
  if (cases.length === 1) cases[0].entry.open = true;
  followHash();
}

document.addEventListener("DOMContentLoaded", start);
