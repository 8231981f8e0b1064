type Rgb = readonly [number, number, number];

// Orange and blue stay apart under each common form of colour blindness.
const LOW: Rgb = [240, 150, 60];
const MIDDLE: Rgb = [226, 224, 218];
const HIGH: Rgb = [28, 96, 170];

const hex = (rgb: readonly number[]): string => `#${Buffer.from(rgb).toString("hex")}`;

/** WCAG's relative luminance. */
function luminance(rgb: readonly number[]): number {
  const [r, g, b] = rgb.map((c) => (c <= 10 ? c / 255 / 12.92 : ((c / 255 + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r! + 0.7152 * g! + 0.0722 * b!;
}

/** The colour of a share, from orange at 0 through grey to blue at 1, and the ink that reads best on it. */
export function shareColour(share: number): { fill: string; ink: string } {
  const distance = Math.min(1, 2 * Math.abs(share - 0.5));
  const rgb = (share < 0.5 ? LOW : HIGH).map((end, c) => Math.round(MIDDLE[c]! + distance * (end - MIDDLE[c]!)));
  // Black and white contrast equally with a luminance of 0.179.
  return { fill: hex(rgb), ink: luminance(rgb) > 0.179 ? "#000" : "#fff" };
}
