import { InputError, ScoreNotFinite } from "../base/errors.js";
import { Owned } from "../base/owned.js";
import { type Call, note, warn } from "../base/progress.js";
import { resolveModel } from "../formats/hub/index.js";
import { type EngineOptions, lazyEngine } from "../inference/engine.js";
import { Tokenizer } from "../models/tokenizer/tokenizer.js";
import { openRewardModelSource } from "../reward/load.js";
import { inputAt } from "../runs/output-folder.js";
import { readCurve } from "./curve.js";
import { type InputOptions, readInputs } from "./inputs/read.js";
import { checkScorePath, writeScores } from "./inputs/recorded.js";
import { lazyStudent, type StudentOptions } from "./inputs/student.js";
import type { Options } from "./remedies/command-line.js";
import type { Situation } from "./remedies/remedies.js";
import { stemBeside, stemInRuns, trainingOf } from "./remedies/training.js";
import type { AuditDetail, AuditResult } from "./result.js";
import { type AuditSettings, runAudit } from "./run.js";
import { openSubject, type SubjectOptions } from "./subjects/open.js";

interface AuditRequest
  extends
    InputOptions,
    SubjectOptions,
    StudentOptions,
    EngineOptions,
    Pick<AuditSettings, "maxPrompts" | "interventions" | "words" | "show"> {
  tokenizer?: string;
  saveScores?: string;
  /** Where the caller will write the report. */
  html?: string;
  /** The options as they were given, for the findings' commands. */
  typed: Pick<Situation, "files" | "scorer" | "checks" | "student">;
  trainingDefaults: Options;
}

/** Opens what the options name, audits it, and saves the scores. `detail` reads what only the report needs. */
export async function openAndAudit(
  options: AuditRequest,
  call: Call,
): Promise<{ result: AuditResult; detail: () => Promise<AuditDetail> }> {
  const { name, html, saveScores } = options;
  const { data, evalData, saved, trainScores, testScores, fresh, shifted, unseen } = options;
  const files = [data, evalData, saved, trainScores, testScores, fresh, shifted, unseen].flat();
  if (saveScores) {
    if (await inputAt(saveScores, [...files, html]))
      throw new InputError("this audit uses that file already", "Give --save-scores another name.", {
        file: saveScores,
      });
    await checkScorePath(saveScores);
  }

  const model = name?.kind === "own" ? undefined : name?.model;
  const source = name?.kind === "checkpoint" ? await openRewardModelSource(name.model, call) : undefined;
  const named = options.tokenizer && (await resolveModel(options.tokenizer, { ...call, weights: false }));
  const tokenizer = named ? await Tokenizer.load(named.path) : source?.tokenizer;
  const folder = source?.folder.path;
  const inputs = await readInputs(options, { folder, tokenizer }, call);

  await using owned = new Owned();
  const engine = lazyEngine(owned, options, call);
  const subject = await openSubject(
    engine,
    {
      source,
      tokenizer,
      tokenizerFolder: named ? named.path : undefined,
      recorded: inputs.recorded ?? inputs.testScores,
    },
    options,
    call,
  );
  const student = lazyStudent(engine, options, inputs.recorded?.sampling, call);
  const isJudge = name?.kind === "judge" || subject?.compare !== undefined;
  const situation: Situation = {
    ...options.typed,
    // The remedies that train a checkpoint further are for one with a head.
    ...(source &&
      !source.implicitReward && { checkpoint: model, ...(await trainingOf(source, options.trainingDefaults)) }),
    ...(!subject && { training: {} }),
    isCorrected: subject?.correction !== undefined,
    stem: source && (source.correction || !source.folder.revision) ? stemBeside(model!) : stemInRuns(model ?? "reward"),
  };
  const settings = { ...options, tokenizer, eosToken: tokenizer?.eosToken, situation };
  const { result, scored, scoreTable } = await runAudit({ ...inputs, student, isJudge }, subject, settings, call);

  if (saveScores) {
    const table = await scoreTable().catch((error: unknown) => {
      if (error instanceof ScoreNotFinite) return [];
      throw error;
    });
    if (table.length > 0) await writeScores(saveScores, table);
    if (table.some(({ pairs }) => pairs.some(({ rejectedPrompt }) => rejectedPrompt !== undefined)))
      warn(
        call,
        `${saveScores} has one prompt a row, and matched ratings have two. Compare it with another score file, but do not replay it on a model.`,
      );
    note(
      call,
      table.length > 0 ? `The scores are in ${saveScores}.` : `There are no scores to write to ${saveScores}.`,
    );
  }
  return { result, detail: async () => ({ scored, curve: folder ? await readCurve(folder) : [] }) };
}
