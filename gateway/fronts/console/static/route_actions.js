// What an admin can do to a skill's route. Each action sends the revision that its dialog showed.

import { attempt, get, send, skillPath } from "./api.js";
import { ask, reasonField, tell } from "./dialog.js";
import { h } from "./dom.js";
import { isRolling, shares } from "./format.js";
import { startRollout } from "./start_rollout.js";
import { button, checkbox, field, problem } from "./widgets.js";

export function routeActions(skill, changed) {
  const candidates = skill.versions.filter((v) => !v.stable && !v.disabled && v.instances.length);
  const mayRollOut = skill.revision && candidates.length > 0 && !isRolling(skill.rollout);
  return [
    switchAction(skill, null, skill.revision && changed),
    button("Undo", skill.revision && (() => undo(skill, changed))),
    button("Set weights", (skill.versions.length > 1 || !skill.revision) && (() => split(skill, changed))),
    button("Start a rollout", mayRollOut && (() => startRollout(skill, candidates)), "primary"),
  ];
}

// Disables or enables one version, or with none the whole skill. Without `changed` it cannot be used.
export function switchAction(skill, version, changed) {
  const { disabled } = version ?? skill;
  const [action, verb] = disabled ? ["enable", "Enable"] : ["disable", "Disable"];
  const isLast =
    version &&
    !disabled &&
    isServing(version) &&
    (version.weight || version.standing_in) &&
    !skill.versions.some((other) => other !== version && (other.weight || other.standing_in) && isServing(other));
  function onRollout() {
    const rollout = skill.activeRollout();
    if (!rollout) return null;
    if (!version || version.stable) return "The rollout that is under way is held until you enable it again.";
    return [undefined, version.version].includes(rollout.canary) && endsRollout(skill);
  }
  const effect = version
    ? "It gets no call, not even one that names it. Its share goes to compatible versions with weight. If there is none, those calls fail."
    : "Every call to it fails until you enable it again.";
  const open = () =>
    ask({
      title: `${verb} ${skill.name} ${version?.version ?? "with all of its versions"}`,
      text: disabled
        ? ["It can take calls again.", !version && "A version that was disabled by itself stays disabled."]
        : [effect, onRollout()],
      warning: isLast && `No other version with weight has a healthy instance, so calls to ${skill.name} will fail.`,
      fields: reasonField(),
      confirm: verb,
      kind: disabled ? "primary" : "danger",
      act: ({ reason }) =>
        send("POST", skillPath(skill.name, action), {
          version: version?.version,
          reason,
          revision: skill.revision,
        }).then(changed),
    });
  return button(version ? verb : `${verb} skill`, changed && open, version ? "quiet" : "plain");
}

function weightsOf({ versions }) {
  return Object.fromEntries(versions.filter((v) => v.weight).map((v) => [v.version, v.weight]));
}

function endsRollout(skill) {
  const rollout = skill.activeRollout();
  if (!rollout) return null;
  const others = rollout.skills.filter((name) => name !== skill.name).join(", ");
  return `This aborts the rollout that is under way${others ? `, also for ${others}` : rollout.id ? "" : ", for all of its skills"}.`;
}

function isServing({ disabled, instances }) {
  return !disabled && instances.some((instance) => instance.healthy);
}

async function undo(skill, changed) {
  const title = `Undo the last change of ${skill.name}'s weights`;
  const loading = tell(title, h("p.muted", "Reading what it would change…"));
  const { value: target, error } = await attempt(get(skillPath(skill.name, "undo")));
  // The operator has gone on to something else, which this must not interrupt.
  if (!loading.open) return;
  if (error) return tell(title, problem(error.message));
  if (target.revision !== skill.revision) {
    changed();
    return tell(title, problem("The route has just changed. Look at it again."));
  }
  const [now, then] = [shares(weightsOf(skill)), shares(target.weights)];
  const disabled = skill.versions.filter((v) => v.disabled).map((v) => v.version);
  const dead = Object.keys(target.weights).filter(
    (name) => !skill.versions.some((v) => v.version === name && isServing(v)),
  );
  ask({
    title,
    warning:
      dead.length > 0 && `${dead.join(", ")} is disabled or has no healthy instance, so calls may fail after this.`,
    kind: dead.length ? "danger" : "primary",
    text: [
      now === then ? `The weights stay as they are: ${now}.` : `The weights go from ${now} back to ${then}.`,
      disabled.length > 0 &&
        `Undo does not take back Disable: ${disabled.join(", ")} stays disabled until you enable it.`,
      target.other_skills.length > 0 &&
        `These were in the same rollout, and go back too: ${target.other_skills.join(", ")}.`,
      endsRollout(skill),
    ],
    fields: reasonField(),
    confirm: "Undo",
    act: ({ reason }) =>
      send("POST", skillPath(skill.name, "undo"), { reason, revision: target.revision }).then(changed),
  });
}

function split(skill, changed) {
  const percentage = { type: "number", min: 0, max: 100, step: "any" };
  ask({
    title: `Set the weights of ${skill.name}`,
    text: ["Per cent of calls, adding up to 100.", endsRollout(skill)],
    fields: [
      h(
        "div.fields",
        skill.versions.map(({ version, weight, withdrawn, disabled }) =>
          field(
            version,
            h("input", { ...percentage, name: version, value: weight }),
            disabled ? "Disabled" : withdrawn && "Withdrawn earlier",
          ),
        ),
      ),
      reasonField(),
      skill.versions.some((v) => v.breaking) && checkbox("breaking", "Allow a breaking version"),
    ],
    confirm: "Set weights",
    act({ reason, breaking, ...given }) {
      // Naming a version at 0 withdraws it, so one that had no weight is left out.
      const named = skill.versions.filter((v) => v.weight || Number(given[v.version]));
      const weights = Object.fromEntries(named.map((v) => [v.version, Number(given[v.version])]));
      const body = { weights, reason, allow_breaking: Boolean(breaking), revision: skill.revision ?? 0 };
      return send("PUT", skillPath(skill.name, "route"), body).then(changed);
    },
  });
}
