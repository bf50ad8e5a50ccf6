// The view library. It makes text nodes of strings, so a caller's markup stays text.

import htm from "./vendor/htm/htm.module.js";

export const { render } = globalThis.preact;
export const { useEffect, useLayoutEffect, useRef, useState } = globalThis.preactHooks;
export const html = htm.bind(globalThis.preact.h);
