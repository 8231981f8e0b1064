import type { AuditDetail, AuditResult } from "../../audit/result.js";
import type { Finding } from "../../base/finding.js";
import { CHART_STYLES } from "../charts.js";
import { type Content, html, type Html } from "../html.js";
import type { Page } from "../page.js";
import { warningBox } from "../parts.js";
import { beforeSection } from "./before.js";
import { comparisonSection, giveAwaySection, shortcutSection } from "./data.js";
import { headline, otherFindings, warningCount } from "./facts.js";
import { distributionSection, lengthSection, worstPairsSection } from "./pairs.js";
import { capitalised, card, section, tag } from "./parts.js";
import { curveSection, interventionSection, ladderSection } from "./scorer.js";

const AUDIT_STYLES = `
#verdict { border-left: 6px solid var(--line); }
#verdict.fault { border-left-color: var(--bad); background: var(--alarm); }
#verdict.healthy { border-left-color: var(--good); }
#verdict h1 { margin-top: .25rem; line-height: 1.25; }
#verdict code { display: block; margin-bottom: .25rem; font-size: 1.05rem; }
.command { margin: .35rem 0; padding: .5rem .75rem; border: 1px solid var(--rule); border-radius: 6px; background: var(--page); white-space: pre-wrap; user-select: all; }
.finding { padding: .4rem 0; }
.finding + .finding { border-top: 1px solid var(--rule); }
.finding p { margin: .2rem 0; }
.tag { padding: 0 .45rem; border: 1px solid; border-radius: 1rem; font-size: .75rem; white-space: nowrap; }
.phrase { padding: 0 .3rem; border-radius: 4px; background: var(--page); color: var(--ink); }
.word { display: inline-block; margin-right: .5rem; }
.side-by-side { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr)); gap: .75rem 1rem; }
.side-by-side > .card { margin: 0; }
.prompt { margin: .5rem 0; padding: .1rem .75rem; border-radius: 6px; background: var(--page); }
.prompt, .response { max-height: 36rem; overflow-y: auto; font-size: .9rem; }
section table { width: 100%; }
#before td { white-space: normal; }
#responses td { vertical-align: top; }
#responses td + td { width: 42%; min-width: 12rem; white-space: normal; }
@media print { .prompt, .response { max-height: none; } }
`;

export function auditPage(result: AuditResult, detail: AuditDetail): Page {
  const { verdict, scorer } = result;
  const sets = result.data?.sets ?? [];
  const scored = detail.scored
    .map(({ name, pairs }) => ({
      name,
      pairs: pairs.filter(({ chosenScore, rejectedScore }) => Number.isFinite(chosenScore + rejectedScore)),
    }))
    .filter(({ pairs }) => pairs.length > 0);
  const scoresAreVoid = verdict === "LOAD_FAULT" || verdict === "UNSTABLE_SCORES";
  const body = html`<p class="muted">rewardtree audit · ${scorer ?? sets.map(({ name }) => name).join(", ")}</p>
    ${[
      verdictCard(result),
      beforeSection(result),
      verdict !== "DATA_ONLY" && ladderSection(result),
      findingSection(otherFindings(result)),
      curveSection(detail.curve, result.kind === "critic"),
      scoresAreVoid &&
        scored.length > 0 &&
        warningBox("Mend the fault first.", "The scores below show it, but say nothing of what training taught."),
      distributionSection(scored, result.kind === "critic"),
      lengthSection(scored, result),
      interventionSection(result.interventions ?? []),
      shortcutSection(sets),
      giveAwaySection(sets),
      comparisonSection(result.responses),
      worstPairsSection(scored),
    ]}`;
  return { title: `${verdict} · rewardtree audit`, styles: CHART_STYLES + AUDIT_STYLES, body };
}

function verdictCard(result: AuditResult): Html {
  const { verdict, evidence, remedy, findings } = result;
  const isOpen = verdict === "OK" ? warningCount(result) > 0 : verdict === "INCONCLUSIVE" || verdict === "DATA_ONLY";
  return html`<section id="verdict" class="card ${isOpen ? "open" : verdict === "OK" ? "healthy" : "fault"}">
    <h1><code>${verdict}</code> ${capitalised(headline(result))}</h1>
    <p>${evidence}</p>
    ${nextStep(findings.find((finding) => finding.remedy === remedy) ?? { remedy })}
  </section>`;
}

/** One click selects the command. */
function nextStep({ remedy, command }: Pick<Finding, "remedy" | "command">): Content {
  const advice = command ? remedy.slice(0, -command.length) : remedy;
  return [html`<p><b>Next:</b> ${advice}</p>`, command && html`<pre class="command">${command}</pre>`];
}

function findingSection(findings: readonly Finding[]): Content {
  const listed = findings.map(
    ({ id, severity, evidence, ...next }) =>
      html`<div class="finding">
        <h3><code>${id}</code> ${tag(severity, severity === "info" ? "muted" : "bad")}</h3>
        <p>${evidence}</p>
        <div class="muted">${nextStep(next)}</div>
      </div>`,
  );
  return listed.length > 0 && section("findings", "Findings", false, card(listed));
}
