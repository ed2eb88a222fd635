// The page of `serve`. Answers belong to their photo, so one that comes late can never be shown beside another.
const viewer = new Viewer({ tools: [button("Enlarge", () => enlarge(photo.scene, marksOf(photo), [], viewer.page))] });
let photo = null; // the one that is shown: {upload, scene, isRead, answers, asked}
let arriving = Promise.resolve(); // ends when the files chosen so far have been taken or refused

function showProblem(message) {
  $("problem").textContent = message;
  $("results").scrollTo(0, 0);
}

function showProgress(text, isWaiting) {
  $("progress").textContent = text;
  $("progress").classList.toggle("waiting", isWaiting);
}

// A page's address is looked up when it is drawn, as it changes if the file has to be sent again.
function sceneOf(upload, scene) {
  const pages = scene.pages.map(({ size }, at) => ({
    size,
    get photo() {
      return upload.pictureOf(at + 1);
    },
  }));
  return readScene({ ...scene, pages, name: upload.file.name });
}

// The photo that is shown stays until the server has taken the new one.
async function take(file) {
  const upload = new Upload(file);
  showProblem("");
  showProgress(`Opening ${file.name}…`, true);
  try {
    const size = await upload.send();
    photo?.upload.discard();
    photo = { upload, scene: sceneOf(upload, { pages: [{ size }], words: [], objects: [] }), answers: [], asked: 0 };
  } catch (error) {
    showProblem(error.message);
    return showState();
  }
  for (const id of ["answers", "spoken"]) $(id).replaceChildren();
  [$("choose").hidden, $("change").hidden] = [true, false];
  $("stage").append(viewer.node);
  viewer.show(photo.scene, [], "overview");
  photo.reading = read(photo);
  showState();
  if (matchMedia("(pointer: fine)").matches) $("questions").focus();
}

async function read(own) {
  try {
    const { scene, notice } = await own.upload.request("words");
    if (scene) own.scene = sceneOf(own.upload, scene);
    own.notice = notice;
    if (own === photo) viewer.show(own.scene, [], "overview");
  } catch (error) {
    if (own === photo) showProblem(error.message);
  }
  own.isRead = true;
  if (own === photo) showState();
}

function showState() {
  $("notice").textContent = photo?.notice ?? "";
  if (photo && !photo.isRead) return showProgress("Reading the text…", true);
  const { words = [], pages = [] } = photo?.scene ?? {};
  const where = pages.length > 1 ? ` on ${pages.length} pages` : "";
  showProgress(words.length ? `${counted(words.length, "word")} read${where}.` : "", false);
}

const marksOf = (own) => own.answers.flatMap((entry) => entry.marks);

// A strip of the page in which the answer's words are large enough to read.
function closeUp(scene, marks) {
  const page = firstPage(marks);
  const [x1, y1, x2, y2] = around(onPage(marks, page));
  const letters = marks[0].box[3] - marks[0].box[1];
  const { size } = scene.pages[page - 1];
  const height = y2 - y1 + 1.4 * letters;
  const width = Math.max(x2 - x1 + 2 * letters, 13 * letters, 3 * height);
  const view = viewAround(centreOf([x1, y1, x2, y2]), [width, height], size);
  const strip = cutOut(
    { ...scene, words: [] },
    page,
    marks.map((mark) => ({ ...mark, number: null })),
    view,
  );
  return button(strip, () => viewer.reveal(marks[0]), { class: "close-up", "aria-label": "Show in the picture" });
}

function addEntry(own, question) {
  const number = ++own.asked;
  const colour = data.colours[(number - 1) % data.colours.length];
  const waiting = element("span", { class: "waiting" }, "Working it out…");
  const node = element(
    "li",
    {},
    element("span", { class: "number" }, number),
    element("span", { class: "question" }, question),
    waiting,
  );
  node.style.setProperty("--colour", colour);
  return { question, number, colour, node, waiting, marks: [] };
}

function showAnswer(own, entry, answer, isFirst) {
  const { scene } = own;
  const { colour, number } = entry;
  entry.marks = readMarks(scene, answer.marks).map((mark, at) => ({ ...mark, colour, number: at ? null : number }));
  const where = origin(answer, scene);
  const strip = entry.marks.length ? [closeUp(scene, entry.marks)] : [];
  entry.node.classList.toggle("none", answer.status === "no answer");
  entry.waiting.replaceWith(answerText(answer), element("span", { class: "note origin" }, where), ...strip);
  $("spoken").append(element("p", {}, `${entry.question} ${answer.answer}, ${where}.`));
  viewer.setMarks(marksOf(own));
  if (isFirst && entry.marks.length) viewer.reveal(entry.marks[0]);
}

// New answers go on top. They take the place of earlier ones to the same questions, and push the oldest out.
async function ask(questions) {
  await arriving;
  const own = photo;
  if (!own) return showProblem($("problem").textContent || "Choose a photo first.");
  const entries = questions.map((question) => addEntry(own, question));
  own.answers = [...entries, ...own.answers.filter(({ question }) => !questions.includes(question))].slice(
    0,
    data.mostQuestions,
  );
  $("answers").replaceChildren(...own.answers.map(({ node }) => node));
  $("spoken").replaceChildren();
  $("results").scrollTo(0, 0);
  await own.reading;
  for (const entry of entries) {
    try {
      const answer = await own.upload.request("answers", entry.question);
      if (own === photo) showAnswer(own, entry, answer, entry === entries[0]);
    } catch (error) {
      entry.waiting.replaceWith(element("p", { class: "notice problem", role: "alert" }, error.message));
    }
  }
}

// The server may have forgotten the file since the last page was shown. If it has not, the page is damaged.
async function onLostPicture() {
  const { upload } = photo;
  const before = upload.address;
  await upload.request("words").catch(() => {});
  if (upload !== photo.upload) return;
  if (upload.address !== before) viewer.turnTo(viewer.page);
  else showProblem(`Page ${viewer.page} of ${upload.file.name} cannot be shown.`);
}

function choose(file) {
  if (file) arriving = arriving.then(() => take(file));
}

$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  const questions = [
    ...new Set(
      $("questions")
        .value.split("\n")
        .map((line) => line.trim())
        .filter(Boolean),
    ),
  ];
  if (!questions.length || questions.length > data.mostQuestions) {
    return showProblem(`Write between 1 and ${data.mostQuestions} questions, one a line.`);
  }
  showProblem("");
  ask(questions);
});
$("questions").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("form").requestSubmit();
  if (matchMedia("(pointer: fine)").matches)
    $("questions").select(); // the next question is typed over it
  else $("questions").blur(); // a phone's keyboard would hide the answer
});
for (const id of ["choose", "change"]) $(id).addEventListener("click", () => $("file").click());
$("file").addEventListener("change", () => {
  choose($("file").files[0]);
  $("file").value = ""; // so that the same file can be chosen again
});
addEventListener("paste", ({ clipboardData }) => choose(clipboardData.files[0]));
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") choose(event.dataTransfer.files[0]);
  });
}
viewer.pane.addEventListener("error", onLostPicture, true);
addEventListener("pagehide", () => photo?.upload.forget());
