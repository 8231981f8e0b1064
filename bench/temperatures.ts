// A critic's warm-up at one temperature and at three. Usage: npx tsx bench/temperatures.ts TRAIN_ROWS TEST_ROWS OUT
import { join } from "node:path";
import type { Text } from "../src/base/text.js";
import { DEFAULT_MODEL } from "../src/commands/options.js";
import { writeAtomically } from "../src/formats/files.js";
import { readRows } from "../src/formats/rows.js";
import { trainCritic } from "../src/index.js";
import { loadTokenizer, openSource } from "../src/models/source.js";

const [trainRows, testRows, out] = process.argv.slice(2);
if (!trainRows || !testRows || !out) throw new Error("Usage: temperatures.ts TRAIN_ROWS TEST_ROWS OUT");
const [RESPONSE_TOKENS, MOST_PROMPT_TOKENS] = [24, 64];
const tokenizer = await loadTokenizer(await openSource(DEFAULT_MODEL));

/** The teacher is cut where the student is. Otherwise the cut alone tells them apart, and every run scores 100%. */
async function withTeacherCut(source: string, file: string): Promise<string> {
  const lines: string[] = [];
  for await (const { fields } of readRows(source)) {
    const ids = await tokenizer.encode(String(fields.teacher_response), { addSpecialTokens: false });
    const prompt = await tokenizer.encodePrompt(fields.content as Text);
    if (ids.length < RESPONSE_TOKENS || prompt.length > MOST_PROMPT_TOKENS) continue;
    const teacher = await tokenizer.decode(ids.subarray(0, RESPONSE_TOKENS));
    lines.push(`${JSON.stringify({ content: fields.content, teacher_response: teacher })}\n`);
  }
  await writeAtomically(file, lines.join(""));
  return file;
}

const data = await withTeacherCut(trainRows, join(out, "train.jsonl"));
const runs = [
  {
    name: "three",
    temperatures: [0.3, 0.6, 0.9],
    samples: 1,
    evalData: await withTeacherCut(testRows, join(out, "test.jsonl")),
  },
  { name: "one", temperatures: [0.6], samples: 3, evalData: join(out, "three", "fixed_test.jsonl") },
];
for (const { name, ...sampling } of runs) {
  const { findings: _, ...result } = await trainCritic({
    ...{ data, out: join(out, name), resume: true, student: DEFAULT_MODEL, maxNewTokens: RESPONSE_TOKENS, ...sampling },
    ...{ warmupSteps: 16, batchSize: 4, learningRate: 1e-3, evalEvery: 16, keep: "last" },
  });
  console.log(JSON.stringify(result));
}
