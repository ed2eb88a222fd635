// The questions file that the page saves: every row as it came, but for those that were checked. See review_table.py.
const FORMULA = new RegExp(`^(?:${data.table.formula})`);
const NUMBER = new RegExp(`^(?:${data.table.number})$`);

const guarded = (text) => (FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text);
const quoted = (cell) => (/[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
const isUnanswerable = (answer) => answer.toLowerCase() === data.unanswerable;

function checkedRow(card) {
  const { rows, answers, isList, places } = data.table;
  const { answer, picked } = card.decision;
  const row = [...rows[card.row]];
  const changes = { checked: "yes", status: isUnanswerable(answer) ? "no answer" : "ok" };
  if (answer !== card.answer) {
    Object.assign(changes, { labelled_by: "person", confidence: "" });
    if (card.scene.pages.length > 1) changes.page = String(card.scene.words[picked[0]]?.page ?? "");
  }
  for (const [name, place] of Object.entries(places)) row[place] = changes[name] ?? row[place];
  if (!card.truths.includes(answer)) {
    for (const place of answers) row[place] = "";
    row[answers[0]] = guarded(isList ? JSON.stringify([answer]) : answer);
  }
  return row;
}

// With a byte-order mark, without which Excel does not read UTF-8.
function saveTable(cards) {
  const rows = [...data.table.rows];
  for (const card of cards.filter(({ decision }) => decision)) rows[card.row] = checkedRow(card);
  const lines = [data.table.header, ...rows].map((row) => `${row.map(quoted).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  element("a", { href, download: data.savedAs }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
