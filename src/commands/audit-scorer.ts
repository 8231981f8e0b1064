import { openCheckpointSubject } from "../audit/checkpoint-subject.js";
import type { Recorded } from "../audit/recorded.js";
import { type Subject, textSubject } from "../audit/subject.js";
import { verbatimPrompt } from "../audit/verbatim.js";
import { InputError } from "../base/errors.js";
import { type Call, warn } from "../base/progress.js";
import { requireMemory } from "../models/memory.js";
import { asPlainText, withSeparator } from "../models/plain-text.js";
import type { Tokenizer } from "../models/tokenizer.js";
import { defaultEncoding, type Example } from "../reward/encoding.js";
import { type RewardSource, scoringNeeds } from "../reward/load.js";
import { serverText } from "../reward/server-text.js";
import type { Storage } from "../tensor/storage.js";
import type { ParsedAudit } from "./audit-options.js";
import type { Engine } from "./engine.js";
import { encodingChanges } from "./load-scorer.js";
import { openEndpointScorer } from "./roles.js";

/** Undefined if the caller gave nothing that scores. */
export async function openSubject(
  engine: () => Promise<Engine>,
  { source, tokenizer, recorded }: { source?: RewardSource; tokenizer?: Tokenizer; recorded?: Recorded },
  options: ParsedAudit,
  call: Call,
): Promise<Subject | undefined> {
  const { scorer, endpoint, keepMarkers } = options;
  const verbatim = recorded?.verbatim ?? false;
  if (source) return openCheckpoint(engine, source, options, verbatim, call);
  if (!scorer && endpoint === undefined) return undefined;
  if (recorded?.lacksText)
    throw new InputError("it holds token ids, and this scorer takes text", "Add --tokenizer.", { file: recorded.name });
  if (scorer) return textSubject("the caller's scorer", scorer, keepMarkers);

  if (!tokenizer && options.encoding === "chat") throw new InputError("--encoding chat needs --tokenizer.");
  if (!tokenizer && options.encoding === undefined)
    warn(
      call,
      "Without --tokenizer the server is sent plain text. A model that was trained on a chat template needs that.",
    );
  const served = await openEndpointScorer(
    { ...options, endpoint: endpoint! },
    await renderer(options, tokenizer, verbatim),
    call,
  );
  // An address may hold a key.
  return textSubject(options.model ?? "the endpoint", served, keepMarkers);
}

async function openCheckpoint(
  engine: () => Promise<Engine>,
  source: RewardSource,
  options: ParsedAudit,
  verbatim: boolean,
  call: Call,
): Promise<Subject> {
  const changes = encodingChanges(options);
  const storage = async (): Promise<Storage> => {
    const started = await engine();
    // Both the stored encoding and the caller's are used.
    const maxLength = Math.max(changes.maxLength ?? 0, source.card?.encoding.maxLength ?? 0) || undefined;
    const needs = scoringNeeds(source, { ...options, encoding: { maxLength } });
    started.availableBytes = requireMemory(started.availableBytes, needs);
    return started.storage;
  };
  const subject = await openCheckpointSubject(storage, source, { ...options, changes, verbatim }, call);
  for (const flag of subject.checkpoint?.overrides ?? [])
    warn(call, `${flag} overrides the model's encoding. Rung 2 tries it, and the other rungs use the model's own.`);
  return subject;
}

async function renderer(
  options: ParsedAudit,
  tokenizer: Tokenizer | undefined,
  verbatim: boolean,
): Promise<(row: Example) => string> {
  const { separator = "\n" } = options;
  if (!tokenizer) {
    return ({ prompt, response, joined }) => {
      const text = asPlainText(response);
      return withSeparator(asPlainText(prompt), joined ? "" : separator, text) + text;
    };
  }
  if (verbatim) return (row) => verbatimPrompt(tokenizer, row) + asPlainText(row.response);
  const defaults = defaultEncoding(tokenizer, Infinity);
  const settings = { ...defaults, format: options.encoding ?? defaults.format, separator };
  return serverText(tokenizer, settings);
}
