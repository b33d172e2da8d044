// The machines: how many have each status, and one page of them.

import { html } from "./dom.js";
import { badge, empty, pager, table } from "./parts.js";
import { link, machineLink, place } from "./place.js";
import { STATUSES, count, remaining, score, when } from "./words.js";

const SCORES = { failure_risk: "Risk", anomaly: "Anomaly" };

export function statusTiles({ statuses }) {
  const chosen = place().status ?? "";
  const tile = (status, total, label, title) =>
    html(
      "a",
      {
        class: `tile ${total ? status : ""}`,
        href: link({ status, page: null }),
        "aria-current": status === chosen,
        title,
      },
      html("b", {}, count(total)),
      label,
    );
  const watched = Object.values(statuses).reduce((a, b) => a + b) - statuses.retired;
  return [
    tile("", watched, watched === 1 ? "Machine" : "Machines"),
    Object.entries(STATUSES)
      .filter(([status]) => statuses[status] || ["alert", "ok", chosen].includes(status))
      .map(([status, words]) => tile(status, statuses[status], ...words)),
  ];
}

export function machineList({ gateway, statuses, machines, scores: kinds }) {
  if (!machines.total) return nothingToList(gateway, statuses);
  const lives = kinds.includes("failure_risk");
  const sorted = place().sort ?? kinds[0] ?? "name";
  const sorter = (sort, text, style) =>
    html(
      "th",
      { class: style, "aria-sort": sort === sorted && (sort === "name" ? "ascending" : "descending") },
      html("a", { href: link({ sort, page: null }) }, text),
    );
  const headings = [
    sorter("name", "Machine"),
    html("th", {}, "Status"),
    kinds.map((kind) => sorter(kind, SCORES[kind], "figure")),
    lives && html("th", { class: "figure wide" }, "Life left"),
    html("th", { class: "figure widest" }, "Last reading"),
  ];
  const row = (machine) =>
    html(
      "tr",
      { class: machine.status, "aria-current": machine.name === place().machine },
      html("th", { scope: "row" }, html("a", { href: machineLink(machine.name) }, machine.name)),
      html("td", {}, badge(machine.status)),
      kinds.map((kind) => scoreCell(kind, machine.scores[kind], kind === kinds[0])),
      lives && lifeCell(machine.remaining_life),
      html("td", { class: "figure widest quiet" }, when(machine.time)),
    );
  return [
    statuses.learning > 0 && !statuses.ok && html("p", { class: "note" }, LEARNING),
    table(headings, machines.rows.map(row)),
    pager(machines, "page"),
  ];
}

const LEARNING =
  "Forewarn is learning what is normal for these machines. Each gets a score once it has run for long enough.";

function scoreCell(kind, value, withBar) {
  const bar = withBar && value != null && html("progress", { class: "wide", value, "aria-hidden": "true" });
  return html("td", { class: "figure" }, bar, html("span", { class: "score" }, score(kind, value)));
}

const lifeCell = (life) => html("td", { class: `figure wide ${life?.at_cap ? "quiet" : ""}` }, remaining(life));

function nothingToList(gateway, statuses) {
  if (Object.values(statuses).some(Boolean)) {
    const all = link({ search: null, status: null, page: null });
    return empty("No machine matches", html("a", { href: all }, "Show all machines"));
  }
  return empty(
    "No readings yet",
    "A machine appears here with its first reading. The gateway subscribes to ",
    gateway.topics.map((topic, place) => [place > 0 && ", ", html("code", {}, topic)]),
    ".",
  );
}
