import { digest } from "../base/digest.js";
import type { Text } from "../base/text.js";
import { textKey } from "./text.js";

/**
 * Equal exactly when two groups are about the same prompt. Pairs of strings with no opening in common have no
 * prompt at all; they are told apart by their sides, or a whole file of them would be one indivisible group.
 */
export function promptKey(group: { prompt: Text; joined: boolean; responses: Text[] }): string {
  if (!group.joined || group.prompt !== "") return textKey(group.prompt, "user");
  const sides = group.responses.map((response) => textKey(response, "assistant"));
  return `sides ${sides.sort().join()}`;
}

export const promptDigest = (group: Parameters<typeof promptKey>[0]): string => digest([promptKey(group)]);
