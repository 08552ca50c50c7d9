// Calls to the service. Paths are relative, so the console also works behind a path prefix.

const STORED_KEY = "plugat admin key";

export const key = {
  get: () => sessionStorage.getItem(STORED_KEY),
  set: (value) => sessionStorage.setItem(STORED_KEY, value),
  forget: () => sessionStorage.removeItem(STORED_KEY),
};

/** It gets a "refused" event whenever the service does not accept the key. */
export const session = new EventTarget();

/** Something that the user can read and act on. */
export class Problem extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

const unreachable = () =>
  new Problem("The service does not answer. Check that it is running, and try again.");

// A header holds bytes, and the service compares them with the key's UTF-8.
const bearer = () => `Bearer ${String.fromCharCode(...new TextEncoder().encode(key.get() ?? ""))}`;

function refusal(status, document, sent) {
  // A late answer to an earlier key says nothing of the one that is being typed now.
  if (status === 401 && sent === bearer()) session.dispatchEvent(new Event("refused"));
  return new Problem(document?.detail ?? `The answer was an error, with the status ${status}.`, status);
}

async function send(method, path, { body, signal } = {}) {
  const headers = { Authorization: bearer() };
  const options = { method, headers, signal, body: JSON.stringify(body), cache: "no-store" };
  const response = await fetch(path, options).catch(() => {
    signal?.throwIfAborted();
    throw unreachable();
  });
  if (response.ok) return response;
  const document = await response.json().catch(() => null); // a proxy's error is not JSON
  throw refusal(response.status, document, headers.Authorization);
}

export const get = async (path) => (await send("GET", path)).json();
export const put = async (path, body) => (await send("PUT", path, { body })).json();
export const post = async (path, body, signal) => (await send("POST", path, { body, signal })).json();
export const remove = (path) => send("DELETE", path);

/** Through XMLHttpRequest, because fetch does not tell how far an upload is. */
export function upload(path, file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const sent = bearer();
    request.open("POST", path);
    request.setRequestHeader("Authorization", sent);
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () =>
      reject(
        new Problem("The upload broke off. Check the service, or if the file has changed, choose it again."),
      );
    request.onload = () =>
      request.status === 201
        ? resolve(request.response)
        : reject(refusal(request.status, request.response, sent));
    request.send(file);
  });
}

/** A plain link cannot carry the key. */
export async function download(path, filename) {
  // Without its own type, a report can only be saved: it never opens as a page of this origin.
  const file = new Blob([await (await send("GET", path)).blob()], { type: "application/octet-stream" });
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(file),
    download: filename,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
