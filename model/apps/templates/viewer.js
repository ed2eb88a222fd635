// A picture that can be zoomed, dragged and paged through, and a dialog that shows one as large as the window allows.
const ZOOM_STEP = 1.5;
const LEGIBLE = 18; // a word's height on the screen, in pixels

class Viewer {
  // `onWord` makes the words buttons. `tools` are added to the toolbar.
  constructor({ onWord, tools = [] } = {}) {
    this.onWord = onWord;
    this.name = element("span", { class: "name note" });
    this.pageChoice = element("select", { "aria-label": "Page", change: () => this.turnTo(+this.pageChoice.value) });
    this.pager = element(
      "span",
      { class: "pager" },
      button("‹", () => this.turnTo(this.page - 1), { "aria-label": "Previous page" }),
      this.pageChoice,
      button("›", () => this.turnTo(this.page + 1), { "aria-label": "Next page" }),
    );
    const boxes = button("Boxes", () => boxes.setAttribute("aria-pressed", !this.node.classList.toggle("plain")), {
      "aria-pressed": "true",
      title: "Show or hide the boxes of the words that were read",
    });
    const toolbar = element(
      "div",
      { class: "tools" },
      button("−", () => this.zoom(1 / ZOOM_STEP), { "aria-label": "Zoom out" }),
      button("+", () => this.zoom(ZOOM_STEP), { "aria-label": "Zoom in" }),
      button("Fit", () => this.setScale(this.scales().whole), { title: "Show the whole page" }),
      boxes,
      this.pager,
      this.name,
      ...tools,
    );
    this.pane = element("div", { class: "pane", tabindex: 0, role: "group", "aria-label": "Picture" });
    this.node = element("div", { class: "viewer" }, toolbar, this.pane);
    this.listenToPointers();
    // A phone was turned, or the window resized. A change of height alone is usually a phone's keyboard.
    let width = innerWidth;
    new ResizeObserver(() => {
      if (width !== innerWidth && this.scene && this.node.offsetWidth) this.turnTo(this.page);
      width = innerWidth;
    }).observe(this.node);
    this.pane.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
      const factor = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP }[key];
      if (factor && !ctrlKey && !metaKey) this.zoom(factor);
    });
  }

  // `start` names the scale at which a page opens: see `scales`.
  show(scene, marks, start, page = firstPage(marks)) {
    Object.assign(this, { scene, marks, start });
    this.name.textContent = scene.name;
    this.pager.hidden = scene.pages.length < 2;
    const count = scene.pages.length;
    this.pageChoice.replaceChildren(...scene.pages.map((_, at) => new Option(`${at + 1} of ${count}`, at + 1)));
    this.turnTo(page);
  }

  turnTo(page) {
    this.page = this.pageChoice.value = clamp(page, 1, this.scene.pages.length);
    this.size = this.scene.pages[this.page - 1].size;
    this.sheet = sheet(this.scene, this.page, this.marks);
    for (const word of this.onWord ? this.sheet.querySelectorAll(".word") : []) {
      Object.assign(word, { role: "button", tabIndex: -1, ariaLabel: word.title });
    }
    this.pane.replaceChildren(this.sheet);
    this.setScale(this.scales()[this.start]);
    const [[mark], [word]] = [this.marks, this.scene.words].map((items) => onPage(items, this.page));
    if (mark) this.scrollTo(mark.box);
    else this.pane.scrollTo((this.pane.scrollWidth - this.pane.clientWidth) / 2, (word?.box[1] ?? 0) * this.scale - 40);
  }

  setMarks(marks) {
    this.marks = marks;
    this.sheet.querySelector(".marks").replaceWith(markLayer(onPage(marks, this.page), this.size));
  }

  // Turns and scrolls to a mark or a word.
  reveal({ page, box }) {
    if (page !== this.page) this.turnTo(page);
    this.scrollTo(box);
  }

  // Pixels on the screen for each of the page's.
  scales() {
    const [across, down] = [this.pane.offsetWidth / this.size[0], this.pane.offsetHeight / this.size[1]];
    const [whole, filling] = [Math.min(across, down), Math.max(across, down)];
    const heights = onPage(this.scene.words, this.page).map(({ box }) => Math.min(box[3] - box[1], box[2] - box[0]));
    const usual = heights.sort((a, b) => a - b)[heights.length >> 1] || Infinity;
    const isLong = Math.max(...this.size) > 2.5 * Math.min(...this.size);
    const overview = isLong ? Math.max(whole, Math.min(0.97 * filling, 1)) : whole;
    const wanted = Math.min(LEGIBLE / usual, Math.max(0.97 * filling, 0.4));
    const legible = wanted > 1.4 * overview ? wanted : overview; // a small gain is not worth the scrolling
    return { whole, overview, legible, large: Math.max(legible, innerWidth < 760 ? Math.min(filling, 2 * whole) : 0) };
  }

  setScale(scale) {
    const { whole } = this.scales();
    this.scale = clamp(scale, whole, Math.max(4, 4 * whole));
    this.sheet.style.width = `${Math.floor(this.scale * this.size[0])}px`;
  }

  // What lies under the given point of the screen, or else in the middle of the pane, stays there.
  zoom(factor, point) {
    const { left, top, right, bottom } = this.pane.getBoundingClientRect();
    const [x, y] = point ?? centreOf([left, top, right, bottom]);
    const before = this.sheet.getBoundingClientRect();
    this.setScale(this.scale * factor);
    const after = this.sheet.getBoundingClientRect();
    const grown = after.width / before.width;
    this.pane.scrollBy(after.left + (x - before.left) * grown - x, after.top + (y - before.top) * grown - y);
  }

  scrollTo(box) {
    const [x, y] = centreOf(box).map((edge) => edge * this.scale);
    this.pane.scrollTo(x - this.pane.clientWidth / 2, y - this.pane.clientHeight / 2);
  }

  listenToPointers() {
    let dragged = 0;
    let spread = 0;
    const fingers = ([one, other]) => [one.clientX, one.clientY, other.clientX, other.clientY];
    const distance = ([x1, y1, x2, y2]) => Math.hypot(x2 - x1, y2 - y1);
    const listeners = {
      pointerdown: () => (dragged = 0),
      pointermove: ({ pointerType, buttons, movementX, movementY }) => {
        if (pointerType !== "mouse" || buttons !== 1) return;
        dragged += Math.abs(movementX) + Math.abs(movementY);
        this.pane.scrollBy(-movementX, -movementY);
      },
      click: ({ target }) => {
        if (dragged < 6 && target.matches(".word")) this.onWord?.(this.scene.words[target.dataset.index]);
      },
      wheel: (event) => {
        if (!event.ctrlKey && !event.metaKey) return; // a pinch on a touchpad comes with Ctrl
        event.preventDefault();
        this.zoom(Math.exp(-clamp(event.deltaY, -30, 30) / 100), [event.clientX, event.clientY]);
      },
      touchstart: ({ touches }) => (spread = touches.length === 2 ? distance(fingers(touches)) : 0),
      touchmove: (event) => {
        if (event.touches.length !== 2 || !spread) return;
        event.preventDefault();
        const now = fingers(event.touches);
        this.zoom(distance(now) / spread, centreOf(now));
        spread = distance(now);
      },
    };
    for (const [name, listener] of Object.entries(listeners)) {
      this.pane.addEventListener(name, (event) => this.sheet?.isConnected && listener(event), { passive: false });
    }
  }
}

// Every word, line by line and page by page, as text that can be selected.
function allWords(scene) {
  const text = scene.words.map((word, index) => {
    const before = scene.words[index - 1];
    if (scene.pages.length > 1 && word.page !== before?.page) return `\n\n— page ${word.page} —\n${word.text}`;
    return (word.line === before?.line ? " " : "\n") + word.text;
  });
  return text.join("").trim();
}

function enlarge(scene, marks, details, page) {
  const viewer = new Viewer({ tools: [button("Close", () => dialog.close(), { class: "primary", autofocus: "" })] });
  const words = element("p", { class: "all-words" }, allWords(scene));
  const heading = scene.words.length > 0 && element("h2", {}, `${counted(scene.words.length, "word")} read`);
  const aside = element("aside", { tabindex: 0 }, ...details, heading, words);
  const dialog = element("dialog", { class: "enlarged", "aria-label": scene.name }, viewer.node, aside);
  // A selection that ends outside the dialog is a click on it too, but does not start there.
  dialog.addEventListener("pointerdown", ({ target }) => target === dialog && dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  viewer.show(scene, marks, "large", page);
}
