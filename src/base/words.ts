/** "1 pair", "1,200 pairs". */
export function counted(count: number, noun: string): string {
  return `${digits(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function digits(count: number): string {
  return count.toLocaleString("en-US");
}
