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

/** Sets the key variables for this test, and clears those that it does not name. */
export function withKeys(keys = {}) {
  const none = ["REWARDTREE", "OPENAI", "REWARDTREE_STUDENT", "REWARDTREE_TEACHER"].map((name) => `${name}_API_KEY`);
  for (const name of none) vi.stubEnv(name, undefined);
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
