import { Slots } from "../../base/concurrent.js";
import { errorCode, errorMessage, RunError } from "../../base/errors.js";
import { tryParseJson } from "../../base/json.js";
import { type Call, note, warn } from "../../base/progress.js";
import { isObject } from "../../formats/files.js";
import {
  header,
  HttpTransport,
  isTransientStatus,
  type Proxies,
  redirectTarget,
  type Response,
  Retries,
  retryAfterMs,
  TransientError,
} from "../../formats/http.js";
import { readProxies } from "../../formats/hub/settings.js";
import { EndpointAddress, endpointFlag } from "./address.js";
import { Refusal, Unreachable } from "./errors.js";
import type { Usage } from "../types.js";

interface ClientSettings {
  endpoint: string;
  /** Picks the key's variable, and the flags that messages name. */
  role: string;
  concurrency: number;
  /** Seconds to wait for a reply to begin. */
  timeout: number;
  retries: number;
}

interface Reply {
  response: Response;
  text: string;
}

const MAX_STALL_MS = 60_000;
const MAX_REPLY_BYTES = 2 ** 27;
const MAX_REDIRECTS = 3;
const NO_PROXIES = { httpProxy: "", httpsProxy: "", noProxy: "" };
const CONNECT_FAULTS = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH|UND_ERR_CONNECT_TIMEOUT)$/;

/** JSON over HTTP to one model server. It holds no socket between requests, so it needs no closing. */
export class EndpointClient {
  readonly address: EndpointAddress;
  readonly usage: Usage = { inputTokens: 0, outputTokens: 0, requests: 0 };
  private readonly slots: Slots;
  private readonly proxies: Proxies;
  private readonly retries = new Retries();

  constructor(
    readonly settings: ClientSettings,
    call: Call,
  ) {
    this.address = new EndpointAddress(settings.endpoint, settings.role);
    this.slots = new Slots(settings.concurrency);
    const { origin, isLoopback, hasCredentials } = this.address;
    this.proxies = isLoopback ? NO_PROXIES : readProxies();
    if (hasCredentials && !isLoopback && origin.startsWith("http:")) {
      warn(call, `The key goes to ${origin} without encryption.`);
    }
  }

  /**
   * A POST of `body`, or a GET without one. `read` checks the reply, and throws a TransientError to have it asked again.
   * That error's message goes on from the server's address.
   */
  request<T>(path: string, body: object | undefined, read: (reply: unknown) => T, call: Call): Promise<T> {
    const { signal } = call;
    const where = this.address.quote(this.address.origin + path);
    const payload = body && JSON.stringify(body);
    const attempt = async (): Promise<T> => {
      const reply = this.parse(await this.follow(path, payload, signal), where);
      if (body) this.count(reply);
      return read(reply);
    };
    const onFailure = (error: TransientError, failures: number): void => {
      if (failures > this.settings.retries) throw this.givenUp(error, where, failures);
      note(call, `${where} ${error.message}. Trying again.`);
    };
    // A request keeps its slot while it backs off, so that a struggling server gets fewer.
    return this.slots.take(() => this.retries.run(attempt, onFailure, signal), signal);
  }

  private count(reply: unknown): void {
    const usage = isObject(reply) && isObject(reply.usage) ? reply.usage : {};
    this.usage.requests++;
    this.usage.inputTokens += Number(usage.prompt_tokens) || 0;
    this.usage.outputTokens += Number(usage.completion_tokens) || 0;
  }

  private givenUp(fault: TransientError, where: string, attempts: number): RunError {
    const message = `${where} ${fault.message}${attempts > 1 ? `, on the last of ${attempts} tries` : ""}`;
    if (!fault.details.isUnreachable) return new RunError(message);
    return new Unreachable(`${message}\n  Check ${endpointFlag(this.settings.role)}, and that the server is running.`);
  }

