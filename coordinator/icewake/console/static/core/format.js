// Numbers, times and names as text.
import { now } from "./live.js";

export const number = (value) => value.toLocaleString("en-US");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(Math.max(seconds, 0) * 1000)} ms`;
  return seconds < 9.95 ? `${seconds.toFixed(1)} s` : age(seconds);
}

export function age(seconds) {
  const whole = Math.max(Math.round(seconds), 0);
  const pair = (size, unit, smallSize, smallUnit) => {
    const rest = Math.floor((whole % size) / smallSize);
    return `${Math.floor(whole / size)} ${unit}${rest && whole < size * 10 ? ` ${rest} ${smallUnit}` : ""}`;
  };
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return pair(60, "min", 1, "s");
  return whole < 86400 ? pair(3600, "h", 60, "min") : pair(86400, "d", 3600, "h");
}

const roughly = (seconds) => age(seconds).split(" ", 2).join(" ");
export const ago = (moment) => (now() - moment < 2 ? "just now" : `${roughly(now() - moment)} ago`);
export const ahead = (moment) => (moment - now() < 1 ? "now" : `in ${roughly(moment - now())}`);

const inFull = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const ofDay = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const dateAndTime = (moment) => inFull.format(moment * 1000);
export const timeOfDay = (moment) => ofDay.format(moment * 1000);

// "SKIP_FILE" becomes "Skip file".
export const words = (code) => code[0].toUpperCase() + code.slice(1).toLowerCase().replaceAll("_", " ");

const NAME_PART = /"(?:[^"]|"")*"|[^".]+/g;

// With every part in quotes, since a bare one also matches names in other letter cases.
export const exactName = (name) => name.replace(NAME_PART, (part) => (part[0] === '"' ? part : `"${part}"`));

export function splitName(name) {
  const parts = (name.match(NAME_PART) ?? [name]).map((it) =>
    it[0] === '"' ? it.slice(1, -1).replaceAll('""', '"') : it,
  );
  return { schema: parts.slice(0, -1).join("."), last: parts.at(-1) };
}

export function matches(query = "", ...texts) {
  const text = texts.join(" ").toLowerCase();
  return query
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}
