// From the options of `collect latent` to the settings that decide a question's result.
import { InputError } from "../base/errors.js";
import { flagName } from "../base/names.js";
import { type Call, note, warn } from "../base/progress.js";
import type { Collecting } from "./collect.js";
import { checkShape, levelCounts } from "./shape.js";

const preset = (
  [numPaths, latentSteps, temperature, topP]: number[],
  diversityStrategy: string,
  pruningStrategy: string,
  mergeThreshold?: number,
): object => ({
  ...{ numPaths, latentSteps, temperature, topP, diversityStrategy, pruningStrategy },
  ...(mergeThreshold !== undefined && { enableMerging: true, mergeThreshold }),
});

export const PRESETS = {
  fast: preset([3, 5, 0.6, 0.9], "temperature", "topk", 0.95),
  conservative: preset([3, 10, 0.6, 0.9], "temperature", "topk", 0.95),
  balanced: preset([5, 10, 0.7, 0.95], "hybrid", "adaptive", 0.9),
  aggressive: preset([10, 15, 0.8, 0.95], "hybrid", "diversity", 0.85),
  quality: preset([15, 20, 0.8, 0.95], "hybrid", "diversity"),
  // Soft thoughts give more distinct answers than noise on hidden states does, also for a model that can read those.
  prm: { branching: "4,2,2", latentSteps: 4, latentFeedback: "soft", promptMode: "inline", temperature: 0 },
};
const PRM_SAMPLES = { rollouts: 16, promptMode: "inline" };

/** Whoever gives one of these has a recipe of their own, and the `prm` preset would change what it means. */
const OWN_RECIPE = [
  ...["branching", "numPaths", "numParentPaths", "latentSteps", "promptMode", "think"],
  ...["diversityStrategy", "noiseScale", "latentSpaceRealign", "pruningStrategy", "enableMerging"],
];

interface Given {
  collectPrmData?: boolean;
  configPreset?: string;
  method?: string;
  latentFeedback?: string;
  numPaths?: number;
  pruningStrategy?: string;
  rollouts?: number;
  task?: string;
  difficulty?: number;
}

/** The preset that is named, or `prm` for a collection of PRM data that leaves the tree to the defaults. */
export function presetName(given: Given, call: Call): string | undefined {
  if (given.configPreset !== undefined || !given.collectPrmData) return given.configPreset;
  const own = [
    ...(given.method === "baseline" ? ["think"] : OWN_RECIPE).filter(
      (key) => (given[key as keyof Given] ?? false) !== false,
    ),
    ...(given.method === "latent_mas" ? ["method"] : []),
    ...((given.latentFeedback ?? "soft") === "soft" ? [] : ["latentFeedback"]),
  ];
  if (own.length === 0) note(call, "Using --config-preset prm.");
  else note(call, `With ${flagName(own[0]!)} the recipe is your own. To start from ours, add --config-preset prm.`);
  return own.length === 0 ? "prm" : undefined;
}

/** The defaults that a preset sets. */
export function presetValues(given: Given): object {
  const { configPreset = "", method, task, difficulty = 1, numPaths, rollouts = 1 } = given;
  if (configPreset !== "prm") return Object.hasOwn(PRESETS, configPreset) ? PRESETS[configPreset as "fast"] : {};
  // A greedy small model that has not finished by then is mostly in a loop, which would take most of the time.
  const maxNewTokens = task === "arithmetic" ? 24 * (1 + difficulty) : task === "svamp" ? 128 : 256;
  if (method === "baseline") return { ...PRM_SAMPLES, maxNewTokens };
  const { branching, temperature, ...rest } = PRESETS.prm;
  return {
    ...rest,
    maxNewTokens,
    ...(numPaths === undefined && { branching }),
    ...(given.pruningStrategy === undefined && { prmDisablePruning: true }),
    ...(rollouts === 1 && { temperature }),
  };
}

interface TreeOptions extends Omit<Collecting, "shape" | "pruningStrategy" | "mergeThreshold"> {
  branching?: string | number[];
  numPaths: number;
  numParentPaths?: number;
  pruningStrategy?: Collecting["pruningStrategy"];
  prmDisablePruning: boolean;
  enableMerging: boolean;
  mergeThreshold: number;
  prmDisableMerging: boolean;
}

/** Only what decides a question's result, so that flags which mean the same can resume each other. */
export function collectingOf(flags: TreeOptions): Collecting {
  const { method, branching, numPaths, numParentPaths = numPaths } = flags;
  const isTree = method === "latent_mas_multipath";
  const shape = branching ? { branching: levelCounts(branching) } : { numPaths, numParentPaths };
  const pruning = flags.pruningStrategy ?? (branching ? null : "adaptive");
  const { promptMode, latentSteps, diversityStrategy, temperature, topP, maxNewTokens, think } = flags;
  const { rollouts, generateBs, seed, latentConsistencyMetric, topkK } = flags;
  return {
    ...{ method, promptMode, latentSteps, diversityStrategy, temperature, topP, maxNewTokens, think },
    ...{ rollouts, generateBs, seed, latentConsistencyMetric, topkK },
    shape: isTree ? checkShape(shape) : { branching: [1, 1, 1] },
    noiseScale: isTree ? flags.noiseScale : 0,
    pruningStrategy: isTree && !flags.prmDisablePruning ? pruning : null,
    mergeThreshold: isTree && flags.enableMerging && !flags.prmDisableMerging ? flags.mergeThreshold : null,
  };
}

/** Says before the long run what would make its labels poor. */
export function reviewSettings(settings: Collecting, collectPrmData: boolean, call: Call): void {
  const { method, shape, latentSteps, pruningStrategy, mergeThreshold } = settings;
  if (settings.rollouts > 1 && settings.temperature === 0) {
    warn(call, "At --temperature 0 all the --rollouts of a leaf are the same.");
  }
  if (!collectPrmData) return;
  if (method === "baseline") {
    if (settings.temperature > 0 && settings.rollouts > 1) return;
    const cause =
      "With --method baseline a PRM learns by comparing the samples of a question, and these cannot differ.";
    throw new InputError(cause, "Use --rollouts 16 and a --temperature above 0, or leave out --collect-prm-data.");
  }
  if (latentSteps === 0)
    throw new InputError("--latent-steps 0 gives no vectors for a PRM.", "Change it, or use --method baseline.");
  const switches = [pruningStrategy && "--prm-disable-pruning", mergeThreshold !== null && "--prm-disable-merging"];
  if (switches.some(Boolean)) {
    warn(call, `Removing nodes makes the labels sparse and biased. Add ${switches.filter(Boolean).join(" and ")}.`);
  } else if ("numPaths" in shape && shape.numParentPaths >= shape.numPaths) {
    const chains = `${shape.numPaths} separate chain${shape.numPaths === 1 ? "" : "s"}`;
    note(call, `Each tree is ${chains}, so an inner label only copies one leaf. --branching 4,2,2 gives richer ones.`);
  }
}
