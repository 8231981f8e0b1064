import { LATENT_COMMANDS } from "./commands/latent.js";
import { RESPONSE_COMMANDS } from "./commands/responses.js";
import { REWARD_COMMANDS } from "./commands/reward.js";
import { SELECTOR_COMMANDS } from "./commands/selector.js";
import { TOOL_COMMANDS } from "./commands/tools.js";

export const GROUPS: Record<string, string> = {
  collect: "Gather scored attempts",
  train: "Train a model",
  eval: "Measure a model on labelled data",
  grade: "Mark answers right or wrong",
};

export const COMMANDS = [
  ...REWARD_COMMANDS,
  ...RESPONSE_COMMANDS,
  ...LATENT_COMMANDS,
  ...SELECTOR_COMMANDS,
  ...TOOL_COMMANDS,
];
