// How soon a page may load again. A first change shows at once, and a stream of them more slowly.

const QUICKEST = 200; // milliseconds
const REST = 4; // times as long as a load took, so that a busy scheduler is asked less
const LONGEST_REST = 5000;

export class Pace {
  dueAt = 0;
  #pause = QUICKEST;

  constructor(slowest) {
    this.slowest = slowest;
  }

  noteLoad(began, ended) {
    const wasQuiet = !this.dueAt || began > this.dueAt + this.slowest;
    this.#pause = wasQuiet ? QUICKEST : Math.min(2 * this.#pause, this.slowest);
    this.dueAt = ended + Math.max(this.#pause, Math.min(REST * (ended - began), LONGEST_REST));
  }
}
