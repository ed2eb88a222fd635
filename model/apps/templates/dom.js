// Text from the data only ever enters a page as text nodes and attribute values, never as markup.
"use strict";
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);

// A function among the attributes listens to the event of its name. Null and false are left out.
function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

const button = (text, click, attributes = {}) => element("button", { type: "button", click, ...attributes }, text);
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// An answer, in which each of its `words` is underlined by its source.
function answerText({ answer, words }) {
  const text = element("b", { class: "answer" });
  let rest = answer;
  for (const word of words) {
    const start = rest.indexOf(word.text);
    if (start < 0) continue;
    const style = { class: `source ${word.source}`, title: data.sources[word.source] };
    text.append(rest.slice(0, start), element("span", style, word.text));
    rest = rest.slice(start + word.text.length);
  }
  text.append(answer ? rest : "(nothing)");
  return text;
}

// Such as `read from the photo, page 3, 93% confident`.
function origin({ words, status, confidence, marks }, scene) {
  const pages = scene.pages.length > 1 ? marks.map(([page]) => page) : [];
  const sources = Object.entries(data.sources).filter(([source]) => words.some((word) => word.source === source));
  const where = status === "no answer" ? status : sources.map(([, name]) => name).join(" and ");
  const sure = confidence != null && `${Math.round(100 * confidence)}% confident`;
  return [where, ...[...new Set(pages)].map((page) => `page ${page}`), sure].filter(Boolean).join(", ");
}
