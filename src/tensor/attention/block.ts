/** A run of queries with the only keys that any of them may see. */
export interface AttentionBlock {
  first: number;
  count: number;
  /** Distinct rows of the keys and values. */
  keys: Int32Array;
  /** 1 at query · keys.length + key where that query sees that key. */
  visible: Uint8Array;
}
