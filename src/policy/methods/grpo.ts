import { join } from "node:path";
import { InputError } from "../../base/errors.js";
import { largest } from "../../base/numbers.js";
import { Owned } from "../../base/owned.js";
import { type Call, note, warn } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import { counted } from "../../base/words.js";
import { writeAtomically } from "../../formats/files.js";
import { columnMap } from "../../formats/rows/field-names.js";
import { loadProblems, type Task } from "../../grading/tasks.js";
import { encodePrompt } from "../../inference/reply-format.js";
import { REPLIES_FILE, REPORT_FILE } from "../../runs/stored-names.js";
import { train } from "../../training/loop.js";
import { type Entry, readMetrics } from "../../training/metrics-log.js";
import { compareReplies, type GrpoComparison, type RewardedReply } from "../grpo-evaluation.js";
import { type EncodedPolicyPrompt, type GrpoSettings, GrpoTrainer } from "../grpo-trainer.js";
import { namesReward, openRewards } from "../open-rewards.js";
import { holdOutPrompts } from "../prompt-groups.js";
import { loadPrompts } from "../prompt-rows.js";
import { answerRewards, type Prompt } from "../reward-source.js";
import { type PolicyContext, type PolicyOptions, PolicyRun, type PolicyRunResult, type ReportWriter } from "../run.js";

const REPLIES_VERSION = 1;
/** Above this share of groups whose replies all get one reward, most of the sampling is wasted. */
const MOSTLY_FLAT = 0.9;

export interface GrpoResult extends PolicyRunResult {
  method: "grpo";
  trainPrompts: number;
  /** Greedy replies. Null if nothing was held out. */
  heldOut: GrpoComparison | null;
  /** Signs that the reward is being gamed, or teaches nothing. */
  warnings: string[];
  report: string;
}

interface GrpoOptions extends PolicyOptions, GrpoSettings {
  task?: Task;
  difficulty: number;
  instruction?: string;
  evalSamples: number;
}

export interface GrpoReport {
  model: string;
  metrics: Entry[];
  warnings: string[];
  heldOut: GrpoComparison | null;
  replies: (Prompt & Record<"before" | "after", RewardedReply>)[];
}

export async function trainGrpo(
  context: PolicyContext,
  options: GrpoOptions,
  page: ReportWriter<GrpoReport>,
  call: Call,
): Promise<GrpoResult> {
  const { source } = context;
  const prompts = await readPrompts(options, call);
  await using owned = new Owned();
  const needs = { generatedTokens: options.maxNewTokens, hasReference: true, files: [REPORT_FILE, REPLIES_FILE] };
  const run = await PolicyRun.open(owned, context, options, needs, call);
  const encode = (own: Prompt[], role: "training" | "held-out"): Promise<EncodedPolicyPrompt[]> =>
    run.encode(own, role, {
      unit: "prompts",
      encode: async (item) => ({ ...item, ids: await encodePrompt(source, item.prompt, options.think) }),
      // A reply takes at least one token.
      length: ({ ids }) => ids.length + 1,
    });
  const data = { train: await encode(prompts.train, "training"), heldOut: await encode(prompts.heldOut, "held-out") };
  const reward = await openRewards(run.engine, source.tokenizer, options, call);
  const folder = await run.claim(prompts, reward?.identity);
  const report = join(options.out, REPORT_FILE);
  const finished = folder.finishedResult<GrpoResult>(options.out, call);
  if (finished) return { ...finished, report };
  await page.check(report);

  const longest = largest(data.train.map(({ ids }) => ids.length));
  const depth = Math.min(source.architecture.maxPositions, longest + options.maxNewTokens);
  const tokens = options.batchSize * (longest + options.samples * options.maxNewTokens);
  const policy = await run.load({ depth, tokens });
  const trainer = new GrpoTrainer(run.engine.storage, policy, reward?.rewardSource ?? answerRewards, data, options);
  const saved = await run.save(policy, await train(trainer, options, folder, call), folder);

  const { memo, after } = trainer;
  const { path } = folder.folder;
  const metrics = await readMetrics(path);
  const warnings = Object.values(memo.watch.warnings);
  const flatShares = metrics.flatMap(({ flat_group_share: share }) => (typeof share === "number" ? share : []));
  if (flatShares.every((share) => share > MOSTLY_FLAT)) {
    warnings.push(
      "The replies to a prompt all got the same reward, so there was nothing to learn from. Try easier prompts, or raise --max-new-tokens, --samples or --temperature.",
    );
    warn(call, warnings.at(-1)!);
  }
  const replies = after
    ? data.heldOut.map(({ prompt, gold }, i) => ({ prompt, gold, before: memo.before![i]!, after: after[i]! }))
    : [];
  const heldOut = after ? compareReplies(data.heldOut, memo.before!, after, options.seed) : null;
  const lines = replies.map((reply) => `${JSON.stringify({ format_version: REPLIES_VERSION, ...reply })}\n`);
  await writeAtomically(join(path, REPLIES_FILE), lines.join(""));
  await page.write(join(path, REPORT_FILE), { model: options.model, metrics, heldOut, replies, warnings });

  const result: GrpoResult = { method: "grpo", ...saved, trainPrompts: data.train.length, heldOut, warnings, report };
  await folder.finish(result);
  return result;
}

/** Tasks with a test split of their own are evaluated on it. */
const SPLIT_TASKS = ["arithmetic", "gsm8k", "arc_easy", "arc_challenge"];
const LEAST_GENERATED = 1000;

async function readPrompts(options: GrpoOptions, call: Call): Promise<Record<"train" | "heldOut", Prompt[]>> {
  const { data, evalData, instruction, evalSamples, seed, steps = 0, batchSize } = options;
  const hasRewards = namesReward(options);
  const task = options.task ?? (hasRewards ? undefined : "custom");
  if (task === undefined && instruction !== undefined) throw new InputError("--instruction needs --task.");
  const columns = columnMap(options.column);
  const read = async (file: string | undefined, split: "train" | "test"): Promise<Prompt[]> => {
    if (task === undefined)
      return (await loadPrompts(file!, { ...call, columns, defaultSplit: split })).map(({ prompt }) => ({ prompt }));
    const isGenerated = task === "arithmetic" && file === undefined;
    const maxSamples = !isGenerated
      ? -1
      : split === "test"
        ? evalSamples
        : Math.max(LEAST_GENERATED, steps * batchSize);
    const own = task === "arithmetic" && split === "test" && !isGenerated ? "custom" : task;
    const { problems } = await loadProblems({
      ...options,
      ...call,
      task: own,
      data: file,
      preferTrain: split === "train",
      maxSamples,
      columns,
    });
    return problems.map(({ question, gold }) => ({
      prompt: instruction ? `${question}\n${instruction}` : question,
      gold,
    }));
  };

  const all = await read(data, "train").catch((error: unknown) => {
    if (!(error instanceof InputError) || options.task !== undefined || hasRewards) throw error;
    throw new InputError(
      error.message,
      "The answer grader needs a question and a gold in each row. For plain prompts, name a --reward-model.",
    );
  });
  const hasTestSplit = data === undefined && SPLIT_TASKS.includes(task!) && options.holdOut > 0;
  const test = evalData !== undefined || hasTestSplit ? await read(evalData, "test") : undefined;
  const { train, heldOut } = holdOutPrompts(all, test, options, call);
  const chosen =
    heldOut.length > evalSamples ? new Random(seed, "evaluated").shuffled(heldOut).slice(0, evalSamples) : heldOut;
  note(call, `${counted(train.length, "prompt")} to train on, and ${chosen.length} to evaluate on.`);
  return { train, heldOut: chosen };
}
