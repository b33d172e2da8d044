// Numbers, times and the gateway's terms, as a person reads them.

export const STATUSES = {
  alert: ["In alert", "An alert is open."],
  sensor: ["Sensor fault", "One of its sensors cannot be trusted."],
  silent: ["Silent", "Its readings have stopped coming, so nothing is known of it now."],
  unknown: ["Not scored", "None of its readings could be scored. Check its signals' names."],
  learning: ["Learning", "Forewarn is learning what is normal for it, and will then score it."],
  stopped: ["Stopped", "It is not running, and is scored again when it runs."],
  down: ["Down", "A failure or repair was reported. Scoring starts afresh when it is back."],
  ok: ["OK", "It is being scored, and no alert is open."],
  retired: ["Retired", "It is no longer watched."],
};

export const KINDS = {
  failure_risk: "Failure risk",
  anomaly: "Anomaly",
  limit: "Limit",
  sensor: "Sensor",
  silent: "Silent",
  unwatched: "Not being judged",
};

const DASH = "–";
const digits = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 4 });
const powers = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 3, notation: "scientific" });

export const count = (n) => n.toLocaleString();
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? DASH : `${Math.round(share * 100)}%`);

export function number(value, unit) {
  if (value == null) return DASH;
  const size = Math.abs(value);
  const text =
    size >= 1e9 || (size && size < 1e-4) ? powers.format(value)
    : size >= 1e4 ? count(Math.round(value))
    : digits.format(value);
  return unit ? `${text} ${unit}` : text;
}

// An anomaly score is no probability, and so is not written as one.
export function score(kind, value) {
  if (value == null) return DASH;
  if (kind === "anomaly") return value.toFixed(2);
  return `${(value * 100).toFixed(value < 0.0995 ? 1 : 0)}%`;
}

export function remaining(life) {
  if (!life) return DASH;
  const amount = `${number(Number(life.estimate.toPrecision(2)))} ${life.unit}`;
  return life.at_cap ? `over ${amount}` : amount;
}

export const DAY = { month: "short", day: "numeric" };
export const MINUTE = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
export const SECOND = { ...MINUTE, second: "2-digit" };

export const date = (moment, parts) => new Date(moment).toLocaleString(undefined, parts);

// A stamp is ISO 8601, or a machine's counter.
export function when(stamp) {
  if (stamp == null) return DASH;
  if (typeof stamp === "number") return count(stamp);
  const [then, now] = [new Date(stamp), new Date()];
  if (then.toDateString() === now.toDateString()) return date(then, SECOND);
  const year = then.getFullYear() === now.getFullYear() ? undefined : "numeric";
  return date(then, { year, ...DAY, ...MINUTE });
}
