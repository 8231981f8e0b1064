// Installs the dependencies if they are missing or out of date, so that `npm start` and `npm test` work in a fresh clone.
import { execSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

const read = (file) => JSON.parse(readFileSync(file, "utf8"));
const { dependencies, devDependencies } = read("package.json");

const isCurrent = Object.entries({ ...dependencies, ...devDependencies }).every(([name, version]) => {
  const manifest = `node_modules/${name}/package.json`;
  return existsSync(manifest) && read(manifest).version === version;
});
if (!isCurrent) execSync("npm ci --include=dev --ignore-scripts", { stdio: "inherit" });
