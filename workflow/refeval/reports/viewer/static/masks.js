// A COCO run-length mask as the outlines of its regions, which can be both filled and stroked.

// Five bits a character; each run is stored as a change from two runs back.
function runLengths(counts) {
  const runs = [];
  for (let at = 0; at < counts.length; ) {
    let [run, weight, code] = [0, 1, 32];
    while (code & 32) {
      code = counts.charCodeAt(at++) - 48;
      run += (code & 31) * weight;
      weight *= 32;
    }
    if (code & 16) run -= weight;
    runs.push(runs.length > 2 ? run + runs.at(-2) : run);
  }
  return runs;
}

// For each column, the rows at which the mask starts and stops, in turn.
function columnStops({ size: [height, width], counts }) {
  const columns = Array.from({ length: width }, () => []);
  let start = 0;
  runLengths(counts).forEach((run, number) => {
    for (let x = Math.floor(start / height); number % 2 && run && x * height < start + run; x++) {
      columns[x].push(Math.max(start - x * height, 0), Math.min(start + run - x * height, height));
    }
    start += run;
  });
  return columns;
}

// Calls `add(x1, y1, x2, y2)` for each edge between a pixel inside and one outside, clockwise.
function eachEdge(columns, add) {
  for (let x = 0; x <= columns.length; x++) {
    const [left, right] = [columns[x - 1] ?? [], columns[x] ?? []];
    right.forEach((y, number) => (number % 2 ? add(x + 1, y, x, y) : add(x, y, x + 1, y)));
    let [inLeft, inRight, top] = [0, 0, 0]; // how many stops of each side lie above `top`
    while (inLeft < left.length || inRight < right.length) {
      const bottom = Math.min(left[inLeft] ?? Infinity, right[inRight] ?? Infinity);
      if (inLeft % 2 > inRight % 2) add(x, top, x, bottom);
      if (inLeft % 2 < inRight % 2) add(x, bottom, x, top);
      if (left[inLeft] === bottom) inLeft++;
      if (right[inRight] === bottom) inRight++;
      top = bottom;
    }
  }
}

// As polygons in an image of this size.
export function maskOutlines(mask, [imageWidth, imageHeight]) {
  const [height, width] = mask.size;
  const onward = new Map();
  eachEdge(columnStops(mask), (x1, y1, x2, y2) => {
    const corner = x1 * (height + 1) + y1;
    onward.set(corner, [...(onward.get(corner) ?? []), x2 * (height + 1) + y2]);
  });
  const outlines = [];
  for (const [first, ends] of onward) {
    if (!ends.length) continue;
    const outline = [];
    for (let corner = first; onward.get(corner).length; corner = onward.get(corner).pop()) {
      outline.push((Math.floor(corner / (height + 1)) * imageWidth) / width, ((corner % (height + 1)) * imageHeight) / height);
    }
    outlines.push(outline);
  }
  return outlines;
}
