// The review page: a queue of cards, beside the photo of the current one. Any edit counts as a check, and is kept at once.
const AT_A_TIME = 40;
const FILTERS = ["order", "show", "question"];
const MOST_QUESTIONS = 50; // in the filter
const CHECKED_COLOUR = "#0a9f6a";
const scenes = data.scenes.map(readScene);
const cards = data.cards.map((card) => ({ ...card, scene: scenes[card.image] }));
const viewer = new Viewer({ onWord: pick });
const hasKeyboard = matchMedia("(pointer: fine)").matches; // elsewhere, a focused field would cover the photo with keys
let queue = [];
let current = null;

const isChecked = (card) => Boolean(card.decision) || card.checked;
const isDoubtful = (card) => card.isDoubtful && !isChecked(card);
const SHOWN = { "": () => true, doubtful: isDoubtful, unchecked: (card) => !isChecked(card), checked: isChecked };
const answerOf = (card) => card.decision?.answer ?? card.answer;
const tidy = (text) => text.replace(/[\p{Cc}\p{Cs}\s]+/gu, " ").trim();

function marksOf(card) {
  const { scene, decision } = card;
  const picked = (decision?.picked ?? []).map((index) => scene.words[index]);
  const marks = picked.length || answerOf(card) !== card.answer ? picked : readMarks(scene, card.marks);
  return marks.map((mark) => ({ ...mark, colour: isChecked(card) && CHECKED_COLOUR }));
}

function badgeOf(card) {
  if (isChecked(card)) return answerOf(card) === card.answer ? "✓ checked" : "✓ corrected";
  const status = card.isDoubtful ? "doubtful" : card.status === "no answer" && card.status;
  const share = card.confidence != null && `${Math.round(100 * card.confidence)}%`;
  return [status, share].filter(Boolean).join(" · ") || "unchecked";
}

// Who said what. A file that the page saved has no confidence for an answer that a person wrote.
function remarks(card) {
  const { scene, prediction, truths } = card;
  const isNone = card.status === "no answer";
  const isUnread = !(isNone || card.marks.length || card.words.length || truths.length);
  const who = card.confidence == null ? "The file" : "The model";
  const about = [origin(card, scene), isUnread && "not among the words read"].filter(Boolean).join(", ");
  const answer = answerText({ ...card, answer: prediction });
  const said = isNone ? [`${who} gave ${about}`] : [`${who} said `, answer, about && `, ${about}`];
  return [
    truths.length > 0 && element("p", { class: "note" }, `Your file says ${truths.join(" · ")}`),
    prediction && element("p", { class: "note said" }, ...said),
    scene.notice && element("p", { class: "notice" }, scene.notice),
  ];
}

function cardNode(card) {
  const id = `answer-${card.row}`;
  card.input = element("input", {
    id,
    maxlength: data.longest,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    placeholder: "Type the answer, or click its words",
  });
  card.input.addEventListener("input", () => decide(card, card.input.value, [], true));
  card.input.addEventListener("keydown", (event) => onAnswerKey(card, event));
  card.badge = element("span", { class: "badge" });
  card.undo = button("Undo", () => undo(card));
  const actions = [
    button("Accept", () => accept(card, answerOf(card)), { class: "primary" }),
    button("Unanswerable", () => accept(card, data.unanswerable)),
    card.scene.words.length > 0 && button("Pick words", startPicking, { class: "pick" }),
    card.undo,
  ];
  card.node = element(
    "li",
    { class: "card", tabindex: -1, focusin: () => select(card) },
    element("div", { class: "top" }, element("label", { for: id }, card.question), card.badge),
    card.input,
    element("div", { class: "more" }, ...remarks(card), element("div", { class: "actions" }, ...actions)),
  );
  // The cards move when another becomes current, so this waits for the end of the click.
  card.node.addEventListener("mousedown", (event) => card !== current && event.preventDefault());
  card.node.addEventListener("click", ({ target }) => card !== current && !target.closest("button") && goTo(card));
  showCard(card);
  return card.node;
}

function showCard(card, isTyping = false) {
  if (!isTyping) card.input.value = answerOf(card);
  card.input.classList.toggle("none", isUnanswerable(answerOf(card)));
  card.badge.textContent = badgeOf(card);
  card.undo.disabled = !card.decision;
  card.node.classList.toggle("checked", isChecked(card));
  card.node.classList.toggle("doubtful", card.isDoubtful);
}

function showProgress() {
  $("bar").value = cards.filter(isChecked).length;
  $("progress").textContent = `${number($("bar").value)} of ${number(cards.length)} checked`;
  const left = cards.filter(isDoubtful).length;
  $("doubts").textContent = left ? `${number(left)} doubtful left` : "no doubtful left";
  $("left-out").textContent = left
    ? `Training leaves out the doubtful answers that are unchecked: ${number(left)}.`
    : "";
  const isDone = queue.length > 0 && queue.every(isChecked);
  $("end").textContent = isDone
    ? "All of these are checked. Press Save for the file."
    : queue.length
      ? ""
      : "No answer matches these filters.";
}

