// The playground's text field. Its undo keys work on the draft, since a browser forgets its own history when a script sets the text.

import { html, useLayoutEffect, useRef } from "./view.js";

const LARGE = 5000; // Characters.

// Where the part of `after` that differs from `before` ends.
function endOfChange(before, after) {
  const shorter = Math.min(before.length, after.length);
  let [start, tail] = [0, 0];
  while (start < shorter && before[start] === after[start]) start += 1;
  while (tail < shorter - start && before.at(-1 - tail) === after.at(-1 - tail)) tail += 1;
  return after.length - tail;
}

export function TextField({ draft, text, field }) {
  const beforeUndo = useRef(null);
  const replacesAll = useRef(false);
  useLayoutEffect(() => {
    const caret = beforeUndo.current === null ? null : endOfChange(beforeUndo.current, text);
    if (caret !== null) field.current.setSelectionRange(caret, caret);
    beforeUndo.current = null;
  });

  function onKeyDown(event) {
    const key = (event.ctrlKey || event.metaKey) && !event.altKey && event.key.toLowerCase();
    if (key !== "z" && key !== "y") return;
    event.preventDefault();
    beforeUndo.current = text;
    (key === "y" || event.shiftKey ? draft.redo : draft.undo)();
  }

  function onInput({ target, inputType }) {
    const change = replacesAll.current || !target.value.trim() ? draft.replace : draft.edit;
    change({ text: target.value, error: draft.error }, { typed: inputType === "insertFromPaste" || replacesAll.current ? 0 : Date.now() });
    replacesAll.current = false;
  }

  // Chromium's own editing can take minutes over many lines, so a large change is made by setting the text.
  function onBeforeInput(event) {
    const { target, inputType } = event;
    const { selectionStart: start, selectionEnd: end } = target;
    const added = inputType === "insertLineBreak" ? "\n" : (event.data ?? "");
    replacesAll.current = end - start >= target.value.trim().length;
    const isPlainEdit = /^(insert(FromPaste|Text|LineBreak)|delete(Content|ByCut))/.test(inputType);
    if (!isPlainEdit || !event.cancelable || end - start + added.length < LARGE) return;
    event.preventDefault();
    target.setRangeText(added.replace(/\r\n?/g, "\n"), start, end, "end");
    onInput(event);
  }

  return html`<textarea id="request" ref=${field} aria-label="Request body" spellcheck=${false} autocomplete="off" value=${text}
    onKeyDown=${onKeyDown} onBeforeInput=${onBeforeInput} onInput=${onInput} />`;
}
