import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

function findBrowser() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const found = process.env.REWARDTREE_BROWSER ?? onPath.find((path) => existsSync(path));
  if (!found) throw new Error("Install chromium, or name a Chromium-based browser in REWARDTREE_BROWSER.");
  return found;
}

/** Headless, with an empty profile and none of the browser's own traffic. */
export function launchBrowser() {
  const off = ["gpu", "quic", "background-networking", "component-update", "sync"].map((name) => `--disable-${name}`);
  return chromium.launch({ executablePath: findBrowser(), args: [...off, "--no-first-run"] });
}
