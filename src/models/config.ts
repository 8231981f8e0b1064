import { isDeepStrictEqual } from "node:util";
import { InputError } from "../base/errors.js";
import { isObject } from "../formats/files.js";

/** Typed reading of a JSON config. A null counts as absent, and every refusal names its key. */
export class Config {
  constructor(
    readonly values: Record<string, unknown>,
    readonly file: string,
    private readonly path = "",
  ) {}

  has(key: string): boolean {
    return this.values[key] !== undefined && this.values[key] !== null;
  }

  count(key: string, fallback?: number, limit = 2 ** 24): number {
    const valid = (value: unknown): boolean => Number.isInteger(value) && Number(value) > 0 && Number(value) <= limit;
    return this.read(key, fallback, valid, `a whole number from 1 to ${limit}`);
  }

  positive(key: string, fallback?: number): number {
    return this.read(key, fallback, (value) => Number.isFinite(value) && Number(value) > 0, "a number above 0");
  }

  number(key: string, fallback?: number): number {
    return this.read(key, fallback, Number.isFinite, "a number");
  }

  flag(key: string, fallback: boolean): boolean {
    return this.read(key, fallback, (value) => typeof value === "boolean", "true or false");
  }

  text(key: string, fallback?: string): string {
    return this.read(key, fallback, (value) => typeof value === "string", "text");
  }

  /** One number for each of red, green and blue. A single number serves all three. */
  channels(key: string, fallback: readonly number[]): readonly number[] {
    if (typeof this.values[key] === "number") return Array<number>(3).fill(this.number(key));
    const valid = (value: unknown): boolean =>
      Array.isArray(value) && value.length === 3 && value.every(Number.isFinite);
    return this.read(key, fallback, valid, "a list of three numbers");
  }

  section(key: string): Config {
    return new Config(this.read(key, {}, isObject, "an object"), this.file, `${this.path}${key}.`);
  }

  /** Fills in the keys that are not written. A null stays, since it may switch off what its default switches on. */
  withDefaults(defaults: Record<string, unknown>): Config {
    return new Config({ ...defaults, ...this.values }, this.file, this.path);
  }

  with(changes: Record<string, unknown>): Config {
    return new Config({ ...this.values, ...changes }, this.file, this.path);
  }

  /** Refuses the option unless it is absent or has one of the values that are implemented. */
  only(key: string, ...supported: unknown[]): void {
    if (!this.has(key) || supported.some((value) => isDeepStrictEqual(value, this.values[key]))) return;
    const choices = supported.map((value) => JSON.stringify(value)).join(", ");
    throw this.fault(key, "is not supported", choices ? `Supported: ${choices}.` : "Choose a model without it.");
  }

  fault(key: string, problem: string, remedy?: string): InputError {
    const value = this.has(key) ? ` = ${JSON.stringify(this.values[key]).slice(0, 120)}` : "";
    return new InputError(`${this.path}${key}${value} ${problem}`, remedy, { file: this.file });
  }

  private read<T>(key: string, fallback: T | undefined, valid: (value: unknown) => boolean, expected: string): T {
    const value = this.values[key] ?? fallback;
    if (valid(value)) return value as T;
    throw this.fault(key, value === undefined ? "is missing" : "is not valid", `It must be ${expected}.`);
  }
}

export const MAX_LAYERS = 1024;
