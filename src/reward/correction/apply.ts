import { InputError } from "../../base/errors.js";
import { type Call, warn } from "../../base/progress.js";
import { printable } from "../../base/words.js";
import type { Scorer } from "../../inference/types.js";
import { calibrated } from "../../stats/calibration.js";
import { checkedRows } from "../scorer.js";
import { amountAt, lengthOf } from "./curve.js";
import { type Correction, readCorrection } from "./file.js";

interface Corrected {
  kind: Correction["scorer"]["kind"];
  modelIdentity: () => Promise<string>;
  isPairwise?: boolean;
  /** The correction in the folder that named it. */
  own?: Correction;
}

/** The correction that a scorer is to get, if any. `folder` is --correction. */
export async function correctionFor(
  { kind, modelIdentity, isPairwise, own }: Corrected,
  folder: string | undefined,
  call: Call,
): Promise<Correction | undefined> {
  if (own && folder !== undefined)
    throw new InputError("this model has a length correction already", "Leave --correction out.", { file: own.folder });
  const correction = folder === undefined ? own : await readCorrection(folder);
  if (!correction) return undefined;
  if (isPairwise) throw new InputError("--correction and --pairwise exclude each other.", "It corrects single scores.");
  const { scorer } = correction;
  if (scorer.identity === (await modelIdentity())) return correction;
  // Only weights can be known to differ. A server may well run the checkpoint that it was fitted on.
  if (kind === "checkpoint" && scorer.kind === "checkpoint") {
    const remedy = "Fit it again with `rewardtree debias`.";
    throw new InputError("this correction was fitted for other weights", remedy, { file: correction.folder });
  }
  warn(
    call,
    `${correction.folder} was fitted for ${printable(scorer.name)}. It is right only if this scores the same.`,
  );
  return correction;
}

/** The scorer's own probability belongs to its uncorrected score, so it is replaced or left out. */
export function correctedScorer(scorer: Scorer, correction: Correction, eosToken?: string): Scorer {
  const { calibration } = correction;
  return {
    async score(rows, call) {
      const lengths = checkedRows(rows).map(({ response }) => lengthOf(response, eosToken));
      return (await scorer.score(rows, call)).map(({ probability: _, ...result }, i) => {
        const score = result.score - amountAt(correction, lengths[i]!);
        const isCalibrated = calibration && result.unparsed === undefined;
        return { ...result, score, ...(isCalibrated && { probability: calibrated(calibration, score) }) };
      });
    },
  };
}
