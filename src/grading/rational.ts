// Exact numbers as canonical text, so that equal values are equal strings.

/** Reducing a fraction takes quadratic time, so one with longer terms is not read as a value. */
const MOST_DIGITS = 200;

/** `007.50` gives `7.5`, and `1e-3` gives `0.001`. */
export function canonicalDecimal(written: string): string {
  const [mantissa = "", exponent = "0"] = written.replace(/^[-+]/, "").split(/e/i);
  const [whole = "", part = ""] = mantissa.split(".");
  const shift = Number(exponent);
  const padding = "0".repeat(Math.abs(shift) + 1);
  const digits = padding + whole + part + padding;
  const point = padding.length + whole.length + shift;

  let [start, end] = [0, digits.length];
  while (start < point - 1 && digits[start] === "0") start++;
  while (end > point && digits[end - 1] === "0") end--;
  const size = digits.slice(start, point) + (end > point ? `.${digits.slice(point, end)}` : "");
  return written.startsWith("-") ? negated(size) : size;
}

/** whole + top / bottom, each a decimal: as a decimal if that ends, else in lowest terms. Undefined if it has no value. */
export function canonicalFraction(top: string, bottom: string, whole = "0"): string | undefined {
  if (Math.max(top.length, bottom.length, whole.length) > MOST_DIGITS) return undefined;
  const [[a, aScale], [b, bScale]] = [scaled(top), scaled(bottom)];
  if (b === 0n) return undefined;
  let denominator = b * aScale;
  let numerator = a * bScale + BigInt(whole) * denominator;
  const common = greatestCommonDivisor(numerator, denominator);
  [numerator, denominator] = [numerator / common, denominator / common];

  // A denominator of only 2s and 5s divides 10 to the power of its length in bits.
  const places = denominator.toString(2).length;
  const power = 10n ** BigInt(places);
  const size =
    power % denominator === 0n
      ? canonicalDecimal(`${numerator * (power / denominator)}e-${places}`)
      : `${numerator}/${denominator}`;
  return top.startsWith("-") === bottom.startsWith("-") ? size : negated(size);
}

export function negated(value: string): string {
  if (value === "0") return value;
  return value.startsWith("-") ? value.slice(1) : `-${value}`;
}

/** The size of a decimal, as a whole number over a power of ten. */
function scaled(decimal: string): [bigint, bigint] {
  const [whole = "", part = ""] = decimal.replace("-", "").split(".");
  return [BigInt(whole + part), 10n ** BigInt(part.length)];
}

function greatestCommonDivisor(a: bigint, b: bigint): bigint {
  while (b !== 0n) [a, b] = [b, a % b];
  return a;
}
