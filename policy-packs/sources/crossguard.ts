function read(container: object, key: string): unknown {
  try {
    const value: unknown = Reflect.get(container, key);
    if (Array.isArray(value)) return Object.keys(value).map((index) => read(value, index));
    return typeof value === "object" && value !== null ? plainProps(value) : value;
  } catch (error) {
    // CrossGuard's UnknownValueError has no type declaration. Tests pin this field.
    const mark = (error as { unknownTypeSentinel?: string }).unknownTypeSentinel;
    if (mark === undefined) throw error;
    return mark;
  }
}

/**
 * A copy of CrossGuard's props with the engine's marks where values are unknown. Reading an unknown value
 * from the original throws, and CrossGuard turns that into a mere warning and lets the stack through.
 */
export function plainProps(props: object): Record<string, unknown> {
  return Object.fromEntries(Object.keys(props).map((key) => [key, read(props, key)]));
}
