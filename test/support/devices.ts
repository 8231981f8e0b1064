import { onTestFinished, vi } from "vitest";
import { range } from "../../src/base/numbers.js";
import { Device } from "../../src/tensor/device.js";
import { findGgml } from "../../src/tensor/ggml-package.js";
import { bind, ggml } from "../../src/tensor/ggml.js";

const graphs = bind(findGgml().base, "ggml_graph_", { n_nodes: ["int", "ptr"], node: ["ptr", "ptr", "int"] });

/** From now on, the ops of the graphs that are handed to each back end: `gpu` and `cpu` are sets of ggml's names. */
export function watchOps() {
  const seen = { gpu: new Set(), cpu: new Set() };
  const { compute } = Device.prototype;
  const spy = vi.spyOn(Device.prototype, "compute").mockImplementation(function (graph) {
    for (const i of range(graphs.n_nodes(graph)))
      seen[this.isCpu ? "cpu" : "gpu"].add(ggml().op_desc(graphs.node(graph, i)));
    return compute.call(this, graph);
  });
  onTestFinished(() => spy.mockRestore());
  return seen;
}

/** Makes every GPU claim that it lacks the ops whose name passes `isLacking`. */
export function lackOps(isLacking) {
  const { supports } = Device.prototype;
  const spy = vi.spyOn(Device.prototype, "supports").mockImplementation(function (node) {
    return !isLacking(ggml().op_desc(node)) && supports.call(this, node);
  });
  onTestFinished(() => spy.mockRestore());
}
