import type { CollectionStatistics } from "../latent/statistics.js";
import { statisticsFacts } from "../report/collection-facts.js";

/** Without the warnings, which `statisticsWarnings` gives. */
export function statisticsLines(statistics: CollectionStatistics): string[] {
  return statisticsFacts(statistics).map(({ name, value, note }) => `${name}: ${value}${note ? ` (${note})` : ""}`);
}
