import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { product } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { TensorFiles, writeSafetensors } from "../../src/formats/safetensors.js";
import { floatTensor } from "../../src/models/checkpoint.js";
import { readArchitecture, readConfig } from "../../src/models/source.js";
import { dataFolder } from "./data-files.js";

export function copyOf(folder) {
  const copy = dataFolder();
  cpSync(folder, copy, { recursive: true });
  return copy;
}

export function editJson(file, changes) {
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), ...changes }));
}

/** A copy of a fixture folder with some keys of one JSON file replaced. */
export function withJson(folder, file, changes) {
  const copy = copyOf(folder);
  editJson(join(copy, file), changes);
  return copy;
}

/** Rewrites a safetensors file after `edit` has changed its tensors, each `{ shape, values }` by name. */
export async function editTensors(file, edit) {
  const tensors = {};
  await using files = await TensorFiles.open(file);
  for (const [name, { shape }] of files.entries) tensors[name] = { shape, values: await files.floats(name) };
  edit(tensors);
  const edited = Object.entries(tensors).map(([name, { shape, values }]) => floatTensor(name, shape, () => values));
  await writeSafetensors(file, edited, { format: "pt" });
}

/** A fixture's family and tokenizer at other sizes, with new random weights. */
export async function resized(family, sizes) {
  const folder = withJson(`test/fixtures/models/${family}`, "config.json", { layer_types: null, ...sizes });
  const { tensors, prefix } = readArchitecture(await readConfig(join(folder, "config.json")));
  const random = new Random(1, "resized");
  const filled = tensors.map(({ name, shape }) =>
    floatTensor(prefix + name, shape, () => new Float32Array(product(shape)).map(() => random.uniform() - 0.5)),
  );
  await writeSafetensors(join(folder, "model.safetensors"), filled, { format: "pt" });
  return folder;
}
