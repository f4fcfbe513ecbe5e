import { Writable } from "node:stream";

/** Keeps the start of what a sandbox prints, which may be endless. */
export class Collector extends Writable {
  private readonly chunks: Buffer[] = [];
  private size = 0;

  constructor(private readonly limit: number) {
    super();
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    if (this.size < this.limit) this.chunks.push(chunk.subarray(0, this.limit - this.size));
    this.size += chunk.length;
    done();
  }

  get isCut(): boolean {
    return this.size > this.limit;
  }

  get text(): string {
    return Buffer.concat(this.chunks).toString();
  }
}
