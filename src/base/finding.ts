/** What a check of a scorer or of its data found. */
export interface Finding {
  id: string;
  severity: "error" | "warning" | "info";
  /** Whole sentences, with the numbers. */
  evidence: string;
  /** The next step, in whole sentences. Its last line is `command`, if there is one. */
  remedy: string;
  /** For a POSIX shell. It mends the finding, or else shows the rows at fault. */
  command?: string;
}
