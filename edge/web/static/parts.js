// Small pieces that several views share.

import { html } from "./dom.js";
import { link } from "./place.js";
import { STATUSES, count } from "./words.js";

export const empty = (title, ...text) => html("p", { class: "empty" }, html("b", {}, title), text);

export const head = (title, ...rest) => html("div", { class: "head" }, html("h2", {}, title), rest);

export const badge = (status) =>
  html("span", { class: `status ${status}`, title: STATUSES[status][1] }, STATUSES[status][0]);

export const table = (headings, rows) =>
  html("table", {}, html("thead", {}, html("tr", {}, headings)), html("tbody", {}, rows));

// `key` names this list's page in the address.
export function pager({ page, size, total }, key) {
  if (total <= size) return null;
  const last = Math.min(total, (page + 1) * size);
  const step = (text, to, possible) => html("a", { href: possible && link({ [key]: to }) }, text);
  return html(
    "nav",
    { class: "pager" },
    html("span", { class: "quiet" }, `${count(page * size + 1)}–${count(last)} of ${count(total)}`),
    step("Previous", page - 1, page > 0),
    step("Next", page + 1, last < total),
  );
}
