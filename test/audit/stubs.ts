import { range } from "../../src/base/numbers.js";
import { Random } from "../../src/base/random.js";
import { audit } from "../../src/commands/audit/audit.js";
import { dataFile, jsonLines } from "../support/data-files.js";

export const rowsFile = (rows) => dataFile("rows.jsonl", jsonLines(rows));

export const scorerOf = (score) => ({
  score: async (rows) => rows.map((row) => ({ score: score(row.response, row, rows), truncated: false })),
});

/** N(0, 1), fixed for each text. */
export const noise = (text, seed = 1) => new Random(seed, text).normal();

/** Teachers score N(1, 1), and so do the students of the sets in `raised`. Other students score N(0, 1). */
export const healthy =
  (raised = [], seed = 1) =>
  (text) =>
    noise(text, seed) + Number(["teacher", ...raised].some((name) => text.startsWith(name)));

/** A text begins with the name of its set. Its length says nothing of its side. */
export function teacherRows(set, { prompts = 200, first = 0, temperature = 0.6, students = 4, suffix = "" } = {}) {
  return range(prompts, first).map((i) => {
    const text = (name, n) => {
      const words = 1 + Math.floor(7 * (Math.abs(Math.sin(1e3 * i + 17 * n + name.length) * 1e4) % 1));
      return `${name.padEnd(8, "_")} ${i}-${n}${" so".repeat(words)}`;
    };
    return {
      content: `Q ${i}`,
      teacher_response: text("teacher", 9),
      student_responses: range(students).map((n) => text(set, n) + suffix),
      temperature,
    };
  });
}

export const scoreRows = (rows, score, more = {}) =>
  rows.flatMap(({ content: prompt, teacher_response: teacher, student_responses: students, temperature }) =>
    students.map((student) => ({
      ...{ prompt, teacher_text: teacher, student_text: student, temperature },
      ...{ teacher_score: score(teacher), student_score: score(student), ...more },
    })),
  );

export const laterRows = () => [
  ...teacherRows("fresh"),
  ...teacherRows("shifted", { temperature: 0.8 }),
  ...teacherRows("unseen", { first: 200 }),
];

/** Audits `score` on every rung. Training logged the scores of `logged`. */
export const climbed = (score, logged = score) =>
  audit({
    scorer: scorerOf(score),
    trainScores: rowsFile(scoreRows(teacherRows("saved"), logged)),
    data: rowsFile(laterRows()),
    interventions: 0,
  });

export const idsOf = ({ findings }, severity) =>
  findings.filter((finding) => finding.severity === severity).map(({ id }) => id);

export const statusesOf = ({ rungs }) => rungs.map(({ status }) => status);

/** The better response begins with "good", and is the longer one in `share` of the pairs. */
export function biased(count, share, seed = 1) {
  const random = new Random(seed, "biased");
  return range(count).map((i) => {
    const lengths = range(2).map(() => Math.round(150 * Math.exp(0.5 * random.normal())));
    const [better, worse] = lengths.sort((a, b) => (i < share * count ? b - a : a - b));
    const id = `${seed}-${i}`;
    return {
      prompt: `Q${id}`,
      chosen: `good${id}`.padEnd(better + 9, "x"),
      rejected: `poor${id}`.padEnd(worse + 9, "x"),
    };
  });
}

export const asRatings = (rows) =>
  rows.flatMap(({ prompt, chosen, rejected }) => [
    { prompt: `${prompt} a`, response: chosen, label: true },
    { prompt: `${prompt} b`, response: rejected, label: false },
  ]);
