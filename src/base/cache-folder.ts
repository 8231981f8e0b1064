import { homedir } from "node:os";
import { join } from "node:path";

/** For what can be made again, and belongs to this user alone. */
export const cacheFolder = (): string => join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "rewardtree");
