// The admin API. Paths are relative, so the page also works under a prefix.

export const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value != null));

export async function api(path, values = {}, options = {}) {
  const url = new URL(`api/${path}?${query(values)}`, location.origin + location.pathname);
  const response = await fetch(url, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The proxy does not answer. Is it still running?");
  });
  if (response.status === 204) return null;
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(typeof body.detail === "string" ? body.detail : `Error ${response.status}.`);
  return body;
}

export function notify(error) {
  if (error?.name === "AbortError") return;
  const notice = document.getElementById("notice");
  notice.hidden = !error;
  notice.textContent = error ? error.message.replace(/^./, (letter) => letter.toUpperCase()) : "";
}
