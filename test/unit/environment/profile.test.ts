import { expect, test } from "vitest";
import { formatProfile, parseProfile } from "../../../core/profile.js";

test.each([
  ["T0.H1.N2", "T0.H1.N2"],
  [" n1.t1.h3 ", "T1.H3.N1"],
  ["T0.H0.N0", "T0.H0.N0"],
  ["T2.H0.N2", "T2.H0.N2"],
])("%j is %s", (text, canonical) => {
  expect(formatProfile(parseProfile(text))).toBe(canonical);
});

test.each([
  ["T0.H1", "has no network (N) level"],
  ["T0.H1.N3", 'unknown level "N3"'],
  ["T0.H1.N1.N2", "names the network (N) axis twice"],
  ["T0.H1.N1.N1", "names the network (N) axis twice"],
  ["T0-H1-N2", "unknown level"],
  ["", "unknown level"],
  ["T0.H0.N2", "H0 has no sandbox"],
  ["T1.H0.N1", "H0 has no sandbox"],
])("%j is refused", (text, cause) => {
  expect(() => parseProfile(text)).toThrow(cause);
});
