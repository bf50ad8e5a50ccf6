// The playground's text and its undo history. The text may be private, so it is kept only in this tab.

import { tab } from "./storage.js";
import { useState } from "./view.js";

const MAX_UNDO = 30;
const TYPING_PAUSE_MS = 1000;

// `sample` names the sample that stands in for the text until that is first edited.
let draft = { text: null, sample: "broken", ...tab.get("playground"), earlier: [], typed: 0, isKept: true };

export function useDraft() {
  const [, redraw] = useState();

  function become(next) {
    draft = { ...next, isKept: tab.set("playground", { text: next.text, sample: next.sample }) };
    redraw(draft);
  }

  function change({ text = null, sample = null }, { typed = 0 } = {}) {
    const goesOn = typed && typed - draft.typed < TYPING_PAUSE_MS;
    const earlier = goesOn ? draft.earlier : [...draft.earlier, { text: draft.text, sample: draft.sample }].slice(-MAX_UNDO);
    become({ text, sample, earlier, typed });
  }

  const undo = () => become({ ...draft.earlier.at(-1), earlier: draft.earlier.slice(0, -1), typed: 0 });
  return { ...draft, change, undo: draft.earlier.length ? undo : null };
}
