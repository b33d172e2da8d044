// Asks the gateway for news, again and again, and shows it or says why there is none.

import { alertList } from "./alerts.js";
import { stampAt } from "./chart.js";
import { byId, html, show } from "./dom.js";
import { machineList, statusTiles } from "./fleet.js";
import { machineView, spanOf } from "./machine.js";
import { link, place } from "./place.js";
import { scorecard } from "./scorecard.js";
import { plural, when } from "./words.js";

const [EVERY_MS, HIDDEN_MS, SOON_MS, PATIENCE_MS] = [2000, 15000, 250, 8000];

let fleet, detail, heardAt, pointer, timer;
let round = 0;

async function ask(path, query) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (!response.ok) throw new Error(await response.text(), { cause: "refused" });
  return response.json();
}

async function refresh() {
  clearTimeout(timer);
  const [mine, query] = [++round, place()];
  const asked = Promise.all([ask("fleet", query), query.machine && ask("machine", query)]);
  const answers = await asked.catch((error) => error);
  if (mine !== round) return; // the reader has moved on
  const failed = answers instanceof Error;
  const soon = !failed && answers[1]?.unfinished;
  timer = setTimeout(refresh, document.hidden ? HIDDEN_MS : soon ? SOON_MS : EVERY_MS);
  if (failed) return showLoss(answers);
  [fleet, detail, heardAt] = [...answers, new Date().toISOString()];
  showFleet();
  showMachine();
}

function showPulse(state, word, ...trouble) {
  document.body.dataset.state = state;
  show(byId("pulse"), word);
  show(byId("trouble"), trouble);
}

function showLoss(error) {
  const what = error.cause === "refused" ? `The gateway says: ${error.message}` : "The gateway is not answering.";
  const age = heardAt && ` What you see is from ${when(heardAt)}.`;
  showPulse("lost", "Out of date", html("b", {}, what), age, " Trying again.");
  document.title = "Out of date · Forewarn";
}

function showFleet() {
  const { gateway, alerts } = fleet;
  const trouble = gateway.problem && [html("b", {}, "New readings are not being scored: "), `${gateway.problem}.`];
  showPulse(trouble ? "ailing" : "live", trouble ? "Not scoring" : "Live", trouble);
  const lead = trouble ? "Not scoring · " : alerts.total ? `(${alerts.total}) ` : "";
  document.title = `${lead}${gateway.name} · Forewarn`;
  document.querySelector("main").hidden = false;
  show(byId("gateway"), gateway.name);
  show(byId("statuses"), statusTiles(fleet));
  show(byId("machines"), machineList(fleet));
  show(byId("alerts"), alertList(fleet));
  show(byId("scorecard"), scorecard(fleet));
  const about = [
    plural(gateway.readings, "reading"),
    gateway.models.length ? `model ${gateway.models.join(", ")}` : "no model",
    gateway.wall ? `times in ${Intl.DateTimeFormat().resolvedOptions().timeZone}` : "times are each machine's counter",
  ];
  show(byId("about"), about.join(" · "));
}

function showMachine() {
  const [panel, name] = [byId("machine"), place().machine];
  document.body.classList.toggle("one-machine", Boolean(name));
  show(panel, name && machineView(name, detail, pointer, panel.clientWidth));
}

function follow(event) {
  const before = event && new URLSearchParams(new URL(event.oldURL).hash.slice(1)).get("machine");
  const { machine, search = "" } = place();
  byId("search").value = search;
  if (machine !== (before ?? undefined)) {
    detail = pointer = null;
    showMachine();
    if (machine && byId("machine").getBoundingClientRect().top < 0) scrollTo(0, 0);
  }
  refresh();
}

function point(event) {
  const span = detail?.machine && spanOf(detail);
  const stamp = span && event.type !== "pointerleave" ? stampAt(event, span) : null;
  if (stamp === pointer) return;
  pointer = stamp;
  showMachine();
}

// A list that a link has changed may be out of sight, above all on a phone.
function reveal({ target }) {
  const list = target.closest(".tile") ? byId("fleet") : target.closest(".pager [href]")?.closest(".card");
  const top = list?.getBoundingClientRect().top;
  if (top < 0 || top > innerHeight / 2) list.scrollIntoView();
}

addEventListener("click", reveal);
byId("search").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", link({ search: target.value, page: null }));
  round++;
  clearTimeout(timer);
  timer = setTimeout(refresh, SOON_MS);
});
for (const type of ["pointerdown", "pointermove", "pointerleave"]) byId("machine").addEventListener(type, point);
addEventListener("hashchange", follow);
addEventListener("resize", showMachine);
document.addEventListener("visibilitychange", refresh);
follow();
