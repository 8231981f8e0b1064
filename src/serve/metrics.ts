import type { Admission } from "./admission.js";
import type { Batcher } from "./batcher.js";

const BUCKET_SECONDS = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, Infinity];

interface RouteRecord {
  byStatus: Map<number, number>;
  /** The number of requests that took no longer than each bound. */
  buckets: number[];
  seconds: number;
}

/** `samples` are what follows the name on each line. */
function family(name: string, type: string, help: string, samples: string[]): string {
  return [`# HELP ${name} ${help}`, `# TYPE ${name} ${type}`, ...samples.map((rest) => name + rest), ""].join("\n");
}

/** Prometheus's text format. No label's value comes from a client, so the number of series is bounded. */
export class Metrics {
  private readonly routes = new Map<string, RouteRecord>();

  constructor(
    private readonly admission: Admission,
    private readonly totals: Batcher["totals"],
  ) {}

  /** `route` is one of ours, not the path that was asked for. */
  record(route: string, status: number, seconds: number): void {
    const record = this.routes.get(route) ?? { byStatus: new Map<number, number>(), buckets: [], seconds: 0 };
    record.byStatus.set(status, (record.byStatus.get(status) ?? 0) + 1);
    record.buckets = BUCKET_SECONDS.map((bound, i) => (record.buckets[i] ?? 0) + Number(seconds <= bound));
    record.seconds += seconds;
    this.routes.set(route, record);
  }

  text(): string {
    const { admission, totals } = this;
    const requests = [...this.routes].flatMap(([route, { byStatus }]) =>
      [...byStatus].map(([status, count]) => `{route="${route}",status="${status}"} ${count}`),
    );
    const durations = [...this.routes].flatMap(([route, { buckets, seconds }]) => [
      ...BUCKET_SECONDS.map(
        (bound, i) => `_bucket{route="${route}",le="${bound === Infinity ? "+Inf" : bound}"} ${buckets[i]}`,
      ),
      `_sum{route="${route}"} ${seconds}`,
      `_count{route="${route}"} ${buckets.at(-1)}`,
    ]);
    const single = (name: string, help: string, value: number): string =>
      family(name, name.endsWith("_total") ? "counter" : "gauge", help, [` ${value}`]);
    return [
      family("rewardtree_requests_total", "counter", "Requests; status 499 is a client that left.", requests),
      family("rewardtree_request_duration_seconds", "histogram", "Time from the headers to the reply.", durations),
      single("rewardtree_queue_inputs", "Inputs of the requests not yet answered.", admission.inputs),
      single("rewardtree_queue_bytes", "Bodies of the requests not yet answered.", admission.bytes),
      single("rewardtree_inputs_total", "Inputs that went to the model.", totals.inputs),
      single("rewardtree_truncated_inputs_total", "Those of them that were cut.", totals.truncated),
      single("rewardtree_input_tokens_total", "Tokens of those inputs.", totals.inputTokens),
      single("rewardtree_tree_tokens_total", "Tokens left once shared prefixes were merged.", totals.treeTokens),
      single("rewardtree_trees_total", "Trees that went to the model.", totals.trees),
      single("process_resident_memory_bytes", "Resident memory.", process.memoryUsage.rss()),
    ].join("");
  }
}
