// A user's program. Its test copies it beside the TypeScript examples and the real SDKs, to be type-checked and run.
import { convertToModelMessages, jsonSchema, type ModelMessage, tool, type UIMessage } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import OpenAI from "openai";
import type { AssertionValueFunctionContext } from "promptfoo";
import { loadScorer, type Text } from "rewardtree";
import { generateAndScore, scoreChat } from "./ai-sdk.js";
import { reward } from "./autoevals.js";
import { bestMessage, scoreResponse } from "./openai.js";
import assertion from "./promptfoo.js";

await using scorer = await loadScorer({ model: "runs/reward" });
const chance = async (prompt: Text, response: Text) => (await scorer.score([{ prompt, response }]))[0]!.probability;

const question = { role: "user", content: "Where is 921?" } as const;
const call = { id: "c1", type: "function", function: { name: "track", arguments: '{"order":921}' } } as const;
const own = await chance(
  [question],
  [
    { role: "assistant", content: "", reasoning_content: "Look it up.", tool_calls: [call] },
    { role: "tool", content: '{"city":"Perth"}', tool_call_id: "c1" },
    { role: "assistant", content: "In Perth." },
  ],
);

type Step = Awaited<ReturnType<MockLanguageModelV3["doGenerate"]>>;
const step = (unified: "stop" | "tool-calls", ...content: Step["content"]) =>
  ({
    content,
    finishReason: { unified },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  }) as unknown as Step;
const steps = [
  step(
    "tool-calls",
    { type: "reasoning", text: "Look it up." },
    { type: "tool-call", toolCallId: "c1", toolName: "track", input: call.function.arguments },
  ),
  step("stop", { type: "text", text: "In Perth." }),
];
const generated = await generateAndScore(scorer, {
  model: new MockLanguageModelV3({ doGenerate: async () => steps.shift()! }),
  messages: [question],
  tools: { track: tool({ inputSchema: jsonSchema({ type: "object" }), execute: async () => ({ city: "Perth" }) }) },
});

const chat: UIMessage[] = [
  { id: "1", role: "user", parts: [{ type: "text", text: question.content }] },
  {
    id: "2",
    role: "assistant",
    parts: [
      { type: "step-start" },
      { type: "reasoning", text: "Look it up." },
      {
        type: "tool-track",
        toolCallId: "c1",
        state: "output-available",
        input: { order: 921 },
        output: { city: "Perth" },
      },
      { type: "step-start" },
      { type: "text", text: "In Perth." },
    ],
  },
];
const converted: ModelMessage[] = await convertToModelMessages(chat);
const [ofConverted] = await scorer.score([{ prompt: converted.slice(0, 1), response: converted.slice(1) }]);

const replying = (body: object) => new OpenAI({ apiKey: "none", fetch: async () => Response.json(body) });
const output: OpenAI.Responses.ResponseOutputItem[] = [
  { type: "reasoning", id: "r", summary: [{ type: "summary_text", text: "Look it up." }] },
  { type: "function_call", call_id: "c1", ...call.function },
  { type: "function_call_output", id: "o", call_id: "c1", output: '{"city":"Perth"}', status: "completed" },
  {
    ...{ type: "message", id: "m", role: "assistant", status: "completed" },
    content: [{ type: "output_text", text: "In Perth.", annotations: [] }],
  },
];
const response = await replying({ object: "response", output }).responses.create({ model: "m", input: [question] });

const tools: OpenAI.ChatCompletionTool[] = [{ type: "function", function: { name: "track" } }];
const request = { model: "m", messages: [question], tools };
const messages: OpenAI.ChatCompletionMessage[] = [
  { role: "assistant", content: null, refusal: null, annotations: [], tool_calls: [call] },
  { role: "assistant", content: null, refusal: "No." },
];
const completion = await replying({ choices: messages.map((message) => ({ message })) }).chat.completions.create(
  request,
);
const [ofCall, ofRefusal] = await scorer.score(messages.map((response) => ({ prompt: [question], response, tools })));

// @ts-expect-error If the types had decayed to `any`, this would pass.
const refused = await scorer.rank([{ content: "Hi" }], [4]).catch(() => true);
// @ts-expect-error The same holds for promptfoo's, which are there without its dependencies.
const _context: AssertionValueFunctionContext["prompt"] = 4;

console.log(
  JSON.stringify({
    conversation: [
      own,
      generated.probability,
      await scoreChat(scorer, chat),
      ofConverted!.probability,
      await scoreResponse(scorer, [question], response),
    ],
    plain: [
      await chance("Q", "A"),
      (await reward(scorer)({ input: "Q", output: "A" })).score,
      await assertion("A", { prompt: '[{"role": "user", "content": "Q"}]' } as AssertionValueFunctionContext),
    ],
    best: [await bestMessage(scorer, request, completion), messages[ofCall!.score >= ofRefusal!.score ? 0 : 1]],
    refused,
  }),
);
