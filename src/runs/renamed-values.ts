import type { Settings } from "./settings.js";

/** The names that --weighting's values had in earlier releases, with their present ones. */
export const RENAMED_WEIGHTINGS: ReadonlyMap<unknown, string> = new Map([
  ["seed", "script"],
  ["seed-row", "script-row"],
]);

/** A stored run's settings, as this release spells them. */
export function withPresentNames(settings: Settings): Settings {
  const weighting = RENAMED_WEIGHTINGS.get(settings.weighting);
  return weighting ? { ...settings, weighting } : settings;
}

/** A stored job's settings, with what a record implies by leaving it out. */
export function withImpliedSettings(kind: string, settings: Settings): Settings {
  // The selector's jobs record `numBeams` for every model but the caller's own.
  if (/shot|selector/.test(kind) && "numBeams" in settings) return { encoding: "chat", ...settings };
  return kind === "collect latent" ? { latentFeedback: "hidden", ...settings } : settings;
}
