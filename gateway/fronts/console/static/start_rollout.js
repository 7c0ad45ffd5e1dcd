// The dialog that starts a rollout. It shows the options that the gateway's config gives, and sends what it shows.

import { attempt, get, send, skillPath } from "./api.js";
import { ask, reasonField } from "./dialog.js";
import { h } from "./dom.js";
import { address, checkbox, field, problem, select } from "./widgets.js";

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
];
const listOf = (text) =>
  text
    .split(",")
    .map((part) => part.trim())
    .filter(Boolean);

export function startRollout(skill, candidates) {
  const stable = skill.versions.find((version) => version.stable);
  // A version that was withdrawn, or is older than the stable one, must be chosen on purpose.
  const newer = skill.versions.slice(skill.versions.indexOf(stable) + 1);
  const suggested = candidates.findLast((version) => !version.withdrawn && newer.includes(version));
  const choices = candidates.map(({ version, withdrawn, breaking }) => [
    version,
    [version, withdrawn && "(withdrawn earlier)", breaking && "(breaking)"].filter(Boolean).join(" "),
  ]);
  const canary = select(
    { name: "version", required: true, onchange: load },
    [["", "Choose a version"], ...choices],
    suggested?.version,
  );
  const options = h("div.stack.options");
  let loadedFor = null;

  async function load() {
    const version = canary.value;
    loadedFor = null;
    options.replaceChildren();
    if (!version) return;
    const { value, error } = await attempt(get(skillPath(skill.name, "rollout", "options"), { version }));
    if (version !== canary.value) return;
    const { breaking } = candidates.find((each) => each.version === version);
    options.replaceChildren(...(error ? [problem(error.message)] : optionFields(value, breaking)));
    loadedFor = value && version;
  }

  ask({
    title: `Roll out a version of ${skill.name}`,
    text: `The canary gains weight step by step, and is rolled back if it does worse than ${stable?.version}.`,
    fields: [field("Canary", canary), options, reasonField()],
    confirm: "Start",
    async act(given) {
      if (loadedFor !== given.version) throw new Error("The options have not loaded. Choose the version again.");
      const { id } = await send("POST", skillPath(skill.name, "rollout"), {
        ...requestOf(given),
        revision: skill.revision,
      });
      location.hash = address("rollouts", id);
    },
  });
  load();
}

function optionFields({ steps, soak, within, replay, shadow, judge, first, accept }, breaking) {
  const input = (name, value, more) => h("input", { name, value, ...more });
  const [unit, seconds] = UNITS.find(([, size]) => within % size === 0) ?? UNITS.at(-1);
  return [
    h(
      "div.fields",
      field("Steps", input("steps", steps.join(", "), { required: true, pattern: "[0-9.,% ]+" }), "Per cent of calls"),
      field(
        "Soak",
        input("soak", soak, { type: "number", min: 0, step: "any", required: true }),
        "Minimum seconds per step",
      ),
      field("Decide within", input("within", within && `${within / seconds}${unit}`), "Such as 7d"),
      field("Replay", input("replay", replay || null, { type: "number", min: 0 }), "Recorded calls"),
      field("Judge", input("judge", judge), "Skill that scores answers"),
      field("First", input("first", first.join(", ")), "Such as role:beta"),
    ),
    field("Fields that are meant to change", input("accept", accept.join(", "), { placeholder: "output.total" })),
    checkbox("shadow", "Shadow it first, on copies of real calls", { checked: shadow }),
    ...(breaking ? [checkbox("breaking", "Allow a breaking version")] : []),
  ];
}

// An empty field is sent as 0 or empty, which switches the config's default off.
function requestOf({ version, steps, soak, within, replay, judge, first, accept, shadow, breaking, reason }) {
  return {
    version,
    steps: steps
      .split(/[,%\s]+/)
      .filter(Boolean)
      .map(Number),
    soak: Number(soak),
    within: within.trim(),
    replay: Number(replay),
    judge: judge.trim(),
    first: listOf(first),
    accept: listOf(accept),
    shadow: Boolean(shadow),
    allow_breaking: Boolean(breaking),
    reason,
  };
}
