import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

// Files run side by side, and the engine's threads spin while they wait for each other, so each file gets one.
const env = { REWARDTREE_THREADS: "1", OMP_NUM_THREADS: "1" };

const project = (name, timeout, files) => ({
  // Node 20 cannot parse `await using`, so it is compiled away.
  oxc: { target: "es2022" },
  test: { name, env, testTimeout: timeout, hookTimeout: timeout, ...files },
});

export default defineConfig({
  test: {
    // The extra worker uses the core of a test that waits for a download, a retry or a stale lock.
    maxWorkers: Math.min(4, availableParallelism() + 1),
    projects: [
      project("unit", 120_000, { include: ["test/**/*.test.ts"], exclude: ["test/{interop,install}/**"] }),
      project("interop", 600_000, {
        include: ["test/interop/**/*.test.ts"],
        globalSetup: "test/support/python-setup.ts",
      }),
      project("install", 900_000, { include: ["test/install/*.test.ts"] }),
    ],
  },
});
