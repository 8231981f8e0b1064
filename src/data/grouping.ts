import { InputError, type Place } from "../base/errors.js";
import { largest, smallest } from "../base/numbers.js";
import type { Text } from "../base/text.js";
import { type Cleaned, cleanResponse } from "./clean.js";
import { emptyCounts } from "./counts.js";
import { sharedOpening } from "./implicit-prompt.js";
import { promptKey } from "./prompt-key.js";
import { simplest, textKey } from "./text.js";
import type { Feedback, Judgement, PromptGroup, RowTrace } from "./types.js";

export interface GroupingOptions {
  /** The tokenizer's end-of-text string, removed along with the usual markers. */
  eosToken?: string;
  /** Leave the ends of responses as they are. */
  keepMarkers?: boolean;
  /** The margin of a ranked or scored pair, per unit of difference in value. Default 0. */
  marginScale?: number;
  /** Records which row each pair and rating came from. */
  traceRows?: boolean;
}

interface Grouped extends Feedback {
  /** Set if scored rows became ratings: these two scores became 0 and 1. */
  scoreRange?: [number, number];
}

/** n responses give up to n(n - 1)/2 pairs: two million at this size. */
const MOST_COMPARED = 2000;

interface Candidate extends Cleaned {
  key: string;
  row: number;
}

interface Valued {
  candidate: Candidate;
  value: number;
}

interface Draft {
  group: PromptGroup;
  at: Place;
  indexByKey: Map<string, number>;
  /** Scored rows wait here until the whole file shows whether they can be compared. */
  scored: Valued[];
}

/** Gathers the rows of a file by prompt, and turns them into pairs and ratings. */
export class Grouping {
  private readonly drafts = new Map<string, Draft>();
  private readonly prompts = new Set<string>();
  /** The first spelling of each text prompt, by its trimmed text. */
  private readonly spellings = new Map<string, string>();
  private readonly counts = emptyCounts();
  private readonly traces: (RowTrace | undefined)[] = [];

  constructor(private readonly options: GroupingOptions) {}

  add(row: Judgement, at: Place): void {
    this.counts.rows++;
    this.counts.rowsByKind[row.kind]++;
    if (row.prompt === undefined) return this.addJoined(row.chosen, row.rejected, row.margin, at);

    const draft = this.draftFor(this.firstSpelling(row.prompt), false, [], at);
    switch (row.kind) {
      case "pair":
        return this.addRivals(draft, this.candidate(row.chosen), [this.candidate(row.rejected)], row.margin);
      case "teacher": {
        const students = row.students.map((student) => this.candidate(student));
        if (row.students.length === 0) this.counts.teacherRowsWithoutStudents++;
        return this.addRivals(draft, this.candidate(row.teacher), students, 0);
      }
      case "ranked": {
        const ranked = row.responses.map((text, i) => ({ candidate: this.candidate(text), value: row.values[i]! }));
        this.addComparisons(draft, ranked, at, row.sides);
        const best = largest(row.values);
        const side = (isBest: boolean): Candidate[] =>
          ranked.filter(({ value }) => (value === best) === isBest).map(({ candidate }) => candidate);
        return this.trace(draft, side(true), side(false));
      }
      case "scored":
        draft.scored.push({ candidate: this.candidate(row.response), value: row.value });
        return;
      case "rated":
        return this.addRating(draft, this.candidate(row.response), row.value);
    }
  }

  finish(): Grouped {
    const drafts = [...this.drafts.values()];
    const scoreRange = this.settleScored(drafts.filter((draft) => draft.scored.length > 0));
    const groups = drafts.map((draft) => draft.group).filter((group) => group.responses.length > 0);
    const counts = { ...this.counts, prompts: this.prompts.size };
    return { groups, counts, scoreRange, ...(this.options.traceRows && { traces: this.traces }) };
  }

  private settleScored(drafts: Draft[]): [number, number] | undefined {
    const alone = drafts.filter(({ scored }) =>
      scored.every(({ candidate }) => candidate.key === scored[0]!.candidate.key),
    );
    const values = drafts.flatMap(({ scored }) => scored.map(({ value }) => value));
    const [low, high] = [smallest(values), largest(values)];
    if (alone.length <= drafts.length / 2 || low === high) {
      for (const draft of drafts) this.addComparisons(draft, draft.scored, draft.at);
      this.counts.loneScores = drafts.filter(({ scored }) => scored.length === 1).length;
      return undefined;
    }
    // Halved first, so that the span of any two finite scores is finite.
    const scaled = (value: number): number => (value / 2 - low / 2) / (high / 2 - low / 2);
    for (const draft of drafts) {
      for (const { candidate, value } of draft.scored) this.addRating(draft, candidate, scaled(value));
    }
    return [low, high];
  }

