// How often each kind of alert has been right.

import { html } from "./dom.js";
import { empty, head, table } from "./parts.js";
import { KINDS, count, percent } from "./words.js";

// Each column's heading, meaning, and style.
const COLUMNS = {
  precision: ["Precision", "Of the alerts graded, the share that were right", "ratio"],
  recall: ["Recall", "Of the failures, the share that were warned of in time", "ratio"],
  time_in_alarm: ["In alarm", "Of the time judged, the share with an alert open", "ratio"],
  true: ["True", "A failure followed, or a fault was found"],
  early: ["Early", "It stayed open until a failure that came more than four horizons later"],
  false: ["False", "No failure followed, or no fault was found"],
  missed: ["Missed", "A failure with no alert in time"],
  unverified: ["Unverified", "Repaired, with no word on whether there was a fault"],
  pending: ["Pending", "Too early to say"],
  too_late: ["Too late", "Raised less than a tenth of a horizon before the failure"],
  merged: ["Merged", "A repeat, raised and over within two horizons of the alert before it"],
};

// Reads 0% or 100% only when it is exactly that.
function ratio(share) {
  if (share > 0 && share < 0.01) return "<1%";
  return share > 0.99 && share < 1 ? ">99%" : percent(share);
}

export function scorecard({ scorecard: kinds, recent }) {
  const columns = Object.entries(COLUMNS);
  const row = (title, figures, style = "") =>
    html(
      "tr",
      { class: style },
      html("th", { scope: "row" }, title),
      columns.map(([name, [text, , style = ""]]) =>
        html("td", { class: `figure ${style}`, "data-name": text }, (style ? ratio : count)(figures[name])),
      ),
    );
  const rows = ([kind, figures]) => [row(KINDS[kind], figures), row(`Last ${recent}`, figures.recent, "recent")];
  const headings = columns.map(([, [text, title, style = ""]]) =>
    html("th", { class: `figure ${style}`, title }, text),
  );
  const graded = Object.values(kinds).some(({ precision, recall }) => (precision ?? recall) != null);
  return [
    head("Scorecard"),
    graded
      ? [
          table([html("th", {}, "Alert"), headings], Object.entries(kinds).flatMap(rows)),
          html(
            "p",
            { class: "note" },
            "Precision: alerts that were right. Recall: failures warned of in time. In alarm: time with an alert open.",
          ),
        ]
      : empty(
          "Nothing is graded yet",
          "Alerts are graded against the failures, repairs and inspections reported with ",
          html("code", {}, "forewarn event"),
          ".",
        ),
  ];
}
