// A form for any input schema, which sends exactly what was typed.
//
// Each control is { element, text() }, where `text` gives JSON text, or undefined for "left out".
// Beside each field a menu says how it is sent: as one of the schema's shapes, as null, as JSON, or
// not at all. A value that no control can hold without changing it is shown as JSON.

import { h } from "./dom.js";
import { parseVerbatim, pretty, typeOf } from "./json.js";
import { choicesOf, fitsScalar, scalarControl } from "./scalar_controls.js";
import { alternatives, isSecret, partOf } from "./schema.js";
import { button, select } from "./widgets.js";

// A schema that requires itself would otherwise be drawn without end.
const DEEPEST_UNASKED = 5;
const MOST_ROWS = 100;
const TYPE_NAMES = {
  string: "Text",
  integer: "Number",
  number: "Number",
  object: "Fields",
  array: "List",
  null: "null",
};
let fieldCount = 0;

// `context` has the `root` schema and the form's `vault`.
export function schemaForm(value, context) {
  return fieldControl(context.root, value, { ...context, depth: 0 }, { required: true, isRoot: true });
}

export function jsonControl(schema, value, { root, vault, secret }, attributes) {
  function oninput() {
    try {
      if (element.value.trim()) JSON.parse(element.value);
      element.setCustomValidity("");
    } catch (error) {
      element.setCustomValidity(`This is not JSON: ${error.message}`);
    }
  }
  const element = h("textarea.mono", { rows: 2, spellcheck: "false", placeholder: "JSON", oninput, ...attributes });
  element.value = value === undefined ? "" : pretty(vault.masked(value, schema, root, secret));
  return { element, text: () => (element.value.trim() ? vault.revealed(element.value) : undefined) };
}

// One value, with the menu of the ways to send it. `after` is shown at the end of its first line.
function fieldControl(schema, value, outer, { label, required, isRoot, isOmitted, after }) {
  const shapes = alternatives(schema, outer.root);
  const context = { ...outer, secret: outer.secret || shapes.some(isSecret) };
  const id = `field-${++fieldCount}`;
  const typed = shapes.filter((shape) => choicesOf(shape) || Object.hasOwn(TYPE_NAMES, shape.type));
  const modes = [
    ...typed.map((shape) => ({
      name: nameOf(shape, typed),
      fits: (given) => fits(shape, given, context),
      make: (given) => shapeControl(shape, given, context, id),
      isNested: shape.type === "object" || shape.type === "array",
      isNull: shape.type === "null",
    })),
    { name: "JSON", fits: () => true, make: (given) => jsonControl(schema, given, context, { id }) },
  ];
  const usual = modes.find((mode) => !mode.isNull);
  const menu = select(
    { "aria-label": "Send as", onchange: () => choose(modes[menu.value]) },
    [...modes.map((mode, place) => [String(place), mode.name]), ["", "Left out"]].slice(0, isRoot ? -1 : undefined),
  );
  const body = h("div", { oninput });
  let [mode, control] = [null, null];

  // With no mode the field is left out, and shows an empty box if typing can start there.
  function show(wanted, given) {
    mode = wanted ?? (usual.isNested ? null : usual);
    control = mode?.make(given);
    menu.value = wanted ? modes.indexOf(wanted) : "";
    body.replaceChildren(control?.element ?? "");
  }

  function choose(wanted) {
    let given;
    try {
      given = control && control.text() !== '""' ? parseVerbatim(control.text()) : undefined;
    } catch {
      // What is half typed is not carried over.
    }
    show(wanted, given !== undefined && wanted?.fits(given) ? given : undefined);
  }

  function oninput({ target }) {
    if (mode.isNested) return;
    const staysEmptyText = required && control.text() === '""';
    menu.value = target.value !== "" || staysEmptyText ? modes.indexOf(mode) : "";
  }

  if (value !== undefined) show(modes.find((each) => each.fits(value)) ?? usual, value);
  else show(required && !isOmitted && context.depth < DEEPEST_UNASKED ? usual : null);
  const [{ description, default: fallback }] = shapes;
  const hint = [description, fallback != null && !context.secret && `Default: ${pretty(fallback)}`]
    .filter(Boolean)
    .join(" ");
  const isPlainRoot = isRoot && typed.length === 1 && mode === usual;
  return {
    element: h(
      "div.field",
      !isPlainRoot && h("div.row.caption", label instanceof Node ? label : h("label", { for: id }, label), menu, after),
      body,
      !isRoot && hint !== "" && h("small", hint),
    ),
    text: () => (menu.value === "" ? undefined : control.text()),
  };
}

