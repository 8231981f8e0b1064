// Pairs a ranked data set's answers so that length decides a given share of them.
// Usage: npx tsx bench/biased-pairs.ts ROWS SHARE [PAIRS_PER_PROMPT] > pairs.jsonl
// SHARE is that of the pairs whose chosen answer is the longer: 0.9 or 0.1 is biased, and 0.5 is balanced.
import { Random } from "../src/base/random.js";
import { loadFeedback } from "../src/data/load.js";
import { responseLength } from "../src/data/text.js";

const [rows, share, perPrompt = "Infinity"] = process.argv.slice(2);
if (!rows || !share) throw new Error("Usage: biased-pairs.ts ROWS SHARE [PAIRS_PER_PROMPT]");
const random = new Random(1, "biased pairs");

for (const { prompt, responses, pairs } of (await loadFeedback(rows)).groups) {
  const texts = pairs.map((pair) => ({ prompt, chosen: responses[pair.chosen]!, rejected: responses[pair.rejected]! }));
  const [longer, shorter] = [1, -1].map((sign) =>
    random.shuffled(
      texts.filter(({ chosen, rejected }) => sign * (responseLength(chosen) - responseLength(rejected)) > 0),
    ),
  );
  // A prompt ends when the kind that is drawn has run out.
  for (let taken = 0; taken < Number(perPrompt); taken++) {
    const pair = (random.uniform() < Number(share) ? longer! : shorter!).pop();
    if (!pair) break;
    console.log(JSON.stringify(pair));
  }
}
