import { createRequire } from "node:module";
import type { z } from "zod";
import type { ScoringRoute } from "./routes.js";
import { jsonSchema, REPLIES } from "./schemas.js";

const REFUSALS = {
  400: "The request is malformed, or an input is too long",
  413: "The body is too large",
  429: "The queue is full; Retry-After gives the seconds to wait",
  500: "The model failed on this request",
  503: "The server is stopping",
};

const json = (schema: object): object => ({ "application/json": { schema } });
const success = (schema: z.ZodType): object => ({ description: "Done", content: json(jsonSchema(schema)) });

function refusals(descriptions: Record<number, string>): object {
  const content = json({ $ref: "#/components/schemas/Error" });
  return Object.fromEntries(
    Object.entries(descriptions).map(([code, description]) => [code, { description, content }]),
  );
}

export function openApiDocument(routes: readonly ScoringRoute[], needsKey: boolean): object {
  const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };
  const withoutKey = needsKey ? refusals({ 401: "The API key is missing or wrong" }) : {};
  const post = ({ summary, request, reply }: ScoringRoute): object => ({
    summary,
    requestBody: { required: true, content: json(jsonSchema(request)) },
    responses: { 200: success(reply), ...refusals(REFUSALS), ...withoutKey },
  });
  const get = (summary: string, content: object): object => ({
    get: { summary, responses: { 200: { description: "Done", content }, ...withoutKey } },
  });
  return {
    openapi: "3.1.0",
    info: { title: "rewardtree reward server", version },
    paths: {
      ...Object.fromEntries(routes.map((route) => [route.path, { post: post(route) }])),
      "/health": {
        get: { summary: "Say that the server is ready", security: [], responses: { 200: success(REPLIES.health) } },
      },
      "/metrics": get("Give metrics for Prometheus", { "text/plain": { schema: { type: "string" } } }),
      "/openapi.json": get("Give this document", json({ type: "object" })),
    },
    components: {
      schemas: { Error: jsonSchema(REPLIES.error) },
      securitySchemes: { bearer: { type: "http", scheme: "bearer" }, basic: { type: "http", scheme: "basic" } },
    },
    security: needsKey ? [{ bearer: [] }, { basic: [] }] : [],
  };
}
