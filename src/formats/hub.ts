export { type DatasetRequest, resolveDataset } from "./hub-dataset.js";
export { type ModelFolder, type ModelRequest, resolveModel } from "./hub-model.js";
export { looksLikeHubName } from "./hub-names.js";
