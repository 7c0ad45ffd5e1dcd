// Form controls made from an input schema. They give JSON text, so a number keeps its digits.

import { h } from "./dom.js";
import { pretty } from "./json.js";
import { field, select } from "./widgets.js";

const NUMBER = "\\s*-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][+\\-]?[0-9]+)?\\s*";
const MOST_INDIRECTIONS = 16;

export function schemaForm(root) {
  const schema = simplified(root, root);
  const required = new Set(schema.required);
  const controls = Object.entries(schema.properties ?? {}).map(([name, given]) => {
    const property = simplified(given, root);
    const control = controlFor(property);
    control.input.required = required.has(name);
    const label = [name, !required.has(name) && h("em", " optional")];
    const fallback = property.default == null ? "" : `Default: ${pretty(property.default)}`;
    const hint = [property.description, fallback].filter(Boolean).join(" ");
    return { ...control, name, element: field(label, control.input, hint) };
  });
  return {
    element: h("fieldset.stack", controls.map((control) => control.element)),
    // A control that is left empty is left out.
    text() {
      const given = controls.filter((control) => control.input.value !== "");
      const lines = given.map((control) => `\n  ${pretty(control.name)}: ${control.text()}`);
      return given.length ? `{${lines.join(",")}\n}` : "{}";
    },
    fill(values) {
      for (const { name, input, spell } of controls) {
        input.value = Object.hasOwn(values, name) && values[name] !== null ? spell(values[name]) : "";
        input.setCustomValidity("");
      }
    },
  };
}

export function jsonInput(attributes) {
  function oninput({ target }) {
    try {
      if (target.value) JSON.parse(target.value);
      target.setCustomValidity("");
    } catch (error) {
      target.setCustomValidity(`This is not JSON: ${error.message}`);
    }
  }
  return h("textarea.mono", { rows: 2, spellcheck: "false", oninput, ...attributes });
}

function controlFor(schema) {
  const choices = schema.type === "boolean" ? [true, false] : schema.enum;
  const secret = schema.writeOnly || schema.format === "password";
  const asTyped = (input) => ({ input, text: () => input.value.trim(), spell: pretty });
  if (choices) {
    const options = choices.map((v) => [JSON.stringify(v), typeof v === "string" ? v : pretty(v)]);
    return { ...asTyped(select({}, ["", ...options])), spell: JSON.stringify };
  }
  if (schema.type === "string") {
    const placeholder = schema.format === "date-time" ? "2027-01-31T09:00:00Z" : schema.format;
    const input =
      secret ? h("input", { type: "password", autocomplete: "off" })
      : schema.format === "date" ? h("input", { type: "date" })
      : schema.maxLength > 1000 ? h("textarea", { rows: 3 })
      : h("input", { placeholder });
    return { input, text: () => JSON.stringify(input.value), spell: String };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const type = secret ? "password" : "text";
    return asTyped(h("input", { type, pattern: NUMBER, placeholder: schema.type, title: "A number" }));
  }
  const fields = Object.keys(schema.properties ?? {}).map((name) => `${pretty(name)}: …`).join(", ");
  const shapes = { array: "[ … ]", object: `{ ${fields || "…"} }` };
  return asTyped(jsonInput({ placeholder: shapes[schema.type] ?? "JSON" }));
}

// Follows local references, and reads "this or null" as "this".
function simplified(given, root) {
  let schema = { ...given };
  for (let step = 0; step < MOST_INDIRECTIONS; step++) {
    const { $ref, anyOf, oneOf, allOf, ...own } = schema;
    const branches = (anyOf ?? oneOf ?? allOf ?? []).filter((branch) => branch.type !== "null");
    const inner = $ref ? pointedAt($ref, root) : branches.length === 1 && branches[0];
    if (!inner) break;
    schema = { ...inner, ...own };
  }
  const types = [schema.type].flat().filter((type) => type !== "null");
  return { ...schema, type: types.length === 1 ? types[0] : undefined };
}

function pointedAt(reference, root) {
  if (!reference.startsWith("#/")) return undefined;
  const steps = reference.split("/").slice(1);
  return steps.reduce((at, step) => at?.[step.replaceAll("~1", "/").replaceAll("~0", "~")], root);
}
