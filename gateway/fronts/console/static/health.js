// How well a skill can take calls, judged from its listing.

import { plural } from "./format.js";

// The worst first.
export const STATES = ["down", "degraded", "no_route", "disabled", "healthy"];

export const isSick = (state) => STATES.indexOf(state) < STATES.indexOf("disabled");
export const isRolling = (state) => state === "running" || state === "paused";
export const isWell = (instance) => instance.healthy && !instance.ejected;

export function healthOf({ versions }) {
  if (!versions.some((version) => version.stable || version.weight)) {
    return { state: "no_route", cause: "No version has weight. Choose one." };
  }
  const serving = versions.filter((v) => (v.weight || v.standing_in) && !v.disabled);
  if (!serving.length) return { state: "disabled", cause: "An operator switched it off." };
  const instances = serving.flatMap((version) => version.instances);
  if (!instances.some((instance) => instance.healthy)) {
    return { state: "down", cause: "No instance is healthy." };
  }
  if (!instances.some(isWell)) return { state: "down", cause: "Every instance keeps failing." };
  const standIn = serving.find((version) => version.standing_in);
  const bare = serving.find((version) => !version.instances.some((each) => each.healthy));
  if (bare && !standIn) {
    return { state: "degraded", cause: `${bare.version} has weight but no healthy instance.` };
  }
  const unwell = instances.filter((instance) => !isWell(instance)).length;
  if (unwell) return { state: "degraded", cause: `${plural(unwell, "instance")} down or ejected.` };
  return { state: "healthy", cause: standIn ? `${standIn.version} is standing in.` : "" };
}
