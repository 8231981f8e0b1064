import { execFile } from "node:child_process";
import { cpSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { buildIndex, COLLECTION_FILES, readMetadata, writeIndex } from "../../src/latent/files/dataset-index.js";
import { readCollection } from "../../src/latent/files/read.js";
import { finishedIndices, writeBatch, writeQuestion } from "../../src/latent/files/write.js";
import { FIXTURES, load } from "../formats/torch-samples.js";
import { dataFolder, refusal } from "../support/data-files.js";
import { collectionOf } from "./files-folders.js";
import { all, baselineQuestion, INFO, sampleQuestion } from "./files-samples.js";

const named = (folder, start) => readdirSync(folder).filter((name) => name.startsWith(start));
const setClock = (time) => vi.useFakeTimers({ toFake: ["Date"], now: new Date(time) });
afterEach(() => vi.useRealTimers());

test("any tree comes back as it was written, from its own file and from the batch", async () => {
  const text = fc.string({ unit: "grapheme" });
  const real = fc.double({ noNaN: true, noDefaultInfinity: true });
  const vector = fc.float32Array({ minLength: 3, maxLength: 3, noNaN: true, noDefaultInfinity: true });
  const rollouts = fc.array(
    fc.record({
      decodedAnswer: text,
      extractedAnswer: fc.option(text),
      isCorrect: fc.option(fc.boolean()),
      truncated: fc.boolean(),
    }),
    { maxLength: 2 },
  );
  const required = {
    parentId: fc.nat(),
    latents: fc.array(vector, { minLength: 1, maxLength: 3 }),
    hidden: vector,
    score: real,
    label: fc.option(fc.double({ min: 0, max: 1, noNaN: true })),
    status: fc.constantFrom("expanded", "graded", "unexplored", "pruned", "merged"),
    rollouts,
  };
  const optional = { temperature: real, diversityStrategy: text, baseScore: real, mergedInto: fc.nat() };
  const level = fc.array(fc.record({ ...required, ...optional }, { requiredKeys: Object.keys(required) }), {
    minLength: 1,
    maxLength: 4,
  });
  const nodes = fc.tuple(level, level, level).map((levels) => {
    const firsts = [0, levels[0].length, levels[0].length + levels[1].length];
    const parentOf = (node, agent) => firsts[agent - 1] + (node.parentId % levels[agent - 1].length);
    return levels.flatMap((members, agent) =>
      members.map((node, i) => ({
        ...node,
        id: firsts[agent] + i,
        agent,
        parentId: agent ? parentOf(node, agent) : null,
      })),
    );
  });
  const common = { id: text, question: text, goldAnswer: text, finalAnswer: fc.option(text), isCorrect: fc.boolean() };
  const question = fc.oneof(
    fc.record({ ...common, nodes }),
    fc.record({ ...common, nodes: fc.constant([]), rollouts }),
  );
  const property = fc.asyncProperty(question, async (written) => {
    const folder = await collectionOf([written]);
    const { batchFile } = await writeBatch(folder, INFO);
    for (const path of [folder, batchFile]) expect(await all(readCollection(path))).toEqual([written]);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("files have the documented names, and the metadata has the totals", async () => {
  setClock("2025-03-04T05:06:07Z");
  const folder = await collectionOf([sampleQuestion(0), baselineQuestion(1)]);
  const { batchFile } = await writeBatch(folder, INFO);
  await writeIndex(folder);
  const names = readdirSync(folder);
  expect(names).toEqual([
    "batch_20250304_050607.pt",
    "batch_20250304_050607_metadata.json",
    "dataset_index.json",
    "question_000000_20250304_050607.pt",
    "question_000001_20250304_050607.pt",
  ]);
  expect([...names, "notes.pt", "batch_1.pt"].filter((name) => COLLECTION_FILES.test(name))).toEqual(names);
  expect(await readMetadata(folder)).toEqual({
    ...INFO,
    config: { num_paths: 2, seed: 42 },
    format_version: 1,
    generator: "rewardtree",
    num_questions: 2,
    num_paths_total: 8,
    accuracy: 0.5,
    hidden_dim: 4,
    timestamp: "2025-03-04T05:06:07.000Z",
    batch_name: "batch_20250304_050607",
    data_file: "batch_20250304_050607.pt",
    data_bytes: statSync(batchFile).size,
  });
});

test("a question is finished once its file has its name, and the batch follows the indices", async () => {
  const folder = join(dataFolder(), "new");
  expect(await finishedIndices(folder)).toEqual(new Set());
  for (const index of [1_000_000, 999_999, 0]) await writeQuestion(folder, index, sampleQuestion(index));
  writeFileSync(join(folder, ".question_000005_20250101_000000.pt.0123456789ab.tmp"), "half");
  expect(await finishedIndices(folder)).toEqual(new Set([0, 999_999, 1_000_000]));
  const questions = await load((await writeBatch(folder, INFO)).batchFile, "questions");
  expect(questions.map(({ question_id: id }) => id)).toEqual(["q_0", "q_999999", "q_1000000"]);
});

test("a question with NaN in a vector is not saved", async () => {
  const [folder, question] = [dataFolder(), sampleQuestion(3)];
  question.nodes[5].latents[1][2] = NaN;
  await expect(writeQuestion(folder, 3, question)).rejects.toThrow("q_3 cannot be saved: path 5 has a vector with NaN");
  expect(readdirSync(folder)).toEqual([]);
});

test("of two files of one question, the newer is read and batched", async () => {
  setClock("2025-01-01");
  const folder = await collectionOf([sampleQuestion(0)]);
  setClock("2025-01-02");
  const regraded = { ...sampleQuestion(0), isCorrect: false };
  await writeQuestion(folder, 0, regraded);
  expect(await all(readCollection(folder))).toEqual([regraded]);
  expect(await load((await writeBatch(folder, INFO)).batchFile)).toMatchObject({
    num_questions: 1,
    questions: [{ is_correct: false }],
  });
});

test("a batch replaces the one that it covers, even within the same second", async () => {
  setClock("2025-01-01");
  const folder = await collectionOf([sampleQuestion(0)]);
  await writeBatch(folder, INFO);
  await writeQuestion(folder, 1, sampleQuestion(1));
  const { batchFile, metadataFile } = await writeBatch(folder, INFO);
  expect(named(folder, "batch")).toEqual([basename(batchFile), basename(metadataFile)]);
  expect(await all(readCollection(batchFile))).toHaveLength(2);
});

test("a batch stays if it has the only copy of a question, if it was edited, or if another tool wrote it", async () => {
  const changes = [
    (folder) => rmSync(join(folder, named(folder, "question_000001")[0])),
    (_, { batchFile }) => writeFileSync(batchFile, "edited"),
    (_, { metadataFile }) => writeFileSync(metadataFile, '{"num_questions": 2}'),
    (_, { metadataFile }) => writeFileSync(metadataFile, "{"),
  ];
  for (const change of changes) {
    const folder = await collectionOf([sampleQuestion(0), sampleQuestion(1)]);
    change(folder, await writeBatch(folder, INFO));
    await writeBatch(folder, INFO);
    expect(named(folder, "batch")).toHaveLength(4);
  }
});

test("a batch that is cancelled, or meets a damaged file, changes nothing", async () => {
  const folder = await collectionOf([sampleQuestion(0), sampleQuestion(1)]);
  await writeBatch(folder, INFO);
  const before = readdirSync(folder);
  const controller = new AbortController();
  const call = { signal: controller.signal, onProgress: () => controller.abort() };
  await expect(writeBatch(folder, INFO, call)).rejects.toThrow("aborted");
  writeFileSync(join(folder, before.at(-1)), "");
  expect(await refusal(writeBatch(folder, INFO))).toContain(before.at(-1));
  expect(readdirSync(folder)).toEqual(before);
});

test("the index lists the files by name, and gives a reason for each that it cannot read", async () => {
  setClock("2025-01-01");
  const folder = await collectionOf([sampleQuestion(0)]);
  await writeBatch(folder, INFO);
  writeFileSync(join(folder, "broken.pt"), "hello");
  const entry = (filename) => {
    const filepath = join(folder, filename);
    return { filename, filepath, size_kb: statSync(filepath).size / 1024 };
  };
  const built = await buildIndex(folder);
  expect(named(folder, "dataset")).toEqual([]);
  expect(await writeIndex(folder)).toEqual(built);
  expect(JSON.parse(readFileSync(join(folder, "dataset_index.json"), "utf8"))).toEqual({
    format_version: 1,
    created_at: "2025-01-01T00:00:00.000Z",
    output_dir: folder,
    num_files: 3,
    files: [
      { ...entry("batch_20250101_000000.pt"), type: "batch", batch_name: "batch_20250101_000000", num_questions: 1 },
      {
        ...entry("question_000000_20250101_000000.pt"),
        type: "question",
        question_id: "q_0",
        is_correct: true,
        num_paths: 8,
      },
    ],
    errors: [{ filename: "broken.pt", reason: "this is not a PyTorch file" }],
  });
});

test("the newest metadata goes by the time written in it, and comes from a shard if the folder has none", async () => {
  const [parent, folder] = [dataFolder(), await collectionOf([sampleQuestion(0)])];
  expect(await readMetadata(folder)).toBeUndefined();
  setClock("2025-01-01");
  await writeBatch(folder, INFO);
  cpSync(`${FIXTURES}/late`, folder, { recursive: true });
  renameSync(folder, join(parent, "shard-0"));
  expect(await readMetadata(parent)).toMatchObject({ model: "tiny" });
  cpSync(`${FIXTURES}/late`, parent, { recursive: true });
  expect(await readMetadata(parent)).toMatchObject({ model: "late" });
});

test("a batch of thousands of questions is written and read without holding them", async () => {
  const script = ["--expose-gc", "--import", "tsx", "test/latent/files-memory.ts", dataFolder(), "2000"];
  const { stdout } = await promisify(execFile)(process.execPath, script);
  const { bytesPerQuestion, questionsRead } = JSON.parse(stdout);
  expect(questionsRead).toBe(2000);
  // Each question has 6 kB of vectors, 7 kB of pickle and 1 kB of ZIP directory. Its name and hash are kept.
  expect(bytesPerQuestion.file).toBeGreaterThan(14_000);
  expect(bytesPerQuestion.writing).toBeLessThan(700);
  expect(bytesPerQuestion.reading).toBeLessThan(2000); // The reader holds the directory from the start.
}, 300_000);
