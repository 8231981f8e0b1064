// The options that made the samples in test/fixtures/stored/v1, given the folder that each lies in.
import { join } from "node:path";

const tiny = (name) => `test/fixtures/models/${name}`;

export const responsesOptions = (out) => ({
  ...{ data: join(out, "prompts.jsonl"), out, student: tiny("llama"), precision: "f32", threads: 1 },
  ...{ samples: 2, temperatures: [0.5], maxNewTokens: 3, holdOut: 0.5 },
});

export const latentOptions = (out) => ({
  ...{ data: join(out, "questions.jsonl"), out, model: tiny("llama"), precision: "f32", threads: 1 },
  ...{ branching: "1,1,1", latentSteps: 1, maxNewTokens: 2 },
});

export const shotOptions = (out, generate) => ({
  ...{ data: join(out, "items.jsonl"), evalData: join(out, "held-out.jsonl"), out, encoder: tiny("bert"), threads: 1 },
  answerer: { name: "scripted", generate },
});

export const BEAMS = { sampleNum: 2, poolSize: 2, beamWidth: 1, shots: 1 };
export const PROPOSALS = { beamProposals: 1, sampleProposals: 0, retrievalProposals: 0, randomProposals: 1 };
