import { mockServer } from "./mock-server.js";

const entry = (token, probability) => ({ token, logprob: Math.log(probability), bytes: [...Buffer.from(token)] });

/**
 * A reply in the form that OpenAI, vLLM and llama-server share. Each of `tokens` is a text, or the probabilities of the
 * tokens at its position, of which the first is written. vLLM and SGLang also list the `thought` and the `end` token.
 */
export function judgeReply(body, tokens, { thought = [], end = [], finish_reason = "stop" } = {}) {
  const listOf = (token) =>
    token instanceof Map ? [...token] : typeof token === "string" ? [[token, 1]] : Object.entries(token);
  const textOf = (own) => own.map((token) => listOf(token)[0][0]).join("");
  const all = [...thought, ...tokens, ...end];
  const content = all.map(listOf).map((list) => ({
    ...entry(...list[0]),
    top_logprobs: list.slice(0, body.top_logprobs).map((pair) => entry(...pair)),
  }));
  const message = { role: "assistant", content: textOf(tokens), ...(thought.length && { reasoning: textOf(thought) }) };
  return {
    object: "chat.completion",
    model: body.model,
    choices: [{ index: 0, message, logprobs: body.logprobs ? { content } : null, finish_reason }],
    usage: { prompt_tokens: 100, completion_tokens: all.length, total_tokens: 100 + all.length },
  };
}

/** The text that the judge was shown in a tag. */
export const shown = ({ messages }, tag = "response") =>
  new RegExp(`<${tag}>\\n([^]*)\\n</${tag}>`).exec(messages[0].content)?.[1];

export const yes = (probability) =>
  probability >= 0.5 ? { Yes: probability, No: 1 - probability } : { No: 1 - probability, Yes: probability };

/** A server that answers with `tokensOf(body)`, and the options that name it as the judge. */
export async function mockJudge(tokensOf) {
  const server = await mockServer(({ body }) => judgeReply(body, tokensOf(body)));
  return { server, named: { judge: "tiny", judgeEndpoint: server.url, judgeCache: "none", retries: 0 } };
}
