// What the stages that call an answering model have in common.
import { join } from "node:path";
import { InputError } from "../../base/errors.js";
import { Owned } from "../../base/owned.js";
import { type Call, note } from "../../base/progress.js";
import { counted } from "../../base/words.js";
import { type Engine, lazyEngine } from "../../inference/engine.js";
import { QueueAddress } from "../../jobs/queue/address.js";
import { needsOf, offerAnswerer, openAnswerer } from "../answering/open.js";
import { openItemEncoder } from "../embeddings/open.js";
import { resultsFolder } from "../layout.js";
import type { AnswererOptions, EncoderOptions, TaskOptions } from "../options.js";
import type { OpenModel, QueuedModel } from "../query-job.js";
import type { JobProgress } from "../query-progress.js";
import { Corpus, type Query } from "../retrieval/corpus.js";
import { refuseUnseenImages, type Task } from "../task/task.js";
import type { Item, ItemEncoder } from "../types.js";

export interface SessionOptions extends TaskOptions, EncoderOptions, AnswererOptions {
  out?: string;
  cacheFolder?: string;
  overwrite: boolean;
  dryRun: boolean;
  shard?: string;
  queue?: string;
  seed: number;
}

interface Embedded {
  encoder: ItemEncoder;
  corpus: Corpus;
  /** The other items that were asked for. */
  queries: Query[];
}

interface EmbeddingUse {
  others?: readonly Item[];
  /** Whether a reranker will read the corpus. */
  withAnswers: boolean;
  /** May refuse the encoder before any work is done. */
  check?: (encoder: ItemEncoder) => void;
}

export const countedQueries = (count: number): string => `${count} ${count === 1 ? "query" : "queries"}`;

/** Opens the engine, the model and the encoder when they are first needed, and each only once. */
export class Session implements AsyncDisposable {
  readonly out: string;
  readonly engine: () => Promise<Engine>;
  /** The calls that validation has had to make. */
  validationCalls = 0;
  private readonly owned = new Owned();
  private opened?: Promise<OpenModel | QueuedModel>;
  private readonly queue?: QueueAddress;
  private embedded?: Promise<Embedded>;

  constructor(
    public options: SessionOptions,
    readonly task: Task,
    readonly call: Call,
  ) {
    this.out = resultsFolder(options);
    this.engine = lazyEngine(this.owned, options, call);
    this.queue = QueueAddress.optional(options.queue);
    if (this.queue && options.answerer) {
      throw new InputError(
        "An answerer is a function in this process, so workers cannot call it.",
        "Serve it at an endpoint, or leave out queue.",
      );
    }
    refuseUnseenImages(task.train);
  }

  get cacheFolder(): string {
    return this.options.cacheFolder ?? join(this.out, "cache");
  }

  /** Answers that were stored with the examples in one message go on that way, unless --encoding says otherwise. */
  async keepEncodingOf(progress: JobProgress<unknown>): Promise<void> {
    const { encoding } = (await progress.storedSettings()) ?? {};
    if (encoding === "chat") this.options = { ...this.options, encoding: this.options.encoding ?? encoding };
  }

  /** The model, or with a queue only what the workers must open. */
  model({ wantsScores }: { wantsScores: boolean }): Promise<OpenModel | QueuedModel> {
    const { queue, owned, options, engine, call } = this;
    const use = { ...needsOf(this.task), engine, wantsScores };
    return (this.opened ??= queue ? offerAnswerer(queue, options, use, call) : openAnswerer(owned, options, use, call));
  }

  /** The encoder is closed again, and only names itself afterwards. */
  embed({ others = [], withAnswers, check }: EmbeddingUse): Promise<Embedded> {
    const embed = async (): Promise<Embedded> => {
      const items = [...this.task.train, ...others];
      await using encoder = await openItemEncoder(this.options, { items, cacheFolder: this.cacheFolder }, this.call);
      check?.(encoder);
      const { storage } = await this.engine();
      const corpus = await Corpus.open(storage, { train: this.task.train, encoder, withAnswers }, this.call);
      const embeddings = others.length > 0 ? await encoder.embed(others, this.call) : [];
      return { encoder, corpus, queries: others.map((item, at) => ({ item, embedding: embeddings[at]! })) };
    };
    return (this.embedded ??= embed());
  }

  noteCalls(stage: string, calls: number, queries: number, bound = ""): void {
    note(this.call, `${stage}: ${bound}${counted(calls, "model call")} for ${countedQueries(queries)}.`);
  }

  /** Whether this process writes a stage's `file`. A shard does so only once no query is missing. */
  writesResult(file: string, missing: number, total: number): boolean {
    if (this.options.shard === undefined || missing === 0) return true;
    const next = `The shard that ends last writes ${file}, or else \`merge --shards\`.`;
    note(this.call, `${missing} of ${total} queries are not done. ${next}`);
    return false;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.owned[Symbol.asyncDispose]();
  }
}
