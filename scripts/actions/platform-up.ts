import { loadEnvironment } from "../../core/environment/load.js";
import { disk } from "../../policy-packs/sources/disk.js";
import { platformUp } from "../../runtime/life-cycle/platform.js";
import { interruptibly } from "../../runtime/system/interruption.js";
import { type FormatOption, print } from "../output.js";

export default async function (file: string, options: FormatOption): Promise<void> {
  const loaded = loadEnvironment(file, disk);
  const stack = await interruptibly((signal) => platformUp(loaded, signal));
  print(options, { stack }, () => stack);
}
