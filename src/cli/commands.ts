import type { Command } from "../commands/shared/command.js";

export interface CommandEntry {
  /** One word, or a group's name and one more. */
  name: string;
  description: string;
  /** The option that is given without a flag. */
  argument?: string;
  /** Only the command that is named is loaded, which halves the time to start. */
  load(): Promise<{ command: Command }>;
}

export const GROUPS: Record<string, string> = {
  collect: "Gather scored attempts",
  train: "Train a model",
  eval: "Measure a model on labelled data",
  grade: "Mark answers right or wrong",
};

export const COMMANDS: CommandEntry[] = [
  {
    name: "demo",
    description: "Train a reward model on bundled examples, rank answers with it, and audit it",
    load: () => import("../commands/reward/demo.js"),
  },
  {
    name: "train reward",
    description: "Train a reward model on preferences or ratings",
    load: () => import("../commands/reward/train.js"),
  },
  {
    name: "eval reward",
    description: "Measure a scorer's accuracy, beside baselines",
    load: () => import("../commands/reward/eval.js"),
  },
  {
    name: "audit",
    description: "Say why a reward model fails, or what shortcuts its data holds",
    load: () => import("../commands/audit/command.js"),
  },
  {
    name: "debias",
    description: "Take length out of a scorer's scores, without training it again",
    load: () => import("../commands/reward/debias.js"),
  },
  {
    name: "score",
    description: "Print a reward model's score for each row",
    load: () => import("../commands/reward/score.js"),
  },
  {
    name: "serve",
    description: "Serve a reward model over HTTP, to OpenRLHF, verl or your own code",
    load: () => import("../commands/reward/serve.js"),
  },
  {
    name: "generate",
    description: "Write a reply: sampled, by beam search, or the best of several by a reward model",
    load: () => import("../commands/policy/generate.js"),
  },
  {
    name: "collect responses",
    description: "Sample a student's responses beside a teacher's, and set a fixed test set aside",
    load: () => import("../commands/critic/collect.js"),
  },
  {
    name: "train critic",
    description: "Train a reward model to put a teacher's responses above a student's",
    load: () => import("../commands/critic/train.js"),
  },
  {
    name: "train policy",
    description: "Fine-tune a language model on scored responses, or by GRPO on a reward",
    load: () => import("../commands/policy/train.js"),
  },
  {
    name: "collect latent",
    description: "Grow trees of latent thoughts, and label each node by the answers below it",
    load: () => import("../commands/latent/collect.js"),
  },
  {
    name: "collect steps",
    description: "Sample written solutions, and label each step by the rollouts from it",
    load: () => import("../commands/steps/collect.js"),
  },
  {
    name: "train prm",
    description: "Train a process reward model on latent trees or written steps",
    load: () => import("../commands/latent/train-prm.js"),
  },
  {
    name: "eval prm",
    description: "Compare a process reward model's choice with the majority vote, or see whether it finds wrong steps",
    load: () => import("../commands/latent/eval-prm.js"),
  },
  {
    name: "solve",
    description: "Answer a question by a search that a PRM guides, in latent thoughts or written steps",
    load: () => import("../commands/latent/solve.js"),
  },
  {
    name: "grade answers",
    description: "Compare the answer in each response with its gold",
    load: () => import("../commands/latent/grade-answers.js"),
  },
  {
    name: "collect shot-beams",
    description: "Search each query's pool for the examples that help an answering model most",
    load: () => import("../commands/selector/collect-beams.js"),
  },
  {
    name: "collect shots",
    description: "Grade the answers that proposed examples lead to, as RL data for a selector",
    load: () => import("../commands/selector/collect-shots.js"),
  },
  {
    name: "train selector",
    description: "Train an example selector on beam data, or further on an RL file's rewards",
    load: () => import("../commands/selector/train.js"),
  },
  {
    name: "eval selector",
    description: "Compare selectors with random and retrieved examples on held-out queries",
    load: () => import("../commands/selector/eval.js"),
  },
  {
    name: "select",
    description: "Pick the solved examples to put before a new question",
    load: () => import("../commands/selector/select.js"),
  },
  {
    name: "grade vqa",
    description: "Score short answers by VQA accuracy",
    load: () => import("../commands/selector/grade-vqa.js"),
  },
  {
    name: "grade shots",
    description: "Grade the generations in an RL file again, with no model",
    load: () => import("../commands/selector/grade-shots.js"),
  },
  {
    name: "inspect",
    description: "Say what a data file, a model, a run or a latent collection holds",
    argument: "path",
    load: () => import("../commands/tools/inspect.js"),
  },
  {
    name: "merge",
    description: "Turn an adapter into a whole model, or the folders of shards into one collection",
    load: () => import("../commands/tools/merge.js"),
  },
  {
    name: "worker",
    description: "Do the items of collect commands that were given --queue",
    load: () => import("../commands/tools/worker.js"),
  },
];
