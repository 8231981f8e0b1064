// One epoch of DPO with LoRA, here and in TRL, in CPU seconds on one thread. It needs the TRL of bench/install.
// Usage: npx tsx bench/dpo.ts DATA [PAIRS_IN_A_PASS]
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DEFAULT_MODEL } from "../src/commands/shared/options.js";
import { loadFeedback } from "../src/data/load.js";
import { resolveModel } from "../src/formats/hub/index.js";
import { trainPolicy } from "../src/index.js";
import { interpreter } from "../test/support/python.js";
import { KEEP_FREED_MEMORY, run } from "./contestants.js";

const [data, inAPass = "4"] = process.argv.slice(2);
if (!data) throw new Error("Usage: dpo.ts DATA [PAIRS_IN_A_PASS]");
const job = { model: (await resolveModel(DEFAULT_MODEL)).path, batchSize: 128, threads: 1 };

// Ours includes loading the model and saving the adapter.
for (const precision of ["q8", "f32"] as const) {
  const out = await mkdtemp(join(tmpdir(), "rewardtree-dpo-"));
  const started = process.cpuUsage();
  const { trainPairs } = await trainPolicy({ ...job, method: "dpo", data, out, precision, epochs: 1, holdOut: 0 });
  const { user, system } = process.cpuUsage(started);
  console.log(JSON.stringify({ seconds: [(user + system) / 1e6], using: `rewardtree, ${precision}`, trainPairs }));
  await rm(out, { recursive: true });
}

const input = JSON.stringify({ ...job, groups: (await loadFeedback(data)).groups });
console.log(JSON.stringify(run([interpreter, "bench/peer/dpo.py", inAPass], KEEP_FREED_MEMORY, input)));
