import { InputError } from "../base/errors.js";
import type { Config } from "./config.js";

/** By the ending of a model's class: the classes of transformers through which it is opened, or trained as a scorer. */
const OPENERS: [RegExp, string[]][] = [
  [/ForSequenceClassification$/, ["AutoModelForSequenceClassification"]],
  [/ForTokenClassification$/, ["AutoModelForTokenClassification"]],
  [/(ForCausalLM|LMHeadModel)$/, ["AutoModelForCausalLM", "AutoModelForSequenceClassification"]],
];

export function classOf(config: Config): string {
  const [name] = [config.values.architectures].flat();
  return typeof name === "string" ? name : "";
}

/** Qwen2.5-Math-PRM: transformers' own backbone under a head of two layers, which is computed here. */
export const isQwenPrm = (config: Config): boolean => classOf(config) === "Qwen2ForProcessRewardModel";

/**
 * Code in a model's repository may compute anything, whatever its model_type says. An entry of auto_map that does not
 * open this model, such as one that a classifier has inherited from its base, changes nothing.
 */
export function refuseOwnCode(config: Config): void {
  // OpenRLHF puts its head on transformers' own backbone.
  if (config.has("value_head_prefix") || isQwenPrm(config)) return;
  const name = classOf(config);
  const openers = OPENERS.find(([ending]) => ending.test(name))?.[1];
  const entry = Object.entries(config.section("auto_map").values).find(
    ([opener, code]) =>
      typeof code === "string" &&
      opener.startsWith("AutoModel") &&
      (!openers || openers.includes(opener) || code.endsWith(`.${name}`)),
  );
  if (!entry) return;
  throw new InputError(
    `this model needs its own Python code (trust_remote_code): auto_map names ${JSON.stringify(entry[1]).slice(0, 120)}`,
    "rewardtree runs no code from a model. Serve it with its own code and give an endpoint, or choose another model. " +
      "If transformers' own class gives the same results, remove auto_map from a copy of the model.",
    { file: config.file },
  );
}
