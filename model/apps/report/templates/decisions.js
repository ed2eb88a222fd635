// What the person has decided: for a card, {answer, picked}, where `picked` are the words that they clicked.
// The browser keeps each decision under its own key, so that two tabs do not overwrite each other's work.
const storageKey = (card) => `m4c-review-${card.key}`;
const spelled = (card, picked) => picked.map((index) => card.scene.words[index]?.text).join(" ");
let isUnsaved = false; // whether there is work that neither the browser nor a saved file holds

function storageFailed() {
  $("problem").textContent = "This browser cannot keep your work over a reload. Press Save before you leave the page.";
}

function recall(card) {
  try {
    card.decision = JSON.parse(localStorage.getItem(storageKey(card)));
    // The photo may have been read otherwise when the words were picked.
    if (card.decision && spelled(card, card.decision.picked) !== card.decision.answer) card.decision.picked = [];
  } catch {
    storageFailed();
  }
}

// Null takes a decision back.
function remember(card, decision) {
  card.decision = decision;
  try {
    if (decision) localStorage.setItem(storageKey(card), JSON.stringify(decision));
    else localStorage.removeItem(storageKey(card));
  } catch {
    isUnsaved = true;
    storageFailed();
  }
}

addEventListener("beforeunload", (event) => isUnsaved && event.preventDefault());
