import { dot } from "./logistic-regression.js";

type Smooth = (x: Float64Array) => { loss: number; gradient: Float64Array };

const MOST_STEPS = 200;
const TOLERANCE = 1e-4;

/** Gradient descent on a convex function of many values, with Barzilai and Borwein's step sizes, halved until they help. */
export function minimise(start: Float64Array, at: Smooth): Float64Array {
  let [x, here] = [start, at(start)];
  const first = Math.sqrt(dot(here.gradient, here.gradient));
  let size = 1 / first;
  for (let steps = 0; steps < MOST_STEPS && dot(here.gradient, here.gradient) > (TOLERANCE * first) ** 2; steps++) {
    const { loss, gradient } = here;
    const next = x.map((value, i) => value - size * gradient[i]!);
    const there = at(next);
    if (there.loss < loss) {
      // With s = -size · g and y the change in the gradient, the next size is s · y / y · y.
      const change = there.gradient.map((value, i) => value - gradient[i]!);
      size *= -dot(gradient, change) / dot(change, change);
      [x, here] = [next, there];
    } else size /= 2;
  }
  return x;
}
