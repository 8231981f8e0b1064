import { z } from "zod";

/** A chat template is rendered on the event loop, message by message. */
const MAX_MESSAGES = 512;

// The keys that are not named here, and the names of the roles, are checked as they are in a data file.
const message = z.looseObject({
  role: z.string(),
  content: z.union([z.string(), z.array(z.looseObject({ type: z.string() })).max(MAX_MESSAGES)]).nullish(),
  reasoning_content: z.string().nullish(),
  tool_calls: z.array(z.looseObject({})).max(MAX_MESSAGES).nullish(),
});
const messages = z.array(message).min(1).max(MAX_MESSAGES);
const MESSAGES = `a list of 1 to ${MAX_MESSAGES} messages, each with a role and with text content or tool calls`;
const tools = z
  .array(z.looseObject({}))
  .max(MAX_MESSAGES)
  .nullish()
  .describe(`a list of at most ${MAX_MESSAGES} JSON schemas of the tools that the assistant may call`);
const text = z.union([z.string(), messages]);
const ids = z.array(z.int32().min(0)).min(1);
const flag = (meaning: string): z.ZodOptional<z.ZodNullable<z.ZodBoolean>> =>
  z.boolean().nullish().describe(`true or false: ${meaning}`);

/** A field's description completes "It must be …", since a refusal quotes it. */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- The schemas are the type.
export function requestSchemas(maxInputs: number) {
  const list = <Item extends z.ZodType>(item: Item): z.ZodArray<Item> => z.array(item).max(maxInputs);
  const atMost = `at most ${maxInputs} (--max-inputs)`;
  return {
    // The first two belong to other tools, whose clients send more fields than these.
    getReward: z.object({ query: list(z.string()).describe(`a list of rendered texts, ${atMost}`) }),
    classify: z.object({
      model: z.string().nullish().describe("a name, which the reply repeats"),
      input: z
        .union([z.string(), ids, list(z.string()).min(1), list(ids).min(1)])
        .nullish()
        .describe(`a rendered text, a list of token ids, or a list of either, at least 1 and ${atMost}`),
      messages: messages.nullish().describe(`${MESSAGES}, in place of "input"`),
      tools,
      use_activation: flag("whether to give the sigmoid of the score; true by default"),
      activation: flag("an older name of use_activation"),
      softmax: flag("an older name of use_activation"),
      add_special_tokens: flag("whether a text that lacks the model's BOS gets it; true by default"),
      truncate_prompt_tokens: z
        .union([z.literal(-1), z.int().min(1)])
        .nullish()
        .describe("the number of tokens to cut a longer input to, or -1 for the model's limit"),
    }),
    rank: z.strictObject({
      prompt: text.describe(`a text, or ${MESSAGES}`),
      responses: list(text).describe(`a list of responses, ${atMost}; each is a text, or ${MESSAGES}`),
      tools,
      truncate: flag("whether to cut an over-long conversation, which is otherwise refused"),
    }),
  };
}

const scores = z.array(z.number()).describe("Raw scores, in input order");
const wasCut = z.boolean().describe("The input was over the length limit, and was cut");

export const REPLIES = {
  getReward: z.object({
    rewards: scores,
    scores,
    extra_logs: z.object({ dummy_scores: scores }),
    truncated: z.array(wasCut),
  }),
  classify: z.object({
    id: z.string(),
    object: z.literal("list"),
    created: z.int().describe("Unix seconds"),
    model: z.string(),
    data: z.array(
      z.object({
        index: z.int(),
        label: z.literal("LABEL_0"),
        probs: z.array(z.number()),
        num_classes: z.literal(1),
        truncated: wasCut,
      }),
    ),
    usage: z.object({ prompt_tokens: z.int(), total_tokens: z.int(), completion_tokens: z.literal(0) }),
  }),
  rank: z.object({
    ranking: z.array(z.int()).describe("Indices of the responses, best first; equal scores keep their order"),
    scores,
    truncated: z.array(wasCut),
    probabilities: z.array(z.number()).optional().describe("From a model that was calibrated in training"),
  }),
  health: z.object({ status: z.literal("ok") }),
  error: z.object({ error: z.object({ message: z.string(), type: z.string(), code: z.int() }) }),
};

/** The form in which a schema both checks requests and stands in the OpenAPI document. */
export function jsonSchema(schema: z.ZodType): object {
  const { $schema, ...rest } = z.toJSONSchema(schema, { io: "input" });
  return rest;
}
