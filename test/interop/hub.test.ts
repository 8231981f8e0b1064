import { mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test, vi } from "vitest";
import { resolveDataset } from "../../src/formats/hub/dataset.js";
import { resolveModel } from "../../src/formats/hub/index.js";
import { LAYOUTS } from "../formats/dataset-layouts.js";
import { MODEL, useMockHub } from "../formats/setup.js";
import { freshPython } from "../support/python.js";
import { dataFolder } from "../support/data-files.js";

const downloads = (hub) => hub.requests.filter(({ method, path }) => method === "GET" && path.includes("/resolve/"));

test("huggingface_hub uses what we cached, online and offline", async () => {
  const { hub } = await useMockHub();
  hub.addModel("org/tiny", { ...MODEL, "README.md": "not needed" });
  hub.addDataset("org/data", { "data/train.jsonl": "{}" });
  const { path } = await resolveModel("org/tiny", {});
  await resolveDataset("org/data", { defaultSplit: "train" });
  hub.requests = [];

  await freshPython("hub_cache.py", "files", "org/tiny", ...Object.keys(MODEL));
  expect(downloads(hub)).toEqual([]);
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  expect(await freshPython("hub_cache.py", "snapshot", "org/tiny")).toBe(realpathSync(path));
  expect(await freshPython("hub_cache.py", "scan")).toEqual({
    warnings: [],
    repos: [
      ["dataset", "org/data", ["main"], 1],
      ["model", "org/tiny", ["main"], 3],
    ],
  });
});

test.each([["snapshot"], ["files", ...Object.keys(MODEL)]])(
  "we use what huggingface_hub cached as %s, offline and online",
  async (action, ...files) => {
    const { hub } = await useMockHub();
    const commit = hub.addModel("org/tiny", MODEL);
    await freshPython("hub_cache.py", action, "org/tiny", ...files);
    hub.requests = [];
    for (const offline of ["1", "0"]) {
      vi.stubEnv("HF_HUB_OFFLINE", offline);
      expect((await resolveModel("org/tiny", {})).revision).toBe(commit);
    }
    expect(downloads(hub)).toEqual([]);
  },
);

test("the splits that our tests expect are those of the datasets library", async () => {
  await useMockHub();
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  const root = realpathSync(dataFolder());
  for (const [name, { content }] of Object.entries(LAYOUTS)) {
    for (const [path, text] of Object.entries(content)) {
      mkdirSync(dirname(join(root, name, path)), { recursive: true });
      writeFileSync(join(root, name, path), text);
    }
  }
  const found = await freshPython("dataset_splits.py", ...Object.keys(LAYOUTS).map((name) => join(root, name)));
  expect(found).toEqual(Object.values(LAYOUTS).map((layout) => layout.splits));
});
