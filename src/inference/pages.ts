export const PAGE_CELLS = 16;

/** Hands out the cells of a key-value store in pages, and takes a page back when no node has a cell in it. */
export class Pages {
  /** For each page, how many of its cells have been handed out, and how many of those are still held. */
  private readonly filled: number[] = [];
  private readonly held: number[] = [];
  private readonly free: number[] = [];

  /** The cells that the store must have room for. */
  get extent(): number {
    return this.filled.length * PAGE_CELLS;
  }

  get pagesInUse(): number {
    return this.filled.length - this.free.length;
  }

  /** The first child of a node goes on in that node's page. Its siblings open their own, so no cell is written twice. */
  take(count: number, after: number): Int32Array {
    const cells = new Int32Array(count);
    for (let i = 0, previous = after; i < count; i++) {
      let page = Math.floor(previous / PAGE_CELLS);
      const canContinue = previous >= 0 && this.filled[page] === (previous + 1) % PAGE_CELLS;
      if (!canContinue) {
        page = this.free.pop() ?? this.filled.length;
        this.filled[page] = this.held[page] = 0;
      }
      this.held[page]!++;
      cells[i] = previous = page * PAGE_CELLS + this.filled[page]!++;
    }
    return cells;
  }

  giveBack(cells: Int32Array): void {
    for (const cell of cells.toReversed()) {
      const page = Math.floor(cell / PAGE_CELLS);
      if (this.filled[page] === (cell % PAGE_CELLS) + 1) this.filled[page]--;
      if (--this.held[page]! === 0) this.free.push(page);
    }
  }
}
