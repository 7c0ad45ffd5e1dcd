// A form that makes a real call of a skill, and shows its result.

import { get, resultOf, send, skillPath } from "./api.js";
import { h, update } from "./dom.js";
import { duration } from "./format.js";
import { parse, pretty } from "./json.js";
import { jsonInput, schemaForm } from "./schema_form.js";
import {
  badge, button, card, field, jsonBlock, options, problem, select, traceLink,
} from "./widgets.js";

export function callForm(page, name) {
  const version = select({ onchange: () => load().catch(complain) }, []);
  const [user, session] = [h("input"), h("input")];
  const raw = jsonInput({ rows: 8, "aria-label": "Arguments as JSON" });
  const rawMode = h("input", { type: "checkbox", onchange: changeMode });
  const [controls, buttons] = [h("div"), h("div.row.wrap")];
  const outcome = h("div", { role: "status" });
  const element = card("Try a call", h("label.check", rawMode, "Edit as JSON"),
    h("form.stack.padded", { onsubmit },
      controls,
      h("details",
        h("summary", "Version, user and session"),
        h("div.fields", field("Version", version), field("User", user), field("Session", session))),
      buttons,
      outcome));
  let [stable, contract, form, calling] = [null, null, null, false];

  function complain(error) {
    update(outcome, problem(error.message));
  }

  async function load() {
    const wanted = version.value || stable;
    if (wanted === contract?.version) return;
    const loaded = await get(skillPath(name, "versions", wanted));
    if (wanted !== (version.value || stable)) return;
    const typed = form?.text();
    [contract, form] = [loaded, schemaForm(loaded.input_schema)];
    if (typed) fill(typed);
    draw();
  }

  function fill(text) {
    try {
      form.fill(parse(text));
    } catch {
      // Half-typed JSON fills nothing.
    }
  }

  function changeMode() {
    if (rawMode.checked) setRaw(form.text());
    else fill(raw.value);
    draw();
  }

  function setRaw(text) {
    raw.value = text;
    raw.dispatchEvent(new Event("input"));
  }

  function useExample() {
    form.fill(contract.examples[0]);
    setRaw(pretty(contract.examples[0]));
  }

  function draw() {
    controls.replaceChildren(rawMode.checked ? raw : form.element);
    update(buttons,
      h("button.primary", "Call"),
      contract.examples.length > 0 && button("Fill in an example", useExample),
      contract.effect !== "read" && h("span.muted", "This is a real call, and may change things."));
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (calling) return;
    calling = true;
    update(outcome, h("p.muted", "Calling…"));
    const rest = JSON.stringify({ version: version.value || null, session: session.value || null });
    const body = `{"arguments": ${rawMode.checked ? raw.value || "{}" : form.text()}, ${rest.slice(1)}`;
    const began = performance.now();
    try {
      const result = await resultOf(send("POST", skillPath(name, "invoke"), body, user.value));
      update(outcome, resultView(page, result, performance.now() - began));
    } catch (error) {
      complain(error);
    }
    calling = false;
  }

  async function offer(versions) {
    stable = (versions.find((each) => each.stable) ?? versions.at(-1)).version;
    update(version, options([["", "As routed"], ...versions.map((each) => each.version)]));
    await load();
  }

  return { element, offer };
}

export function resultView(page, { data, error, skill, version, trace_id }, ms) {
  return h("div.stack.result",
    h("div.row.wrap",
      badge(error?.code ?? "success"),
      h("span.muted", [version, error && `stage: ${error.stage}`, ms && duration(ms)].filter(Boolean).join(" · ")),
      page.administers(skill) && trace_id && traceLink(trace_id, "Trace"),
      error?.approval_id && h("a", { href: "#/approvals" }, "Answer it")),
    error && h("p.prose", error.message),
    error ? error.details && jsonBlock(error.details) : jsonBlock(data));
}
