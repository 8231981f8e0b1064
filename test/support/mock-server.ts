import { createServer } from "node:http";
import { onTestFinished, vi } from "vitest";

export function sendJson(response, status, value, headers = {}) {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(value));
}

export const choice = (content, finish_reason = "stop") => ({ message: { role: "assistant", content }, finish_reason });

/** A reply that follows from the request alone, as a seeded server's does. */
export function completion({ messages, temperature, seed, n = 1 }) {
  const text = (index) => `${messages.at(-1).content} at ${temperature}, seed ${seed + index}`;
  return { choices: Array.from({ length: n }, (_, index) => ({ index, ...choice(text(index)) })) };
}

/**
 * Answers as vLLM does, with one token for each word and 7 for an image. `logProbability(word)` gives a word's figure
 * in `prompt_logprobs`, and `reply(text)` the completion.
 */
export function vllmCompletion({ messages, add_generation_prompt = true, prompt_logprobs }, reply, logProbability) {
  const words = (content) =>
    typeof content === "string"
      ? content.split(/\s+/)
      : content.flatMap((part) => (part.type === "text" ? words(part.text) : Array(7).fill("<|image_pad|>")));
  const tokens = messages.flatMap(({ role, content }) => ["<|im_start|>", role, ...words(content), "<|im_end|>", "\n"]);
  if (add_generation_prompt) tokens.push("<|im_start|>", "assistant");
  const entry = (word, id) =>
    id > 0 ? { [id]: { logprob: logProbability(word), rank: 2, decoded_token: word } } : null;
  return {
    choices: [choice(reply(words(messages.at(-1).content).join(" ")))],
    usage: { prompt_tokens: tokens.length },
    prompt_logprobs: prompt_logprobs === undefined ? null : tokens.map(entry),
  };
}

const refuse = (response, message, param = null) =>
  sendJson(response, 400, { error: { message, type: "invalid_request_error", param } });
const OPENAI_FIELDS = /^(model|messages|tools|n|seed|temperature|top_p|max_(completion_)?tokens|reasoning_effort)$/;

/**
 * One of OpenAI's reasoning models, with its refusals in OpenAI's words. Its thought takes `thought` tokens and is only
 * counted. Its answer has a token for each word. `failsWhenCut` is the 400 that some models send in place of "length".
 */
export function openAiReasoner({
  answer = "It is four.",
  thought = 700,
  efforts = ["low"],
  failsWhenCut = false,
} = {}) {
  return ({ body }, response) => {
    const { reasoning_effort: effort, temperature = 1, max_completion_tokens: limit, n = 1 } = body;
    const unknown = Object.keys(body).find((field) => !OPENAI_FIELDS.test(field));
    const unsupported = (field) => `Unsupported parameter: '${field}' is not supported with this model.`;
    const badValue = (field, value) => `Unsupported value: '${field}' does not support ${value} with this model.`;
    const thinks = effort !== "none";
    const complaint = [
      unknown && `Unknown parameter: '${unknown}'.`,
      "max_tokens" in body && `${unsupported("max_tokens")} Use 'max_completion_tokens' instead.`,
      effort && !efforts.includes(effort) && badValue("reasoning_effort", `'${effort}'`),
      thinks && temperature !== 1 && `${badValue("temperature", temperature)} Only the default (1) value is supported.`,
      thinks && "top_p" in body && unsupported("top_p"),
    ].find(Boolean);
    if (complaint) return refuse(response, complaint);

    const spent = thinks ? Math.min(thought, limit) : 0;
    const content = answer
      .split(" ")
      .slice(0, limit - spent)
      .join(" ");
    if (content === "" && failsWhenCut) {
      return refuse(response, "Could not finish the message because max_tokens or model output limit was reached.");
    }
    const message = { role: "assistant", content, refusal: null };
    const finish_reason = content === answer ? "stop" : "length";
    return {
      choices: Array.from({ length: n }, (_, index) => ({ index, message, finish_reason })),
      usage: { completion_tokens_details: { reasoning_tokens: spent } },
    };
  };
}

/** A thinking model on Ollama, which passes over `n` and `chat_template_kwargs`. Its thought takes 700 tokens. */
export function ollamaThinker({ body }) {
  const thinks = body.reasoning_effort !== "none";
  const isCut = thinks && body.max_tokens <= 700;
  const message = { role: "assistant", content: isCut ? "" : "Four.", ...(thinks && { reasoning: "Two and two." }) };
  return {
    system_fingerprint: "fp_ollama",
    choices: [{ index: 0, message, finish_reason: isCut ? "length" : "stop" }],
  };
}

/** A server with no reasoning parser, which writes `text` at one token for each character. */
export const writing =
  (text) =>
  ({ body: { max_tokens: limit } }) => ({
    choices: [choice(text.slice(0, limit), limit < text.length ? "length" : "stop")],
  });

/** SGLang with a reward model of one output. Its gateway has the /v1 route alone. */
export function sglangScorer(score, { gateway = false } = {}) {
  return ({ url, body }, response) => {
    if (url === "/v1/classify") {
      return {
        object: "list",
        data: body.input.map((_, index) => ({ index, label: "LABEL_0", probs: [1], num_classes: 1 })),
      };
    }
    if (url !== "/classify" || gateway) return sendJson(response, 404, { detail: "Not Found" });
    if (body.text) return body.text.map((text) => ({ embedding: [score(text)], meta_info: { prompt_tokens: 1 } }));
    const message = "At least one of text, input_ids, image, video, or audio should be provided";
    return sendJson(response, 400, { error: { message } });
  };
}

/** Sets the key variables for this test, and clears those that it does not name. */
export function withKeys(keys = {}) {
  const none = ["REWARDTREE", "OPENAI", "REWARDTREE_STUDENT", "REWARDTREE_TEACHER", "REWARDTREE_JUDGE"].map(
    (name) => `${name}_API_KEY`,
  );
  for (const name of [...none, "OPENAI_BASE_URL"]) vi.stubEnv(name, undefined);
  for (const [name, value] of Object.entries(keys)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/**
 * A model server on loopback. `handle(post, response, count)` answers a POST: what it returns is sent as JSON, and if
 * it returns nothing, the response is its own affair.
 */
export async function mockServer(handle = ({ body }) => completion(body), models = ["tiny"]) {
  const state = { posts: [], gets: [], busiest: 0 };
  let open = 0;
  const answer = async (request, response) => {
    const text = Buffer.concat(await request.toArray()).toString();
    const seen = { url: request.url, headers: request.headers, at: performance.now(), body: text && JSON.parse(text) };
    if (request.method === "GET") {
      state.gets.push(seen);
      return sendJson(response, 200, { data: models.map((id) => ({ id })) });
    }
    state.busiest = Math.max(state.busiest, ++open);
    const reply = await handle(seen, response, state.posts.push(seen));
    open--;
    if (reply !== undefined) sendJson(response, 200, reply);
  };
  const server = createServer((request, response) => void answer(request, response).catch(() => response.destroy()));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  onTestFinished(close);
  return Object.assign(state, { url: `http://127.0.0.1:${server.address().port}`, close });
}
