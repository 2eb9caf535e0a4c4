// Which mark of a plot the pointer or a key means. Marks have a `time` and a `value`, in order.

const REACH = { mouse: 4, other: 14 }; // pixels

/** A spike may be narrower than a pixel, so it is the highest mark near the pointer, if any is. */
export function pointedAt({ currentTarget, clientX, pointerType }, marks, start, end) {
  const { left, width } = currentTarget.getBoundingClientRect();
  const distance = (mark) =>
    Math.abs(left + (width * (mark.time - start)) / (end - start) - clientX);
  const near = marks
    .filter((mark) => distance(mark) <= (REACH[pointerType] ?? REACH.other))
    .sort((a, b) => b.value - a.value || distance(a) - distance(b));
  return near[0];
}

export function nearest(marks, time) {
  const away = (mark) => Math.abs(mark.time - time);
  return marks.reduce((a, b) => (away(b) < away(a) ? b : a), marks[0]);
}

export function timeAt({ currentTarget, clientX }, start, end) {
  const { left, width } = currentTarget.getBoundingClientRect();
  return start + ((end - start) * (clientX - left)) / width;
}

/** The arrows step through `marks`, and the page keys through `leaps`. Null for any other key. */
export function steppedTo(event, cursor, marks, leaps) {
  const after = (some) => some.find((mark) => mark.time > cursor.time);
  const before = (some) => some.findLast((mark) => mark.time < cursor.time);
  const moves = {
    ArrowRight: after(marks),
    ArrowLeft: before(marks),
    PageDown: after(leaps),
    PageUp: before(leaps),
    Home: marks[0],
    End: marks.at(-1),
  };
  if (!(event.key in moves)) return null;
  event.preventDefault();
  return moves[event.key] ?? cursor;
}
