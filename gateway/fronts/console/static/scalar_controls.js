// The form controls for text, numbers and choices. Each is { element, text() }.

import { h } from "./dom.js";
import { pretty, typeOf } from "./json.js";
import { select } from "./widgets.js";

const NUMBER = "\\s*-?(0|[1-9][0-9]*)(\\.[0-9]+)?([eE][+\\-]?[0-9]+)?\\s*";
const EXAMPLES = { "date-time": "2027-01-31T09:00:00Z", date: "2027-01-31", time: "09:00:00" };

export function choicesOf(shape) {
  if (Object.hasOwn(shape, "const")) return [shape.const];
  return shape.enum ?? (shape.type === "boolean" ? [true, false] : undefined);
}

// Whether the shape's control can hold the value as it is.
export function fitsScalar(shape, value) {
  const choices = choicesOf(shape);
  if (choices) return choices.some((choice) => JSON.stringify(choice) === JSON.stringify(value));
  // A text box turns a carriage return into a line feed.
  if (shape.type === "string") return typeof value === "string" && !value.includes("\r");
  return typeOf(value) === "number";
}

export function scalarControl(shape, value, { id, secret }) {
  const choices = choicesOf(shape);
  if (choices) return choiceControl(choices, value, id);
  if (shape.type === "string") return secret ? passwordControl(value, id) : textControl(shape, value, id);
  const element = h("input", {
    id,
    type: secret ? "password" : "text",
    pattern: NUMBER,
    placeholder: shape.type,
    title: "A number",
  });
  element.value = value === undefined ? "" : JSON.stringify(value);
  return { element, text: () => element.value.trim() || undefined };
}

function choiceControl(choices, value, id) {
  const listed = choices.map((choice) => [
    JSON.stringify(choice),
    typeof choice === "string" && choice ? choice : pretty(choice),
  ]);
  const element = select({ id }, ["", ...listed], JSON.stringify(value));
  return { element, text: () => element.value || undefined };
}

function textControl({ format }, value = "", id) {
  const element = h("textarea.text", { id, rows: 1, placeholder: EXAMPLES[format] ?? format });
  element.value = value;
  return { element, text: () => JSON.stringify(element.value) };
}

// A password box drops line breaks, which a key may have. So a symbol stands for each.
function passwordControl(value = "", id) {
  const marked = (text) => text.replaceAll("\r", "␍").replaceAll("\n", "␊");
  function onpaste(event) {
    event.preventDefault();
    element.setRangeText(
      marked(event.clipboardData.getData("text")),
      element.selectionStart,
      element.selectionEnd,
      "end",
    );
    element.dispatchEvent(new Event("input", { bubbles: true }));
  }
  const element = h("input", { id, type: "password", autocomplete: "off", onpaste });
  element.value = marked(value);
  return { element, text: () => JSON.stringify(element.value.replaceAll("␍", "\r").replaceAll("␊", "\n")) };
}
