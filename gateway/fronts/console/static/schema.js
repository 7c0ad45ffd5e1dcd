// Reads just enough of a JSON Schema to choose form controls. The gateway does the validating.

const MOST_ALTERNATIVES = 64;
const known = new WeakMap();

export const isSecret = (schema) => schema.writeOnly === true || schema.format === "password";

// The shapes that a value may have. Each has at most one type, and no reference or union at its top.
export function alternatives(schema, root) {
  if (typeof schema !== "object" || schema === null) return [{}];
  if (!known.has(schema)) {
    // Set first, so that a schema that refers to itself ends here.
    known.set(schema, [{}]);
    known.set(schema, expanded(schema, root));
  }
  return known.get(schema);
}

// The schema of an object's field, or of a list's item.
export function partOf(schema, key) {
  if (typeof key === "number")
    return (schema.prefixItems ?? []).at(key) ?? (Array.isArray(schema.items) ? schema.items[key] : schema.items);
  if (Object.hasOwn(schema.properties ?? {}, key)) return schema.properties[key];
  const patterned = Object.values(schema.patternProperties ?? {});
  return patterned.length
    ? { anyOf: [...patterned, schema.additionalProperties ?? patterned[0]] }
    : schema.additionalProperties;
}

function expanded({ $ref, anyOf, oneOf, allOf = [], ...own }, root) {
  const all = [...(typeof $ref === "string" ? [pointedAt($ref, root)] : []), ...allOf].map((part) => [part]);
  let found = Array.isArray(own.type) ? own.type.map((type) => ({ ...own, type })) : [own];
  for (const choices of [...all, anyOf, oneOf].filter(Boolean)) {
    const shapes = choices.flatMap((choice) => alternatives(choice, root));
    found = found.flatMap((outer) => shapes.map((inner) => merged(outer, inner))).slice(0, MOST_ALTERNATIVES);
  }
  return found.map((shape) => (shape.properties && !shape.type ? { ...shape, type: "object" } : shape));
}

function merged(outer, inner) {
  const both = { ...inner, ...outer, writeOnly: isSecret(inner) || isSecret(outer) };
  if (inner.required && outer.required) both.required = [...outer.required, ...inner.required];
  if (inner.properties && outer.properties) {
    const shared = Object.keys(inner.properties).filter((name) => Object.hasOwn(outer.properties, name));
    const joined = shared.map((name) => [name, { allOf: [outer.properties[name], inner.properties[name]] }]);
    both.properties = { ...outer.properties, ...inner.properties, ...Object.fromEntries(joined) };
  }
  return both;
}

function pointedAt(reference, root) {
  if (reference !== "#" && !reference.startsWith("#/")) return undefined;
  const unescaped = (step) =>
    new URLSearchParams(`s=${step.replaceAll("+", "%2B")}`).get("s").replaceAll("~1", "/").replaceAll("~0", "~");
  return reference
    .split("/")
    .slice(1)
    .reduce((at, step) => at?.[unescaped(step)], root);
}
