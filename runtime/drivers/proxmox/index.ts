import { InputError } from "../../../core/errors.js";

export function openDriver(): never {
  throw new InputError({ message: "this release lacks the proxmox back end", fix: "Use H1." });
}
