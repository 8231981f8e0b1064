import { z } from "zod";
import { openAndAudit } from "../../audit/audit.js";
import type { AuditResult } from "../../audit/result.js";
import { WORD_RULES } from "../../audit/words.js";
import { InputError } from "../../base/errors.js";
import { count, file, model, name, parseOptions, seed, under } from "../../base/options.js";
import type { Call } from "../../base/progress.js";
import { sampleCount, samplingOptions } from "../../inference/sampling-options.js";
import type { Scorer } from "../../inference/types.js";
import { auditPage } from "../../report/audit/page.js";
import { checkPagePath, writePage } from "../../report/page.js";
import { checkNeeds } from "../shared/needs.js";
import {
  encodingOptions,
  endpointOptions,
  engineOptions,
  roleOptions,
  rowOptions,
  treeOptions,
} from "../shared/options.js";
import { protocolOption } from "../shared/scorer-options.js";

const files = z.array(name).default([]).meta({ value: "file" });
const temperature = z.number().min(0).optional();

export const AuditOptions = z.strictObject({
  ...roleOptions("model"),
  model: model.optional().describe("Reward model to audit: a folder, a hub name, or its name at --endpoint"),
  data: files.describe("Pairs that the scorer was trained on, or any pairs to check; may be repeated"),
  evalData: files.describe("Pairs that the scorer was not trained on; may be repeated"),
  html: file.optional().describe("File to write the report to; audit.html by default"),
  ...under("Recorded scores", {
    saved: file.optional().describe("Pairs saved in training: responses.jsonl, a .pt file or a folder of them"),
    trainScores: file.optional().describe("Pairs with the scores that training logged"),
    testScores: file.optional().describe("Pairs with the scores that a test gave"),
    trainAccuracy: z
      .number()
      .min(0)
      .max(1)
      .optional()
      .describe("Accuracy that training logged, from 0 to 1, if it saved no pairs"),
    saveScores: file.optional().describe("File to write the scored pairs to"),
  }),
  ...under("Data", {
    fresh: file.optional().describe("Pairs for rung 3: new responses to training prompts, sampled as in training"),
    shifted: file.optional().describe("Pairs for rung 4: responses to training prompts, sampled in another way"),
    unseen: file.optional().describe("Pairs for rung 5: prompts that the scorer was not trained on"),
    ...rowOptions,
  }),
  ...under("Checks", {
    maxPrompts: count.default(200).describe("Most prompts to score on each rung"),
    interventions: z.int().min(0).default(16).describe("Number of responses to edit and score again; 0 turns that off"),
    words: z
      .enum(WORD_RULES)
      .default("auto")
      .describe("Rule for splitting text into words; auto takes each Chinese or Japanese character as one"),
    seed,
  }),
  ...under("Sampling", {
    ...roleOptions("student"),
    temperature: temperature.describe("The student's temperature in training; the recorded ones by default"),
    testTemperature: temperature.describe("The student's temperature on rung 4"),
    samples: sampleCount.unwrap().default(2).describe("Number of student responses for each prompt and temperature"),
    topP: samplingOptions.topP
      .unwrap()
      .optional()
      .describe("The student's top-p; by default the recorded one, or 0.95"),
    maxNewTokens: count.optional().describe("Most tokens in a student response; by default the recorded limit, or 256"),
  }),
  ...encodingOptions,
  keepMarkers: encodingOptions.keepMarkers.describe("The scorer was trained with end markers on its responses"),
  ...under("Encoding", {
    tokenizer: model
      .optional()
      .describe("Tokenizer for an endpoint's chat template and for saved token ids: a folder or a hub name"),
  }),
  ...treeOptions,
  ...engineOptions,
  ...protocolOption("--endpoint"),
  ...endpointOptions,
});

export type AuditOptions = Omit<z.input<typeof AuditOptions>, "data" | "evalData"> &
  Call & {
    data?: string | readonly string[];
    evalData?: string | readonly string[];
    /** In place of `model` or `endpoint`. */
    scorer?: Scorer;
  };

/** Says why a scorer's accuracy is what it is, or, with no scorer, what one could learn from the data in place of quality. */
export async function audit(given: AuditOptions): Promise<AuditResult> {
  const { scorer, data = [], evalData = [], ...rest } = { ...given };
  const [options, call] = parseOptions(AuditOptions, { ...rest, data: [data].flat(), evalData: [evalData].flat() });
  const has = (key: string): boolean => [(options as Record<string, unknown>)[key] ?? []].flat().length > 0;
  const hasScorer = scorer !== undefined || has("model") || has("endpoint");
  const hasStudent = has("student") || has("studentEndpoint");

  if (scorer !== undefined && typeof (scorer as Partial<Scorer> | null)?.score !== "function")
    throw new InputError("scorer must be an object with a score(rows) method.");
  if (scorer && (has("model") || has("endpoint")))
    throw new InputError("Give scorer, or model or endpoint, but not both.");
  if (has("saved") && has("trainScores")) throw new InputError("Give --saved or --train-scores, but not both.");
  if (has("tokenizer") && has("model") && !has("endpoint"))
    throw new InputError("--tokenizer is for an endpoint or for score files. A checkpoint has its own.");
  checkNeeds(has, [
    [["student", "studentEndpoint"], hasScorer, "--model or --endpoint"],
    [
      ["trainAccuracy", "saveScores"],
      hasScorer || has("testScores") || has("trainScores") || has("saved"),
      "a scorer or a score file",
    ],
    [["testTemperature", "topP", "maxNewTokens"], hasStudent, "--student or --student-endpoint"],
    [["protocol"], has("endpoint"), "--endpoint"],
    [["ending"], has("model") || has("tokenizer"), "--model or --tokenizer"],
    [["pooling", "maxLength"], has("model") && !has("endpoint"), "a local --model"],
  ]);

  const { html } = options;
  if (html) await checkPagePath(html);
  const { result, detail } = await openAndAudit({ ...options, scorer }, call);
  if (!html) return result;
  await writePage(html, auditPage(result, await detail()));
  return { ...result, html };
}
