// Asks the service, and turns every way of failing into a sentence for people.
import { byId } from "./dom.js";
import { forPeople } from "./wording.js";

const PATIENCE_SECONDS = 20;

// `field` names the part of the form that is at fault, if one is.
export class Failure extends Error {
  constructor(message, field) {
    super(message);
    this.field = field;
  }
}

// A header holds bytes. These are UTF-8, as curl sends them.
export const asHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text.trim()));

// The reply to a POST: parsed JSON, or what `as` names, "text" or "blob".
// `body` is a request's fields, or a Blob. It throws a Failure, or the reason of `signal`.
export async function ask(path, body, { signal, as = "json", seconds = PATIENCE_SECONDS }) {
  const key = byId("key").value;
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), seconds * 1000);
  try {
    const response = await fetch(path, {
      method: "POST",
      headers: key ? { "X-API-Key": asHeader(key) } : {},
      body: body instanceof Blob ? body : new Blob([JSON.stringify(body)], { type: "application/json" }),
      signal: AbortSignal.any([signal, patience.signal]),
    });
    if (response.headers.get("Content-Type")?.startsWith("text/html")) throw fromProxy(response);
    if (!response.ok) throw await refusalIn(response, key);
    return await response[as]();
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof Failure) throw error;
    throw new Failure(patience.signal.aborted
      ? `The service did not answer within ${seconds} seconds. Try again.`
      : "The service could not be reached, or its answer broke off. Check your connection, and try again.");
  } finally {
    clearTimeout(timer);
  }
}

function fromProxy({ ok, status }) {
  if (status === 413) return new Failure("This is larger than the proxy in front of the service lets through.");
  if (ok || status === 401 || status === 403) {
    return new Failure("Another page answered in the service’s place. Reload: you may need to sign in again.");
  }
  return new Failure(`The service is not answering: a proxy in front of it gave error ${status}. Try again shortly.`);
}

async function refusalIn(response, key) {
  const detail = (await response.json().catch(() => null))?.detail;
  if (!detail) return fromProxy(response);
  if (response.status === 401) {
    return new Failure(key ? "This key is not right." : "Enter the service’s API key.", "key");
  }
  if (response.status === 413) return new Failure(detail.replace("The body", "The table"), "formula");
  if (!Array.isArray(detail)) return new Failure(detail);
  return new Failure(forPeople(detail[0].msg), detail[0].loc[1] ?? "formula");
}

// One kind of work at a time: starting it again, or cancelling, drops the reply that was awaited.
export class Task {
  #running;

  constructor(onFailure) {
    this.onFailure = onFailure;
  }

  cancel() {
    this.#running?.abort();
  }

  async run(work) {
    this.cancel();
    const { signal } = (this.#running = new AbortController());
    try {
      await work(signal);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Failure)) throw error;
      this.onFailure(error);
    }
  }
}
