import { type Call, warn } from "../../base/progress.js";
import { dot } from "../../base/vectors.js";
import type { Device } from "../../tensor/device.js";
import { calibrateLevels } from "./calibrate.js";
import type { PrmModel } from "./model.js";
import type { Split } from "./split.js";
import { fitWeight, L2_WEIGHT, type LabelledState, STATE_PROBES, type StateProbeName } from "./state-probe.js";
import { answersOf, labelsDiffer, leavesOf, type Tree } from "./trees.js";

export const RECOLLECT = "A collection gains the states when `collect latent` makes it again, with --overwrite.";

/** What one probe compares within a question. */
function groupOf(name: StateProbeName, tree: Tree): LabelledState[] {
  const items =
    name === "judger"
      ? leavesOf(tree)
      : answersOf(tree).map(({ state, isCorrect }) => ({ state, label: Number(isCorrect) }));
  return items.flatMap(({ state, label }) => (state ? [{ state, label }] : []));
}

/** Fits each probe for which some training question has states with unlike labels, and calibrates it on validation. */
export async function fitStateProbes(
  device: Device,
  { train, validation }: Omit<Split, "test">,
  call: Call,
): Promise<PrmModel["stateProbes"]> {
  const probes: PrmModel["stateProbes"] = {};
  for (const name of STATE_PROBES) {
    const groups = train.map((tree) => groupOf(name, tree)).filter(labelsDiffer);
    if (groups.length === 0) continue;
    const weight = await fitWeight(device, groups, L2_WEIGHT, call);
    const held = validation.flatMap((tree) => groupOf(name, tree));
    const [calibration] = calibrateLevels([
      held.map(({ state, label }) => ({ score: dot(weight, state), target: label })),
    ]);
    probes[name] = { weight, calibration: calibration! };
  }
  const lacking = train.filter((tree) => groupOf("answer", tree).length === 0).length;
  if (lacking > 0) {
    const outcome = probes.answer ? "the second stage learns from the others" : "this PRM is the first stage alone";
    warn(call, `${lacking} of ${train.length} training trees lack their answers' states, so ${outcome}. ${RECOLLECT}`);
  }
  return probes;
}
