// What an admin can do to a skill's route. Each asks first.

import { send, skillPath } from "./api.js";
import { h } from "./dom.js";
import { isRolling } from "./health.js";
import { address, ask, button, checkbox, field, select } from "./widgets.js";

const BREAKING = "Allow a version that would break callers";

export function routeActions(skill, changed) {
  const routed = skill.versions.some((version) => version.stable);
  const candidates = skill.versions.filter((v) => !v.stable && v.instances.length);
  const mayRollOut = routed && candidates.length > 0 && !isRolling(skill.rollout);
  return [
    routed && button("Undo", () => undo(skill, changed)),
    skill.versions.length > 1 && button("Set weights", () => split(skill, changed)),
    mayRollOut && button("Start a rollout", () => rollOut(skill, candidates), "primary"),
  ];
}

export function switchAction(skill, { version, disabled }, changed) {
  const [action, verb] = disabled ? ["enable", "Enable"] : ["disable", "Disable"];
  const everyVersion = checkbox("whole", "Every version of this skill");
  const open = () => ask({
    title: `${verb} ${skill.name} ${version}`,
    text: disabled ? "It takes calls again." : "It gets no call, not even one that names it.",
    fields: everyVersion,
    confirm: verb,
    kind: disabled ? "primary" : "danger",
    act: ({ whole }) =>
      send("POST", skillPath(skill.name, action), whole ? {} : { version }).then(changed),
  });
  return button(verb, open, "quiet");
}

function endsRollout(skill) {
  return isRolling(skill.rollout) ? " This aborts the rollout that is under way." : "";
}

function undo(skill, changed) {
  ask({
    title: `Undo the last change of ${skill.name}`,
    text: `The weights go back to before the last split or rollout.${endsRollout(skill)}`,
    confirm: "Undo",
    act: () => send("POST", skillPath(skill.name, "undo")).then(changed),
  });
}

function split(skill, changed) {
  const percentage = { type: "number", min: 0, max: 100, step: "any" };
  ask({
    title: `Set the weights of ${skill.name}`,
    text: `Per cent of calls, adding up to 100.${endsRollout(skill)}`,
    fields: [
      h("div.fields", skill.versions.map(({ version, weight }) =>
        field(version, h("input", { ...percentage, name: version, value: weight })))),
      field("Reason", h("input", { name: "reason", maxlength: 500 })),
      checkbox("breaking", BREAKING),
    ],
    confirm: "Set weights",
    act({ reason, breaking, ...given }) {
      // Naming a version at 0 withdraws it, so one that had no weight is left out.
      const named = skill.versions.filter((v) => v.weight || Number(given[v.version]));
      const weights = Object.fromEntries(named.map((v) => [v.version, Number(given[v.version])]));
      const body = { weights, reason, allow_breaking: Boolean(breaking) };
      return send("PUT", skillPath(skill.name, "route"), body).then(changed);
    },
  });
}

function rollOut(skill, candidates) {
  const versions = candidates.map(({ version }) => version);
  const numbers = "[0-9.,% ]+";
  ask({
    title: `Roll out ${skill.name}`,
    text: "The canary gains weight step by step, and is rolled back if it does worse.",
    fields: [
      field("Canary", select({ name: "version" }, versions, versions.at(-1))),
      h("div.fields",
        field("Steps", h("input", { name: "steps", value: "5, 25, 50, 100", pattern: numbers }),
          "Per cent of calls"),
        field("Soak", h("input", { name: "soak", type: "number", min: 0, value: 60, required: true }),
          "The least seconds a step lasts")),
      checkbox("shadow", "Shadow it first, on copies of real calls"),
      checkbox("breaking", BREAKING),
    ],
    confirm: "Start",
    async act({ version, steps, soak, shadow, breaking }) {
      await send("POST", skillPath(skill.name, "rollout"), {
        version,
        steps: steps.split(/[,%\s]+/).filter(Boolean).map(Number),
        soak: Number(soak),
        shadow: Boolean(shadow),
        allow_breaking: Boolean(breaking),
      });
      location.hash = address("rollouts", skill.name);
    },
  });
}
