/** What a long call reports while it runs. Later releases may add kinds, so ignore those you do not know. */
export type Progress =
  | { kind: "advance"; task: string; done: number; total: number; unit: string; detail?: string }
  | { kind: "note" | "warning"; message: string }
  | { kind: "text"; text: string };

/** Accepted by every long call. */
export interface Call {
  signal?: AbortSignal;
  onProgress?: (event: Progress) => void;
}

export function note(call: Call, message: string): void {
  call.onProgress?.({ kind: "note", message });
}

export function warn(call: Call, message: string): void {
  call.onProgress?.({ kind: "warning", message });
}
