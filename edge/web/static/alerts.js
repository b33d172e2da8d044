// Open alerts, each with its reasons.

import { html } from "./dom.js";
import { empty, head, pager } from "./parts.js";
import { link, machineLink } from "./place.js";
import { KINDS, count, number, percent, score, when } from "./words.js";

export function alertList({ alerts, gateway }) {
  // The gateway's own name stands for many machines that went quiet together.
  const subject = ({ machine }) =>
    machine === `@${gateway.name}`
      ? html("a", { href: link({ status: "silent", search: null, page: null }) }, "Several machines")
      : html("a", { href: machineLink(machine) }, machine);
  return [
    head("Open alerts", alerts.total > 0 && html("span", { class: "quiet" }, count(alerts.total))),
    alerts.rows.map((alert) => alertCard(alert, subject(alert))),
    !alerts.total && empty("No alert is open"),
    pager(alerts, "alerts_page"),
  ];
}

export function alertCard(alert, subject) {
  const sentence = alert.text.replace(`${alert.machine}: `, "");
  const until = alert.until == null ? "" : ` until ${when(alert.until)}`;
  return html(
    "article",
    { class: `${alert.severity} ${alert.state}` },
    html(
      "h3",
      {},
      subject,
      html("span", {}, KINDS[alert.kind]),
      html("span", { class: "tag severity" }, alert.severity),
      alert.state !== "raised" && html("span", { class: "tag" }, alert.state + until),
      alert.now != null && html("span", { class: "quiet" }, `now ${score(alert.kind, alert.now)}`),
      html("span", { class: "when quiet" }, `raised ${when(alert.raised)}`),
    ),
    html("p", {}, sentence),
    alert.reasons.length > 0 && html("ul", {}, alert.reasons.map(reason)),
  );
}

function reason({ signal, value, normal, unit, share }) {
  return html(
    "li",
    { title: `${percent(share)} of the evidence` },
    html("progress", { value: share, "aria-label": "Share of the evidence" }),
    html("b", {}, signal),
    value != null && ` ${number(value, unit)}`,
    normal != null && html("span", { class: "quiet" }, ` normal ${number(normal)}`),
  );
}
