import { expect, test } from "vitest";
import { parseResponse, parseText } from "../../src/data/text.js";

const call = (id, name, args) => ({ id, type: "function", function: { name, arguments: args } });
const TURNS = [
  { role: "user", content: "Where is 921?" },
  {
    role: "assistant",
    content: "",
    reasoning_content: "Look it up.",
    tool_calls: [call("c1", "track", { order: 921 })],
  },
  { role: "tool", content: '{"city":"Perth"}', tool_call_id: "c1" },
  { role: "assistant", content: "In Perth." },
];
const text = (words, type = "text") => ({ type, text: words });
const thought = text("Look it up.", "reasoning");
const ids = { toolCallId: "c1", toolName: "track" };
const [input, output] = [{ order: 921 }, { city: "Perth" }];
const asked = { type: "tool-call", ...ids, input };
const answered = { type: "tool-result", ...ids, output: { type: "json", value: output } };
const step = { type: "step-start" };

test.each([
  [
    "the AI SDK's ModelMessage",
    {
      role: "assistant",
      content: [thought, asked, { type: "tool-approval-request", approvalId: "a", toolCallId: "c1" }],
    },
    { role: "tool", content: [{ type: "tool-approval-response", approvalId: "a", approved: true }] },
    { role: "tool", content: [answered] },
    { role: "assistant", content: [text("In Perth.")], providerOptions: { openai: { itemId: "m" } } },
  ],
  ["a call that the provider ran", { role: "assistant", content: [thought, asked, answered, text("In Perth.")] }],
  [
    "the AI SDK's UIMessage",
    {
      id: "m2",
      role: "assistant",
      parts: [
        ...[
          step,
          { ...thought, state: "done" },
          { type: "tool-track", toolCallId: "c1", state: "output-available", input, output },
        ],
        ...[step, { type: "source-url", url: "u" }, { type: "data-map", data: 1 }, text("In Perth.")],
      ],
    },
  ],
  [
    "its fourth version's CoreMessage",
    { role: "assistant", content: [thought, { type: "tool-call", ...ids, args: input }] },
    { role: "tool", content: [{ type: "tool-result", ...ids, result: output }] },
    TURNS[3],
  ],
  [
    "its fourth version's Message",
    {
      role: "assistant",
      content: "In Perth.",
      reasoning: "Look it up.",
      parts: [
        { type: "reasoning", reasoning: "Look it up.", details: [] },
        { type: "tool-invocation", toolInvocation: { ...ids, state: "result", args: input, result: output } },
        text("In Perth."),
      ],
    },
  ],
  [
    "OpenAI's Responses items",
    { type: "reasoning", id: "rs_1", summary: [text("Look it up.", "summary_text")] },
    {
      type: "function_call",
      id: "fc_1",
      call_id: "c1",
      name: "track",
      arguments: '{"order": 921}',
      status: "completed",
    },
    { type: "function_call_output", call_id: "c1", output: '{"city":"Perth"}' },
    { type: "reasoning", id: "rs_2", summary: [], encrypted_content: "gAAA" },
    {
      type: "message",
      id: "m",
      role: "assistant",
      content: [{ ...text("In Perth.", "output_text"), annotations: [] }],
    },
  ],
])("%s reads as the same conversation", (_, ...turns) => {
  expect(parseText([TURNS[0], ...turns], "prompt")).toEqual(TURNS);
});

test.each([
  [{ type: "text", value: "ok" }, "ok"],
  [{ type: "error-json", value: { code: 4 } }, '{"code":4}'],
  [{ type: "json", value: null }, "null"],
  [{ type: "json", value: { type: "image" } }, '{"type":"image"}'],
  [{ type: "execution-denied", reason: "No." }, "No."],
  [{ type: "content", value: [text("a"), text("b")] }, "ab"],
])("the result %j is the text %s", (given, content) => {
  const turn = { role: "tool", content: [{ ...answered, output: given }] };
  expect(parseText(turn, "prompt")).toEqual([{ role: "tool", content, tool_call_id: "c1" }]);
});

test("calls that are made together share a turn, and a tool of OpenAI's is named by its type", () => {
  const items = [
    { type: "web_search_call", id: "w", status: "completed", action: { type: "search", query: "tides" } },
    { type: "custom_tool_call", call_id: "c", name: "shell", input: "ls" },
  ];
  const calls = [call("w", "web_search", { type: "search", query: "tides" }), call("c", "shell", "ls")];
  expect(parseText(items, "response")).toEqual([{ role: "assistant", content: "", tool_calls: calls }]);
});

test("the results that the AI SDK puts after a response's last calls are left out", () => {
  const turns = [
    { role: "assistant", content: [thought, asked] },
    { role: "tool", content: [answered] },
  ];
  expect(parseResponse(turns, "response")).toEqual([TURNS[1]]);
});

test.each([
  { role: "user", parts: [{ type: "file", mediaType: "image/png", url: "data:" }] },
  { role: "tool", content: [{ ...answered, output: { type: "content", value: [{ type: "file-url", url: "u" }] } }] },
])("a file in %j is refused by the number of its message", (turn) => {
  const steps = { role: "assistant", content: [asked, answered, text("Hi")] };
  expect(() => parseText([steps, turn], "prompt")).toThrow(/message 2 .* images, audio and files are not read/);
});

test("a hosted MCP call is read once, without the server's list of tools and the approval", () => {
  const call = { server_label: "wiki", name: "ask", arguments: '{"q":"a"}' };
  const listed = { type: "mcp_list_tools", id: "l", server_label: "wiki", tools: [] };
  const request = { type: "mcp_approval_request", id: "r", ...call };
  const approval = { type: "mcp_approval_response", approval_request_id: "r", approve: true };
  const made = { type: "mcp_call", id: "c", approval_request_id: "r", output: "b", ...call };
  const asking = { role: "assistant", tool_calls: [{ function: { name: "ask", arguments: { q: "a" } } }] };
  expect(parseText([listed, request], "response")).toMatchObject([asking]);
  expect(parseText([listed, request, approval, made], "prompt")).toMatchObject([
    asking,
    { role: "tool", content: "b" },
  ]);
});

test("a UIMessage with no parts is an empty reply", () => {
  expect(parseText([{ id: "1", role: "assistant", parts: [] }], "prompt")).toEqual([
    { role: "assistant", content: "" },
  ]);
});