  /** Follows a redirect only within the server, so that neither the key nor the prompt goes anywhere else. */
  private async follow(path: string, payload: string | undefined, signal?: AbortSignal): Promise<Reply> {
    const { origin } = this.address;
    for (let hop = 0; ; hop++) {
      const reply = await this.send(path, payload, signal);
      const status = reply.response.statusCode;
      if (status < 300 || status >= 400) return reply;
      const next = redirectTarget(reply.response, origin + path);
      if (next?.origin !== origin || ![307, 308].includes(status) || hop === MAX_REDIRECTS) {
        const to = next ? this.address.quote(next.origin + next.pathname) : "no valid address";
        const remedy = `If you trust that address, give it as ${endpointFlag(this.settings.role)}.`;
        throw new Refusal(`${origin} redirects to ${to}, and was not followed.`, remedy, status, "");
      }
      path = next.pathname;
    }
  }

  private async send(route: string, body: string | undefined, signal?: AbortSignal): Promise<Reply> {
    const headersTimeout = Math.ceil(1000 * this.settings.timeout);
    const limits = {
      headersTimeout,
      bodyTimeout: Math.min(headersTimeout, MAX_STALL_MS),
      maxResponseSize: MAX_REPLY_BYTES,
    };
    await using transport = new HttpTransport({ ...this.proxies, ...limits }, signal);
    try {
      const { path, headers } = this.address.target(route);
      const response = await transport.send({
        method: body === undefined ? "GET" : "POST",
        origin: this.address.origin,
        path,
        headers: { "content-type": "application/json", ...headers },
        body,
      });
      return { response, text: await response.body.text() };
    } catch (error) {
      signal?.throwIfAborted();
      throw this.explain(error);
    }
  }

  /** The error itself is dropped, since it may hold the request's headers. */
  private explain(error: unknown): Error {
    const code = errorCode(error) ?? "";
    const reason = this.address.quote(errorMessage(error) || code);
    if (/CERT|LEAF_SIGNATURE|^ERR_SSL/.test(code)) {
      const remedy =
        "Check that the server speaks https. For a private certificate authority, set NODE_EXTRA_CA_CERTS.";
      return new Unreachable(`There is no secure connection to ${this.address.origin} (${reason})\n  ${remedy}`);
    }
    if (CONNECT_FAULTS.test(code))
      return new TransientError(`could not be reached (${reason})`, { isUnreachable: true });
    if (code === "UND_ERR_HEADERS_TIMEOUT") {
      return new TransientError(`did not answer within the --timeout of ${this.settings.timeout} s`);
    }
    return new TransientError(code === "UND_ERR_BODY_TIMEOUT" ? "stalled in its reply" : `broke off (${reason})`);
  }

  private parse({ response, text }: Reply, where: string): unknown {
    const status = response.statusCode;
    const value = tryParseJson(text);
    const isError = status >= 400 || (isObject(value) && Boolean(value.error));
    if (!isError && value !== undefined) return value;

    const reason = this.address.quote(value === undefined ? text : complaintOf(value));
    const what = isError ? `answered with ${status < 400 ? "an error" : `status ${status}`}` : "sent no valid JSON";
    const cause = reason ? `${what} (${reason})` : what;
    if (status < 400 || isTransientStatus(status)) {
      throw new TransientError(cause, { retryAfterMs: retryAfterMs(header(response, "retry-after")) });
    }
    throw new Refusal(`${where} ${cause}`, this.remedyFor(status), status, reason);
  }

  private remedyFor(status: number): string | undefined {
    if (status === 401 || status === 403) return this.address.keyRemedy;
    if (status === 404 || status === 405) return `Check ${endpointFlag(this.settings.role)} and the model's name.`;
    return undefined;
  }
}

/** OpenAI, llama-server, Ollama, vLLM and FastAPI each put it in another place. */
function complaintOf(value: unknown): string {
  if (typeof value === "string") return value;
  const inner = isObject(value) ? (value.error ?? value.message ?? value.detail) : undefined;
  return inner === undefined ? JSON.stringify(value) : complaintOf(inner);
}
