import { InputError } from "../../base/errors.js";
import { type Call, warn } from "../../base/progress.js";
import type { ScoringProtocol } from "../../inference/endpoints/scorer.js";
import type { Engine } from "../../inference/engine.js";
import type { EndpointOptions } from "../../inference/open-model.js";
import { asPlainText } from "../../models/tokenizer/plain-text.js";
import type { Tokenizer } from "../../models/tokenizer/tokenizer.js";
import { correctionFor } from "../../reward/correction/apply.js";
import { openImplicitScorer } from "../../reward/implicit/scorer.js";
import { planScoring, type RewardModelSource } from "../../reward/load.js";
import { encodingChanges, type ScorerSettings } from "../../reward/open.js";
import type { Example } from "../../reward/rendering.js";
import type { ScorerName } from "../../reward/scorers/name.js";
import { checkpointIdentity, openScorer } from "../../reward/scorers/open.js";
import { plainServerText, serverText } from "../../reward/server-text.js";
import type { Storage } from "../../tensor/storage.js";
import type { Recorded } from "../inputs/recorded-types.js";
import { verbatimPrompt } from "../inputs/verbatim.js";
import { openCheckpointSubject } from "./checkpoint.js";
import { type Subject, textSubject } from "./subject.js";

export interface SubjectOptions extends ScorerSettings, EndpointOptions {
  name?: ScorerName;
  correction?: string;
  keepMarkers: boolean;
}

/** Undefined if the caller gave nothing that scores. */
export async function openSubject(
  engine: () => Promise<Engine>,
  {
    source,
    tokenizer,
    tokenizerFolder,
    recorded,
  }: { source?: RewardModelSource; tokenizer?: Tokenizer; tokenizerFolder?: string; recorded?: Recorded },
  options: SubjectOptions,
  call: Call,
): Promise<Subject | undefined> {
  const { name, keepMarkers } = options;
  const verbatim = recorded?.verbatim ?? false;
  if (!name) return undefined;
  const { kind } = name;
  if (source) {
    const subject = source.implicitReward
      ? await openImplicit(engine, source, options, call)
      : await openCheckpoint(engine, source, options, verbatim, call);
    if (subject.faults.length > 0 || (source.correction ?? options.correction) === undefined) return subject;
    const scorer = { kind, modelIdentity: () => checkpointIdentity(source, call), own: source.correction };
    return { ...subject, correction: await correctionFor(scorer, options.correction, call) };
  }
  if (recorded?.lacksText)
    throw new InputError("it holds token ids, and this scorer takes text", "Add --tokenizer.", { file: recorded.name });

  const render = kind === "server" ? await renderer(options, tokenizer, tokenizerFolder, verbatim, call) : undefined;
  const scorer = await openScorer(engine, name, { ...options, render, correction: undefined }, call);
  const correction = await correctionFor(
    { ...scorer, isPairwise: scorer.compare !== undefined },
    options.correction,
    call,
  );
  // An address may hold a key.
  const shown = kind === "server" ? (name.model ?? "the endpoint") : scorer.name;
  const markers = keepMarkers ? "kept" : kind === "judge" ? "cleaned" : "unknown";
  return Object.assign(textSubject(shown, scorer, markers), { correction });
}

/** A DPO policy has no head to read at other positions, so it is audited through text alone. */
async function openImplicit(
  engine: () => Promise<Engine>,
  source: RewardModelSource,
  options: SubjectOptions,
  call: Call,
): Promise<Subject> {
  const scorer = await openImplicitScorer(await engine(), source, { ...options, keepMarkers: true }, call);
  return textSubject(source.folder.name, scorer, options.keepMarkers ? "kept" : "cleaned");
}

async function openCheckpoint(
  engine: () => Promise<Engine>,
  source: RewardModelSource,
  options: SubjectOptions,
  verbatim: boolean,
  call: Call,
): Promise<Subject> {
  const changes = encodingChanges(options);
  const reserve = async (): Promise<{ storage: Storage; longest: number }> => {
    const started = await engine();
    // Both the stored encoding and the caller's are used.
    const stored = source.card?.encoding.maxLengthChosen ? source.card.encoding.maxLength : 0;
    const maxLength = Math.max(changes.maxLength ?? 0, stored) || undefined;
    const { spareBytes, longest } = planScoring(
      source,
      { ...options, encoding: { maxLength } },
      started.availableBytes,
    );
    started.availableBytes = spareBytes;
    return { storage: started.storage, longest };
  };
  const subject = await openCheckpointSubject(reserve, source, { ...options, changes, verbatim }, call);
  for (const flag of subject.checkpoint?.overrides ?? [])
    warn(call, `${flag} overrides the model's encoding. Rung 2 tries it, and the other rungs use the model's own.`);
  return subject;
}

async function renderer(
  options: SubjectOptions,
  tokenizer: Tokenizer | undefined,
  folder: string | undefined,
  verbatim: boolean,
  call: Call,
): Promise<(row: Example, protocol: ScoringProtocol) => string> {
  if (!tokenizer) {
    if (options.encoding === "chat") throw new InputError("--encoding chat needs --tokenizer.");
    if (options.encoding === undefined)
      warn(
        call,
        "Without --tokenizer the server is sent plain text. A model that was trained on a chat template needs that.",
      );
    return (row) => plainServerText(row, options.separator);
  }
  if (verbatim) return (row) => verbatimPrompt(tokenizer, row) + asPlainText(row.response);
  return serverText(tokenizer, encodingChanges(options), folder);
}