function nameOf(shape, siblings) {
  const name = choicesOf(shape) && shape.type !== "null" ? "Choice" : TYPE_NAMES[shape.type];
  const alike = siblings.filter((other) => other.type === shape.type);
  return alike.length > 1 ? (shape.title ?? `${name} ${alike.indexOf(shape) + 1}`) : name;
}

// Whether the shape's control can hold the value as it is.
function fits(shape, value, context) {
  if (shape.type === "null") return value === null;
  if (choicesOf(shape) || !["object", "array"].includes(shape.type)) return fitsScalar(shape, value);
  if (typeOf(value) !== shape.type) return false;
  if (shape.type !== "object") return value.length <= MOST_ROWS;
  // A constant field tells the branches of a union apart.
  const agrees = ([name, item]) =>
    !/[\r\n]/.test(name) &&
    alternatives(partOf(shape, name), context.root).some(
      (part) => choicesOf(part)?.length !== 1 || fitsScalar(part, item),
    );
  const entries = Object.entries(value);
  return entries.length <= MOST_ROWS + Object.keys(shape.properties ?? {}).length && entries.every(agrees);
}

function shapeControl(shape, value, context, id) {
  const inner = { ...context, depth: context.depth + 1 };
  if (shape.type === "null") return { element: "", text: () => "null" };
  if (shape.type === "object" && !choicesOf(shape)) return objectControl(shape, value, inner);
  if (shape.type === "array" && !choicesOf(shape)) return listControl(shape, value ?? [], inner);
  return scalarControl(shape, value, {
    id,
    secret: context.secret || (typeof value === "string" && context.vault.has(value)),
  });
}

// Given a value, the fields that it lacks stay left out. A blank form starts with the required ones.
function objectControl(shape, given, context) {
  const value = given ?? {};
  const declared = Object.keys(shape.properties ?? {});
  const fixed = declared.map((name) => {
    const required = Array.isArray(shape.required) && shape.required.includes(name);
    const label = [name, !required && h("em", " optional")];
    const own = Object.hasOwn(value, name) ? value[name] : undefined;
    return {
      name: () => name,
      ...fieldControl(partOf(shape, name), own, context, { label, required, isOmitted: Boolean(given) }),
    };
  });
  const extra = removableRows(
    ([name, own] = [""], after) => {
      const label = h("input", { value: name, placeholder: "Name", "aria-label": "Name of the field" });
      return {
        name: () => label.value,
        ...fieldControl(partOf(shape, name), own, context, { label, required: true, after }),
      };
    },
    Object.entries(value).filter(([name]) => !declared.includes(name)),
  );
  const isOpen =
    shape.additionalProperties ||
    shape.patternProperties ||
    (!shape.properties && shape.additionalProperties !== false);
  return {
    element: h(
      context.depth > 1 ? "div.stack.nested" : "div.stack",
      fixed.map((each) => each.element),
      extra.element,
      isOpen &&
        h(
          "div",
          button("Add a field", () => extra.add()),
        ),
    ),
    text() {
      const texts = [...fixed, ...extra.rows].map((each) => [each.name(), each.text()]);
      return `{${texts
        .filter(([, text]) => text !== undefined)
        .map(([name, text]) => `${JSON.stringify(name)}: ${text}`)
        .join(", ")}}`;
    },
  };
}

function listControl(shape, value, context) {
  const items = removableRows(
    (given, after, place) =>
      fieldControl(partOf(shape, place), given, context, { label: "Item", required: true, after }),
    value,
  );
  return {
    element: h(
      "div.stack.nested",
      items.element,
      h(
        "div",
        button("Add an item", () => items.add()),
      ),
    ),
    text: () =>
      `[${[...items.rows]
        .map((item) => item.text())
        .filter((text) => text !== undefined)
        .join(", ")}]`,
  };
}

function removableRows(make, initial) {
  const [rows, element] = [new Set(), h("div.stack")];
  function add(given) {
    const remove = () => rows.delete(row) && row.element.remove();
    const row = make(given, button("Remove", remove, "quiet"), rows.size);
    rows.add(row);
    element.append(row.element);
  }
  for (const given of initial) add(given);
  return { rows, element, add };
}
