/** The engine leaves its plugins running when a signal ends it. */
export function exitWithParent(): void {
  const parent = process.ppid;
  setInterval(() => {
    if (process.ppid !== parent) process.exit(1);
  }, 250).unref();
}

/** The arguments for `spawn` that have the kernel end a child when this process ends, however that happens. */
export function tiedToThisProcess(program: string, args: string[] = []): [string, string[]] {
  return ["setpriv", ["--pdeathsig", "KILL", program, ...args]];
}
