// Embeds texts with transformers.js, in batches of texts of like length. Usage: encode.ts DTYPE BATCH_SIZE
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { type Job, report, timed } from "../jobs.js";

const job = JSON.parse(readFileSync(0, "utf8")) as Job<"encode">;
const [dtype, size] = [process.argv[2], Number(process.argv[3])];
// `bench/install` puts it there.
const { AutoModel, AutoTokenizer, env, mean_pooling, Tensor } = createRequire(
  resolve(".reference/transformers-js/index.js"),
)("@huggingface/transformers");
const NAME = "Xenova/all-MiniLM-L6-v2";
const tokenizer = await AutoTokenizer.from_pretrained(NAME);
const model = await AutoModel.from_pretrained(NAME, { dtype, session_options: { intraOpNumThreads: job.threads } });

async function embed(texts: string[]): Promise<Float32Array[]> {
  // Tokenised first, since sorting by tokens leaves less to pad than sorting by characters.
  const ids: number[][] = texts.map((text) => tokenizer.encode(text));
  const order = [...texts.keys()].sort((a, b) => ids[b]!.length - ids[a]!.length);
  const vectors: Float32Array[] = [];
  while (order.length > 0) {
    const batch = order.splice(0, size);
    const width = ids[batch[0]!]!.length;
    const padded = (value: (id: number) => number): unknown => {
      const values = new BigInt64Array(batch.length * width);
      batch.forEach((index, row) => ids[index]!.forEach((id, at) => (values[row * width + at] = BigInt(value(id)))));
      return new Tensor("int64", values, [batch.length, width]);
    };
    const inputs = { input_ids: padded((id) => id), attention_mask: padded(() => 1), token_type_ids: padded(() => 0) };
    const means = mean_pooling((await model(inputs)).last_hidden_state, inputs.attention_mask);
    batch.forEach((index, row) => (vectors[index] = means[row].data));
  }
  return vectors;
}

await embed(job.texts.slice(0, 32));
let vectors: Float32Array[] = [];
const seconds = await timed(job.repeats, async () => (vectors = await embed(job.texts)));
report({ seconds, vectors, using: `transformers.js ${env.version}, onnxruntime ${env.backends.onnx.versions.node}` });
