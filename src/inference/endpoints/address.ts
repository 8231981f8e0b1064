import { unescape } from "node:querystring";
import { digest } from "../../base/digest.js";
import { InputError } from "../../base/errors.js";
import { flagName } from "../../base/names.js";
import { chooseKey } from "./keys.js";

const HIDDEN = "[hidden]";
/** Anything shorter is a stand-in such as "EMPTY" or "ollama", which generated text may hold by chance. */
const SHORTEST_REAL_KEY = 8;
const NAMES_A_KEY = /key|token|secret|sig|auth|pass|code/i;

/** The flag that gives a role's server: --endpoint, --student-endpoint. */
export const endpointFlag = (role: string): string => (role === "model" ? "--endpoint" : flagName(`${role}Endpoint`));

/** A server's URL with its credentials. Those are in private fields, so that printing the object does not show them. */
export class EndpointAddress {
  readonly origin: string;
  /** Without a trailing slash. */
  readonly path: string;
  readonly isLoopback: boolean;
  /** Tells this server from others, and may be stored. Another key leaves it as it is. */
  readonly fingerprint: string;
  /** What to do if the server turns the key down. */
  readonly keyRemedy: string;
  readonly #query: string;
  readonly #authorization?: string;
  readonly #secrets: string[];

  constructor(given: unknown, role: string) {
    const text = typeof given === "string" || given instanceof URL ? String(given).trim() : "";
    const url = URL.canParse(text) ? new URL(text) : undefined;
    if (!url || !/^https?:$/.test(url.protocol)) {
      // The value may hold a key, so the message leaves it out.
      throw new InputError(`${endpointFlag(role)} is not an http(s) address.`, "Write it like http://HOST:PORT/v1.");
    }
    this.origin = url.origin;
    this.path = url.pathname.replace(/\/+$/, "");
    this.isLoopback = /^(localhost|.+\.localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1\])$/.test(url.hostname);
    this.#query = url.search;
    const routing = [...url.searchParams].filter(([name]) => !NAMES_A_KEY.test(name));
    this.fingerprint = digest([this.origin, this.path, routing]);

    const { key, remedy } = chooseKey(url, role, process.env);
    this.keyRemedy = remedy;
    const login = url.username || url.password ? [unescape(url.username), unescape(url.password)] : [];
    const basic = Buffer.from(login.join(":")).toString("base64");
    this.#authorization = basic ? `Basic ${basic}` : key ? `Bearer ${key}` : undefined;

    const queryValues = url.search
      .slice(1)
      .split("&")
      .filter((part) => !part.startsWith("api-version="))
      .map((part) => part.slice(part.indexOf("=") + 1))
      .flatMap((value) => [value, unescape(value), unescape(value.replaceAll("+", " "))]);
    const spellings = [key, basic, ...login, ...queryValues].flatMap((secret) => [
      secret,
      encodeURIComponent(secret),
      JSON.stringify(secret).slice(1, -1),
      secret.replaceAll("/", "\\/"),
    ]);
    this.#secrets = [...new Set(spellings)].filter(Boolean).sort((a, b) => b.length - a.length);
  }

  get hasCredentials(): boolean {
    return this.#authorization !== undefined;
  }

  /** What a request for `path` needs. None of it may be shown. */
  target(path: string): { path: string; headers: Record<string, string> } {
    return { path: path + this.#query, headers: this.#authorization ? { authorization: this.#authorization } : {} };
  }

  /** For generated text, which must otherwise stay as it is. */
  withoutKeys(text: string): string {
    const keys = this.#secrets.filter((secret) => secret.length >= SHORTEST_REAL_KEY);
    return keys.reduce((rest, key) => rest.replaceAll(key, HIDDEN), text);
  }

  /** For a server's words in a message: one short line, in which even a short key is hidden. */
  quote(text: string): string {
    const hide = (rest: string, secret: string): string =>
      rest.replace(new RegExp(`(?<!\\w)${secret.replace(/\W/g, "\\$&")}(?!\\w)`, "g"), HIDDEN);
    // Cut last, since half a key would no longer be found.
    const line = this.#secrets.reduce(hide, this.withoutKeys(text)).replace(/\s+/g, " ").trim();
    return line.length > 400 ? `${line.slice(0, 400)}…` : line;
  }
}
