import { isProperties, type Properties, type Value } from "./values.js";

/**
 * Replaces the ignored parts of `inputs` with what the resource has now. The engine has only put the old
 * inputs there, which would still undo a change made behind Pulumi's back.
 */
export function ignoreChanges(inputs: Properties, state: Properties, paths: string[]): Properties {
  return paths.reduce((result, path) => keep(result, state, parsePath(path)) as Properties, inputs);
}

/** Reads paths such as `a.b[0]["c.d"]` and `a[*].b`. */
function parsePath(path: string): string[] {
  return [...path.matchAll(/"(?:[^"\\]|\\.)*"|[^.[\]]+/g)].map(([step]) => (step[0] === '"' ? JSON.parse(step) : step));
}

function keep(input: Value | undefined, state: Value | undefined, [step, ...rest]: string[]): Value {
  if (step === undefined) return state ?? null;
  if (Array.isArray(input) && Array.isArray(state)) {
    const selects = (index: number): boolean => index < state.length && (step === "*" || step === String(index));
    return input.map((element, index) => (selects(index) ? keep(element, state[index], rest) : element));
  }
  if (!isProperties(input) || !isProperties(state)) return input ?? null;

  const result = { ...input };
  for (const key of step === "*" ? Object.keys({ ...input, ...state }) : [step]) {
    const value = keep(input[key], state[key], rest);
    if (value === null) delete result[key];
    else result[key] = value;
  }
  return result;
}
