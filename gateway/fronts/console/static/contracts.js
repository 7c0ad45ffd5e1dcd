// A skill's contract, and how one version's differs from another's.

import { get, skillPath } from "./api.js";
import { h, update } from "./dom.js";
import { plural } from "./format.js";
import { badge, card, facts, field, jsonBlock, problem, select, tag } from "./widgets.js";

export function comparison(name) {
  const [pickers, found] = [h("div.fields"), h("div.stack")];
  const element = card("Contract", null, h("div.stack.padded", pickers, found));
  let offered = "";
  let latest = 0;

  async function show() {
    const [old, chosen = old] = [...pickers.querySelectorAll("select")].map(({ value }) => value);
    const turn = ++latest;
    const [contract, diff] = await Promise.all([
      get(skillPath(name, "versions", chosen)),
      old !== chosen && get(skillPath(name, "diff"), { old, new: chosen }),
    ]);
    if (turn === latest) update(found, diff && differences(diff), terms(contract));
  }

  function complain(error) {
    update(found, problem(error.message));
  }

  async function offer(listed) {
    const versions = listed.map(({ version }) => version);
    const stable = listed.find((version) => version.stable)?.version ?? versions[0];
    const state = [stable, ...listed.map(({ digest }) => digest), ...versions].join();
    if (state === offered) return;
    const newest = versions.findLast((version) => version !== stable);
    const onchange = () => show().catch(complain);
    pickers.replaceChildren(
      field("From", select({ onchange }, versions, stable)),
      field("To", select({ onchange }, versions, newest)),
    );
    pickers.hidden = !newest;
    offered = await show().then(() => state, complain);
  }

  return { element, offer };
}

function differences(diff) {
  const dependants = [...new Set(diff.differences.flatMap((each) => each.dependants))];
  return [
    h(
      "div.row",
      badge(diff.breaking ? "breaking" : "compatible"),
      h("span.muted", plural(diff.differences.length, "difference")),
    ),
    h(
      "ul.differences",
      diff.differences.map(({ path, reason, breaking }) =>
        h(breaking ? "li.breaks" : "li", breaking && h("b", "Breaks: "), h("code", path), " ", reason),
      ),
    ),
    dependants.length > 0 && h("p", `Skills that depend on it: ${dependants.join(", ")}.`),
  ];
}

function terms(contract) {
  const inChat = contract.effect === "read" ? "Never" : "In chat";
  const needs = Object.entries(contract.depends_on).map(([name, major]) => `${name} ${major}.x`);
  const rows = [
    ["Version", contract.version],
    ["Timeout", `${contract.timeout} s`],
    ["Asks to confirm", { true: "Always", false: "Never" }[contract.confirm] ?? inChat],
    ["Tags", contract.tags.map(tag)],
    ["Requires", contract.requires.map(tag)],
    ["Provides", contract.provides.map(tag)],
    ["Depends on", needs.map(tag)],
  ];
  return [
    facts(rows),
    h("p.muted.small", "The gateway's rules can also deny a call, or hold it for approval."),
    h("details", h("summary", "The whole contract"), jsonBlock(contract)),
  ];
}
