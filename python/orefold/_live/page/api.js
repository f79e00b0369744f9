async function bodyOf(response) {
  const text = await response.text();
  if (response.ok) return text;
  const isOurs = response.headers.get("Content-Type")?.includes("json");
  throw new Error(isOurs ? JSON.parse(text).error : text);
}

export async function info() {
  return JSON.parse(await bodyOf(await fetch("api/info")));
}

// Numbers stay as their digits, since JavaScript would round a long one.
const keepDigits = (_key, value, context) => (typeof value === "number" ? (context?.source ?? String(value)) : value);

export async function query(sql) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ sql }) };
  return JSON.parse(await bodyOf(await fetch("api/query", request)), keepDigits).rows;
}
