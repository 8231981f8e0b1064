// Scores what the Vercel AI SDK generated, with its reasoning, calls and results.
import { generateText, type LanguageModel, type ModelMessage, stepCountIs, type ToolSet, type UIMessage } from "ai";
import type { LoadedScorer } from "rewardtree";

export async function generateAndScore(
  scorer: LoadedScorer,
  request: { model: LanguageModel; messages: ModelMessage[]; tools: ToolSet },
) {
  const { text, response } = await generateText({ ...request, stopWhen: stepCountIs(5) });
  const [result] = await scorer.score([{ prompt: request.messages, response: response.messages }]);
  return { text, probability: result?.probability };
}

/** `chat` is as `useChat` holds it, and ends with the assistant's message. */
export async function scoreChat(scorer: LoadedScorer, chat: UIMessage[]) {
  const [result] = await scorer.score([{ prompt: chat.slice(0, -1), response: chat.slice(-1) }]);
  return result?.probability;
}
