import { type CommandSpec, implementation } from "./spec.js";

export const REWARD_COMMANDS: CommandSpec[] = [
  {
    name: "demo",
    summary: "Train a reward model on bundled examples, rank answers with it, and audit it",
    example: '--prompt "Why is the sky blue?" --out runs/demo',
    async load() {
      const { DemoOptions, demo } = await import("../../commands/demo.js");
      const { demoSummary } = await import("../reward-summaries.js");
      return implementation(DemoOptions, demo, demoSummary);
    },
  },
  {
    name: "train reward",
    summary: "Train a reward model on preferences or ratings",
    example: "--data pairs.jsonl --out runs/reward",
    async load() {
      const { TrainRewardOptions, trainReward } = await import("../../commands/train-reward.js");
      const { trainingSummary } = await import("../reward-summaries.js");
      return implementation(TrainRewardOptions, trainReward, trainingSummary);
    },
  },
  {
    name: "eval reward",
    summary: "Measure a reward model's accuracy, beside the length baseline",
    example: "--model runs/reward --data test.jsonl",
    async load() {
      const { EvalRewardOptions, evalReward } = await import("../../commands/eval-reward.js");
      const { evaluationSummary } = await import("../reward-summaries.js");
      return implementation(EvalRewardOptions, evalReward, evaluationSummary);
    },
  },
  {
    name: "audit",
    summary: "Say why a reward model fails, or what shortcuts its data holds",
    example: "--model runs/critic --data train.jsonl --eval-data test.jsonl",
    async load() {
      const { AuditFlags, runAuditCommand, auditStatus } = await import("../audit-command.js");
      const { auditSummary } = await import("../audit-summary.js");
      return implementation(AuditFlags, runAuditCommand, auditSummary, auditStatus);
    },
  },
  {
    name: "score",
    summary: "Print a reward model's score for each row",
    example: "--model runs/reward --data responses.jsonl",
    async load() {
      const { ScoreOptions, score } = await import("../../commands/score.js");
      return implementation(ScoreOptions, score, ({ scores }) => scores.map((value) => value.toFixed(6)).join("\n"));
    },
  },
  {
    name: "serve",
    summary: "Serve a reward model over HTTP, to OpenRLHF, verl or your own code",
    example: "--model runs/reward --port 8000",
    async load() {
      const { ServeOptions, serve } = await import("../../commands/serve.js");
      // The result is printed once the server is ready, and the server keeps the process alive until the signal.
      return implementation(ServeOptions, serve, ({ url }) => `Serving at ${url}`);
    },
  },
];
