// What the browser keeps for the page. It may be full, or block storage altogether, and the page must work anyway.

function attempt(work, otherwise) {
  try {
    return work();
  } catch {
    return otherwise;
  }
}

// Text that outlasts the tab.
export const preference = {
  get: (key) => attempt(() => localStorage.getItem(key), null),
  set: (key, text) => attempt(() => localStorage.setItem(key, text)),
};

// JSON values, until the tab is closed. `set` says whether the value was kept, and never leaves an older one behind.
export const tab = {
  get: (key) => attempt(() => JSON.parse(sessionStorage.getItem(key)), null),
  set: (key, value) => attempt(() => {
    sessionStorage.removeItem(key);
    sessionStorage.setItem(key, JSON.stringify(value));
    return true;
  }, false),
};
