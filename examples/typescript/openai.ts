// Picks the best of several completions, which may be tool calls.
import type OpenAI from "openai";
import { type LoadedScorer, withTools } from "rewardtree";

export async function bestMessage(
  scorer: LoadedScorer,
  request: OpenAI.ChatCompletionCreateParams,
  completion: OpenAI.ChatCompletion,
): Promise<OpenAI.ChatCompletionMessage | undefined> {
  const messages = completion.choices.map((choice) => choice.message);
  const [best] = await scorer.rank(withTools(request.messages, request.tools), messages);
  return best?.response;
}

/** The Responses API's items are read too. */
export async function scoreResponse(
  scorer: LoadedScorer,
  input: OpenAI.Responses.ResponseInput,
  response: OpenAI.Responses.Response,
): Promise<number | undefined> {
  const [result] = await scorer.score([{ prompt: input, response: response.output }]);
  return result?.probability;
}
