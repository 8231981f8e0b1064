// The options that the selector itself reads back: from a trained selector's record, from a queue, or to resume a job.
import { z } from "zod";
import { count, file, folder, mayChange, model, seed, toggle, under } from "../base/options.js";
import { METRICS, POSTPROCESSORS } from "../grading/vqa/metric.js";
import type { EngineOptions } from "../inference/engine.js";
import type { EndpointOptions } from "../inference/open-model.js";
import type { Answerer } from "./answering/answerer.js";
import { BEAM_SCORERS } from "./beams.js";
import { DEFAULT_PROPOSALS } from "./model/propose.js";
import { ID_SLOT } from "./task/images.js";
import { ENCODINGS, RETRIEVED, SAMPLERS, type Sampler } from "./types.js";

type Parsed<Fields extends z.ZodRawShape> = z.output<z.ZodObject<Fields>>;

export const taskOptions = {
  data: file.optional().describe("Training items, as rows with a question and an answer"),
  evalData: file.optional().describe("Held-out items, as rows with a question and an answer"),
  ...under("Data", {
    trainQuesPath: file.optional().describe("Official VQA questions file of the training items"),
    trainAnnPath: file.optional().describe("Official VQA annotations file of the training items"),
    valQuesPath: file.optional().describe("Official VQA questions file of the held-out items"),
    valAnnPath: file.optional().describe("Official VQA annotations file of the held-out items"),
    holdOut: z.number().gt(0).lt(1).optional().describe("Share of the training items to hold out, split by image"),
    splitSeed: z.int().default(42).describe("Seed of the --hold-out split, which --seed does not affect"),
    images: folder.optional().describe("Folder of the image files"),
    imagePattern: z
      .array(z.string().regex(new RegExp(ID_SLOT.source), "expected a name with {id}, such as synpic{id}.jpg"))
      .default([])
      .describe("Pattern of the image file names, such as COCO_val2014_{id:12}.jpg; detected by default"),
    captions: file.optional().describe("Captions that stand in for the images, as rows with image_id and caption"),
    metric: z
      .enum(METRICS)
      .optional()
      .describe("Accuracy metric; always_normalise by default, or exact where items have one answer"),
    postprocess: z.enum(POSTPROCESSORS).default("standard").describe("Rule that cuts a generation down to its answer"),
  }),
};
export type TaskOptions = Parsed<typeof taskOptions> & { column: string[] };

export const encoderOptions = under("Embeddings", {
  encoder: model
    .optional()
    .describe("Encoder: hashing, or a BERT or CLIP model; by default CLIP ViT-B/32 for image files, else MiniLM"),
  imageEncoder: model.optional().describe("ViT or CLIP model for the images, beside a text --encoder"),
  embeddings: file.optional().describe("Precomputed {question_id, embedding} rows, in place of an encoder"),
});
export type EncoderOptions = Parsed<typeof encoderOptions>;

export const decodingOptions = under("Answering model", {
  maxNewTokens: count.optional().describe("Most tokens in an answer; 5 by default, or 32 where the answers are labels"),
  numBeams: count.max(16).default(3).describe("Number of beams in a local model's decoding; a server decodes greedily"),
  lengthPenalty: z.number().default(0).describe("Length penalty α of beam decoding, which ranks by score / length^α"),
  encoding: z
    .enum(ENCODINGS)
    .optional()
    .describe(
      "Examples as turns of a chat, in one chat message, or as plain text; by default plain for a local text model's free answers, else turns",
    ),
  splitImages: toggle.describe("Let a local model also read each image in tiles, at up to 17 times the tokens"),
});
export type AnswererOptions = Parsed<typeof decodingOptions> &
  EngineOptions &
  EndpointOptions & { model?: string; endpoint?: string; answerer?: Answerer };

