import { InputError } from "../../base/errors.js";
import { largest } from "../../base/numbers.js";
import { Owned } from "../../base/owned.js";
import { type Call, note, warn } from "../../base/progress.js";
import { counted } from "../../base/words.js";
import { columnMap } from "../../formats/rows/field-names.js";
import { encodeReply } from "../../inference/reply-format.js";
import { asPlainText } from "../../models/tokenizer/plain-text.js";
import { train } from "../../training/loop.js";
import { encodeLiterally, extent } from "../encoding.js";
import { namesReward, openRewards } from "../open-rewards.js";
import { byPrompt, holdOutPrompts } from "../prompt-groups.js";
import { type PolicyContext, type PolicyOptions, PolicyRun, type PolicyRunResult } from "../run.js";
import { readScoredRows, type ScoredRow } from "../scored-rows.js";
import { type EncodedRow, type Likelihood, WeightedTrainer } from "../weighted-trainer.js";
import { effectiveSampleSize, isScripted, rowWeights, type WeightRule } from "../weighting.js";

export interface WeightedResult extends PolicyRunResult {
  method: "reward-weighted";
  trainRows: number;
  /** (Σw)² / Σw². Null for the weightings whose weights change with the model. */
  effectiveSampleSize: number | null;
  /** Null if nothing was held out. */
  heldOut: { rows: number; before: Likelihood; after: Likelihood } | null;
}

interface WeightedOptions extends PolicyOptions, WeightRule {
  literal: boolean;
}

export async function trainWeighted(
  context: PolicyContext,
  options: WeightedOptions,
  call: Call,
): Promise<WeightedResult> {
  const { source } = context;
  const { weighting, literal, think } = options;
  const reading = {
    ...call,
    columns: columnMap(options.column),
    eosToken: source.tokenizer.eosToken,
    needsScores: !namesReward(options) && weighting !== "uniform",
  };
  const rows = await readScoredRows(options.data!, { ...reading, defaultSplit: "train" });
  note(call, `${options.data}: ${counted(rows.length, "response")} to ${counted(byPrompt(rows).length, "prompt")}.`);
  const evalRows = options.evalData
    ? await readScoredRows(options.evalData, { ...reading, defaultSplit: "test" })
    : undefined;
  const split = holdOutPrompts(rows, evalRows, options, call);
  if (literal && split.train.some(({ response }) => response === ""))
    throw new InputError("--literal cannot take an empty response, for which the script divides by zero.");

  await using owned = new Owned();
  const run = await PolicyRun.open(
    owned,
    context,
    options,
    { generatedTokens: 0, hasReference: false, files: [] },
    call,
  );
  const encode = (own: ScoredRow[], role: "training" | "held-out", isLiteral: boolean): Promise<EncodedRow[]> =>
    run.encode(own, role, {
      unit: "rows",
      encode: async (row) => ({
        ...row,
        sequence: await (isLiteral ? encodeLiterally : encodeReply)(source, row.prompt, row.response, think),
      }),
      // A joined row's end token is a target, but is never read.
      length: ({ sequence }) => extent(sequence) + Number(!isLiteral),
    });
  const groups = byPrompt(await encode(split.train, "training", literal));
  // Held-out rows are always joined, since that is how a reply is generated.
  const heldOut = await encode(split.heldOut, "held-out", false);
  const reward = await openRewards(run.engine, source.tokenizer, options, call);
  const folder = await run.claim(split, reward?.identity);
  const finished = folder.finishedResult<WeightedResult>(options.out, call);
  if (finished) return finished;

  if (reward) {
    const all = [...groups.flat(), ...heldOut];
    const scores = await reward.rewardSource(
      all.map(({ prompt, response }) => ({
        prompt,
        response: asPlainText(response),
        ...(typeof response !== "string" && { turn: response }),
        truncated: false,
      })),
      call,
    );
    all.forEach((row, index) => (row.score = scores[index]!));
  }
  const weights = rowWeights(
    groups.map((own) => own.map(({ score }) => score)),
    options,
  );
  const trainRows = groups.flat().map((row, index) => ({ ...row, weight: weights[index]! }));
  if (isScripted(weighting))
    warn(
      call,
      `${literal ? "--literal" : `--weighting ${weighting}`} follows the teaching script, and does not favour better answers. The default weighting does.`,
    );
  else if (weighting !== "uniform" && weights.every((weight) => weight === weights[0]))
    warn(call, "Every row has the same weight, so this is ordinary fine-tuning.");

  const depth = largest([...trainRows, ...heldOut].map(({ sequence }) => extent(sequence)));
  const policy = await run.load({ depth, tokens: depth * options.batchSize });
  const size = isScripted(weighting) ? undefined : effectiveSampleSize(weights);
  const trainer = new WeightedTrainer(policy, { train: trainRows, heldOut }, { ...options, effectiveSampleSize: size });
  const position = await train(trainer, { ...options, schedule: "constant" }, folder, call);

  const after = position.evaluation;
  const result: WeightedResult = {
    method: "reward-weighted",
    ...(await run.save(policy, position, folder)),
    trainRows: trainRows.length,
    effectiveSampleSize: size ?? null,
    heldOut: after ? { rows: heldOut.length, before: trainer.memo.before!, after } : null,
  };
  await folder.finish(result);
  return result;
}
