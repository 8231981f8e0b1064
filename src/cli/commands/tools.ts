import { counted } from "../../base/words.js";
import { type CommandSpec, implementation } from "./spec.js";

export const TOOL_COMMANDS: CommandSpec[] = [
  {
    name: "inspect",
    summary: "Say what a data file, a model, a run or a latent collection holds",
    example: "pairs.jsonl",
    argument: "path",
    async load() {
      const { InspectOptions, inspect } = await import("../../commands/inspect.js");
      const { inspectionSummary } = await import("../inspection-summary.js");
      return implementation(InspectOptions, inspect, inspectionSummary);
    },
  },
  {
    name: "merge",
    summary: "Turn an adapter into a whole model, or the folders of shards into one collection",
    example: "--model runs/reward --out runs/merged",
    async load() {
      const { MergeOptions, merge } = await import("../../commands/merge.js");
      return implementation(
        MergeOptions,
        merge,
        ({ out, items }) => `Saved ${items === undefined ? "" : `${counted(items, "item")} `}to ${out}`,
      );
    },
  },
  {
    name: "worker",
    summary: "Do the items of collect commands that were given --queue",
    example: "--queue redis://localhost:6379 --model models/student",
    aliases: { model: ["student", "modelName", "vqaModel"], endpoint: ["studentEndpoint"] },
    async load() {
      const { WorkerOptions, worker } = await import("../../commands/worker.js");
      return implementation(
        WorkerOptions,
        worker,
        ({ items, failed }) => `Items finished: ${items}. Failed: ${failed}.`,
      );
    },
  },
];
