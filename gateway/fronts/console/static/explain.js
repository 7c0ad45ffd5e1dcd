// Why a model would or would not be offered each skill for a given text.

import { attempt, send } from "./api.js";
import { h, update } from "./dom.js";
import { count, plural, who, words } from "./format.js";
import { badge, card, empty, field, heading, problem, skillLink, table } from "./widgets.js";

export function explainPage(page) {
  const input = (name, attributes) => h("input", { name, ...attributes });
  const outcome = h("div");
  let latest = 0;

  async function onsubmit(event) {
    event.preventDefault();
    const { roles = "", ...given } = Object.fromEntries(new FormData(event.target));
    const body = Object.fromEntries(Object.entries(given).filter(([, value]) => value));
    if (roles.trim()) body.roles = roles.split(/[,\s]+/).filter(Boolean);
    const turn = ++latest;
    const { value, error } = await attempt(send("POST", "v1/explain", body));
    if (turn === latest) update(outcome, error ? problem(error.message) : explanation(value));
  }

  page.root.append(
    heading({
      title: "Explain",
      below: "Why a model is or is not offered each skill. Nothing is called, and no session is changed.",
    }),
    h(
      "form.card.stack.padded",
      { onsubmit },
      field("What the user says", h("textarea.text", { name: "text", rows: 2, required: true })),
      h(
        "div.fields",
        page.isAdmin && [
          field("Caller", input("caller", { placeholder: page.identity.caller })),
          field("Roles", input("roles", { placeholder: "Of a signed-in user" })),
        ],
        field("User", input("user")),
        field("Session", input("session")),
        field("Only this skill", input("skill")),
      ),
      h("div", h("button.primary", "Explain")),
    ),
    outcome,
  );
}

function explanation({ caller, user, shortlist, skills, omitted }) {
  const rows = skills.map(({ name, version, offered, reason, message, rank }) =>
    h(
      "tr",
      { key: name },
      h("td.lead", skillLink(name), " ", h("span.mono.muted", version)),
      h("td", offered ? badge("offered") : badge("left_out", words(reason))),
      h(
        "td.wide.prose",
        message.split("`").map((part, place) => (place % 2 ? h("code", part) : part)),
      ),
      h("td.number", rank ?? "–"),
    ),
  );
  return card(
    "Skills",
    `As ${who(caller, user)}, whose model is offered at most ${plural(shortlist, "skill")}`,
    rows.length ? table(["Skill", "Offered", "Why", ">Rank"], rows) : empty("No skill to explain"),
    omitted > 0 && h("p.more.muted", `${count(omitted)} more are not shown. Name a skill to ask about it.`),
  );
}
