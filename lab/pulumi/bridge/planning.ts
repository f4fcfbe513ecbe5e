// The parts of a plan that Terraform itself does, before and after it asks the provider.
import { isProperties, mapValues, type Properties, UNKNOWN, type Value } from "../values.js";
import type { Field, ObjectShape, Shape } from "./shape.js";

/** The configuration, with each computed attribute that it leaves unset taken from the prior state. */
export function proposeState(shape: Shape, prior: Value, config: Value): Value {
  if (shape.kind === "object" && isProperties(config) && isProperties(prior)) {
    return Object.fromEntries(
      shape.fields.map(({ terraform, shape, computed }) => {
        const [before, wanted] = [prior[terraform] ?? null, config[terraform] ?? null];
        return [terraform, computed && wanted === null ? before : proposeState(shape, before, wanted)];
      }),
    );
  }
  if (shape.kind === "map" && isProperties(config) && isProperties(prior)) {
    return mapValues(config, (item, key) => proposeState(shape.element, prior[key] ?? null, item));
  }
  if (shape.kind === "list" && Array.isArray(config) && Array.isArray(prior)) {
    return config.map((item, index) => proposeState(shape.element, prior[index] ?? null, item));
  }
  if (shape.kind === "set" && Array.isArray(config) && Array.isArray(prior)) {
    // The elements of a set have no identity, so one matches when the configuration would leave it as it is.
    const unmatched = [...prior];
    return config.map((item) => {
      const index = unmatched.findIndex((old) => same(shape.element, old, proposeState(shape.element, old, item)));
      return index < 0 ? item : proposeState(shape.element, unmatched.splice(index, 1)[0] ?? null, item);
    });
  }
  return config;
}

/** The top-level fields that a plan changes. One that the provider merely computes afresh does not count. */
export function changedFields(shape: ObjectShape, prior: Properties, config: Properties, planned: Properties): Field[] {
  return shape.fields.filter((field) => {
    const value = (object: Properties): Value => object[field.terraform] ?? null;
    const recomputed = value(planned) === UNKNOWN && isEmpty(value(config));
    const removedBlock = field.emptyWhenUnset && !isEmpty(value(prior));
    return (!recomputed || removedBlock) && !same(field.shape, value(prior), value(planned));
  });
}

function same(shape: Shape, left: Value, right: Value): boolean {
  return canonical(shape, left) === canonical(shape, right);
}

function isEmpty(value: Value): boolean {
  return value === null || value === "" || (typeof value === "object" && Object.keys(value).length === 0);
}

/** Providers freely swap null for an empty value, and reorder sets. */
function canonical(shape: Shape, value: Value): string {
  if (isEmpty(value)) return "null";
  if (shape.kind === "object" && isProperties(value)) {
    return `{${shape.fields.map((field) => canonical(field.shape, value[field.terraform] ?? null))}}`;
  }
  if (!("element" in shape) || typeof value !== "object" || value === null) return JSON.stringify(value);
  const items = Object.entries(value).map(
    ([key, item]) => `${shape.kind === "set" ? "" : JSON.stringify(key)}:${canonical(shape.element, item)}`,
  );
  return `[${items.sort()}]`;
}
