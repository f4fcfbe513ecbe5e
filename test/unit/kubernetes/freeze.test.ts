import { expect, test, vi } from "vitest";
import { capture } from "../../../runtime/drivers/kubernetes/exec.js";
import { freeze } from "../../../runtime/drivers/kubernetes/freeze.js";

vi.mock("../../../runtime/drivers/kubernetes/exec.js", () => ({ capture: vi.fn() }));

test.each([
  [{ status: 127, stdout: "", stderr: "sh: not found" }, "sh ended with status 127"],
  [{ status: 3, stdout: " 7 9\n", stderr: "" }, "the processes 7 9 still run"],
])("a freeze that ends with %j is an error", async (result, words) => {
  vi.mocked(capture).mockResolvedValue(result);
  await expect(freeze({}, { namespace: "run", pod: "box.db", container: "db" })).rejects.toThrow(words);
});