// An empty answer decides nothing.
function decide(card, answer, picked, isTyping = false) {
  const text = tidy(answer) === tidy(card.answer) ? card.answer : tidy(answer);
  remember(card, text ? { answer: text, picked } : null);
  $("saved").hidden = true;
  showCard(card, isTyping);
  showProgress();
  viewer.setMarks(marksOf(card));
}

function undo(card) {
  decide(card, "", []);
  goTo(card);
}

function accept(card, answer) {
  if (!tidy(card.input.value) && !isUnanswerable(answer)) return card.input.focus();
  decide(card, answer, answer === answerOf(card) ? (card.decision?.picked ?? []) : []);
  const place = queue.indexOf(card);
  goTo(queue[place + 1] ?? queue.find((other) => !isChecked(other)) ?? card);
}

// The first word takes the place of the model's answer, and later ones are added. A picked word is taken out again.
function pick(word) {
  const earlier = current.decision?.picked ?? [];
  const picked = earlier.includes(word.index)
    ? earlier.filter((index) => index !== word.index)
    : [...earlier, word.index];
  decide(current, spelled(current, picked), picked);
}

const startPicking = () => focusWord(viewer, startingWord(viewer));

function select(card) {
  if (card === current) return;
  current?.node.classList.remove("current");
  current = card;
  card.node.classList.add("current");
  viewer.show(card.scene, marksOf(card), "legible");
}

function goTo(card) {
  if (!card) return;
  while ($("cards").childElementCount <= Math.min(queue.indexOf(card) + 2, queue.length - 1)) showMore();
  select(card);
  (hasKeyboard ? card.input : card.node).focus({ preventScroll: true });
  if (hasKeyboard) card.input.select();
  card.node.scrollIntoView({ block: "nearest" });
}

function onAnswerKey(card, event) {
  const { key, shiftKey, altKey } = event;
  const action = {
    Enter: () => event.repeat || accept(card, shiftKey ? data.unanswerable : answerOf(card)),
    ArrowDown: altKey ? startPicking : () => goTo(queue[queue.indexOf(card) + 1]),
    ArrowUp: () => goTo(queue[queue.indexOf(card) - 1]),
    Escape: () => undo(card),
  }[key];
  if (!action || event.isComposing) return;
  event.preventDefault();
  action();
}

function onWordKey(event) {
  const word = current.scene.words[event.target.dataset.index];
  if (!word) return;
  if (event.key.startsWith("Arrow")) focusWord(viewer, neighbour(current.scene, word, event.key));
  else if (event.key === " ") pick(word);
  else if (event.key === "Escape") goTo(current);
  else if (event.key === "Enter") {
    if (!current.decision?.picked.length) pick(word);
    accept(current, answerOf(current));
  } else return;
  event.preventDefault();
}

function showMore() {
  const shown = $("cards").childElementCount;
  $("cards").append(...queue.slice(shown, shown + AT_A_TIME).map(cardNode));
  $("more").hidden = shown + AT_A_TIME >= queue.length;
}

// Gives the card at which to go on. Cards that are checked from here on stay in the queue, so that it does not jump.
function fillQueue() {
  const [order, show, question] = FILTERS.map((id) => $(id).value);
  const sign = { doubtful: 1, sure: -1, file: 0 }[order];
  queue = cards.filter((card) => SHOWN[show](card) && (!question || card.question === question));
  queue.sort((one, other) => sign * ((one.confidence ?? 0) - (other.confidence ?? 0)) || one.row - other.row);
  current = null;
  $("cards").replaceChildren();
  showMore();
  showProgress();
  viewer.node.hidden = !queue.length;
  const rest = queue.slice(queue.findLastIndex((card) => card.decision) + 1);
  return [...rest, ...queue].find((card) => !isChecked(card)) ?? queue[0];
}

function save() {
  saveTable(cards);
  isUnsaved = false;
  $("saved").hidden = false;
}

cards.forEach(recall);
$("doubts").hidden = $("show").querySelector("[value=doubtful]").hidden = !cards.some((card) => card.isDoubtful);
const questions = [...new Set(cards.toSorted((one, other) => one.row - other.row).map((card) => card.question))];
$("question").hidden = questions.length < 2 || questions.length > MOST_QUESTIONS;
$("question").append(...questions.slice(0, MOST_QUESTIONS).map((question) => new Option(question, question)));
$("stage").append(viewer.node);
filtersFromAddress(FILTERS);
goTo(fillQueue());

$("filters").addEventListener("input", () => {
  filtersToAddress(FILTERS);
  fillQueue();
  if (queue.length) select(queue[0]);
});
$("more").addEventListener("click", showMore);
$("save").addEventListener("click", save);
viewer.pane.addEventListener("keydown", onWordKey);
viewer.pane.addEventListener("click", () => hasKeyboard && current.input.focus());
addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  save();
});
addEventListener("storage", ({ key }) => {
  for (const card of cards.filter((card) => storageKey(card) === key)) {
    recall(card);
    if (card.node) showCard(card);
  }
  showProgress();
});
