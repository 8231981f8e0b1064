import { z } from "zod";
import { openAndAudit } from "../../audit/audit.js";
import { FINDING_IDS } from "../../audit/finding-ids.js";
import type { AuditResult } from "../../audit/result.js";
import { WORD_RULES } from "../../data/words.js";
import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { count, file, model, name, parseOptions, seed, under } from "../../base/options.js";
import type { Call } from "../../base/progress.js";
import { sampleCount, samplingOptions } from "../../inference/sampling-options.js";
import { auditPage } from "../../report/audit/page.js";
import { checkPagePath, writePage } from "../../report/page.js";
import { type OwnScorer, scorerName } from "../../reward/scorers/name.js";
import { checkNeeds } from "../shared/needs.js";
import {
  encodingOptions,
  endpointOptions,
  engineOptions,
  roleOptions,
  rowOptions,
  treeOptions,
} from "../shared/options.js";
import {
  correctionOption,
  judgeOptions,
  pairwiseOption,
  protocolOption,
  scorerOptions,
} from "../shared/scorer-options.js";
import { optionsAmong, trainingDefaults } from "../shared/typed-options.js";

const files = z.array(name).default([]).meta({ value: "file" });
const temperature = z.number().min(0).optional();

export const AuditOptions = z.strictObject({
  ...roleOptions("model"),
  model: model.optional().describe("Reward model to audit: a folder, a hub name, or its name at --endpoint"),
  data: files.describe("Pairs that the scorer was trained on, or any pairs to check; may be repeated"),
  evalData: files.describe("Pairs that the scorer was not trained on; may be repeated"),
  html: file.optional().describe("File to write the report to; audit.html by default"),
  before: model.optional().describe("Earlier reward model to audit on the same data, and to compare this one with"),
  show: z
    .enum(FINDING_IDS)
    .meta({ value: "finding" })
    .optional()
    .describe("Print only the rows at fault in this finding, such as REPEATED_PAIRS, as JSON Lines"),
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
  ...judgeOptions,
  ...pairwiseOption,
  ...encodingOptions,
  ...correctionOption,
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

export type AuditOptions = Omit<z.input<typeof AuditOptions>, "data" | "evalData" | "before"> &
  Call & {
    data?: string | readonly string[];
    evalData?: string | readonly string[];
    /** In place of `model`, `endpoint` or `judge`. */
    scorer?: OwnScorer;
    /** A model, or the result of its audit on the same data. */
    before?: string | AuditResult;
  };

/** Says why a scorer's accuracy is what it is, or, with no scorer, what one could learn from the data in place of quality. */
export async function audit(given: AuditOptions): Promise<AuditResult> {
  const { scorer, data = [], evalData = [], before, ...rest } = { ...given };
  const earlier = (before as AuditResult | undefined)?.rungs ? (before as AuditResult) : undefined;
  const typed = { ...rest, data: [data].flat(), evalData: [evalData].flat() };
  const [options, call] = parseOptions(AuditOptions, { ...typed, before: earlier ? undefined : (before as string) });
  const has = (key: string): boolean => [(options as Record<string, unknown>)[key] ?? []].flat().length > 0;
  // Here --tokenizer also decodes saved ids, which needs no server.
  const name = scorerName({ ...options, scorer, tokenizer: undefined });
  const hasScorer = name !== undefined;
  const hasStudent = has("student") || has("studentEndpoint");

  if (has("saved") && has("trainScores")) throw new InputError("Give --saved or --train-scores, but not both.");
  if (has("tokenizer") && has("model") && !has("endpoint"))
    throw new InputError("--tokenizer is for an endpoint or for score files. A checkpoint has its own.");
  const recorded = ["saved", "trainScores", "testScores", "trainAccuracy"].find(has);
  if (recorded && has("before")) {
    const cause = `--before cannot be combined with ${flagName(recorded)}, whose figures belong to one model.`;
    throw new InputError(cause, "Give the pairs as --data or --eval-data.");
  }
  checkNeeds(has, [
    [["student", "studentEndpoint", "before"], hasScorer, "--model or --endpoint"],
    [OF_TRAINING, name?.kind !== "judge", "a trained scorer, and a judge is none"],
    [
      ["trainAccuracy", "saveScores"],
      hasScorer || has("testScores") || has("trainScores") || has("saved"),
      "a scorer or a score file",
    ],
    [["testTemperature", "topP", "maxNewTokens"], hasStudent, "--student or --student-endpoint"],
    [["ending"], has("model") || has("tokenizer"), "--model or --tokenizer"],
    [["pooling"], name?.kind === "checkpoint", "a local --model"],
    [["maxLength"], name?.kind === "checkpoint" || name?.kind === "judge", "a local --model"],
  ]);

  const { html } = options;
  if (html) await checkPagePath(html);
  const request = { ...options, trainingDefaults: trainingDefaults(), typed: sortOptions(typed) };
  // The earlier model comes first, so that a wrong name is refused before a paid scorer is asked.
  const compared =
    options.before === undefined ? earlier : (await openAndAudit(auditOf(options.before, request), call)).result;
  const { result: own, detail } = await openAndAudit({ ...request, name }, call);
  const result = { ...own, ...(compared && { before: compared }) };
  if (!html) return result;
  await writePage(html, auditPage(result, await detail()));
  return { ...result, html };
}

type Request = Parameters<typeof openAndAudit>[0];

/** The same audit of another checkpoint. */
function auditOf(model: string, request: Request): Request {
  const scorer = { model, ...optionsAmong(request.typed.scorer ?? {}, Object.keys(engineOptions)) };
  const without = { correction: undefined, tokenizer: undefined, saveScores: undefined, show: undefined };
  return { ...request, ...without, name: scorerName({ model }), typed: { ...request.typed, scorer } };
}

const OF_TRAINING = [
  "saved",
  "trainScores",
  "testScores",
  "trainAccuracy",
  "fresh",
  "shifted",
  "student",
  "studentEndpoint",
];
const FILES = ["saved", "trainScores", "testScores", "fresh", "shifted", "unseen", "column"];
const STUDENT = Object.keys(roleOptions("student"));
const SCORER = Object.keys({ ...scorerOptions, ...pairwiseOption });
const OUTPUTS = ["html", "saveScores", "show", "before"];

/** What the user gave, by the commands that take it too. */
function sortOptions(typed: Record<string, unknown> & Record<"data" | "evalData", string[]>): Request["typed"] {
  const { data, evalData } = typed;
  const [scorer, student] = [optionsAmong(typed, SCORER), optionsAmong(typed, STUDENT)];
  const others = ["data", "evalData", ...FILES, ...SCORER, ...OUTPUTS];
  const checks = Object.keys(AuditOptions.shape).filter((key) => !others.includes(key));
  const hasScorer = (scorer.model ?? scorer.endpoint ?? scorer.judge ?? scorer.judgeEndpoint) !== undefined;
  return {
    files: { data, evalData, ...optionsAmong(typed, FILES), tokenizer: typed.tokenizer },
    scorer: hasScorer ? scorer : undefined,
    checks: optionsAmong(typed, checks),
    student: Object.keys(student).length > 0 ? student : undefined,
  };
}
