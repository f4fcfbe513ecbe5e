import { execFile } from "node:child_process";

/** Runs a program to its end, and rejects with its error output if it fails. */
export function runProgram(program: string, args: string[], input = ""): Promise<void> {
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, (error) => (error ? reject(error) : resolve()));
    child.stdin?.on("error", () => {}).end(input);
  });
}
