import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { requireRunnable, runCommand } from "../../../runtime/inspect/command.js";
import { shellExports } from "../../../runtime/inspect/variables.js";
import { scratch } from "../../support/cli.js";

const COUNTS_SIGNALS = `
  const { appendFileSync } = require("node:fs");
  const note = (text) => appendFileSync(process.env.NOTES, text);
  for (const name of ["SIGINT", "SIGTERM"])
    process.on(name, () => {
      note(name);
      setTimeout(() => (note(" cleaned"), process.exit(7)), 100);
    });
  note("");
  setInterval(() => {}, 1000);`;

test("an abort reaches the command as one SIGINT, and its clean-up and its guard are awaited", async () => {
  const [notes, stop] = [join(scratch(), "notes"), new AbortController()];
  const isBusy = vi.fn().mockReturnValueOnce(true).mockReturnValue(false);
  const options = { variables: { NOTES: notes }, signal: stop.signal, isBusy };
  const running = runCommand([process.execPath, "-e", COUNTS_SIGNALS], options);
  await vi.waitUntil(() => existsSync(notes), { timeout: 50_000 });
  stop.abort();
  expect(await running).toBe(7);
  expect(readFileSync(notes, "utf8")).toBe("SIGINT cleaned");
  expect(isBusy).toHaveBeenCalledTimes(2);
});

test("a program that does not exist is refused beforehand", async () => {
  await expect(requireRunnable(["no-such-inspect"])).rejects.toThrow('there is no program "no-such-inspect"');
});

test("a shell reads the exported values back as they were", () => {
  const value = `a 'b' "c" $(echo d) \\ *`;
  const script = `${shellExports({ A: value, EMPTY: "" })}\nprintf %s "$A$EMPTY"`;
  expect(execFileSync("sh", ["-c", script], { encoding: "utf8" })).toBe(value);
});
