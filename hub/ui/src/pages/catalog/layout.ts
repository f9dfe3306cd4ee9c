/** Draws a directed graph in columns, with each vertex to the left of what it needs. */

export const BOX = { width: 256, height: 84 };
const GAP = { x: 64, y: 24 };

export interface Vertex {
  id: string;
  needs: string[];
}

interface Point {
  x: number;
  y: number;
}

export function layOut<V extends Vertex>(vertices: V[]) {
  const boxes = vertices.map((vertex) => ({ vertex, column: 0, x: 0, y: 0 }));
  type Box = (typeof boxes)[number];
  const byId = new Map(boxes.map((box) => [box.vertex.id, box]));
  const needsOf = (box: Box) => box.vertex.needs.flatMap((id) => byId.get(id) ?? []);

  // Depth first, from those that nothing needs, and then from what only a cycle leads to.
  const reachedFrom = new Map<Box, Box | undefined>();
  const finished: Box[] = [];
  function visit(box: Box, from?: Box) {
    if (reachedFrom.has(box)) return;
    reachedFrom.set(box, from);
    for (const need of needsOf(box)) visit(need, box);
    finished.push(box);
  }
  const needed = new Set(boxes.flatMap(needsOf));
  for (const box of [...boxes.filter((it) => !needed.has(it)), ...needed]) visit(box);

  // In this order, only an edge that closes a cycle leads to a box whose column is settled.
  const settled = new Set<Box>();
  for (const box of finished.toReversed()) {
    settled.add(box);
    for (const need of needsOf(box).filter((it) => !settled.has(it)))
      need.column = Math.max(need.column, box.column + 1);
  }

  // A box is as near to the row of the first that needs it as its column has room.
  const bottoms: number[] = [];
  for (const [box, from] of reachedFrom) {
    box.x = GAP.x / 2 + box.column * (BOX.width + GAP.x);
    box.y = Math.max(from?.y ?? height(), (bottoms[box.column] ?? 0) + GAP.y);
    bottoms[box.column] = box.y + BOX.height;
  }
  function height() {
    return bottoms.reduce((a, b) => Math.max(a, b), 0) + GAP.y;
  }

  const edges = boxes.flatMap((from) =>
    needsOf(from).map((to) => ({ ends: [from.vertex.id, to.vertex.id], path: path(from, to) })),
  );
  return { boxes, edges, width: bottoms.length * (BOX.width + GAP.x), height: height() };
}

/** An edge that passes other columns keeps to the gap between two rows, where no box is. */
function path(from: Point, to: Point): string {
  const [x1, y1] = [from.x + BOX.width, from.y + BOX.height / 2];
  const [x2, y2] = [to.x, to.y + BOX.height / 2];
  const [leaving, arriving] = [x1 + GAP.x / 2, x2 - GAP.x / 2];
  if (leaving === arriving) return `M${x1} ${y1}C${leaving} ${y1} ${arriving} ${y2} ${x2} ${y2}`;
  const lane = to.y - GAP.y / 2;
  const turn = Math.sign(x2 - x1) * (GAP.x / 2);
  return [
    `M${x1} ${y1}C${leaving} ${y1} ${leaving} ${lane} ${leaving + turn} ${lane}`,
    `H${arriving - turn}C${arriving} ${lane} ${arriving} ${y2} ${x2} ${y2}`,
  ].join('');
}
