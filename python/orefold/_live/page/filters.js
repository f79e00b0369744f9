import { query } from "./api.js";
import { byId, element } from "./dom.js";
import { memberText, valueText } from "./format.js";
import { leadersQuery } from "./sql.js";
import { filtered } from "./view.js";

const LISTED_MEMBERS = 200;
const NAMED_IN_A_CHIP = 3;
const PROMPTS = { text: "Search", number: "Find a number", time: "From a date, such as 2026-01-31" };

let requests = 0; // A late answer may be for an earlier search, or for another level.

/** Lets the user tick members of a level, among those that the other filters leave. */
export function pick(level, view, go) {
  const chosen = new Set(view.filters.find((filter) => filter.level === level)?.values);
  const others = filtered(view, level, []).filters;
  const search = byId("search");

  function entry([member, count]) {
    const box = element("input", { type: "checkbox", checked: chosen.has(member) });
    box.onchange = () => (box.checked ? chosen.add(member) : chosen.delete(member));
    const name = element("span", { className: member === null ? "null" : "" }, memberText(level, member));
    return element("label", {}, box, name, element("span", { className: "faint" }, valueText(count)));
  }

  async function list() {
    const [request, sought] = [++requests, search.value];
    const sql = leadersQuery(level, { sql: "count(*)" }, others, LISTED_MEMBERS, sought);
    const found = await query(sql).catch(() => []); // Half of a date or a number matches nothing yet.
    if (request !== requests) return;
    const unlisted = sought ? [] : [...chosen].filter((member) => !found.some(([one]) => one === member));
    const remark = { 0: "Nothing matches.", [LISTED_MEMBERS]: "There may be more. Search for them." }[found.length];
    const entries = [...unlisted.map((member) => [member, null]), ...found].map(entry);
    byId("members").replaceChildren(...entries, element("div", { className: "faint" }, remark ?? ""));
  }

  const finish = (excludes) => () => {
    byId("picker").close();
    go((now) => filtered(now, level, [...chosen], excludes));
  };
  byId("picker-title").textContent = level.label;
  byId("members").replaceChildren();
  const placeholder = PROMPTS[level.kind] ?? "";
  Object.assign(search, { value: "", placeholder, hidden: !placeholder, oninput: list });
  byId("apply").onclick = finish(false);
  byId("exclude").onclick = finish(true);
  byId("cancel").onclick = () => byId("picker").close();
  byId("picker").showModal();
  list();
}

export function chips(view, go) {
  return view.filters.map(({ level, values, excludes }) => {
    const names = values.slice(0, NAMED_IN_A_CHIP).map((value) => memberText(level, value));
    const more = values.length > names.length ? ` and ${values.length - names.length} more` : "";
    const text = `${level.label} ${excludes ? "≠" : "="} ${names.join(", ")}${more}`;
    const remove = () => go((now) => filtered(now, level, []));
    return element(
      "span",
      { className: "chip" },
      element("button", { title: text, onclick: () => pick(level, view, go) }, text),
      element("button", { ariaLabel: `Remove the filter on ${level.label}`, onclick: remove }, "×"),
    );
  });
}