  /** Cleaning comes before the cut, so that prompt + side is the cleaned original. */
  private addJoined(chosenText: string, rejectedText: string, margin: number, at: Place): void {
    const [chosen, rejected] = [this.clean(chosenText), this.clean(rejectedText)];
    const prompt = sharedOpening(chosen.response as string, rejected.response as string);
    const side = ({ response, hadMarker }: Cleaned): Candidate => this.keyed(response.slice(prompt.length), hadMarker);
    const draft = this.draftFor(prompt, true, [chosen.response, rejected.response], at);
    this.addRivals(draft, side(chosen), [side(rejected)], margin);
  }

  private addRivals(draft: Draft, chosen: Candidate, rejected: Candidate[], margin: number): void {
    for (const rival of rejected) this.addPair(draft, chosen, rival, margin);
    this.trace(draft, [chosen], rejected);
  }

  private trace({ group, indexByKey }: Draft, chosen: Candidate[], rejected: Candidate[]): void {
    if (!this.options.traceRows || rejected.length === 0) return;
    const indices = (side: Candidate[]): number[] => side.map(({ key }) => indexByKey.get(key) ?? -1);
    this.traces[this.counts.rows - 1] = { group, chosen: indices(chosen), rejected: indices(rejected) };
  }

  private addComparisons(draft: Draft, valued: Valued[], at: Place, sides?: { margin: number }): void {
    if (valued.length > MOST_COMPARED) {
      const cause = `this prompt has ${valued.length} responses to compare, and the limit is ${MOST_COMPARED}`;
      throw new InputError(cause, "Check that the prompt field holds the prompt, or keep a sample of them.", at);
    }
    const { marginScale } = this.options;
    for (const [index, first] of valued.entries()) {
      for (const second of valued.slice(index + 1)) {
        const [better, worse] = first.value > second.value ? [first, second] : [second, first];
        const margin = marginScale ? marginScale * (better.value - worse.value) : 0;
        if (better.value !== worse.value)
          this.addPair(draft, better.candidate, worse.candidate, sides?.margin ?? margin);
        else if (!sides) this.counts.ties++;
      }
    }
  }

  private addPair(draft: Draft, chosen: Candidate, rejected: Candidate, margin: number): void {
    if (chosen.hadMarker) this.counts.markersRemoved.chosen++;
    if (rejected.hadMarker) this.counts.markersRemoved.rejected++;
    if (chosen.key === rejected.key) {
      this.counts.identicalPairs++;
      return;
    }
    const origin = this.options.traceRows && { rows: [chosen.row, rejected.row] };
    draft.group.pairs.push({ chosen: indexIn(draft, chosen), rejected: indexIn(draft, rejected), margin, ...origin });
    this.counts.pairs++;
  }

  private addRating(draft: Draft, candidate: Candidate, target: number): void {
    if (candidate.hadMarker) this.counts.markersRemoved.rated++;
    const origin = this.options.traceRows && { rows: [candidate.row] };
    draft.group.ratings.push({ response: indexIn(draft, candidate), target, ...origin });
    this.counts.ratings++;
  }

  private clean(response: Text): Cleaned {
    return this.options.keepMarkers ? { response, hadMarker: false } : cleanResponse(response, this.options.eosToken);
  }

  private candidate(text: Text): Candidate {
    const { response, hadMarker } = this.clean(text);
    return this.keyed(response, hadMarker);
  }

  private keyed(response: Text, hadMarker: boolean): Candidate {
    const key = textKey(response, "assistant");
    return { response: simplest(response, "assistant"), hadMarker, key, row: this.counts.rows - 1 };
  }

  /** Prompts that differ only in the white space around them are one, or their responses could not be compared. */
  private firstSpelling(given: Text): Text {
    const prompt = simplest(given, "user");
    if (typeof prompt !== "string") return prompt;
    if (!this.spellings.has(prompt.trim())) this.spellings.set(prompt.trim(), prompt);
    return this.spellings.get(prompt.trim())!;
  }

  private draftFor(prompt: Text, joined: boolean, responses: Text[], at: Place): Draft {
    const identity = promptKey({ prompt, joined, responses });
    this.prompts.add(identity);
    // A joined prompt is encoded differently, so it cannot share a group with the same text given as a prompt.
    const key = joined ? `joined ${identity}` : identity;
    let draft = this.drafts.get(key);
    if (!draft) {
      const group = { prompt: simplest(prompt, "user"), joined, responses: [], pairs: [], ratings: [] };
      draft = { group, at, indexByKey: new Map(), scored: [] };
      this.drafts.set(key, draft);
    }
    return draft;
  }
}

/** Adds the response to its group on first use. */
function indexIn({ group, indexByKey }: Draft, { key, response }: Candidate): number {
  if (!indexByKey.has(key)) indexByKey.set(key, group.responses.push(response) - 1);
  return indexByKey.get(key)!;
}
