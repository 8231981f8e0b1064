import { mean } from "../../base/numbers.js";
import type { Contest } from "../evaluation/contests.js";
import { average, type Benchmark, meanOver, type Term, unlessKnown, unlessShaped, win } from "./benchmark.js";
import { REWARD_BENCH, REWARD_BENCH_2 } from "./reward-bench.js";

const DOMAINS = ["chat", "math", "code", "safety"];
/** Responses come concise, detailed, and in Markdown. This is the sign of the chosen one's style less the rejected one's. */
const DIFFICULTIES = { easy: 1, normal: 0, hard: -1 };

/** The rule of THU-KEG/RM-Bench. Its files for one domain have no such column. */
const RM_BENCH: Benchmark = {
  title: "RM-Bench",
  dataset: "THU-KEG/RM-Bench",
  split: "train",
  columns: ["domain"],
  fault: (row) =>
    unlessShaped(row, 3) ||
    (row.cells.has("domain") &&
      unlessKnown(row, "domain", (domain) => DOMAINS.some((name) => domain.startsWith(name)))),
  score(contests, tie) {
    const accuracy = (rows: readonly Contest[], sign: number): Term[] =>
      meanOver(rows, ({ pairs }) =>
        mean(
          pairs
            .flatMap((rivals, c) => rivals.filter((_, r) => Math.sign(c - r) === sign))
            .map(({ lead }) => win(lead, tie)),
        ),
      );
    const overStyles = (rows: readonly Contest[]): Term[] =>
      average(Object.values(DIFFICULTIES).map((sign) => accuracy(rows, sign)));
    const domains = DOMAINS.map((name) => contests.filter(({ cells }) => cells.get("domain")?.startsWith(name)));
    const parts = [...domains, contests.filter(({ cells }) => !cells.has("domain"))];
    const sections = [
      ...Object.entries(DIFFICULTIES).map(
        ([name, sign]) => [name, average(parts.map((rows) => accuracy(rows, sign)))] as const,
      ),
      ...DOMAINS.map((name, index) => [name, overStyles(domains[index]!)] as const),
    ];
    return { overall: average(parts.map(overStyles)), sections: Object.fromEntries(sections) };
  },
};

const SOURCES = {
  knowledge: "mmlu-pro",
  reasoning: "livebench-reasoning",
  math: "livebench-math",
  coding: "livecodebench",
};

/** The rule of ScalerLab/JudgeBench: a pair is judged in both orders, and is right if more verdicts are right than wrong. */
const JUDGE_BENCH: Benchmark = {
  title: "JudgeBench",
  dataset: "ScalerLab/JudgeBench",
  split: "gpt",
  columns: ["source"],
  fault: (row) => unlessShaped(row, 1) || unlessKnown(row, "source", () => true),
  score(contests, tie) {
    const accuracy = (source: string): Term[] =>
      meanOver(
        contests.filter(({ cells }) => cells.get("source")!.startsWith(source)),
        ({ pairs }) => win(pairs[0]![0]!.votes ?? pairs[0]![0]!.lead, tie),
      );
    const sections = Object.entries(SOURCES).map(([name, source]) => [name, accuracy(source)] as const);
    return { overall: accuracy(""), sections: Object.fromEntries(sections) };
  },
};

export const BENCHMARKS = {
  rewardbench: REWARD_BENCH,
  "rewardbench-2": REWARD_BENCH_2,
  "rm-bench": RM_BENCH,
  judgebench: JUDGE_BENCH,
};
