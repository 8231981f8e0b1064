// Puts a data set to a scorer of any kind.
import { InputError } from "../../base/errors.js";
import { sum } from "../../base/numbers.js";
import { type Call, note } from "../../base/progress.js";
import type { Comparison } from "../../inference/types.js";
import { warnOfCuts } from "../open.js";
import type { Compare } from "../scorer.js";
import { type OpenedScorer, warnOfUnparsed } from "../scorers/open.js";
import type { EvaluationData } from "./data.js";
import { type JudgedGroup, withScores } from "./judged.js";

interface Answers {
  judged: JudgedGroup[];
  results: readonly { truncated: boolean; unparsed?: string }[];
}

export interface CostPerRow {
  /** In scoring alone. */
  seconds: number;
  inputTokens: number;
  outputTokens: number;
  /** A judge's answers that an earlier run had paid for. They add nothing to the other figures. */
  storedAnswers: number;
}

export async function ask(
  scorer: OpenedScorer,
  data: EvaluationData,
  call: Call,
): Promise<{ judged: JudgedGroup[]; truncatedResponses: number; costPerRow: CostPerRow }> {
  const before = scorer.cost();
  const { judged, results } = await (scorer.compare
    ? compareAll(scorer.compare, data, call)
    : scoreAll(scorer, data, call));
  const after = scorer.cost();
  const perRow = (key: keyof CostPerRow): number =>
    (after[key] - before[key]) / (data.rows.length - (data.rowsLeftOut ?? 0));
  warnOfUnparsed(call, results);
  return {
    judged,
    truncatedResponses: warnOfCuts(call, results),
    costPerRow: {
      seconds: perRow("seconds"),
      inputTokens: perRow("inputTokens"),
      outputTokens: perRow("outputTokens"),
      storedAnswers: perRow("storedAnswers"),
    },
  };
}

async function scoreAll(scorer: OpenedScorer, { groups }: EvaluationData, call: Call): Promise<Answers> {
  const rows = groups.flatMap(({ prompt, joined, responses }) =>
    responses.map((response) => ({ prompt, response, ...(joined && { joined }) })),
  );
  const results = await scorer.score(rows, call);
  const scores = results.map((own) => (own.unparsed === undefined ? own : undefined));
  let end = 0;
  return {
    results,
    judged: groups.map((group) => withScores(group, scores.slice(end, (end += group.responses.length)))),
  };
}

async function compareAll(compare: Compare, data: EvaluationData, call: Call): Promise<Answers> {
  const { name, groups } = data;
  requirePairs(data);
  if (groups.some(({ ratings }) => ratings.length > 0)) note(call, `${name}: a pairwise judge leaves the ratings out.`);
  const results = await compare(
    groups.flatMap(({ prompt, joined, responses, pairs }) =>
      pairs.map(({ chosen, rejected }) => ({
        prompt,
        a: responses[chosen]!,
        b: responses[rejected]!,
        ...(joined && { joined }),
      })),
    ),
    call,
  );
  let next = 0;
  const judged = groups.map((group) => ({
    ...group,
    ratings: [],
    pairs: group.pairs.map((pair) => ({ ...pair, ...verdictOf(results[next++]!) })),
  }));
  return { results, judged };
}

function verdictOf({ preference, aFirst, bFirst }: Comparison): { lead: number; votes: number } {
  const votes = [aFirst, bFirst].filter((chance) => !Number.isNaN(chance)).map((chance) => Math.sign(chance - 0.5));
  return { lead: preference - 0.5, votes: votes.length > 0 ? sum(votes) : NaN };
}

export function requirePairs({ name, groups }: EvaluationData): void {
  if (groups.some(({ pairs }) => pairs.length > 0)) return;
  throw new InputError("a pairwise judge compares responses, and there are only ratings", "Leave --pairwise out.", {
    file: name,
  });
}
