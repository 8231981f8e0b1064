import { RunError } from "../../base/errors.js";
import type { Call } from "../../base/progress.js";
import { imageDataUrl } from "../../formats/image.js";
import type { ChatEndpoint, ChatRequest } from "../../inference/endpoints/chat.js";
import type { ChatMessage, ContentPart } from "../../inference/endpoints/messages.js";
import {
  offersLogProbabilities,
  promptTokensOf,
  replyLogProbabilities,
} from "../../inference/endpoints/log-probabilities.js";
import { hasImages, textOf, turnsOf } from "../prompt.js";
import type { Encoding, PromptPart, ShotPrompt } from "../types.js";
import { type Answer, type AnsweringModel, askingEach, type Request } from "./answerer.js";

type ImageUrls = Map<string, Promise<string>>;

/** A model on a server. The chat protocol has no beam search, so it decodes greedily. */
export async function endpointAnswerer(
  chat: ChatEndpoint,
  {
    maxNewTokens,
    encoding,
    concurrency,
    wantsScores,
  }: { maxNewTokens: number; encoding: Encoding; concurrency: number; wantsScores: boolean },
  call: Call,
): Promise<AnsweringModel> {
  const sampling = { samples: 1, maxNewTokens, temperature: 0, topP: 1, topK: 0, seed: 0, think: false };
  return {
    name: chat.name,
    identity: chat.name,
    generation: { maxNewTokens, numBeams: 1, lengthPenalty: 0, encoding },
    scoresReplies: wantsScores && (await offersLogProbabilities(chat, sampling, call)),
    // The next query keeps the server busy while the last prompts of this one are under way.
    concurrency: Math.min(2, concurrency),
    ask(prompts, request, outer) {
      const images: ImageUrls = new Map();
      const each = askingEach(concurrency, async (prompt, wanted, inner) =>
        answer(chat, { messages: await messagesOf(prompt, encoding, images), sampling }, wanted, inner),
      );
      return each(prompts, request, outer);
    },
  };
}

async function messagesOf(prompt: ShotPrompt, encoding: Encoding, images: ImageUrls): Promise<ChatMessage[]> {
  const contentOf = async (part: PromptPart): Promise<ContentPart> => {
    if (part.type === "text") return part;
    if (!images.has(part.path)) images.set(part.path, imageDataUrl(part.path));
    return { type: "image_url", image_url: { url: await images.get(part.path)! } };
  };
  const turns = turnsOf(prompt, encoding).map(async (turn) => ({
    role: turn.role,
    content: hasImages(turn) ? await Promise.all(turn.parts.map(contentOf)) : textOf(turn),
  }));
  return [{ role: "system", content: prompt.system }, ...(await Promise.all(turns))];
}

async function answer(chat: ChatEndpoint, request: ChatRequest, wanted: Request, call: Call): Promise<Answer> {
  // Even without a generation the prompt is sent alone, since its length says where a reply starts.
  const { samples, reply: first } = wanted.generate
    ? await chat.complete(request, call)
    : await chat.post(
        { ...request, sampling: { ...request.sampling, maxNewTokens: 1 } },
        (reply) => ({ samples: [], reply }),
        call,
      );
  const [text, promptTokens] = [samples[0]?.text ?? "", promptTokensOf(first)];
  const logProbabilities = [];
  for (const reply of wanted.replies) {
    if (promptTokens === null) throw new RunError("The server did not count the prompt's tokens.");
    logProbabilities.push(await replyLogProbabilities(chat, request, { reply, promptTokens }, call));
  }
  return { text, logProbabilities, promptTokens };
}
