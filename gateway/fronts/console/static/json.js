// JSON in which a number keeps every digit.

const digits = (text) => text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");

export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const rounded = typeof value === "number" && context && digits(context.source) !== digits(String(value));
    return rounded ? JSON.rawJSON(context.source) : value;
  });
}

// For what a user typed, in which even 1.0 and 1e3 must stay as they are.
export function parseVerbatim(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && context ? JSON.rawJSON(context.source) : value,
  );
}

// The same text for equal values, whatever the order of their keys.
export function canonical(value) {
  const byKey = ([a], [b]) => (a < b ? -1 : 1);
  return JSON.stringify(value, (_, part) =>
    typeOf(part) === "object" ? Object.fromEntries(Object.entries(part).sort(byKey)) : part,
  );
}

export function typeOf(value) {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return JSON.isRawJSON?.(value) ? "number" : typeof value;
}

// Characters that hide or reorder text are spelled out, so that what is approved is what was read.
export function pretty(value) {
  const spelled = (mark) => mark.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return JSON.stringify(value ?? null, null, 2).replace(/[\p{Cf}\p{Zl}\p{Zp}]/gu, spelled);
}
