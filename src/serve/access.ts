import { createHash, timingSafeEqual } from "node:crypto";
import { InputError } from "../base/errors.js";

export const KEY_VARIABLE = "REWARDTREE_SERVE_API_KEY";

/** An empty variable is refused: it is more often a secret that failed to load than a wish for an open server. */
export function chooseKey(given: string | undefined): string | undefined {
  const key = (given ?? process.env[KEY_VARIABLE])?.trim();
  if (key === undefined || /^[!-~]+$/.test(key)) return key;
  throw new InputError(
    `${given === undefined ? KEY_VARIABLE : "--api-key"} is empty, or holds a space or a special character.`,
    "Give a key of ASCII letters, digits and punctuation, or leave it out.",
  );
}

const digest = (text: string): Buffer => createHash("sha256").update(text).digest();

/** A bearer token, or the password of a login: clients that cannot set a header can still put that in the URL. */
function offeredKey(authorization = ""): string {
  const [scheme = "", value = ""] = authorization.trim().split(/ +/);
  if (scheme.toLowerCase() === "bearer") return value;
  if (scheme.toLowerCase() !== "basic") return "";
  const login = Buffer.from(value, "base64").toString();
  return login.slice(login.indexOf(":") + 1);
}

/** Digests have one length, so the time taken shows neither the key's length nor how much of it was right. */
export function keyCheck(key: string): (authorization?: string) => boolean {
  const expected = digest(key);
  return (authorization) => timingSafeEqual(digest(offeredKey(authorization)), expected);
}

/** `address` is the one that the socket was bound to, not the name that was asked for. */
export function exposureWarning(address: string, key: string | undefined): string | undefined {
  if (key !== undefined || /^((::ffff:)?127\.|::1$)/.test(address)) return undefined;
  return `Anyone who can reach ${address} can use this server. Set ${KEY_VARIABLE} to require a key.`;
}
