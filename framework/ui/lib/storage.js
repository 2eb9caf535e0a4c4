// What outlives a reload. A browser may forbid storage, or have no room left.

export function withStorage(use) {
  try {
    return use();
  } catch {
    return null;
  }
}
