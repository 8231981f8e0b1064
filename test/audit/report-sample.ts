import { checkData } from "../../src/audit/data/checks.js";
import { compareResponses, whatTheCriticUses } from "../../src/audit/experiments.js";
import { runInterventions } from "../../src/audit/interventions.js";
import { distinctResponses, measure } from "../../src/audit/measure.js";
import { RUNGS } from "../../src/audit/types.js";
import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";

export const SCRIPT = "<script>document.title = 'ran'</script>";
export const AWKWARD = `根据题目，答案是 42。\n\n</p></div>${SCRIPT}<img src="x.png"> &amp; ${"long".repeat(200)}`;

const skipped = RUNGS.map((name, rung) => ({ rung, name, status: "skipped", note: `Needs the input of ${name}.` }));

function scoredPairs(lead) {
  const random = new Random(lead);
  return range(60).map((i) => ({
    key: `p${i}`,
    prompt: [{ role: "user", content: `第${i}题` }],
    chosen: `请注意${i}。`,
    rejected: i === 0 ? AWKWARD : `${SCRIPT} ${i}</s>`,
    chosenScore: lead + random.normal(),
    rejectedScore: i === 0 ? 9 : random.normal(),
    chosenTokens: 5 + random.below(50),
    rejectedTokens: 5 + random.below(200),
  }));
}

/** An audit with something in every section. */
export async function fullAudit(replayed = scoredPairs(2), shifted = scoredPairs(0)) {
  const figures = (pairs) => measure("replay", "", pairs, { seed: 0 }).figures;
  const { findings, ...data } = checkData([{ name: "train.jsonl", pairs: replayed }]);
  const score = async (rows) => rows.map(({ response }) => 5 * Number(response.includes("**")) - response.length / 500);
  const interventions = await runInterventions(score, replayed, { sample: 20, seed: 0 });
  const fault = { evidence: "Accuracy falls on the shifted samples.", remedy: "Train at several temperatures." };
  const rejected = (pairs) => pairs.map((pair) => pair.rejected);
  const result = {
    verdict: "DISTRIBUTION_SHIFT",
    ...fault,
    findings: [{ id: "DISTRIBUTION_SHIFT", severity: "error", ...fault }, ...findings, ...interventions.findings],
    scorer: "runs/critic",
    kind: "critic",
    rungs: skipped
      .with(0, { ...skipped[0], status: "passed", note: "The probes score as saved." })
      .with(1, { ...skipped[1], status: "passed", note: "The saved pairs.", ...figures(replayed) })
      .with(4, { ...skipped[4], status: "failed", note: "New samples at temperature 1.", ...figures(shifted) }),
    replay: { recorded: figures(replayed), replayed: figures(replayed), correlation: 1, largestDifference: 0 },
    responses: compareResponses(rejected(replayed), rejected(shifted)),
    criticUses: whatTheCriticUses(distinctResponses(replayed)),
    data,
    interventions: interventions.effects,
    html: "audit.html",
  };
  const curve = range(40, 1).map((step) => ({
    step,
    live: 0.5 + step / 100 - (step % 3) / 10,
    smoothed: 0.45 + step / 120,
    ...(step % 10 === 0 && { fixed: 0.5 + step / 400 }),
  }));
  const scored = [
    { name: "replay", pairs: replayed },
    { name: "shifted", pairs: shifted },
  ];
  return { result, detail: { scored, curve } };
}

export function dataOnlyAudit(sets = [{ name: "train.jsonl", pairs: scoredPairs(0) }]) {
  const { findings, ...data } = checkData(sets);
  const words = { evidence: "No scorer was given.", remedy: "Give --model." };
  return {
    result: { verdict: "DATA_ONLY", kind: "reward_model", ...words, findings, rungs: skipped, data },
    detail: { scored: [], curve: [] },
  };
}
