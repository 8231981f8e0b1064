import { range } from "../base/numbers.js";
import type { Call } from "../base/progress.js";
import { forwardTree, Layout } from "./forward.js";
import { mergeSequences, type Part, partition } from "./tree.js";
import type { Adapter } from "../models/adapter.js";
import type { Model } from "../models/model.js";
import type { Graph } from "../tensor/graph.js";
import { backpropagate, evaluate } from "../tensor/run.js";
import type { Tensor } from "../tensor/tensor.js";

/** The model reads `ids`, and its last `targets.length` positions each predict one target. */
export interface Sequence {
  ids: Int32Array;
  targets: Int32Array;
}

/** By target. */
export interface Prediction {
  logProbs: number[];
  /** Whether the target was the likeliest token. */
  hits: boolean[];
}

export interface Predictor {
  model: Model;
  adapter?: Adapter;
  /** Divides the logits. */
  temperature: number;
  maxTreeTokens: number;
}

/** Each token of `reply` is predicted from the position before it. */
export function continuing(prompt: Int32Array, reply: ArrayLike<number>): Sequence {
  const targets = Int32Array.from(reply);
  return { ids: Int32Array.from([...prompt, ...targets.subarray(0, -1)]), targets };
}

/** Sequences that go through the model together. A target that several share is computed once. */
class Tree {
  private readonly layout: Layout;
  private readonly rows: number[] = [];
  private readonly targets: number[] = [];
  /** By sequence and target, its place in `rows` and `targets`. */
  private readonly places: number[][];

  constructor(
    private readonly predictor: Predictor,
    sequences: readonly Sequence[],
  ) {
    const { architecture } = predictor.model;
    const { nodes, ends } = mergeSequences(sequences.map(({ ids }) => [{ ids }]));
    this.layout = new Layout(nodes, architecture);
    const known = new Map<number, number>();
    this.places = sequences.map(({ ids, targets }, index) =>
      Array.from(targets, (target, i) => {
        const row = this.layout.rowAt(ends[index]!, ids.length - targets.length + i);
        const key = row * architecture.vocabulary + target;
        if (!known.has(key)) {
          known.set(key, this.rows.push(row) - 1);
          this.targets.push(target);
        }
        return known.get(key)!;
      }),
    );
  }

  build(g: Graph): Tensor {
    const { model, adapter, temperature } = this.predictor;
    const states = forwardTree(g, model, this.layout, { keepRows: this.rows, adapter });
    return model.targets(g, states, Int32Array.from(this.targets), temperature);
  }

  predictions(values: Float32Array): Prediction[] {
    return this.places.map((own) => ({
      logProbs: own.map((place) => values[2 * place]!),
      hits: own.map((place) => values[2 * place + 1] === 0),
    }));
  }

  gradient(logProbGradients: readonly (readonly number[])[]): Float32Array {
    const gradient = new Float32Array(2 * this.rows.length);
    this.places.forEach((own, index) =>
      own.forEach((place, i) => (gradient[2 * place]! += logProbGradients[index]![i]!)),
    );
    return gradient;
  }
}

const partsOf = ({ maxTreeTokens }: Predictor, sequences: readonly Sequence[]): Part[] =>
  partition(
    sequences.map(({ ids }) => ids),
    maxTreeTokens,
  );

function* treesOf(
  predictor: Predictor,
  sequences: readonly Sequence[],
  call: Call,
): Iterable<[Tree, number[], number]> {
  for (const { members, tokens } of partsOf(predictor, sequences)) {
    call.signal?.throwIfAborted();
    yield [
      new Tree(
        predictor,
        members.map((index) => sequences[index]!),
      ),
      members,
      tokens,
    ];
  }
}

export async function predict(
  predictor: Predictor,
  sequences: readonly Sequence[],
  call: Call,
  task = "Evaluating",
): Promise<Prediction[]> {
  const predictions = new Array<Prediction>(sequences.length);
  let done = 0;
  for (const [tree, members] of treesOf(predictor, sequences, call)) {
    const [values] = await evaluate(predictor.model.device, (g) => [tree.build(g)]);
    tree.predictions(values!).forEach((prediction, i) => (predictions[members[i]!] = prediction));
    done += members.length;
    call.onProgress?.({ kind: "advance", task, done, total: sequences.length, unit: "responses" });
  }
  return predictions;
}

/** dL/d(ln p) for the targets of one sequence. */
type Gradient = readonly number[];

interface Backpropagated {
  predictions: Prediction[];
  /** A shared prefix counts once. */
  tokens: number;
}

/** Adds to the trained parameters the gradient of a loss that is a sum over the sequences. */
export function backpropagateSequences(
  predictor: Predictor,
  sequences: readonly Sequence[],
  lossGradient: (prediction: Prediction, index: number) => Gradient,
  call: Call,
): Promise<Backpropagated> {
  const ofTree: TreeGradient = (own, members) => own.map((prediction, i) => lossGradient(prediction, members[i]!));
  return backpropagateTrees(predictor, sequences, ofTree, call);
}

/** The same for a loss that couples them. If they need several trees, all are run forward before any runs backward. */
export async function backpropagateCoupled(
  predictor: Predictor,
  sequences: readonly Sequence[],
  lossGradient: (predictions: readonly Prediction[]) => Gradient[],
  call: Call,
): Promise<Backpropagated> {
  const isSplit = partsOf(predictor, sequences).length > 1;
  const known = isSplit ? lossGradient(await predict(predictor, sequences, call)) : undefined;
  const ofTree: TreeGradient = (own, members) => {
    const inOrder = new Array<Prediction>(sequences.length);
    members.forEach((index, i) => (inOrder[index] = own[i]!));
    const gradients = known ?? lossGradient(inOrder);
    return members.map((index) => gradients[index]!);
  };
  return backpropagateTrees(predictor, sequences, ofTree, call);
}

/** `members` has the index of each of a tree's sequences. */
type TreeGradient = (predictions: readonly Prediction[], members: readonly number[]) => Gradient[];

async function backpropagateTrees(
  predictor: Predictor,
  sequences: readonly Sequence[],
  lossGradient: TreeGradient,
  call: Call,
): Promise<Backpropagated> {
  const predictions = new Array<Prediction>(sequences.length);
  let tokens = 0;
  for (const [tree, members, size] of treesOf(predictor, sequences, call)) {
    await backpropagate(
      predictor.model.device,
      (g) => tree.build(g),
      (values) => {
        const own = tree.predictions(values);
        for (const i of range(own.length)) predictions[members[i]!] = own[i]!;
        return tree.gradient(lossGradient(own, members));
      },
    );
    tokens += size;
  }
  return { predictions, tokens };
}
