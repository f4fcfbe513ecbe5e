/** An action that loads its code only when it runs, so that `check` and `--help` wait for no other command's. */
export function lazy<Args extends unknown[]>(
  load: () => Promise<{ default: (...args: Args) => Promise<void> }>,
): (...args: Args) => Promise<void> {
  return async (...args) => (await load()).default(...args);
}
