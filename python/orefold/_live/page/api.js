// This module makes the page's requests to the server.

const PASSWORD_KEY = "orefold password";
const TOO_LARGE = 422;
const FIRST_PAGE_ROWS = 100_000;
const LEAST_PAGE_ROWS = 50;

/** This is a request that failed. Its status is 0 if the server did not answer. */
class RequestError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasPassword = () => sessionStorage.getItem(PASSWORD_KEY) !== null;
export const keepPassword = (password) => sessionStorage.setItem(PASSWORD_KEY, password);

async function send(route, cube, { body, signal }) {
  const address = cube === null ? route : `${route}?${new URLSearchParams({ cube })}`;
  const headers = { "Content-Type": "application/json" };
  if (hasPassword()) headers.Authorization = `Bearer ${sessionStorage.getItem(PASSWORD_KEY)}`;
  try {
    const response = await fetch(address, { method: body ? "POST" : "GET", headers, body, signal });
    return { response, text: await response.text() };
  } catch {
    throw new RequestError(0, "No answer from the server");
  } finally {
    signal?.throwIfAborted(); // An answer that has been superseded is never used.
  }
}

async function request(route, cube, options) {
  const { response, text } = await send(route, cube, options);
  if (response.ok) return text;
  const isOurs = response.headers.get("Content-Type")?.includes("json");
  throw new RequestError(response.status, isOurs ? JSON.parse(text).error : text);
}

/** Describes a cube. A cube of null is the server's first. */
export async function fetchInfo(cube) {
  return JSON.parse(await request("api/info", cube, {}));
}

// Numbers stay as their digits, since JavaScript would round a long one.
const keepDigits = (_key, value, context) => (typeof value === "number" ? (context?.source ?? String(value)) : value);

/** A client queries one cube, until its signal aborts. */
export class Client {
  constructor(cube, signal) {
    this.cube = cube;
    this.signal = signal;
  }

  /** Returns the result's `columns` and `rows`. */
  async query(sql) {
    const options = { body: JSON.stringify({ sql }), signal: this.signal };
    return JSON.parse(await request("api/query", this.cube, options), keepDigits);
  }

  /** Returns the whole result of an ordered query, in pages if it is over the server's limits. */
  async queryAll(sql, pageRows = FIRST_PAGE_ROWS) {
    try {
      const pages = [];
      do {
        pages.push(await this.query(`${sql}\nLIMIT ${pageRows} OFFSET ${pages.length * pageRows}`));
      } while (pages.at(-1).rows.length === pageRows);
      return { columns: pages[0].columns, rows: pages.flatMap((page) => page.rows) };
    } catch (error) {
      if (error.status !== TOO_LARGE || pageRows <= LEAST_PAGE_ROWS) throw error;
      return await this.queryAll(sql, Math.ceil(pageRows / 4));
    }
  }
}

/** Returns a function that makes a client, and aborts the requests of the one that it made before. */
export function supersedingClients() {
  let controller = null;
  return (cube) => {
    controller?.abort();
    controller = new AbortController();
    return new Client(cube, controller.signal);
  };
}
