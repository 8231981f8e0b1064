import { expect, onTestFinished, test, vi } from "vitest";
import { range } from "../../src/base/numbers.js";
import { Device } from "../../src/tensor/device.js";
import { Graph } from "../../src/tensor/graph.js";
import { adapter, started } from "./serving.js";

test.each(["llama", "gpt2"])(
  "the event loop turns between the layers of a %s graph, and before it runs",
  async (family) => {
    const server = await started({ model: adapter(family) });
    const input = range(20, 5);
    const unpaused = await server.classify({ input });

    // By this clock, every step uses up its slice.
    let [now, turns] = [0, 0];
    vi.spyOn(performance, "now").mockImplementation(() => (now += 1000));
    const count = () => (turns++, (counter = setImmediate(count)));
    let counter = setImmediate(count);
    onTestFinished(() => (clearImmediate(counter), void vi.restoreAllMocks()));
    const seenAt = [];
    for (const [owner, name] of [
      [Graph.prototype, family === "gpt2" ? "gelu" : "swiglu"],
      [Device.prototype, "scratch"],
      [Device.prototype, "compute"],
    ]) {
      const original = owner[name];
      vi.spyOn(owner, name).mockImplementation(function (...args) {
        seenAt.push(turns);
        return original.apply(this, args);
      });
    }

    expect(await server.classify({ input })).toEqual(unpaused);
    // Two layers, the allocation and the pass.
    expect([seenAt.length, new Set(seenAt).size]).toEqual([4, 4]);
  },
);
