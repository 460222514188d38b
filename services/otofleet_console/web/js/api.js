// Calls to the HTTP API. A failure throws an Error whose message is fit to show.

export const credentials = { headers: {}, onRefused() {} };

export async function request(method, path, body, query = {}) {
  const given = Object.entries(query).filter(
    ([, value]) => value !== undefined && value !== null && value !== "",
  );
  const url = new URL(`../api${path}?${new URLSearchParams(given)}`, import.meta.url);
  const isJson = body !== undefined && !(body instanceof Blob);
  const headers = {
    ...credentials.headers,
    "Content-Type": isJson ? "application/json" : "application/octet-stream",
  };
  const response = await fetch(url, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(
    () => {
      throw new Error("The server cannot be reached.");
    },
  );
  if (response.ok) return response;
  if (response.status === 401) credentials.onRefused();
  const fallback =
    response.status === 413 ? "that is too large to send" : `the server answered ${response.status}`;
  const { detail = fallback } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(sentence(detail)), { status: response.status });
}

export async function api(...call) {
  const response = await request(...call);
  return response.status === 204 ? null : response.json();
}

export const get = (path, query) => api("GET", path, undefined, query);

function sentence(text) {
  const startsWithName = /^\S*[.:]/.test(text);
  return (startsWithName ? text : text[0].toUpperCase() + text.slice(1)).replace(/\.?$/, ".");
}
