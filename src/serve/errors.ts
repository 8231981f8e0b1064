import { STATUS_CODES } from "node:http";
import { InputError, RunError } from "../base/errors.js";

/** nginx's status for a client that left before the reply. Only the metrics show it. */
export const CLIENT_LEFT = 499;

export class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** What the client is told. The text of an unexpected error stays on the server. */
export function asHttpError(error: unknown): HttpError {
  if (error instanceof HttpError) return error;
  if (error instanceof InputError) return new HttpError(400, error.message.replace(/\.?\n\s+/g, ". "));
  if (error instanceof RunError) return new HttpError(500, error.message);
  // Fastify's own refusals carry their status.
  if (error instanceof Error && "statusCode" in error && Number(error.statusCode) < 500)
    return new HttpError(Number(error.statusCode), error.message);
  return new HttpError(500, "The server failed on this request. Its log has the cause.");
}

/** vLLM's form. */
export function errorBody({ status, message }: HttpError): object {
  const type = (STATUS_CODES[status] ?? "").replace(/\W|Error$/g, "") + "Error";
  return { error: { message, type, code: status } };
}
