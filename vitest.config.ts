import { defineConfig } from "vitest/config";

const LIVE = {
  testTimeout: 900_000,
  hookTimeout: 900_000,
  maxConcurrency: 4,
  env: { AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" },
};

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: "unit",
          include: ["test/unit/**/*.test.ts"],
          setupFiles: "policy-packs/lean-sdk.ts",
          testTimeout: 60_000,
        },
      },
      {
        test: {
          name: "lab",
          include: ["test/lab/**/*.test.ts"],
          ...LIVE,
          env: { ...LIVE.env, SANDFLEET_LAB_NO_COMPILER: "true" },
        },
      },
      { test: { name: "package", include: ["test/package/*.test.ts"], ...LIVE } },
    ],
  },
});
