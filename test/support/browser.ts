import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { chromium } from "playwright-core";
import { onTestFinished } from "vitest";

/** Opens a file in the Chromium on PATH. `events` lists every dialog, console message and further request. */
export async function openPage(file: string) {
  const executablePath = (await execa("sh", ["-c", "command -v chromium"])).stdout;
  const browser = await chromium.launch({ executablePath });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1000, height: 800 } });
  const [url, events] = [pathToFileURL(file).href, [] as string[]];
  page.on("dialog", (dialog) => events.push(`dialog ${dialog.message()}`));
  page.on("console", (message) => events.push(`console ${message.text()}`));
  page.on("request", (request) => request.url() !== url && events.push(`request ${request.url()}`));
  await page.goto(url);
  return { page, events };
}