/** With `seed`, these are a PoolRule. */
export const poolOptions = under("Example pools", {
  sampler: z
    .enum(SAMPLERS)
    .default(RETRIEVED)
    .describe(
      "Pool of each query: the nearest items (SimSampler), random ones, the nearest by text or by image, or a mixture; any but SimSampler runs Lever-Plus's recipe",
    ),
  poolSize: count.default(64).describe("Number of candidate examples in a query's pool"),
  allowSameImage: toggle.describe("Let other questions on a query's own image be its examples"),
});

/** Retrieved pools have a free stage, after which the paid ones only adjust. The other samplers' are Lever-Plus's. */
const STAGE_SIZES = { retrieved: { sampleNum: 64, beamWidth: 2 }, other: { sampleNum: 800, beamWidth: 5 } };
const bySampler = (key: keyof typeof STAGE_SIZES.other): string =>
  `${STAGE_SIZES.retrieved[key]} by default, or ${STAGE_SIZES.other[key]} with another sampler than ${RETRIEVED}`;

export function withStageSizes<Options extends { sampler: Sampler; sampleNum?: number; beamWidth?: number }>(
  options: Options,
): Options & typeof STAGE_SIZES.other {
  const { sampleNum, beamWidth } = STAGE_SIZES[options.sampler === RETRIEVED ? "retrieved" : "other"];
  return { ...options, sampleNum: options.sampleNum ?? sampleNum, beamWidth: options.beamWidth ?? beamWidth };
}

export const VALIDATION_QUERIES = 200;
export const validationQueries = z
  .int()
  .min(0)
  .describe("Number of training items that the stages are compared on; 0 keeps the last stage");

/** A rerun of the beam stage must share these. It records the scorer that was chosen for the model. */
export const BeamStageOptions = z.object({
  ...mayChange({
    sampleNum: count
      .optional()
      .describe(`Number of training items that the model is asked about; ${bySampler("sampleNum")}`),
  }),
  shots: count.max(64).default(2).describe("Number of examples in a prompt"),
  seed,
  validationQueries: validationQueries.default(VALIDATION_QUERIES).describe(validationQueries.description!),
  ...poolOptions,
  ...under("Beam search over examples", {
    beamWidth: count
      .optional()
      .describe(`Number of example sequences that the search keeps; ${bySampler("beamWidth")}`),
    shortlist: count.default(6).describe(`Number of a ${RETRIEVED} pool's members that the search tries`),
    ...mayChange({
      scorer: z
        .enum(BEAM_SCORERS)
        .optional()
        .describe("Score of an example sequence; by default infoscore, if the model gives log-probabilities"),
    }),
  }),
});

const proposals = z.int().min(0).max(1000);

/** A rerun of the reward stage must share these. */
export const RewardStageOptions = BeamStageOptions.omit({
  beamWidth: true,
  shortlist: true,
  validationQueries: true,
}).extend({
  ...under("Candidate sequences", {
    beamProposals: proposals
      .default(DEFAULT_PROPOSALS.beams)
      .describe("Number of candidates taken from the selector's beam search"),
    sampleProposals: proposals
      .default(2)
      .describe("Number of candidates sampled from the selector at each temperature"),
    retrievalProposals: proposals
      .default(DEFAULT_PROPOSALS.retrievals)
      .describe("Number of candidates taken from the nearest neighbours"),
    randomProposals: proposals.default(DEFAULT_PROPOSALS.randoms).describe("Number of candidates sampled uniformly"),
    dedup: z
      .enum(["set", "ordered"])
      .default(DEFAULT_PROPOSALS.dedup)
      .describe("Deduplication of candidates; ordered keeps each order of the same examples"),
  }),
  ...under("RL file", {
    strictEval: z
      .boolean()
      .default(true)
      .describe("Keep only the candidates that the evaluation files can grade; on by default"),
    ...mayChange({
      suffix: z
        .string()
        .regex(/^[\p{L}\p{N}_.+-]+$/u, "expected letters, digits and _.+- only")
        .default("v4_strictEval")
        .describe("Suffix of the RL file's name"),
      savePrompts: toggle.describe("Store each prompt in the RL file as it was sent"),
      notes: z.string().default("").describe("Free text for the RL file's _meta"),
    }),
  }),
});
