// Text from users and from the model is only ever put into text nodes and attributes.

const DOUBTFUL = 0.4; // the confidence under which a word is marked
const PAUSE = 300; // milliseconds after a key, before translating

const $ = (id) => document.getElementById(id);
const directions = []; // each has a source, a target and its terms
const direction = () => directions[$("direction").selectedIndex];
let latest = 0; // counts the translations asked for. The replies to earlier ones are dropped
let chosen = null; // the word whose forms are shown
let timer;

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value !== null) made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

async function ask(route, fields, show) {
  const number = route === "forms" ? latest : ++latest;
  const { source, target, terms } = direction();
  $("translation").setAttribute("aria-busy", true);
  const reply = await fetch(route, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ source, target, terms: Object.fromEntries(terms), ...fields }),
  })
    .then((response) => response.json())
    .catch(() => ({ error: "The server does not answer." }));
  if (number !== latest) return;
  $("error").textContent = reply.error ?? "";
  if (!reply.error) show(reply);
  $("translation").setAttribute("aria-busy", false);
}

// By most of its letters. With dir="auto", a Latin name at its start would turn a line around.
function writingDirection(text) {
  const count = (letters) => text.match(letters)?.length ?? 0;
  const rightToLeft = count(/[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{1e900}-\u{1e95f}]/gu);
  return 3 * rightToLeft > count(/\p{L}/gu) ? "rtl" : "ltr";
}

function translate() {
  clearTimeout(timer);
  const lines = $("source").value.split("\n");
  ask("translate", { q: lines, confidence: true }, (reply) => {
    closeWord();
    const paragraphs = reply.translatedText.map((text, line) => {
      const sentences = reply.sentences[line].map(sentenceElement);
      const attributes = { dir: writingDirection(text), lang: direction().target };
      return element("p", attributes, ...(sentences.length ? sentences : [text]));
    });
    $("translation").replaceChildren(...paragraphs);
  });
}

function sentenceElement(sentence) {
  const made = element("span", { class: "sentence" });
  sentence.words.forEach(({ text, confidence }, place) => {
    const classes = confidence < DOUBTFUL ? "word doubtful" : "word";
    const open = (event) => openWord(event.currentTarget, sentence, place);
    // A button would be a box of its own, which the bidirectional algorithm does not look into.
    const word = element("span", {
      class: classes,
      role: "button",
      tabindex: 0,
      title: `${confidence < DOUBTFUL ? "Doubtful: c" : "C"}onfidence ${confidence.toFixed(2)}`,
      "aria-expanded": false,
      "data-place": place,
      click: open,
      keydown: (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), open(event)),
    }, text.trim());
    made.append(text.startsWith(" ") ? " " : "", /[\p{L}\p{N}]/u.test(text) ? word : text.trim());
  });
  const rating = { class: "rating", title: "The sentence's confidence" };
  made.append(element("bdi", rating, sentence.confidence.toFixed(2)), " ");
  return made;
}

function featuresElement(values) {
  const label = values.map((value) => Number(value.toFixed(2))).join(" ");
  const boxes = values.map((value) => {
    const box = element("i", {});
    box.style.setProperty("--value", `${100 * value}%`);
    return box;
  });
  return element("span", { class: "features", role: "img", "aria-label": label, title: label }, ...boxes);
}

function percent(probability) {
  return probability < 0.0001 ? "< 0.01%" : `${Number((100 * probability).toPrecision(2))}%`;
}

function closeWord() {
  chosen?.setAttribute("aria-expanded", false);
  chosen = null;
  $("word").hidden = true;
}

function openWord(word, sentence, place) {
  const [q, translation] = sentence.ordinary;
  ask("forms", { q, translation, word: place }, (found) => {
    if (!word.isConnected) return;
    closeWord();
    chosen = word;
    word.setAttribute("aria-expanded", true);
    const affix = (text) => element("b", {}, text);
    $("parts").replaceChildren(
      ...(found.frame ? [affix(found.frame), " + "] : []),
      found.stem ?? found.word,
      ...(found.ending ? [" + ", affix(found.ending)] : []),
    );
    $("features").replaceChildren(featuresElement(found.features));
    $("confidence").textContent = sentence.words[place].confidence.toFixed(2);
    const rows = found.forms.map((form) => {
      const click = () => chooseForm(word, sentence, place, form);
      const button = element("button", { dir: "auto", lang: direction().target, click }, form.text);
      const cells = [button, featuresElement(form.features), percent(form.probability)];
      const current = { "aria-current": form.text === found.word || null };
      return element("tr", current, ...cells.map((cell) => element("td", {}, cell)));
    });
    $("forms").replaceChildren(...rows);
    $("word").hidden = false;
    ($("forms").querySelector("[aria-current] button") ?? $("forms").querySelector("button"))?.focus();
  });
}

function chooseForm(word, sentence, place, form) {
  ask("continue", { q: sentence.source, start: form.start }, (again) => {
    const made = sentenceElement(again);
    closeWord();
    word.closest(".sentence").replaceWith(made);
    made.querySelector(`[data-place="${place}"]`)?.focus();
  });
}

function showTerms() {
  const items = [...direction().terms].map(([term, lemma]) => {
    const click = () => {
      direction().terms.delete(term);
      $("term").focus();
      showTerms();
    };
    const pair = element("span", {}, element("bdi", {}, term), " → ", element("bdi", {}, lemma));
    return element("li", {}, pair, element("button", { "aria-label": `Remove ${term}`, click }, "Remove"));
  });
  $("terms").replaceChildren(...items);
  translate();
}

const languages = await (await fetch("languages")).json();
for (const { code, name, targets } of languages) {
  for (const target of languages.filter((each) => targets.includes(each.code))) {
    directions.push({ source: code, target: target.code, terms: new Map() });
    $("direction").append(element("option", {}, `${name} → ${target.name}`));
  }
}
$("direction").addEventListener("change", showTerms);
$("source").addEventListener("input", () => {
  closeWord();
  clearTimeout(timer);
  timer = setTimeout(translate, PAUSE);
});
$("new-term").addEventListener("submit", (event) => {
  event.preventDefault();
  direction().terms.set($("term").value.trim(), $("lemma").value.trim());
  event.target.reset();
  $("term").focus();
  showTerms();
});
$("forms").addEventListener("keydown", (event) => {
  const row = event.target.closest("tr");
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (next) event.preventDefault();
  next?.querySelector("button").focus();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  chosen?.focus();
  closeWord();
});
translate();
