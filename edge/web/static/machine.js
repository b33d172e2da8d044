// One machine: how it is now, its alerts, and its recent scores and signals.

import { alertCard } from "./alerts.js";
import { chart } from "./chart.js";
import { html } from "./dom.js";
import { badge, empty, head, pager } from "./parts.js";
import { link, machineLink, place } from "./place.js";
import { KINDS, STATUSES, number, remaining, score, when } from "./words.js";

const [PADDING, GAP, LEAST_WIDTH] = [16, 16, 220]; // as in parts.css

const stampOf = (at, wall) => (wall ? new Date(at * 1000).toISOString() : Math.round(at * 100) / 100);

export function spanOf({ wall, scores, signals, events }) {
  const times = [...scores, ...signals.rows].flatMap(({ time }) => [time[0], time.at(-1)]);
  if (!times.length) return null;
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const marked = events.filter(({ at }) => at >= first);
  const to = Math.max(last, ...marked.map(({ at }) => at));
  return { from: first < to ? first : to - 10, to, last, wall, events: marked };
}

export function machineView(name, detail, pointer, width) {
  const close = html("a", { class: "close", href: machineLink(null) }, "Close");
  if (!detail) return [head(name, close), empty("Loading…")];
  const { machine, alerts } = detail;
  if (!machine) return [head(name, close), empty("This gateway knows no machine of that name")];
  return [
    head(name, badge(machine.status), close),
    !["ok", "alert"].includes(machine.status) && html("p", { class: "note" }, STATUSES[machine.status][1]),
    html("div", { class: "facts" }, facts(machine), spanChoice(detail.spans)),
    alerts.map((alert) => alertCard(alert)),
    history(detail, pointer, Math.max(width - 2 * PADDING, 200)),
  ];
}

function facts({ scores, remaining_life: life, time }) {
  const fact = (label, value) => html("div", {}, html("dt", {}, label), html("dd", {}, value));
  return html(
    "dl",
    {},
    Object.entries(scores).map(([kind, value]) => value != null && fact(KINDS[kind], score(kind, value))),
    life && fact("Life left", remaining(life)),
    fact("Last reading", when(time)),
  );
}

function spanChoice(spans) {
  const chosen = place().span ?? "long";
  const choice = ([span, text]) => html("a", { href: link({ span }), "aria-current": span === chosen }, text);
  return html("nav", { class: "spans", "aria-label": "How far back" }, Object.entries(spans).map(choice));
}

function history(detail, pointer, width) {
  const { scores, signals, unfinished } = detail;
  const span = spanOf(detail);
  if (!span) return empty(unfinished ? "Reading its history…" : "The recording holds no reading of it");
  span.pointer = pointer;
  const columns = Math.max(1, Math.floor((width + GAP) / (LEAST_WIDTH + GAP)));
  const key = (style, text) => html("span", { class: `key ${style}` }, text);
  const moment = (at) => when(stampOf(at, span.wall));
  return [
    html(
      "p",
      { class: "legend quiet" },
      html("span", {}, pointer == null ? `${moment(span.from)} to ${moment(span.to)}` : `At ${moment(pointer)}`),
      unfinished && html("span", {}, "reading further back…"),
      scores.length > 0 && key("threshold", "alert threshold"),
      [...new Set(span.events.map(({ kind }) => kind))].map((kind) => key(`event ${kind}`, kind)),
    ),
    html("div", { class: "scores" }, scores.map((series) => chart(scoreSeries(series), span, width, 130))),
    html(
      "div",
      { class: "signals" },
      signals.rows.map((series) => chart(signalSeries(series), span, (width + GAP) / columns - GAP, 110)),
    ),
    pager(signals, "signals_page"),
  ];
}

const scoreSeries = (series) => ({
  ...series,
  title: KINDS[series.name],
  floor: 0,
  say: (value) => score(series.name, value),
  tick: (value) => (series.name === "anomaly" ? number(value) : `${number(value * 100)}%`),
});

const signalSeries = (series) => ({
  ...series,
  title: series.name,
  say: (value) => number(value, series.unit),
  tick: signalTick,
});

// With as many digits as tell it from its neighbours, and no more.
function signalTick(value, step) {
  const size = Math.abs(value);
  const notation = size >= 1e15 || (size && size < 1e-4) ? "scientific" : step >= 1e4 ? "compact" : "standard";
  const maximumSignificantDigits = Math.ceil(Math.log10(size / step + 1)) + 1;
  return value.toLocaleString(undefined, { notation, maximumSignificantDigits });
}
