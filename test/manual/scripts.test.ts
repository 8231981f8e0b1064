import { execFile } from "node:child_process";
import { copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { dataFolder } from "../support/data-files.js";
import { questionsIn } from "../support/latent.js";
import { longLlama } from "../support/manual.js";

const model = (name) => resolve("test/fixtures/models", name);

const runScript = (name, args, cwd, env) =>
  promisify(execFile)("bash", [resolve("examples", name), ...args], { cwd, env: { ...process.env, ...env } });

/** OK-VQA's file names, with one generated picture for each question. */
function writeOkVqa(folder) {
  for (const [split, ids] of Object.entries({ train2014: [1, 2, 3, 4, 5, 6], val2014: [7] })) {
    mkdirSync(join(folder, split), { recursive: true });
    const rows = ids.map((id) => ({ question_id: id, image_id: id }));
    const questions = rows.map((row) => ({ ...row, question: `What is thing ${row.image_id}?` }));
    const answers = ["the quick brown fox", "a lazy dog", "jumps over"].map((answer) => Array(10).fill({ answer }));
    const annotations = rows.map((row) => ({ ...row, question_type: "what", answers: answers[row.image_id % 3] }));
    writeFileSync(join(folder, `OpenEnded_mscoco_${split}_questions.json`), JSON.stringify({ questions }));
    writeFileSync(join(folder, `mscoco_${split}_annotations.json`), JSON.stringify({ annotations }));
    for (const id of ids) {
      const name = `COCO_${split}_${String(id).padStart(12, "0")}.jpg`;
      copyFileSync(`test/fixtures/images/${["tall", "cmyk", "turned"][id % 3]}.jpg`, join(folder, split, name));
    }
  }
}

test("collect_training_data.sh takes its settings from variables, and passes flags on", async () => {
  const cwd = dataFolder();
  const env = { MODEL: longLlama(), TASK: "arithmetic", MAX_SAMPLES: "2", LATENT_STEPS: "2", OUTPUT_DIR: "my trees" };
  await runScript("collect_training_data.sh", ["--max-new-tokens", "4"], cwd, env);
  // A flag takes the place of the script's own value, under any of its names.
  await runScript(
    "collect_training_data.sh",
    ["--max-new-tokens", "4", "--num_paths=2", "--prm_output_dir", "few"],
    cwd,
    env,
  );
  expect((await questionsIn(join(cwd, "few"))).map(({ nodes }) => nodes.length)).toEqual([6, 6]);
  // Ten paths for each of three agents.
  expect((await questionsIn(join(cwd, "my trees"))).map(({ nodes }) => nodes.length)).toEqual([30, 30]);
});

test("generate_rl_data_v4.sh takes captions in place of images, and keeps its sampler and file name", async () => {
  const cwd = dataFolder();
  writeOkVqa(join(cwd, "data/okvqa"));
  const captions = [1, 2, 3, 4, 5, 6, 7].map((id) => JSON.stringify({ image_id: id, caption: `photo ${id}` }));
  writeFileSync(join(cwd, "captions.jsonl"), captions.join("\n"));
  const small = ["--model", model("llama"), "--encoder", "hashing", "--pool-size", "2", "--sample-num", "2"];
  await runScript(
    "generate_rl_data_v4.sh",
    ["", "", "", "--captions", "captions.jsonl", "--save_prompts", ...small],
    cwd,
  );
  const file = join(cwd, "results/okvqa/generated_data/rl_data_RandSampler_v4_strictEval.json");
  expect(readFileSync(file, "utf8")).toContain("Context: photo");
});

test("the two selector scripts lead from VQA files to an RL selector, with spaces in their arguments", async () => {
  const cwd = dataFolder();
  writeOkVqa(join(cwd, "OK VQA"));
  const small = ["--model", model("smolvlm"), "--encoder", model("clip"), "--pool-size", "4", "--num-beams", "1"];
  const args = ["0", "TextSimSampler", "trial", ...small, "--notes", "two words"];
  await runScript("generate_rl_data_v4.sh", args, cwd, { DATA_DIR: "OK VQA" });
  const file = join(cwd, "results/okvqa/generated_data/rl_data_TextSimSampler_trial.json");
  const meta = { sampler: "TextSimSampler", strict_eval: true, notes: "two words" };
  expect(JSON.parse(readFileSync(file, "utf8"))._meta).toMatchObject(meta);

  const renamed = file.replace("trial", "first trial");
  copyFileSync(file, renamed);
  // A random model is never right, so its candidates differ only in how near they come.
  const reward = ["--reward-mode", "hard_plus_gtprob_plus_rel"];
  await runScript("train_v3_with_new_rl_data.sh", ["0", "TextSimSampler", renamed, ...reward], cwd);
  expect(readdirSync(join(cwd, "results/okvqa/model_cpk/v3_TextSimSampler"))).toContain("selector.safetensors");
});
