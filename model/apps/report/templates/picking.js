// Moves the keyboard's focus among the words of the photo.

function focusWord(viewer, word) {
  if (!word) return;
  if (word.page !== viewer.page) viewer.turnTo(word.page);
  const node = viewer.sheet.querySelector(`[data-index="${word.index}"]`);
  node?.focus({ preventScroll: true });
  node?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function nearest(words, [x, y]) {
  const distance = ({ box }) => Math.abs(centreOf(box)[0] - x) + 4 * Math.abs(centreOf(box)[1] - y);
  return words.reduce((best, word) => (!best || distance(word) < distance(best) ? word : best), null);
}

// The word under the first mark of the page, or else its first word.
function startingWord(viewer) {
  const words = onPage(viewer.scene.words, viewer.page);
  const [mark] = onPage(viewer.marks, viewer.page);
  return mark ? nearest(words, centreOf(mark.box)) : (words[0] ?? viewer.scene.words[0]);
}

// Left and right follow the reading order. Up and down go to the nearest word that way, and then on to another page.
function neighbour(scene, word, key) {
  const step = key === "ArrowRight" || key === "ArrowDown" ? 1 : -1;
  if (key === "ArrowLeft" || key === "ArrowRight") return scene.words[word.index + step];
  const edge = word.box[step > 0 ? 3 : 1];
  const beyond = onPage(scene.words, word.page).filter(({ box }) => step * (centreOf(box)[1] - edge) > 0);
  if (beyond.length) return nearest(beyond, centreOf(word.box));
  return step > 0
    ? scene.words.find(({ page }) => page > word.page)
    : scene.words.findLast(({ page }) => page < word.page);
}
