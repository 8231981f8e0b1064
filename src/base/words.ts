/** "1 pair", "1,200 pairs". */
export function counted(count: number, noun: string): string {
  return `${digits(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function digits(count: number): string {
  // The first use of a locale takes about 15 ms, which every run would pay for "2 threads".
  if (Number.isInteger(count) && count > 0 && count < 1000) return String(count);
  return count.toLocaleString("en-US");
}

/** Text from a file or a model must not be able to steer the terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, (control) => (control === "\r" ? "" : "\uFFFD"));
}

export function duration(seconds: number): string {
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
}
