// Text from the data only ever enters the page as text nodes and attribute values, never as markup.
"use strict";
const PAGE = 24;
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const scenes = new Map(data.scenes);
const photos = new Map(data.photos);
let matches = [];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, style, ...children) => fill(document.createElement(tag), { class: style }, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// The photo with its boxes. Without the photo, each word is written in its place.
function picture(card, scene) {
  const photo = photos.get(card.image);
  const [across, down] = scene.size ?? [4, 3];
  const [width, height] = [across, down].map((side) => (side * 600) / Math.max(across, down));
  const place = ([x1, y1, x2, y2]) => ({
    x: (x1 * width) / 1000,
    y: (y1 * height) / 1000,
    width: (Math.max(x2 - x1, 0) * width) / 1000,
    height: (Math.max(y2 - y1, 0) * height) / 1000,
  });
  const parts = [
    photo
      ? svg("image", { href: photo, width, height, preserveAspectRatio: scene.size ? "none" : "xMidYMid" })
      : svg("rect", { class: "ground", width, height }),
  ];
  for (const [label, ...edges] of scene.objects) {
    const box = place(edges);
    const name = svg("text", { x: box.x + 5, y: box.y + 19, "font-size": 17 }, label);
    parts.push(svg("g", { class: "object" }, svg("rect", box), name));
  }
  for (const [text, ...edges] of scene.words.filter((word) => word.length > 1)) {
    const box = place(edges);
    parts.push(svg("rect", { class: "word", "pointer-events": "all", ...box }, svg("title", {}, text)));
    const size = Math.min(box.height * 0.8, (box.width * 1.5) / text.length);
    const middle = { x: box.x + box.width / 2, y: box.y + box.height / 2 + size / 3, "text-anchor": "middle" };
    if (!photo) parts.push(svg("text", { ...middle, "font-size": size }, text));
  }
  for (const edges of card.copied ?? []) parts.push(svg("rect", { class: "copied", ...place(edges) }));
  return svg("svg", { class: "scene", viewBox: `0 0 ${width} ${height}`, "aria-label": card.image }, ...parts);
}

function article(card) {
  const scene = scenes.get(card.image);
  const line = (label, style, ...content) => html("p", style, html("span", "label", label), ...content);
  const body = html("div", "", html("span", "badge", data.labels[card.outcome]), html("h3", "", card.question ?? card.image));
  if (scene.failure) body.append(line("Reason", "", scene.failure));
  if (card.answer != null) {
    const confidence = html("span", "note", `${Math.round(card.confidence * 100)}% confident`);
    body.append(line("Model", "", html("b", "answer", card.answer || "(nothing)"), confidence));
  }
  const truths = (card.truths ?? []).map(([text, votes]) => (votes > 1 ? `${text} ×${votes}` : text));
  if (truths.length) body.append(line("Truth", "", truths.join(" · ")));
  const words = scene.words.map(([text]) => text).join(" ") + (scene.more ? ` and ${scene.more} more` : "");
  if (words) body.append(line("Words", "note found", words));
  const objects = [...new Set(scene.objects.map(([label]) => label))].filter(Boolean).join(", ");
  if (objects && !card.question) body.append(line("Objects", "note found", objects));
  if (card.question) body.append(line("Image", "note", card.image));

  const drawn = photos.has(card.image) || [...scene.words, ...scene.objects].some((found) => found.length > 1);
  return html("article", card.outcome, ...(drawn ? [picture(card, scene)] : []), body);
}

function textOf(card) {
  const { words, objects } = scenes.get(card.image);
  const lists = [...(card.truths ?? []), ...words, ...objects].map(([text]) => text);
  return (card.text ??= [card.image, card.question, card.answer, ...lists].join(" ").toLowerCase());
}

function showMore() {
  const shown = $("cards").childElementCount;
  $("cards").append(...matches.slice(shown, shown + PAGE).map(article));
  $("more").hidden = shown + PAGE >= matches.length;
}

function filter() {
  const [search, outcome, type] = [$("search").value.trim().toLowerCase(), $("outcome").value, $("type").value];
  matches = data.cards.filter(
    (card) =>
      (!outcome || card.outcome === outcome) && (!type || card.type === type) && (!search || textOf(card).includes(search)),
  );
  $("count").textContent = `${matches.length.toLocaleString("en")} of ${data.cards.length.toLocaleString("en")}`;
  $("cards").replaceChildren();
  showMore();
}

for (const id of ["search", "outcome", "type"]) $(id).addEventListener("input", filter);
$("more").addEventListener("click", showMore);
$("large").addEventListener("click", () => $("large").close());
$("cards").addEventListener("click", ({ target }) => {
  if (!target.closest(".scene")) return;
  $("large").replaceChildren(target.closest("article").cloneNode(true));
  $("large").showModal();
});
filter();
