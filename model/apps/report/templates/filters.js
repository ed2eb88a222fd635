// Which cards the filters let through.
const FILTERS = ["search", "outcome", "type", "order"];
const ALL_ERRORS = "errors";

const fold = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const chosenFilters = () => Object.fromEntries(FILTERS.map((id) => [id, $(id).value]));

function hasText(card, term) {
  const { scene } = card;
  scene.text ??= fold([...scene.words, ...scene.objects].map(({ text }) => text).join(" "));
  card.text ??= fold(
    [
      card.question,
      card.answer,
      card.status === "no answer" ? card.status : "",
      ...(card.truths ?? []).map(([text]) => text),
    ].join("\n"),
  );
  return card.text.includes(term) || scene.text.includes(term);
}

// Every word must occur, in any order, and quotes keep a phrase together. File names would match nearly any number,
// so they are searched only for a word that is in no card's text.
function searched(cards, query) {
  const terms = [...fold(query).matchAll(/["“]([^"”]+)["”]?|\S+/g)].map(([word, phrase]) => phrase ?? word);
  const tests = terms.map((term) =>
    cards.some((card) => hasText(card, term))
      ? (card) => hasText(card, term)
      : (card) => fold(card.scene.name).includes(term),
  );
  return cards.filter((card) => tests.every((test) => test(card)));
}

const hasOutcome = (card, outcome) =>
  !outcome || card.outcome === outcome || (outcome === ALL_ERRORS && data.errors.includes(card.outcome));
const hasType = (card, type) => !type || card.type === type;

function fillChoices(cards) {
  const outcomes = Object.entries(data.labels).filter(([outcome]) => cards.some((card) => card.outcome === outcome));
  const errors = cards.some((card) => hasOutcome(card, ALL_ERRORS)) ? [[ALL_ERRORS, "All errors"]] : [];
  const types = [...new Set(cards.map((card) => card.type ?? ""))].filter(Boolean).sort();
  const options = (pairs) => pairs.map(([value, name]) => element("option", { value, "data-name": name }));
  $("outcome").append(...options([["", "Every outcome"], ...errors, ...outcomes]));
  $("type").append(...options([["", "Every type"], ...types.map((type) => [type, type])]));
}

// Each choice says how many cards it would give, with the other filters as they are.
function countChoices(select, cards, passes) {
  for (const option of select.options) {
    option.textContent = `${option.dataset.name} (${number(cards.filter((card) => passes(card, option.value)).length)})`;
  }
}

function filtered(cards) {
  const { search, outcome, type, order } = chosenFilters();
  const found = searched(cards, search);
  countChoices(
    $("outcome"),
    found.filter((card) => hasType(card, type)),
    hasOutcome,
  );
  countChoices(
    $("type"),
    found.filter((card) => hasOutcome(card, outcome)),
    hasType,
  );
  const sign = { doubtful: 1, sure: -1 }[order] ?? 0;
  const matches = found.filter((card) => hasOutcome(card, outcome) && hasType(card, type));
  return matches.sort((one, other) => sign * ((one.confidence ?? 0) - (other.confidence ?? 0)));
}
