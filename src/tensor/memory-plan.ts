/** Memory that is needed from one node of a graph to another, both included. */
export interface Lifetime {
  bytes: number;
  first: number;
  last: number;
}

export interface Place {
  buffer: number;
  offset: number;
}

interface Gap extends Place {
  bytes: number;
}

/**
 * Places lifetimes in as few bytes as best fit finds, in buffers of at most `maxBufferBytes`. Two that are live at the
 * same node never overlap, so no op writes over its own input.
 *
 * ggml has such a planner, but it aborts the process once its memory has 256 gaps, which large trees reach.
 */
export function planMemory(
  lifetimes: readonly Lifetime[],
  maxBufferBytes: number,
): { places: Place[]; bufferBytes: number[] } {
  const places = new Array<Place>(lifetimes.length);
  const bufferBytes: number[] = [];
  const gaps: Gap[] = []; // in order of address

  const take = (bytes: number): Place => {
    let best: Gap | undefined;
    for (const gap of gaps) if (gap.bytes >= bytes && gap.bytes < (best?.bytes ?? Infinity)) best = gap;
    if (best) {
      const place = { buffer: best.buffer, offset: best.offset };
      best.offset += bytes;
      if ((best.bytes -= bytes) === 0) gaps.splice(gaps.indexOf(best), 1);
      return place;
    }
    const [buffer, top] = [bufferBytes.length - 1, gaps.at(-1)];
    const endsInGap = top?.buffer === buffer && top.offset + top.bytes === bufferBytes[buffer];
    const offset = endsInGap ? top.offset : bufferBytes[buffer];
    if (offset === undefined || offset + bytes > maxBufferBytes)
      return { buffer: bufferBytes.push(bytes) - 1, offset: 0 };
    if (endsInGap) gaps.pop();
    bufferBytes[buffer] = offset + bytes;
    return { buffer, offset };
  };

  const giveBack = (gap: Gap): void => {
    let [at, end] = [0, gaps.length];
    while (at < end) {
      const middle = (at + end) >> 1;
      if ((gaps[middle]!.buffer - gap.buffer || gaps[middle]!.offset - gap.offset) < 0) at = middle + 1;
      else end = middle;
    }
    gaps.splice(at, 0, gap);
    for (let left = Math.min(at, gaps.length - 2); left >= Math.max(0, at - 1); left--) {
      const a = gaps[left]!;
      const b = gaps[left + 1]!;
      if (a.buffer !== b.buffer || a.offset + a.bytes !== b.offset) continue;
      a.bytes += b.bytes;
      gaps.splice(left + 1, 1);
    }
  };

  const orderBy = (key: "first" | "last"): number[] =>
    [...lifetimes.keys()].sort((a, b) => lifetimes[a]![key] - lifetimes[b]![key] || 0);
  const ending = orderBy("last");
  let ended = 0;
  for (const index of orderBy("first")) {
    const { bytes, first } = lifetimes[index]!;
    for (; lifetimes[ending[ended]!]!.last < first; ended++) {
      const { buffer, offset } = places[ending[ended]!]!;
      giveBack({ buffer, offset, bytes: lifetimes[ending[ended]!]!.bytes });
    }
    places[index] = take(bytes);
  }
  return { places, bufferBytes };
}
