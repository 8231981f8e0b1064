import { INTERVENTIONS } from "./intervention-edits.js";
import { FAULTS } from "./types.js";

export const FINDING_IDS = [
  ...FAULTS,
  ...["INCONCLUSIVE", "NO_BETTER_THAN_LENGTH", "BELOW_LOGGED_ACCURACY", "MARKER_NOT_TESTED", "MARKER_NOT_USED"],
  ...["MARKER", "LENGTH", "THINKING", "FORMAT", "PHRASE"].map((cue) => `${cue}_IN_DATA`),
  ...["IDENTICAL_SIDES", "REPEATED_PAIRS", "CONTRADICTORY_PAIRS", "PROMPT_OVERLAP"],
  ...["POSITION_BIAS", "UNPARSED_VERDICTS"],
  ...INTERVENTIONS.map((name) => `SENSITIVE_TO_${name.toUpperCase()}`),
];
