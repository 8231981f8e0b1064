// An assertion for promptfoo. In promptfooconfig.yaml:
//
//   defaultTest:
//     assert:
//       - { type: javascript, value: file://promptfoo.ts, threshold: 0.5 }
import type { AssertionValueFunction } from "promptfoo";
import { loadScorer, type TextInput } from "rewardtree";

const loading = loadScorer({ model: "runs/reward" });

const reward: AssertionValueFunction = async (output, { prompt = "" }) => {
  // promptfoo gives a chat prompt as JSON text.
  const turns = /^\s*\[\s*\{/.test(prompt) ? (JSON.parse(prompt) as TextInput) : prompt;
  const [result] = await (await loading).score([{ prompt: turns, response: output }]);
  if (result?.probability === undefined) throw new Error("The scorer gave no probability.");
  return result.probability;
};

export default reward;
