import { afterEach, expect, test, vi } from "vitest";
import { COMMANDS } from "../../src/cli/commands.js";
import { runProgram } from "../../src/cli/program.js";
import { parseOptions } from "../../src/base/options.js";
import { runCli } from "../support/cli.js";
import { dataFile, refusal } from "../support/data-files.js";

afterEach(() => vi.restoreAllMocks());

/** Runs the command line in this process. */
async function run(line) {
  const args = line.match(/"[^"]*"|\S+/g).map((word) => word.replaceAll('"', ""));
  const output = { stdout: "", stderr: "", status: 0 };
  for (const name of ["stdout", "stderr"])
    vi.spyOn(process[name], "write").mockImplementation((text) => Boolean((output[name] += text)));
  try {
    await runProgram(args, new AbortController().signal);
  } catch (error) {
    if (error.exitCode === undefined) throw error;
    output.status = error.exitCode;
  }
  return output;
}

test.for(COMMANDS)("the example in the help of $name is one that its schema accepts", async (spec) => {
  const { stdout } = await run(`${spec.name} --help`);
  expect((await run(`help ${spec.name}`)).stdout).toContain(spec.name.includes(" ") ? "Commands:" : stdout);
  const [, example] = /\nExample:\n {2}rewardtree (.+)\n$/.exec(stdout.replaceAll("\\\n", ""));
  expect(stdout.split("\n").filter((line) => line.length > 100)).toEqual([]);

  const { command } = await spec.load();
  const check = async (options) => parseOptions(command.options, options);
  vi.spyOn(spec, "load").mockResolvedValue({
    command: { ...command, run: check, summary: () => "accepted", status: undefined },
  });
  expect(await run(example)).toEqual({ stdout: "accepted\n", stderr: "", status: 0 });
});

test.each([
  ["score --modle x", "--model"],
  ["score --jsno", "--json"],
  ["train reward --batch_sise 8", "--batch-size"],
  ["train reward --batchSize 8", "--batch-size"],
  ["train reward --learning-rat=0.1", "--learning-rate"],
  ["generate --max_new_token 8", "--max-new-tokens"],
  ["generate --temp 0", "--temperature"],
  ["collect latent --prm_ouput_dir x", "--out"],
  ["scroe --model x", "score"],
  ["isnpect pairs.jsonl", "inspect"],
  ["trian", "train"],
  ["trian reward", "train reward"],
  ["train rewrd", "train reward"],
  ["train_reward --data x", "train reward"],
  ["collect shot_beams", "collect shot-beams"],
  ["prm", "train prm or eval prm"],
  ["train reward --model_name_or_path x", "--model"],
  ["train reward --num-train-epochs=1", "--epochs"],
  ["train policy --num_generations 4", "--samples"],
  ["train dpo --data x", "train policy --method dpo"],
  ["grpo", "train policy --method grpo"],
])("%s suggests %s", async (line, meant) => {
  const { stderr, status } = await run(line);
  expect(stderr).toMatch(/^error: unknown (option|command) /);
  expect(stderr).toContain(`(Did you mean ${meant}?)`);
  expect(status).not.toBe(0);
});

test.each(["score --zebra", "zebra", "train zebra"])("%s is like nothing, and gets no suggestion", async (line) => {
  expect((await run(line)).stderr).toMatch(/^error: unknown \w+ '(--)?zebra'\n$/);
});

test("a flag of TRL's gets no suggestion from a command that lacks its counterpart", async () => {
  expect((await run("score --num_train_epochs 1")).stderr).toBe("error: unknown option '--num_train_epochs'\n");
});

test.each([
  ["train reward --data a --out b --hold-out 30", "--hold-out cannot be 30: it must be below 1."],
  ["train reward --data a --out b --epochs 0", "--epochs cannot be 0: it must be above 0."],
  ["score --data a --min-probability 50", "--min-probability cannot be 50: it must be at most 1."],
])("%s is told its bound in words", async (line, message) => {
  expect(await refusal(run(line))).toContain(message);
});

test.each(["batch_sise", "batchSzie", "bach-size"])("%s in a config file suggests batch_size", async (key) => {
  const config = dataFile("config.yaml", `${key}: 8\n`);
  expect(await refusal(run(`train reward --config "${config}"`))).toContain("Did you mean batch_size?");
});

test("a config file that is not UTF-8 is read with a warning", async () => {
  const config = dataFile("config.yaml", Buffer.from("# café\ndata: ./none.jsonl\n", "latin1"));
  const stderr = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  expect(await refusal(runProgram(["grade", "answers", "--config", config], new AbortController().signal))).toContain(
    "none.jsonl",
  );
  expect(stderr.mock.calls.join()).toMatch(/^warning: .*Windows-1252/);
});

test.each([
  ["--help", []],
  ["score --help", []],
  ["generate --model test/fixtures/models/llama --prompt hi --max-new-tokens 1", ["tokenizers"]],
])("%s loads no server, queue or image library", async (line, needed) => {
  // Those are CommonJS packages, so the cache of `require` would list them.
  const report = `import { createRequire } from "node:module";
    process.on("exit", () => console.error(Object.keys(createRequire(process.execPath).cache).join("\\n")));`;
  const env = { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(report)}` };
  const { stderr } = await runCli(line.split(" "), { env });
  const loaded = new Set(stderr.match(/(?<=node_modules[\\/])\w[\w-]*/g));
  expect([...loaded].sort()).toEqual(needed);
});
