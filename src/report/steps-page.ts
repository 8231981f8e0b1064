import { counted } from "../base/words.js";
import type { Solution } from "../steps/attempts.js";
import { solutionsOf, type StepCounts, type StoredQuestion } from "../steps/files.js";
import { stepFacts } from "./collection-facts.js";
import { shareColour } from "./colours.js";
import { type Html, html } from "./html.js";
import { answerRow, QUESTION_STYLES } from "./latent-question.js";
import { TREE_STYLES } from "./latent-tree.js";
import type { Page } from "./page.js";
import { factCards, table, userText } from "./parts.js";

/** More would not fit a row on a narrow screen. */
const MOST_CHIPS = 4;

function labelChip(label: number): Html {
  const { fill, ink } = shareColour(label);
  return html`<svg width="40" height="22">
    <g class="node">
      <rect width="40" height="22" rx="4" fill="${fill}" />
      <text x="20" y="15" fill="${ink}">${label.toFixed(2)}</text>
    </g>
  </svg>`;
}

function solutionRow({ steps, labels, grade }: Required<Solution>): Html {
  const rows = steps.map((step, i) => [labelChip(labels[i]!), userText(step)]);
  return answerRow(labels.slice(0, MOST_CHIPS).map(labelChip), [grade], table(["Label", "Step"], rows));
}

function questionCard(stored: StoredQuestion): Html {
  return html`<article class="card question">
    <h3>Question ${stored.index}</h3>
    ${userText(stored.question)}
    <p><span class="muted">Gold</span> <bdi>${stored.gold}</bdi></p>
    ${solutionsOf(stored).map(solutionRow)}
  </article>`;
}

export function stepsPage(name: string, counts: StepCounts, shown: readonly StoredQuestion[]): Page {
  const body = html`<h1>${name}</h1>
    <p class="muted">Written steps. A step's label is the share of right answers among the texts that go on from it.</p>
    ${factCards(stepFacts(counts))}
    <h2>Questions</h2>
    <p class="muted">
      ${shown.length} of ${counted(counts.questions, "question")}, mixed ones first. Open a row to read its steps.
    </p>
    ${shown.map(questionCard)}`;
  return { title: `${name} · rewardtree`, styles: TREE_STYLES + QUESTION_STYLES, body };
}
