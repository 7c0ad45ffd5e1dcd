// Keeps a form's secrets out of sight while it is edited as JSON. A placeholder stands for each.

import { typeOf } from "./json.js";
import { alternatives, isSecret, partOf } from "./schema.js";

export class Vault {
  // By each secret's JSON text.
  #placeholders = new Map();

  has(value) {
    return this.#placeholders.has(JSON.stringify(value));
  }

  // The value with a placeholder for each of its secrets. With `isAllSecret`, it is one as a whole.
  masked(value, schema, root, isAllSecret = false) {
    return isAllSecret ? this.#hidden(value) : this.#masked(value, [schema], root);
  }

  // The JSON text with each secret back in its place.
  revealed(text) {
    const secrets = new Map([...this.#placeholders].map(([secret, placeholder]) => [`"${placeholder}"`, secret]));
    return text.replace(/(?<!\\)"•••• hidden \d+"/g, (found) => secrets.get(found) ?? found);
  }

  #masked(value, schemas, root) {
    const shapes = [...new Set(schemas.flatMap((schema) => alternatives(schema, root)))];
    if (shapes.some(isSecret) || (typeof value === "string" && this.has(value))) return this.#hidden(value);
    const part = (item, key) => this.#masked(item, shapes.map((shape) => partOf(shape, key)).filter(Boolean), root);
    if (typeOf(value) === "array") return value.map(part);
    if (typeOf(value) !== "object") return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, part(item, key)]));
  }

  #hidden(value) {
    if (value === undefined || value === null || value === "") return value;
    const text = JSON.stringify(value);
    if (!this.#placeholders.has(text)) this.#placeholders.set(text, `•••• hidden ${this.#placeholders.size + 1}`);
    return this.#placeholders.get(text);
  }
}
