// The playground's text and its undo history. The text may be private, so it is kept only in this tab.

import { tab } from "./storage.js";
import { useState } from "./view.js";

const MAX_UNDO = 30;
const TYPING_PAUSE_MS = 1000;

// `sample` names the sample that stands in for the text until that is first edited. `route` holds the API, model and
// profile that a curl command or a saved conversation named, once the text is its bare body. `error` is what the
// provider answered.
const EMPTY = { text: null, sample: null, route: null, error: "" };
let draft = { now: { ...EMPTY, sample: "broken", ...tab.get("playground") }, earlier: [], later: [], typed: 0, isKept: true };

export function useDraft() {
  const [, redraw] = useState();

  function become(now, earlier, later, typed = 0) {
    draft = { now, earlier, later, typed, isKept: tab.set("playground", now) };
    redraw(draft);
  }

  function change(next, { typed = 0 } = {}) {
    const goesOn = typed && typed - draft.typed < TYPING_PAUSE_MS;
    become({ ...EMPTY, ...next }, goesOn ? draft.earlier : [...draft.earlier, draft.now].slice(-MAX_UNDO), [], typed);
  }

  return {
    ...draft.now,
    typed: draft.typed,
    isKept: draft.isKept,
    replace: change, // For another request, which inherits nothing.
    edit: (next, how) => change({ ...draft.now, ...next }, how),
    canUndo: draft.earlier.length > 0,
    undo: () => draft.earlier.length && become(draft.earlier.at(-1), draft.earlier.slice(0, -1), [draft.now, ...draft.later]),
    redo: () => draft.later.length && become(draft.later[0], [...draft.earlier, draft.now], draft.later.slice(1)),
  };
}
