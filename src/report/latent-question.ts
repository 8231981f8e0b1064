import { advantage, combinedQuality, successfulPaths, wrongTurn } from "../latent/analysis/critical-paths.js";
import { isLeaf, isMixed, lineage } from "../latent/labels.js";
import { AGENTS, type LatentNode, type LatentQuestion, type Rollout } from "../latent/types.js";
import { type Content, type Html, html } from "./html.js";
import { treeHeading, treeRows } from "./latent-tree.js";
import { table, userText } from "./parts.js";

const PREVIEW_LENGTH = 160;

export const QUESTION_STYLES = `
.question h3 small { margin-left: .5rem; padding: 0 .5rem; border: 1px solid var(--line); border-radius: 1rem; font-weight: 400; }
.verdicts { display: flex; flex-wrap: wrap; gap: 0 1.5rem; }
.leaf > summary { border-radius: 4px; }
.leaf > summary:hover, .leaf[open] > summary { background: var(--page); }
.leaf > summary::-webkit-details-marker { display: none; }
.leaf > summary::after { content: "+"; margin-left: auto; padding-right: .3rem; color: var(--muted); }
.leaf[open] > summary::after { content: "−"; }
.answers, .preview { overflow: hidden; text-overflow: ellipsis; }
.answers { min-width: min(5rem, 15vw); font-weight: 600; }
.preview { flex: 1; color: var(--muted); font-size: .85rem; }
@media (max-width: 40rem) { .preview { display: none; } }
.opened { margin: .25rem 0 .5rem; padding: .25rem .75rem; border-radius: 6px; background: var(--page); }
.question .text { max-height: 24rem; overflow-y: auto; }
.more { margin-top: .5rem; }
`;

const fixed = (value: number | null): string => value?.toFixed(2) ?? "–";
const ids = (chain: readonly LatentNode[]): string => chain.map(({ id }) => id).join(" → ");

function verdict(answer: string | null, isCorrect: boolean | null): Html {
  const [tone, mark] = isCorrect === null ? ["muted", "?"] : isCorrect ? ["good", "✓"] : ["bad", "✗"];
  return html`<span class="${tone}">${mark} <bdi>${answer ?? html`<i>no answer</i>`}</bdi> </span>`;
}

export function questionCard(question: LatentQuestion): Html {
  const { id, goldAnswer, finalAnswer, isCorrect, nodes, rollouts = [] } = question;
  const rows = treeRows(nodes).map(({ end, drawing }) =>
    end.rollouts.length > 0
      ? answerRow(drawing, end.rollouts, chainNote(nodes, end))
      : html`<div class="row muted">${drawing}${end.mergedInto !== undefined && `into #${end.mergedInto}`}</div>`,
  );
  return html`<article class="card question">
    <h3>${id}${isMixed(question) && html`<small>mixed</small>`}</h3>
    ${userText(question.question)}
    <p class="verdicts">
      <span><span class="muted">Gold</span> <bdi>${goldAnswer}</bdi></span>
      <span><span class="muted">Majority</span> ${verdict(finalAnswer, isCorrect)}</span>
    </p>
    ${nodes.length > 0 && [treeHeading(), rows, pathDetails(nodes)]} ${rollouts.map((one) => answerRow(null, [one]))}
  </article>`;
}

export function answerRow(drawing: Content, rollouts: readonly Rollout[], note?: Html): Html {
  const answers = rollouts.map(({ extractedAnswer, isCorrect }) => verdict(extractedAnswer, isCorrect));
  const preview = rollouts[0]!.decodedAnswer.slice(0, PREVIEW_LENGTH);
  const texts = rollouts.map(
    ({ decodedAnswer, truncated }, index) =>
      html`<p>${answers[index]}${truncated && html`<span class="muted">(cut off at the token limit)</span>`}</p>
        ${userText(decodedAnswer)}`,
  );
  return html`<details class="leaf">
    <summary class="row">
      ${drawing}<span class="answers">${answers}</span><span class="preview">${preview}</span>
    </summary>
    <div class="opened">${note}${texts}</div>
  </details>`;
}

function chainNote(nodes: readonly LatentNode[], leaf: LatentNode): Html {
  const turn = wrongTurn(nodes, leaf);
  const blame = turn && `The label falls most at ${AGENTS[turn.node.agent]} ${turn.node.id}, by ${fixed(turn.drop)}.`;
  const below = nodes.filter(
    (node) => isLeaf(node) && node.label !== null && turn && lineage(nodes, node).includes(turn.node),
  );
  const doubt =
    turn?.node !== leaf && below.length === 1 && " Only this leaf is below it, so a later step may be the cause.";
  return html`<p class="muted">Path ${ids(lineage(nodes, leaf))}. ${blame}${doubt}</p>`;
}

function pathDetails(nodes: readonly LatentNode[]): Html {
  const successes = successfulPaths(nodes)
    .map((chain) => ({ chain, quality: combinedQuality(chain.at(-1)!)! }))
    .sort((a, b) => b.quality - a.quality)
    .map(({ chain, quality }) => [ids(chain), fixed(quality)]);
  const figures = nodes.map((node) => [
    `${AGENTS[node.agent]} ${node.id}`,
    node.parentId ?? "–",
    node.status,
    ...[node.label, advantage(nodes, node), node.score, combinedQuality(node)].map(fixed),
  ]);
  return html`<details class="more">
    <summary class="muted">Successful paths (${successes.length}) and each node's figures</summary>
    ${successes.length > 0 && table(["Successful path", "Quality of its leaf"], successes)}
    <p class="muted">
      Advantage is a label minus its parent's, or the planners' mean. Quality is 0.3 × heuristic score + 0.7 × label.
    </p>
    ${table(["Node", "Parent", "Status", "Label", "Advantage", "Score", "Quality"], figures)}
  </details>`;
}
