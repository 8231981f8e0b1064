import { InputError } from "../base/errors.js";

/** Every stored format carries a version, so that an old release refuses what it would misread. */
export function checkVersion(found: unknown, newest: number, file: string): void {
  if (!Number.isInteger(found) || Number(found) < 1) {
    throw new InputError("it has no valid format_version", "Check that rewardtree wrote this file.", { file });
  }
  if (Number(found) > newest) {
    const cause = `its format_version is ${Number(found)}, and this release reads up to ${newest}`;
    throw new InputError(cause, "Upgrade rewardtree.", { file });
  }
}
