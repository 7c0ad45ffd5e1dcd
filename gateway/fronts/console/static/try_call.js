// A form that makes a real call of a skill, and shows its result.

import { attempt, get, queryOf, resultOf, send, skillPath } from "./api.js";
import { ask } from "./dialog.js";
import { h, update } from "./dom.js";
import { canonical, parseVerbatim, typeOf } from "./json.js";
import { resultView } from "./result.js";
import { jsonControl, schemaForm } from "./schema_form.js";
import { Vault } from "./vault.js";
import { address, button, card, field, options, problem, select } from "./widgets.js";

const STAGES_BEFORE_RUNNING = ["authorize", "route", "parse", "validate"];
const MOST_REMEMBERED = 200;
// The calls from this tab that may have changed something. They outlive a visit to another page.
const writes = new Map();

export function callForm(page, name) {
  const version = select({ onchange: load }, []);
  const [user, session] = [h("input"), h("input")];
  const asJob = h("input", { type: "checkbox" });
  const jsonMode = h("input", { type: "checkbox", onchange: changeMode });
  const [notice, controls, buttons] = [h("div"), h("div"), h("div.row.wrap")];
  const outcome = h("div", { role: "status" });
  const form = h(
    "form.stack.padded",
    { onsubmit, onkeydown },
    controls,
    h(
      "details",
      h("summary", "Version, user and session"),
      h("div.fields", field("Version", version), field("User", user), field("Session", session)),
    ),
    buttons,
    notice,
    outcome,
  );
  const element = card(
    "Try a call",
    [h("label.check", asJob, "As a job"), h("label.check", jsonMode, "Edit as JSON")],
    form,
  );
  const vault = new Vault();
  // `shown` is the version whose contract the editor was made from.
  let [versions, shown, contract, editor, calling] = [[], null, null, null, false];

  const chosenIn = (listed) =>
    listed.find((each) => (version.value ? each.version === version.value : each.stable)) ?? listed.at(-1);
  const isShown = (listed) => listed.version === shown?.version && listed.digest === shown.digest;

  async function load({ unasked = false } = {}) {
    const wanted = chosenIn(versions);
    if (isShown(wanted)) return;
    const { value: loaded, error } = await attempt(get(skillPath(name, "versions", wanted.version)));
    if (wanted.version !== chosenIn(versions).version || isShown(wanted)) return;
    if (error) return update(notice, problem(error.message));
    const changed = `The contract has changed. This form is now that of ${wanted.version}, so check its fields.`;
    update(notice, unasked && shown && h("p.notice", { role: "alert" }, changed));
    const typed = editor ? typedValue() : undefined;
    // What the earlier contract called secret stays hidden.
    if (contract) vault.masked(typed, contract.input_schema, contract.input_schema);
    [shown, contract] = [wanted, loaded];
    draw(typed);
  }

  // Undefined if what is typed is not valid JSON.
  function typedValue() {
    try {
      return parseVerbatim(editor.text() ?? "{}");
    } catch {
      return undefined;
    }
  }

  function changeMode() {
    const typed = editor && typedValue();
    if (typeOf(typed) === "object") {
      update(notice);
      return draw(typed);
    }
    // Changing now would lose what is typed.
    jsonMode.checked = !jsonMode.checked;
    update(notice, problem("What is typed is not a valid JSON object. Correct it first."));
  }

  // Without a value, an editor that is there stays as it is.
  function draw(value) {
    if (value !== undefined || !editor) {
      const context = { root: contract.input_schema, vault };
      editor = jsonMode.checked
        ? jsonControl(context.root, value, context, { rows: 8, "aria-label": "Arguments as JSON" })
        : schemaForm(value, context);
      controls.replaceChildren(editor.element);
    }
    update(
      buttons,
      h("button.primary", "Call"),
      contract.examples.length > 0 && button("Fill in an example", () => draw(contract.examples[0])),
      mayChangeThings() && h("span.muted", "This is a real call, and may change things."),
    );
  }

  function mayChangeThings() {
    return versions.some((each) => each.effect !== "read");
  }

  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }

  function onsubmit(event) {
    event.preventDefault();
    if (calling) return;
    const rest = JSON.stringify({ version: version.value || null, session: session.value || null });
    const body = `{"arguments": ${editor.text() ?? "{}"}, ${rest.slice(1)}`;
    const request = { body, user: user.value, path: skillPath(name, asJob.checked ? "jobs" : "invoke") };
    if (!mayChangeThings()) return call(request);
    const identity = canonical([page.identity.caller, page.identity.user, name, request.user, parseVerbatim(body)]);
    const earlier = writes.get(identity);
    // A repeat after a lost reply has the same key and text, so the gateway runs the two as one.
    if (earlier && !earlier.mayHaveRun) return call(Object.assign(earlier, { path: request.path }));
    function afresh() {
      request.idempotencyKey = crypto.getRandomValues(new Uint32Array(4)).join("-");
      writes.set(identity, request);
      if (writes.size > MOST_REMEMBERED) writes.delete(writes.keys().next().value);
      call(request);
    }
    if (!earlier) return afresh();
    ask({
      title: `Call ${name} again`,
      text: "You have already made this call. Making it again may repeat its effect.",
      confirm: "Call again",
      act: afresh,
    });
  }

  async function call(request) {
    calling = true;
    update(outcome, h("p.muted", "Calling…"));
    const { value: view, error } = await attempt(callIfCurrent(request));
    update(outcome, error ? problem(error.message) : view);
    calling = false;
  }

  async function callIfCurrent(request) {
    const typedFor = shown;
    await offer((await get(skillPath(name))).versions);
    if (shown !== typedFor || !isShown(chosenIn(versions)))
      throw new Error("Nothing was sent, since the contract has changed.");
    update(notice);
    const began = performance.now();
    const reply = await resultOf(send("POST", request.path, request.body, request));
    request.mayHaveRun = !reply.error || (!reply.error.retryable && !STAGES_BEFORE_RUNNING.includes(reply.error.stage));
    if (!reply.id) return resultView(page, reply, { ms: performance.now() - began, user: request.user });
    return h(
      "p",
      "Started. ",
      h("a", { href: address("jobs", reply.id) + queryOf({ user: request.user }) }, "Open the job"),
    );
  }

  async function offer(listed) {
    versions = listed;
    update(version, options([["", "As routed"], ...listed.map((each) => each.version)]));
    await load({ unasked: true });
  }

  return { element, offer };
}
