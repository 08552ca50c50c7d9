// Calls to the service. Paths are relative, so the console also works behind a path prefix.

const STORED_KEY = "plugat admin key";
const PATIENCE_S = 30; // for an ordinary call, and for an upload that makes no progress
export const LONG_PATIENCE_S = 600; // for a call that reads or sends a whole file

export const key = {
  get: () => sessionStorage.getItem(STORED_KEY),
  set: (value) => sessionStorage.setItem(STORED_KEY, value),
  forget: () => sessionStorage.removeItem(STORED_KEY),
};

/**
 * Its events: "refused" when the service does not accept the key,
 * "model" when it turns out to have another model, and "ended" when the user signs out.
 */
export const session = new EventTarget();

let calls = new AbortController();
session.addEventListener("ended", () => {
  calls.abort();
  calls = new AbortController();
});

/** Something that the user can read and act on. */
export class Problem extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

/** The names of the uploaded files, by id. The service's errors know a deleted file only by its id. */
export const fileNames = new Map();

const withFileNames = (message) =>
  message.replace(/(?<=data set )\w+/g, (id) => (fileNames.has(id) ? `“${fileNames.get(id)}”` : id));

const NO_ANSWER = "The service does not answer. Check that it is running, and try again.";
const tooSlow = (seconds) => new Problem(`The service gave no answer in ${seconds} seconds.`);

// A header holds bytes, and the service compares them with the key's UTF-8.
const bearer = (value = key.get()) =>
  `Bearer ${String.fromCharCode(...new TextEncoder().encode(value ?? ""))}`;

function refusal(status, document, sent) {
  // A late answer to an earlier key says nothing of the one that is being typed now.
  if (status === 401 && sent === bearer()) session.dispatchEvent(new Event("refused"));
  const detail = document?.detail ?? `The answer was an error, with the status ${status}.`;
  return new Problem(withFileNames(String(detail)), status);
}

/**
 * The time limit covers the answer's body too, which `read` takes from the response.
 * A call with `keepalive` outlasts signing out, and the page. If it may start after that, give it its `key`.
 */
async function send(method, path, options = {}) {
  const { body, signal: given, seconds = PATIENCE_S, read = "json", keepalive = false } = options;
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(tooSlow(seconds)), 1000 * seconds);
  const signal = AbortSignal.any([!keepalive && calls.signal, late.signal, given].filter(Boolean));
  const headers = { Authorization: bearer(options.key), ...options.headers };
  try {
    const response = await fetch(path, {
      method,
      headers,
      signal,
      keepalive,
      body: JSON.stringify(body),
      cache: "no-store",
    });
    if (response.ok) return await response[read]();
    const document = await response.json().catch(() => null); // a proxy's error is not JSON
    throw refusal(response.status, document, headers.Authorization);
  } catch (error) {
    signal.throwIfAborted();
    throw error instanceof Problem ? error : new Problem(NO_ANSWER);
  } finally {
    clearTimeout(timer);
  }
}

export const get = (path, options) => send("GET", path, options);
export const put = (path, body) => send("PUT", path, { body });
export const post = (path, body, options) => send("POST", path, { body, ...options });
export const patch = (path, body, options) => send("PATCH", path, { body, ...options });
export const remove = (path) => send("DELETE", path, { read: "text" });

/**
 * Start a job. If the answer is lost, the job may still have been made. So the same request keeps its
 * idempotency key until it is answered, even through a reload, and cannot make a second job.
 */
export async function startJob(path, body) {
  const request = `${path} ${JSON.stringify(body)}`;
  const unanswered = sessionStorage.getItem(request);
  const headers = { "Idempotency-Key": unanswered ?? randomId() };
  sessionStorage.setItem(request, headers["Idempotency-Key"]);
  const job = await post(path, body, { headers, seconds: LONG_PATIENCE_S });
  sessionStorage.removeItem(request);
  return unanswered && job.status === "cancelled" ? startJob(path, body) : job;
}

// Not randomUUID, which a page that is served over plain HTTP lacks.
export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** For `.catch`: null in place of a thing that does not exist, or no longer does. */
export function unlessMissing(error) {
  if (error.status !== 404) throw error;
  return null;
}

/** Through XMLHttpRequest, because fetch does not tell how far an upload is. */
export function upload(path, file, { onProgress, signal: given }) {
  const request = new XMLHttpRequest();
  const signal = AbortSignal.any([calls.signal, given]);
  const sent = bearer();
  let timer;
  return new Promise((resolve, reject) => {
    const stop = (reason) => (reject(reason), request.abort());
    function wait(seconds) {
      clearTimeout(timer);
      timer = setTimeout(() => stop(tooSlow(seconds)), 1000 * seconds);
    }
    signal.addEventListener("abort", () => stop(signal.reason));
    request.open("POST", path);
    request.setRequestHeader("Authorization", sent);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => {
      wait(loaded < total ? PATIENCE_S : LONG_PATIENCE_S);
      onProgress(loaded / total);
    };
    request.onerror = () =>
      reject(
        new Problem("The upload broke off. Check the service, or if the file has changed, choose it again."),
      );
    request.onload = () =>
      request.status === 201
        ? resolve(request.response)
        : reject(refusal(request.status, request.response, sent));
    wait(PATIENCE_S);
    request.send(file);
  }).finally(() => clearTimeout(timer));
}

/** A plain link cannot carry the key. */
export async function download(path, filename) {
  const content = await get(path, { read: "blob", seconds: LONG_PATIENCE_S });
  // Without its own type, a report can only be saved: it never opens as a page of this origin.
  const file = new Blob([content], { type: "application/octet-stream" });
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(file),
    download: filename,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
