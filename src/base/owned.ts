/** Frees several resources as one, newest first. Node 20 has no `AsyncDisposableStack`. */
export class Owned implements AsyncDisposable {
  private resources: AsyncDisposable[] = [];

  add<T extends AsyncDisposable>(resource: T): T {
    this.resources.push(resource);
    return resource;
  }

  /** Hands everything to a new owner, once the steps that could fail are done. */
  move(): Owned {
    const next = new Owned();
    next.resources = this.resources.splice(0);
    return next;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const resource of this.resources.splice(0).reverse()) await resource[Symbol.asyncDispose]();
  }
}
