import { defineConfig } from "vitest/config";

const project = (name, timeout, files) => ({
  // Node 20 cannot parse `await using`, so it is compiled away.
  oxc: { target: "es2022" },
  test: { name, testTimeout: timeout, hookTimeout: timeout, ...files },
});

export default defineConfig({
  test: {
    // The engine takes every core, and its threads spin while they wait for each other.
    fileParallelism: false,
    projects: [
      project("unit", 120_000, { include: ["test/**/*.test.ts"], exclude: ["test/interop/**"] }),
      project("interop", 600_000, { include: ["test/interop/**/*.test.ts"] }),
    ],
  },
});
