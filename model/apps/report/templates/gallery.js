// The cards of the gallery, a few at a time.
const AT_A_TIME = 24;
const scenes = data.scenes.map(readScene);
const cards = data.cards.map((card) => ({ ...card, scene: scenes[card.image] }));
let matches = [];

function details(card, isBrief) {
  const { scene } = card;
  const line = (label, ...content) =>
    element("p", { class: "line" }, element("span", { class: "note" }, label), element("span", {}, ...content));
  const found = (text) => element("span", { class: "note found" }, text);
  const truths = (card.truths ?? []).map(([text, votes]) => (votes > 1 ? `${text} ×${votes}` : text)).join(" · ");
  const words = scene.words
    .slice(0, 60)
    .map(({ text }) => text)
    .join(" ");
  const objects = [...new Set(scene.objects.map(({ text }) => text))].filter(Boolean).join(", ");
  return element(
    "div",
    { class: `details ${card.outcome}` },
    element("span", { class: "badge" }, data.labels[card.outcome]),
    element("h3", {}, card.question ?? scene.name),
    scene.notice && element("p", { class: "notice" }, scene.notice),
    card.answer != null &&
      line("Model", answerText(card), element("span", { class: "note origin" }, origin(card, scene))),
    truths && line("Truth", truths),
    isBrief && words && line("Words", found(words)),
    objects && !card.question && line("Objects", found(objects)),
    card.question && line("Image", found(scene.name)),
  );
}

function article(card) {
  const { scene } = card;
  const marks = readMarks(scene, card.marks ?? []);
  const open = () => enlarge(scene, marks, [details(card, false)]);
  const picture = hasPicture(scene)
    ? button(thumbnail(scene, marks), open, { class: "picture", "aria-label": `Enlarge ${scene.name}` })
    : scene.words.length > 0 && button("Show every word", open, { class: "picture" });
  return element("article", { class: card.outcome }, picture, details(card, true));
}

function showMore() {
  const shown = $("cards").childElementCount;
  $("cards").append(...matches.slice(shown, shown + AT_A_TIME).map(article));
  $("more").hidden = shown + AT_A_TIME >= matches.length;
  return $("cards").children[shown];
}

function showMatches() {
  matches = filtered(cards);
  $("count").textContent = `${number(matches.length)} of ${number(cards.length)}`;
  $("nothing").hidden = matches.length > 0;
  $("cards").replaceChildren();
  showMore();
}

const galleryTop = () => $("gallery").getBoundingClientRect().top;

function onFilter() {
  const wasInside = galleryTop() < 0;
  filtersToAddress(FILTERS);
  showMatches();
  if (wasInside) scrollBy(0, galleryTop());
}

function onAddress() {
  filtersFromAddress(FILTERS);
  showMatches();
}

fillChoices(cards);
onAddress();
for (const id of FILTERS) $(id).addEventListener("input", onFilter);
$("filters").addEventListener("submit", (event) => event.preventDefault());
$("more").addEventListener("click", () => showMore().querySelector("button")?.focus({ preventScroll: true }));
$("clear").addEventListener("click", () => {
  for (const id of FILTERS) $(id).value = "";
  onFilter();
  $("search").focus();
});
addEventListener("hashchange", onAddress);
for (const link of document.querySelectorAll("#outcomes a")) {
  link.addEventListener("click", () => setTimeout(() => scrollBy(0, galleryTop())));
}
