// A judge behind OpenAI's chat protocol.
import { mapConcurrently } from "../../base/concurrent.js";
import { digest } from "../../base/digest.js";
import { type Call, note } from "../../base/progress.js";
import { ChatEndpoint } from "../../inference/endpoints/chat.js";
import { EndpointClient } from "../../inference/endpoints/client.js";
import { Refusal } from "../../inference/endpoints/errors.js";
import { type SampledToken, sampledTokens } from "../../inference/endpoints/log-probabilities.js";
import type { EndpointOptions } from "../../inference/open-model.js";
import { NoAnswer } from "../../inference/thinking.js";
import { type JudgeModel, judgeSampling, readReply, type Reply, reportJudged } from "./model.js";
import { type Answer, LEAST_SHOWN, type Question } from "./question.js";
import { keyOf, StoredReplies } from "./stored-replies.js";
import { findVerdict, type Scale, type Verdict } from "./verdicts.js";

const TOO_LONG =
  /context (length|size|window)|maximum model length|(prompt|input) is too long|max(_completion)?_tokens' is too large/i;
/** OpenAI and Azure turn such a prompt down before the model sees it. */
const FILTERED = /content management policy|content.filter|flagged as potentially violating/i;
/** The share of the judged text that is kept each time that the server finds it too long. */
const SHRINK = 0.7;

interface Settings extends EndpointOptions {
  endpoint: string;
  model?: string;
  cache?: string;
  think: boolean;
}

export async function openServedJudge(settings: Settings, opening: Call): Promise<JudgeModel> {
  const client = new EndpointClient({ ...settings, role: "judge" }, opening);
  const { address } = client;
  const store = await StoredReplies.open(settings.cache);
  const chat = await ChatEndpoint.open(client, settings.model, opening);
  note(opening, `The judge is ${chat.name} at ${address.origin}.`);
  const usage = Object.assign(client.usage, { storedAnswers: 0 });
  const sampling = judgeSampling(settings.think);
  const identity = digest([chat.name, sampling]);
  let hasNotedText = false;

  const buy = async (content: string, scale: Scale, call: Call): Promise<Reply> => {
    try {
      const { samples, reply } = await chat.complete(
        { messages: [{ role: "user", content }], sampling, logprobs: true },
        call,
      );
      const { text, finishReason, reasoning } = samples[0]!;
      const verdict = findVerdict(scale, text, finishReason === "length");
      const tokens = sampledTokens(reply);
      const first = settings.think || reasoning !== undefined ? undefined : tokens[0];
      const listed = (verdict ? tokenOf(verdict, text, tokens) : first)?.listed;
      return { text, finishReason, listed: listed?.map(([token, value]) => [address.withoutKeys(token), value]) };
    } catch (error) {
      const isFiltered = error instanceof Refusal && error.status === 400 && FILTERED.test(error.reason);
      if (error instanceof NoAnswer || isFiltered) return { text: "", finishReason: "stop" };
      throw error;
    }
  };

  const replyTo = async (content: string, scale: Scale, call: Call): Promise<Reply> => {
    // A job may go on at another address, but two servers may mean different models by one name.
    const key = keyOf([address.fingerprint, identity, content, scale]);
    const stored = await store?.read(key);
    if (stored) usage.storedAnswers++;
    const reply = stored ?? (await buy(content, scale, call));
    if (!stored) await store?.write(key, reply);
    return reply;
  };

  const answer = async (question: Question, scale: Scale, call: Call): Promise<Answer> => {
    for (let limit = question.size; ; limit *= SHRINK) {
      try {
        const reply = await replyTo(question.text(limit), scale, call);
        const read = readReply(scale, reply);
        if (read.unparsed === undefined && (reply.listed?.length ?? 0) < 2 && !hasNotedText) {
          hasNotedText = true;
          note(call, `${address.origin} gives no token probabilities, so scores come from its text and often tie.`);
        }
        return { ...read, truncated: limit < question.size };
      } catch (error) {
        if (!(error instanceof Refusal && TOO_LONG.test(error.reason)) || limit < LEAST_SHOWN) throw error;
      }
    }
  };

  return {
    ...{ name: chat.name, identity, usage },
    async ask(questions, scale, call) {
      let done = 0;
      // Equal questions are paid for once, and get one answer.
      const asked = new Map<string, Promise<Answer>>();
      reportJudged(call, done, questions.length);
      return mapConcurrently(
        questions,
        { limit: settings.concurrency, signal: call.signal },
        async (question, signal) => {
          const key = keyOf(question.text());
          if (!asked.has(key)) asked.set(key, answer(question, scale, { ...call, signal }));
          const result = await asked.get(key)!;
          reportJudged(call, ++done, questions.length);
          return result;
        },
      );
    },
  };
}

/** The token at which the verdict begins. The tokens may start with a thought, so occurrences are counted from the end. */
function tokenOf({ word, index }: Verdict, text: string, tokens: SampledToken[]): SampledToken | undefined {
  const written =
    /^<.+>$/.test(tokens.at(-1)?.text ?? "") && !text.trimEnd().endsWith(tokens.at(-1)!.text)
      ? tokens.slice(0, -1)
      : tokens;
  const joined = written.map((token) => token.text).join("");
  let place = joined.length;
  for (let left = text.slice(index).split(word).length - 1; left > 0; left--) {
    place = joined.slice(0, place).lastIndexOf(word);
    if (place < 0) return undefined;
  }
  let end = 0;
  return written.find((token) => (end += token.text.length) > place);
}
