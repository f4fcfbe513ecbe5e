/**
 * Writes the next version of a reviewed text, for a person to read before it is committed:
 *   node dist/scripts/draft-reviewed.js NAME FILE...
 * It judges the files, and takes what the rules offered as NAME and did not recognise.
 */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { REVIEWED_FOLDER, readReviewed, UNRECOGNISED } from "../policy-packs/reviewed/index.js";
import { disk } from "../policy-packs/sources/disk.js";
import { review } from "../review/review.js";
import { readSubject } from "../review/subject.js";

const [name, ...files] = process.argv.slice(2);
const offered = new Set<string>();
UNRECOGNISED.subscribe((message) => {
  const unrecognised = message as { name: string; text: string };
  if (unrecognised.name === name) offered.add(unrecognised.text);
});
for (const file of files) review(await readSubject(file, disk));

// A rule may offer every container's command, so take the text that is most like the newest version.
const newest = readReviewed(REVIEWED_FOLDER).findLast((text) => text.name === name);
const newestLines = new Set(newest?.text.split("\n"));
const sharedLines = (text: string): number => text.split("\n").filter((line) => newestLines.has(line)).length;
const [closest] = [...offered].sort((first, second) => sharedLines(second) - sharedLines(first));
if (closest === undefined) {
  console.error("The rules met no new text of that name. Usage: draft-reviewed.js NAME FILE...");
  process.exitCode = 1;
} else {
  const file = join(REVIEWED_FOLDER, `${name}.v${(newest?.version ?? 0) + 1}.txt`);
  writeFileSync(file, closest);
  console.log(file);
}
