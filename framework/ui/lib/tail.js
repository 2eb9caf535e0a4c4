// The end of a task's log, kept up to date.

import { path, request } from "./api.js";

const AT_ONCE = 128 * 1024; // bytes
const MOST_KEPT = 512 * 1024; // characters
const MOST_PIECES = 400;
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** As a terminal shows it: what follows a carriage return takes the place of its line. */
const overwritten = (line) => line.split("\r").findLast(Boolean) ?? "";

export class Tail {
  pieces = []; // each keeps its own element, so that a selection survives new output
  #unfinished = ""; // the last line, which may yet be overwritten
  isCut = false;
  trouble = null;
  #offset = null;
  #decoder = new TextDecoder();
  #reading = null;

  constructor(task, stream) {
    this.address = path`v2/tasks/${task}/logs/${stream}`;
  }

  get lastLine() {
    return overwritten(this.#unfinished);
  }

  update() {
    this.#reading ??= this.#read()
      .then(
        () => null,
        (error) => error.message,
      )
      .then((trouble) => ([this.trouble, this.#reading] = [trouble, null]));
    return this.#reading;
  }

  async #read() {
    const query = { offset: this.#offset ?? -AT_ONCE, length: AT_ONCE };
    const reply = await request("GET", this.address, query);
    const data = await reply.arrayBuffer();
    const [start, size] = ["Offset", "Size"].map((name) => +reply.headers.get(`Framework-${name}`));
    const wasRotatedOrRanAhead = size < this.#offset || size - this.#offset > 2 * AT_ONCE;
    if (this.#offset !== null && wasRotatedOrRanAhead) {
      [this.pieces, this.#unfinished] = [[], ""];
      [this.#offset, this.#decoder] = [null, new TextDecoder()];
      return this.#read();
    }
    if (this.#offset === null) this.isCut = start > 0;
    this.#offset = start + data.byteLength;
    this.#append(start, this.#decoder.decode(data, { stream: true }));
  }

  #append(start, text) {
    const lines = (this.#unfinished + text).replace(TERMINAL_CODES, "").split("\n");
    const last = lines.pop();
    this.#unfinished = overwritten(last).slice(-MOST_KEPT) + (last.endsWith("\r") ? "\r" : "");
    if (lines.length) this.pieces.push({ start, text: `${lines.map(overwritten).join("\n")}\n` });
    const kept = () => this.pieces.reduce((length, piece) => length + piece.text.length, 0);
    while (this.pieces.length > MOST_PIECES || kept() > MOST_KEPT) {
      this.pieces.shift();
      this.isCut = true;
    }
  }
}
