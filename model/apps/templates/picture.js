// Draws a page of a scene (see scenes.py) with its boxes. A mark is {page, box}, and may have a colour and a number.

const UNIT = 10000;

// From here on, boxes are in pixels of their page.
function placed(scene, [page, ...edges]) {
  const { size } = scene.pages[page - 1];
  return { page, box: edges.length ? edges.map((edge, side) => (edge * size[side % 2]) / UNIT) : null };
}

function readScene(scene) {
  return {
    ...scene,
    words: scene.words.map(([text, line, ...where], index) => ({ text, line, index, ...placed(scene, where) })),
    objects: scene.objects.map(([text, ...where]) => ({ text, ...placed(scene, where) })),
  };
}

const readMarks = (scene, marks) => marks.map((mark) => placed(scene, mark)).filter(({ box }) => box);
const onPage = (items, page) => items.filter((item) => item.box && item.page === page);
const firstPage = (marks) => marks[0]?.page ?? 1;
const centreOf = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
const hasPicture = (scene) =>
  scene.pages.some((page) => page.photo) || scene.objects.length > 0 || scene.words.some((word) => word.box);

function around(items) {
  const edge = (choose, side) => choose(...items.map((item) => item.box[side]));
  return [edge(Math.min, 0), edge(Math.min, 1), edge(Math.max, 2), edge(Math.max, 3)];
}

// In percent of a frame of the given size.
function place(node, [x1, y1, x2, y2], [width, height]) {
  const shares = { left: x1 / width, top: y1 / height, width: (x2 - x1) / width, height: (y2 - y1) / height };
  for (const [name, share] of Object.entries(shares)) node.style[name] = `${100 * share}%`;
  return node;
}

// The whole page. Without its photo, each word is written in its place.
function sheet(scene, page, marks) {
  const { size, photo } = scene.pages[page - 1];
  const node = element("div", { class: "sheet" }, photo && element("img", { src: photo, alt: scene.name }));
  node.style.aspectRatio = size.join(" / ");
  for (const { text, box } of onPage(scene.objects, page)) {
    node.append(place(element("div", { class: "object" }, element("span", {}, text)), box, size));
  }
  const area = ({ box: [x1, y1, x2, y2] }) => (x2 - x1) * (y2 - y1); // a small word lies on top, where it can be clicked
  for (const { text, box, index } of onPage(scene.words, page).sort((one, other) => area(other) - area(one))) {
    const word = place(element("div", { class: "word", title: text, "data-index": index }, !photo && text), box, size);
    const letters = Math.min((box[3] - box[1]) * 0.8, ((box[2] - box[0]) * 1.5) / text.length);
    word.style.fontSize = `${(100 * letters) / size[0]}cqw`;
    node.append(word);
  }
  node.append(markLayer(onPage(marks, page), size));
  return node;
}

// Words that follow each other on a line share one box, so that no line is drawn between them.
function joined(marks) {
  const boxes = [];
  for (const mark of marks) {
    const last = boxes.at(-1);
    const [x1, y1, , y2] = mark.box;
    const isNext =
      last && Math.abs(x1 - last.box[2]) < y2 - y1 && Math.abs(centreOf(last.box)[1] - (y1 + y2) / 2) < (y2 - y1) / 3;
    if (isNext && last.colour === mark.colour) last.box = around([last, mark]);
    else boxes.push({ ...mark });
  }
  return boxes;
}

function markLayer(marks, size) {
  const uses = new Map(); // a word that several answers share gets a wider box each time
  const nodes = joined(marks).map(({ box, colour, number }) => {
    const badge = number && element("span", { class: "number" }, number);
    const node = place(element("div", { class: box[0] < size[0] / 12 ? "mark at-edge" : "mark" }, badge), box, size);
    const earlier = uses.get(String(box)) ?? 0;
    uses.set(String(box), earlier + 1);
    node.style.setProperty("--gap", `${1 + 5 * earlier}px`);
    if (colour) node.style.setProperty("--colour", colour);
    return node;
  });
  return element("div", { class: "marks" }, ...nodes);
}

// A part of a page: `view` is a box on it, and may reach past its edges.
function cutOut(scene, page, marks, [x1, y1, x2, y2]) {
  const [width, height] = scene.pages[page - 1].size;
  const drawn = place(sheet(scene, page, marks), [-x1, -y1, width - x1, height - y1], [x2 - x1, y2 - y1]);
  const label =
    scene.pages.length > 1 && element("span", { class: "page-number" }, `page ${page} of ${scene.pages.length}`);
  const node = element("div", { class: "window" }, drawn, label);
  node.style.aspectRatio = `${x2 - x1} / ${y2 - y1}`;
  return node;
}

// A view of the given extent around `centre`, moved onto the page where it fits, and centred where it is larger.
function viewAround(centre, extent, size) {
  const [x, y] = [0, 1].map((axis) => {
    const spare = size[axis] - extent[axis];
    return spare < 0 ? spare / 2 : clamp(centre[axis] - extent[axis] / 2, 0, spare);
  });
  return [x, y, x + extent[0], y + extent[1]];
}

// The first marked page at 4:3. Of a long page, such as a receipt or a screenshot, it is the part around the marks.
function thumbnail(scene, marks) {
  const page = firstPage(marks);
  const size = scene.pages[page - 1].size;
  const [narrow, wide] = [size[0], (size[1] * 4) / 3].sort((a, b) => a - b);
  const width = wide > 2.05 * narrow ? 1.15 * narrow : wide;
  const centre = marks.length ? centreOf(marks[0].box) : [0, 0];
  return cutOut(scene, page, marks, viewAround(centre, [width, (width * 3) / 4], size));
}
