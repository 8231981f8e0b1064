// What a contestant reads and prints. Inputs are token ids, so that both sides get the same and neither pays for tokenising.
// Only `encode` takes texts, since tokenising is a part of embedding them.

export interface Group {
  /** A prompt with each of its responses. */
  sequences: number[][];
  promptLength?: number;
  pairs: { chosen: number; rejected: number }[];
}

export type Work =
  | { kind: "product"; rows: number; count: number }
  | { kind: "score"; model: string; prompts: Group[] }
  | { kind: "train"; model: string; prompts: Group[]; batchSize: number; warmUps: number }
  | { kind: "encode"; model: string; texts: string[] }
  | { kind: "decode"; model: string; newTokens: number }
  | {
      kind: "latent";
      model: string;
      /** Each agent's, and last the judger's. */
      prompts: number[][];
      paths: number;
      steps: number;
      newTokens: number;
      temperature: number;
      topP: number;
    };

export type Job<Kind = Work["kind"]> = Extract<Work, { kind: Kind }> & { threads: number; repeats: number };

export interface Timing {
  seconds: number[];
  peak_mb: number;
  /** The kernel, or the precision and the versions of the libraries. */
  using: string;
  /** What `encode` gave, so that the two sides can be compared. */
  vectors?: number[][];
}

export async function timed(repeats: number, work: (run: number) => Promise<unknown>, warmUps = 0): Promise<number[]> {
  const seconds: number[] = [];
  for (let run = 0; run < warmUps + repeats; run++) {
    const started = performance.now();
    await work(run);
    seconds.push((performance.now() - started) / 1000);
  }
  return seconds.slice(warmUps);
}

export function report({ vectors, ...rest }: Pick<Timing, "seconds" | "using"> & { vectors?: Float32Array[] }): void {
  const peak_mb = process.resourceUsage().maxRSS / 1024;
  console.log(JSON.stringify({ ...rest, peak_mb, vectors: vectors?.map((vector) => [...vector]) }));
}
