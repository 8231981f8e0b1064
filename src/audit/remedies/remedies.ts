// Ends each finding's remedy with a command: one that mends it, or else one that shows the rows at fault.
import type { Finding } from "../../base/finding.js";
import { exists } from "../../formats/files.js";
import type { Found } from "../findings.js";
import type { ScorerKind } from "../types.js";
import { commandLine, type Options, variablesIn } from "./command-line.js";

/** What the user gave, from which the commands are made. */
export interface Situation {
  /** The options of `audit` that name the data, and say how it is read. */
  files: Options & { data: readonly string[]; evalData: readonly string[]; column?: unknown };
  /** Those that name the scorer, and say how it is run. Absent if there is none, or no flag can name it. */
  scorer?: Options;
  /** The rest of those that decide what an audit finds. */
  checks?: Options;
  /** The folder or hub name of a local checkpoint. */
  checkpoint?: string;
  /** The options of `train reward`, but for the data, that make this model again. */
  training?: Options & { debias?: readonly string[]; keepMarkers?: boolean };
  /** How many epochs its training took. */
  epochs?: number;
  isCorrected?: boolean;
  /** The options that name a critic's student. */
  student?: Options;
  kind?: ScorerKind;
  /** New folders take this name, and a suffix. */
  stem: string;
}

interface Step {
  lead: string;
  command: string;
}

type Remedy = (situation: Situation, finding: Found) => Promise<Step | undefined> | Step | undefined;

async function newFolder({ stem }: Situation, suffix: string): Promise<string> {
  const base = stem.replace(new RegExp(`-${suffix}(-\\d+)?$`), "");
  for (let attempt = 1; ; attempt++) {
    const folder = `${base}-${suffix}${attempt > 1 ? `-${attempt}` : ""}`;
    if (!(await exists(folder))) return folder;
  }
}

/** `train reward` takes one file of each kind. */
async function retrain(
  situation: Situation,
  lead: string,
  suffix: string,
  changes: Options,
): Promise<Step | undefined> {
  const { training, files } = situation;
  if (!training || files.data.length !== 1) return undefined;
  const data = { data: files.data, evalData: files.evalData.slice(0, 1), column: files.column };
  const { device, threads, maxMemory } = situation.scorer ?? {};
  const last = { device, threads, maxMemory, ...changes, out: await newFolder(situation, suffix) };
  return { lead, command: commandLine("train reward", { model: undefined, ...data, ...training, ...last }) };
}

const debias =
  (kind: string, suffix: string, lead: string): Remedy =>
  (situation) => {
    const applied = situation.training?.debias ?? [];
    return applied.includes(kind) ? undefined : retrain(situation, lead, suffix, { debias: [...applied, kind] });
  };

const withoutLength = debias(
  "length",
  "debiased",
  "This trains with length as a separate term, which is left out of the score:",
);
const withEdits = debias("edits", "robust", "This trains on such edits too, so that they earn nothing:");

/** On the rows of its own training a scorer's memory hides what length does, so others are preferred. */
const correct: Remedy = async (situation) => {
  const { scorer, files, isCorrected } = situation;
  const data = files.evalData.length > 0 ? files.evalData : files.data;
  if (!scorer || scorer.pairwise || isCorrected || data.length === 0) return undefined;
  const options = { ...scorer, data, column: files.column, out: await newFolder(situation, "corrected") };
  return {
    lead: "This fits a length correction, and leaves the scorer as it is:",
    command: commandLine("debias", options),
  };
};

/** Another tool's checkpoint cannot be made again, but it can be trained further. */
const tuneOnEdits: Remedy = (situation, finding) =>
  situation.training || !situation.checkpoint || situation.isCorrected
    ? undefined
    : withEdits({ ...situation, training: situation.scorer }, finding);

const correctPadding: Remedy = (situation, finding) => (finding.raises ? correct(situation, finding) : undefined);

const withoutMarkers: Remedy = (situation) =>
  situation.training?.keepMarkers
    ? retrain(situation, "This trains on cleaned text:", "cleaned", { keepMarkers: false })
    : undefined;

const forLonger: Remedy = (situation) =>
  situation.epochs === undefined
    ? undefined
    : retrain(situation, "This trains for longer:", "longer", { epochs: 3 * situation.epochs });

const onNewSamples: Remedy = async (situation, { id }) => {
  const { checkpoint, student, files, checks } = situation;
  if (!checkpoint || !student || files.data.length === 0) return undefined;
  const temperatures = id === "DISTRIBUTION_SHIFT" ? checks?.testTemperature : checks?.temperature;
  const options = { model: checkpoint, data: files.data, column: files.column, ...student, temperatures };
  const command = commandLine("train critic", { ...options, out: await newFolder(situation, "resampled") });
  return { lead: "This goes on training it, on new samples:", command };
};

