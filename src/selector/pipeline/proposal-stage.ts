// The second stage: the supervised selector, trained here if need be, proposes each query's candidate sequences.
import { join } from "node:path";
import type { z } from "zod";
import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { note, warn } from "../../base/progress.js";
import { Random } from "../../base/random.js";
import { cosine } from "../../base/vectors.js";
import { NEXT } from "../../runs/output-folder.js";
import { readRun } from "../../runs/record.js";
import { firstChange } from "../../runs/settings.js";
import { recordAnswering } from "../answering/record.js";
import { type Verdict, verdictOf } from "../evaluation/validation.js";
import { holdsSelector, readSelectorConfig } from "../model/config.js";
import { type ProposalSettings, propose } from "../model/propose.js";
import { Selector } from "../model/selector.js";
import type { RewardStageOptions } from "../options.js";
import type { ProposedQuery } from "../rl-collect.js";
import { warnOfOtherItems } from "../task/recorded-inputs.js";
import { supervisedDefaults } from "../training/supervised.js";
import { trainOnBeams, withPools } from "../training/train.js";
import type { BeamRecord, PoolRule, Sampler } from "../types.js";
import type { Session, SessionOptions } from "./session.js";

export interface ProposalOptions extends z.output<typeof RewardStageOptions> {
  temperatures: number[];
}

export function proposalSettings(options: ProposalOptions): ProposalSettings {
  const { temperatures } = options;
  if (temperatures[0] === 0)
    throw new InputError("--temperatures must be above 0.", "Use --sample-proposals 0 for none.");
  const settings = {
    shots: options.shots,
    beams: options.beamProposals,
    temperatures: temperatures.flatMap((temperature) => Array<number>(options.sampleProposals).fill(temperature)),
    retrievals: options.retrievalProposals,
    randoms: options.randomProposals,
    dedup: options.dedup,
  };
  if (mostProposals(settings) > 0) return settings;
  throw new InputError("With these options nothing is proposed.", "Raise --beam-proposals, or another kind.");
}

export const mostProposals = ({ beams, temperatures, retrievals, randoms }: ProposalSettings): number =>
  beams + temperatures.length + retrievals + randoms;

export interface Proposer {
  folder: string;
  /** Absent while it has yet to be trained. */
  config?: Awaited<ReturnType<typeof readSelectorConfig>>;
  /** Whether it is to take the place of the one in `folder`. */
  replaces?: boolean;
}

/** model_cpk/v2, unless that belongs to another sampler. */
export async function findProposer(
  out: string,
  { selector, sampler }: { selector?: string; sampler: Sampler },
): Promise<Proposer> {
  if (selector !== undefined) return { folder: selector, config: await readSelectorConfig(selector) };
  const at = async (name: string): Promise<Proposer> => {
    const folder = join(out, "model_cpk", name);
    const run = await readRun(folder);
    const isReady = (await holdsSelector(folder)) && (!run || run.result) && !(await readRun(join(folder, NEXT)));
    return { folder, config: isReady ? await readSelectorConfig(folder) : undefined };
  };
  const usual = await at("v2");
  return usual.config && usual.config.pool.sampler !== sampler ? at(`v2_${sampler}`) : usual;
}

/** The candidates to grade, and what proposed them. */
export interface Proposals {
  queries: ProposedQuery[];
  selectorSha256: string;
  encoder: string;
  validation: Verdict | null;
}

interface ProposalPlan {
  proposer: Proposer;
  /** All of the beam file, which a new selector learns from. */
  records: readonly BeamRecord[];
  /** Those to propose for. */
  chosen: readonly BeamRecord[];
  pool: PoolRule;
  settings: ProposalSettings;
}

export async function proposeAll(
  session: Session,
  options: SessionOptions & { validationQueries: number },
  { proposer: { folder, config, replaces = false }, records, chosen, pool: rule, settings }: ProposalPlan,
): Promise<Proposals> {
  const { task, call } = session;
  const { train } = task;
  const { encoder, corpus } = await session.embed({ withAnswers: true });
  const answering = await recordAnswering(session.options, (await session.model({ wantsScores: true })).model);
  if (config) {
    const { model = answering.model } = config.answering ?? {};
    if (model !== answering.model)
      warn(
        call,
        `The selector in ${folder} learnt from ${model}, not ${answering.model}. Name the model in later commands.`,
      );
    const [setting, both] = firstChange(config.answering?.settings ?? {}, answering.settings) ?? [];
    if (setting && model === answering.model)
      warn(
        call,
        `The selector in ${folder} learnt with another ${flagName(setting)} (${both}). Give that flag to later commands too.`,
      );
    warnOfOtherItems(config, train, call);
    const [key, values] = firstChange(config.pool, { ...rule, seed: config.pool.seed }) ?? [];
    if (key) warn(call, `The selector in ${folder} was trained with another ${flagName(key)} (${values}).`);
  } else {
    note(call, `Training the supervised selector in ${folder}.`);
    const inputs = { ...options, cacheFolder: session.cacheFolder };
    const { seed, threads, maxMemory, validationQueries } = options;
    const data = { records, task, corpus, encoder, pool: rule, inputs, answering, validationQueries, session };
    // It goes on with a run that was cut short, and leaves a finished one.
    const run = { out: folder, resume: !replaces, overwrite: replaces, device: "auto", threads, maxMemory };
    await trainOnBeams(data, { ...supervisedDefaults(rule), seed }, run, call);
  }
  const selector = await Selector.load((await session.engine()).storage, folder, encoder);
  const queries: ProposedQuery[] = [];
  const { order } = selector.config;
  for (const { queryId: index, pool } of await withPools(chosen, corpus, rule, call)) {
    call.signal?.throwIfAborted();
    const input = corpus.input(corpus.query(index), pool);
    const cosines = input.pool.map((member) => cosine(input.query, member));
    const random = new Random(options.seed, "propose", index);
    queries.push({
      index,
      pool,
      proposals: propose(await selector.policy(input), cosines, { ...settings, order }, random),
    });
  }
  return { queries, selectorSha256: selector.sha256, encoder: encoder.name, validation: verdictOf(selector.config) };
}
