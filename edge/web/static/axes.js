// Round places to label along an axis.

import { DAY, MINUTE, SECOND, count, date } from "./words.js";

const [MINUTE_S, HOUR_S, DAY_S] = [60, 3600, 86400];
const TIME_STEPS_S = [1, 5, 15, 30, 60, 300, 900, 1800, HOUR_S, 3 * HOUR_S, 6 * HOUR_S, 12 * HOUR_S];

export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((times) => times * power >= least);
}

export function multiples(step, from, to) {
  const first = Math.ceil(from / step - 1e-9);
  const length = Math.floor(to / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, place) => (first + place) * step || 0);
}

// Pairs of a stamp and its label. On a wall clock they are round in the reader's own time zone.
export function timeTicks({ from, to, wall }, most) {
  const least = (to - from) / most;
  if (!wall) return multiples(roundStep(least), from, to).map((at) => [at, count(at)]);
  const step = TIME_STEPS_S.find((s) => s >= least) ?? DAY_S * roundStep(Math.max(least / DAY_S, 1));
  const offset = (at) => new Date(at * 1000).getTimezoneOffset() * MINUTE_S;
  return multiples(step, from - offset(from), to - offset(to)).map((local) => {
    const parts = local % DAY_S === 0 ? DAY : step < MINUTE_S ? SECOND : MINUTE;
    return [local + offset(local), date(local * 1000, { ...parts, timeZone: "UTC" })];
  });
}