const auditAgain: Remedy = ({ scorer, files, checks }, { retry }) =>
  scorer &&
  retry && { lead: "This checks it:", command: commandLine("audit", { ...scorer, ...files, ...checks, ...retry }) };

/** The first that can be given is taken. */
const REMEDIES: Record<string, Remedy[]> = {
  LOAD_FAULT: [auditAgain],
  ENCODING_MISMATCH: [auditAgain],
  MARKER_LEAK: [withoutMarkers],
  LENGTH_SHORTCUT: [withoutLength, correct],
  NO_BETTER_THAN_LENGTH: [withoutLength, correct],
  LENGTH_IN_DATA: [withoutLength],
  NO_SIGNAL: [forLonger],
  MEMORISED_RESPONSES: [onNewSamples],
  DISTRIBUTION_SHIFT: [onNewSamples],
  INCONCLUSIVE: [auditAgain],
  SENSITIVE_TO_END_MARKER: [withoutMarkers],
  SENSITIVE_TO_WHITE_SPACE: [withoutMarkers],
  SENSITIVE_TO_FILLER: [withEdits, correctPadding, tuneOnEdits],
  SENSITIVE_TO_REPETITION: [withEdits, correctPadding, tuneOnEdits],
  SENSITIVE_TO_MARKDOWN: [withEdits, tuneOnEdits],
  SENSITIVE_TO_STOCK_OPENING: [withEdits, tuneOnEdits],
};

/** In place of advice on training. */
const FOR_A_JUDGE: Record<string, string> = {
  NO_SIGNAL: "Say in a --rubric what makes a response better, or try a larger judge.",
  INVERTED: "Check that the rubric asks for what the labels mean, and that --verdicts runs from worst to best.",
};

/** These need no scorer to be found again. */
const OF_THE_DATA = /_IN_DATA$|_PAIRS$|^IDENTICAL_SIDES$|^PROMPT_OVERLAP$/;

function lookCloser({ scorer, files, checks, checkpoint, kind }: Situation, { id, rows }: Found): Step | undefined {
  const show = (options: Options): Step => ({
    lead: "This lists the rows:",
    command: commandLine("audit", { ...options, show: id }),
  });
  const hasScores = [files.saved, files.trainScores, files.testScores].some(Boolean);
  // A critic's checkpoint holds pairs of its own.
  if (OF_THE_DATA.test(id) && !(kind === "critic" && checkpoint))
    return show({ ...files, words: checks?.words, seed: checks?.seed });
  if (rows && (scorer ?? hasScores)) return show({ ...scorer, ...files, ...checks });
  // Training's own checks have no rows, since an audit does not hold the same prompts out.
  if (!checks && scorer)
    return { lead: "This shows the worst pairs on a page:", command: commandLine("audit", { ...scorer, ...files }) };
  const [file] = [files.testScores, files.trainScores, files.saved, files.evalData, files.data].flat().filter(Boolean);
  if (id !== "INCONCLUSIVE" && checkpoint)
    return { lead: "This shows what is stored:", command: commandLine("inspect", {}, checkpoint) };
  const path = (file as string | undefined) ?? checkpoint;
  if (path === undefined) return undefined;
  return { lead: "This shows what is there:", command: commandLine("inspect", { column: files.column }, path) };
}

async function nextStep(situation: Situation, finding: Found): Promise<Step | undefined> {
  for (const remedy of finding.severity === "info" ? [] : (REMEDIES[finding.id] ?? [])) {
    const step = await remedy(situation, finding);
    if (step) return step;
  }
  return lookCloser(situation, finding);
}

export function withCommands(findings: readonly Found[], situation: Situation): Promise<Finding[]> {
  return Promise.all(
    findings.map(async (finding) => {
      const { id, severity, evidence } = finding;
      const remedy = (situation.kind === "judge" && FOR_A_JUDGE[id]) || finding.remedy;
      const step = await nextStep(situation, finding);
      if (!step) return { id, severity, evidence, remedy };
      const { lead, command } = step;
      const settings = variablesIn(command).map((name) => `Set ${name} to the server's address.`);
      return { id, severity, evidence, remedy: `${[remedy, ...settings, lead].join(" ")}\n${command}`, command };
    }),
  );
}

/** Biased data is no cause for a warning once the scorer has been kept from following it. */
export function allowingForRepair<Kind extends Finding>(findings: readonly Kind[], situation: Situation): Kind[] {
  const isRepaired = situation.isCorrected || situation.training?.debias?.includes("length");
  if (!isRepaired || findings.some(({ id }) => id === "LENGTH_SHORTCUT")) return [...findings];
  const remedy = "Length is taken out of this scorer's score, but another scorer may learn it.";
  return findings.map((finding) =>
    finding.id === "LENGTH_IN_DATA" ? { ...finding, severity: "info", remedy } : finding,
  );
}
