// How often each kind of alert has been right.

import { html } from "./dom.js";
import { empty, head, table } from "./parts.js";
import { KINDS, count, percent } from "./words.js";

// Each column's heading, meaning, and style.
const COLUMNS = {
  precision: ["Precision", "Of the alerts graded, the share that were right", "ratio"],
  recall: ["Recall", "Of the failures, the share that were warned of in time", "ratio"],
  true: ["True", "A failure followed, or a fault was found"],
  false: ["False", "No failure followed, or no fault was found"],
  missed: ["Missed", "A failure with no alert in time"],
  unverified: ["Unverified", "Repaired, with no word on whether there was a fault"],
  pending: ["Pending", "Too early to say"],
};

export function scorecard({ scorecard: kinds }) {
  const columns = Object.entries(COLUMNS);
  const row = ([kind, figures]) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, KINDS[kind]),
      columns.map(([name, [text, , style = ""]]) =>
        html("td", { class: `figure ${style}`, "data-name": text }, (style ? percent : count)(figures[name])),
      ),
    );
  const headings = columns.map(([, [text, title, style = ""]]) =>
    html("th", { class: `figure ${style}`, title }, text),
  );
  const graded = Object.values(kinds).some(({ precision, recall }) => (precision ?? recall) != null);
  return [
    head("Scorecard"),
    graded
      ? [
          table([html("th", {}, "Alert"), headings], Object.entries(kinds).map(row)),
          html("p", { class: "note" }, "Precision: alerts that were right. Recall: failures warned of in time."),
        ]
      : empty(
          "Nothing is graded yet",
          "Alerts are graded against the failures, repairs and inspections reported with ",
          html("code", {}, "forewarn event"),
          ".",
        ),
  ];
}
