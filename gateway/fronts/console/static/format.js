// Numbers, times and names as people read them.

import { now } from "./api.js";

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const ofDay = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const clockTime = new Intl.DateTimeFormat("en", ofDay);
const dayAndTime = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", ...ofDay });

export const count = (number) => whole.format(number);
export const percent = (share) => `${short.format(share * 100)}%`;
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
export const clock = (time) => clockTime.format(new Date(time));
export const moment = (time) => dayAndTime.format(new Date(time));
export const ago = (time) => `${span(now() - Date.parse(time))} ago`;
export const who = (caller, user) => (caller || "unknown") + (user ? ` for ${user}` : "");

export function duration(ms) {
  return ms < 1000 ? `${short.format(ms)} ms` : `${short.format(ms / 1000)} s`;
}

export function span(ms) {
  const seconds = Math.max(0, ms / 1000);
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

export const isRolling = (state) => state === "running" || state === "paused";
export const until = (time) => span(Date.parse(time) - now());

export function shares(weights) {
  return Object.entries(weights)
    .map(([version, weight]) => `${version} at ${weight}%`)
    .join(", ");
}
