import { createHash } from "node:crypto";
import { InputError } from "../base/errors.js";
import { startOfOutput } from "../formats/file-start.js";
import { writeAtomically } from "../formats/files.js";
import { type Html, html } from "./html.js";
import { BASE_STYLES } from "./styles.js";

export interface Page {
  title: string;
  /** Added to the shared styles. The policy forbids `style` attributes, so use classes and SVG attributes. */
  styles: string;
  body: Html;
  /** Lets images that are embedded as data URLs show. */
  hasImages?: boolean;
}

const GENERATOR = '<meta name="generator" content="rewardtree">';

/** A whole document that can run no script and load nothing. */
function renderPage({ title, styles, body, hasImages }: Page): string {
  const css = BASE_STYLES + styles;
  const hash = createHash("sha256").update(css).digest("base64");
  const images = hasImages ? "img-src data:; " : "";
  const policy = `default-src 'none'; ${images}style-src 'sha256-${hash}'; base-uri 'none'; form-action 'none'`;
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
${GENERATOR}
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
${html`<title>${title}</title>`.source}
<style>${css}</style>
</head>
<body>
${body.source}
</body>
</html>
`;
}

/** Refuses a path that holds anything but an earlier page or an empty file. Call it before long work. */
export async function checkPagePath(path: string): Promise<void> {
  const start = await startOfOutput(path);
  if (start === "" || (start.startsWith("<!doctype html>") && start.includes(GENERATOR))) return;
  const remedy = "Give --html another name, or remove the file.";
  throw new InputError("this file is not a page that rewardtree wrote, so it was left alone", remedy, { file: path });
}

export async function writePage(path: string, page: Page): Promise<void> {
  await checkPagePath(path);
  await writeAtomically(path, renderPage(page));
}
