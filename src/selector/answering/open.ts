// The model that answers few-shot prompts: local, on a server, or the caller's own.
import { InputError } from "../../base/errors.js";
import { Owned } from "../../base/owned.js";
import { type Call, note } from "../../base/progress.js";
import { ChatEndpoint } from "../../inference/endpoints/chat.js";
import { EndpointClient } from "../../inference/endpoints/client.js";
import { conditionsOf, type Engine } from "../../inference/engine.js";
import { LanguageModel } from "../../inference/language-model.js";
import { refuseAddress } from "../../inference/open-model.js";
import type { QueueAddress } from "../../jobs/queue/address.js";
import { offerModel } from "../../jobs/queue/worker-models.js";
import { ON_WORKERS } from "../../jobs/runner.js";
import { Checkpoint } from "../../models/checkpoint.js";
import { loadTokenizer, openSource } from "../../models/source.js";
import { VisionReader } from "../../models/vision-reader.js";
import type { Settings } from "../../runs/settings.js";
import { needsImageEncoder } from "../embeddings/encoder.js";
import type { AnswererOptions } from "../options.js";
import type { OpenModel, QueuedModel } from "../query-job.js";
import type { Task } from "../task/task.js";
import type { Encoding } from "../types.js";
import { type AnsweringModel, type Generation, ownAnsweringModel } from "./answerer.js";
import { chatFormatOf } from "./chat-format.js";
import { endpointAnswerer } from "./endpoint.js";
import { LocalAnswerer } from "./local.js";

const DEFAULT_TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const DEFAULT_VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct";

interface AnswererUse {
  hasLabels: boolean;
  hasImages: boolean;
  engine: () => Promise<Engine>;
  /** Whether given replies will be scored, which a server must be asked about. */
  wantsScores: boolean;
}

export function needsOf({ labels, train }: Task): Pick<AnswererUse, "hasLabels" | "hasImages"> {
  return { hasLabels: labels !== undefined, hasImages: train.some(needsImageEncoder) };
}

function decodingOf(
  { maxNewTokens, numBeams, lengthPenalty }: AnswererOptions,
  use: AnswererUse,
): Omit<Generation, "encoding"> {
  return { maxNewTokens: maxNewTokens ?? (use.hasLabels ? 32 : 5), numBeams, lengthPenalty };
}

/** A small model copies labels best from its own earlier turns, and gives free answers best as bare text. */
const defaultEncoding = (hasTemplate: boolean, { hasLabels, hasImages }: AnswererUse): Encoding =>
  hasImages || (hasTemplate && hasLabels) ? "turns" : "plain";

const localModelName = ({ model }: AnswererOptions, hasImages: boolean): string =>
  model ?? (hasImages ? DEFAULT_VISION_MODEL : DEFAULT_TEXT_MODEL);

/** What a local model adds to the settings of a job. */
function localSettings(
  { precision, splitImages }: AnswererOptions,
  { identity, generation, hasImages }: { identity: string; generation: Generation; hasImages: boolean },
): Settings {
  return { model: identity, ...generation, precision, ...(hasImages && { splitImages }) };
}

function checkEncoding({ encoding, endpoint, answerer }: AnswererOptions, hasImages: boolean): void {
  if (encoding !== "plain" || !(answerer || endpoint !== undefined || hasImages)) return;
  throw new InputError("--encoding plain is for a local model that reads text or captions.", "Leave it out.");
}

function refuseTextModel(modelName: string): never {
  const remedy = `Give --captions, or a model that reads images: ${DEFAULT_VISION_MODEL}, or one at --endpoint.`;
  throw new InputError(`${modelName} reads text only, and the questions come with images.`, remedy);
}

export async function openAnswerer(
  owned: Owned,
  options: AnswererOptions,
  use: AnswererUse,
  call: Call,
): Promise<OpenModel> {
  const { answerer, endpoint, concurrency } = options;
  checkEncoding(options, use.hasImages);
  if (answerer) return remote(ownAnsweringModel(answerer, concurrency));
  refuseAddress(options.model, "model");
  if (endpoint === undefined) return openLocal(owned, options, use, call);
  const client = new EndpointClient({ ...options, endpoint, role: "model" }, call);
  const chat = await ChatEndpoint.open(client, options.model, call);
  note(call, `The model is ${chat.name} at ${client.address.origin}. It decodes greedily.`);
  return remote(
    await endpointAnswerer(
      chat,
      { ...decodingOf(options, use), ...use, encoding: options.encoding ?? "turns", concurrency },
      call,
    ),
  );
}

function remote(model: AnsweringModel): OpenModel {
  return { model, record: { settings: { model: model.identity, ...model.generation }, conditions: {} } };
}

async function openLocal(owned: Owned, options: AnswererOptions, use: AnswererUse, call: Call): Promise<OpenModel> {
  const { hasImages } = use;
  const engine = await use.engine();
  const { storage, availableBytes } = engine;
  const { precision, splitImages, encoding: wanted } = options;
  const modelName = localModelName(options, hasImages);
  const source = await openSource(modelName, call);
  const language = await LanguageModel.load(storage, source, { precision, availableBytes }, call);
  const vision = await VisionReader.load(storage, source, language.tokenizer, { precision, splitImages }, call);
  if (hasImages && !vision) refuseTextModel(modelName);
  language.spareBytes -= vision?.bytes ?? 0;
  await using checkpoint = await Checkpoint.open(source, call);
  const encoding = wanted ?? defaultEncoding(language.tokenizer.hasTemplate, use);
  note(call, `The answering model is ${modelName}, with --encoding ${encoding}.`);
  const identity = await checkpoint.fingerprint();
  const format = await chatFormatOf(language, encoding, vision);
  const generation = { ...decodingOf(options, use), encoding };
  const settings = localSettings(options, { identity, generation, hasImages });
  const model = owned.add(new LocalAnswerer(modelName, identity, generation, language, format));
  return { model, record: { settings, conditions: conditionsOf(engine) } };
}

/** The same model, as a job describes it to the workers. A local one is not loaded. */
export async function offerAnswerer(
  queue: QueueAddress,
  options: AnswererOptions,
  use: AnswererUse,
  call: Call,
): Promise<QueuedModel> {
  const { hasImages } = use;
  const { precision, splitImages } = options;
  const decoding = decodingOf(options, use);
  const answering = { ...decoding, splitImages, hasImages };
  if (options.endpoint !== undefined) {
    const { model, record } = await openAnswerer(new Owned(), options, use, call);
    const offer = { model: { identity: model.identity, onServer: true }, precision };
    return {
      queue,
      model,
      record,
      offer,
      answering: { ...answering, encoding: model.generation!.encoding, scoresReplies: model.scoresReplies },
    };
  }
  checkEncoding(options, hasImages);
  refuseAddress(options.model, "model");
  const name = localModelName(options, hasImages);
  const source = await openSource(name, call);
  if (hasImages && source.architecture.visionPrefix === undefined) refuseTextModel(name);
  const offered = await offerModel(source, call);
  const encoding = options.encoding ?? defaultEncoding((await loadTokenizer(source)).hasTemplate, use);
  const generation = { ...decoding, encoding };
  return {
    queue,
    model: { name, generation, scoresReplies: true },
    record: {
      settings: localSettings(options, { identity: offered.identity, generation, hasImages }),
      conditions: ON_WORKERS,
    },
    offer: { model: offered, precision },
    answering: { ...answering, encoding, scoresReplies: true },
  };
}
