// This editor picks the members of a filter, among those that the rest of the view leaves. The server searches them.

import { supersedingClients } from "../api.js";
import { searchQuery } from "../model/queries.js";
import { Scope } from "../model/scope.js";
import { filtered } from "../model/view.js";
import { button, element, render, segments, wrappable } from "./dom.js";
import { countText, memberClass, memberText, shortened } from "./format.js";
import { openPopup, popupForm } from "./popup.js";

const LISTED_MEMBERS = 100;
const TYPING_MILLISECONDS = 150; // To abort a query at each key would cost the server more than this wait.
const MODES = { include: "Include", exclude: "Exclude" };

const newClient = supersedingClients();

/** Returns pairs of a member and its number of rows, with one pair too many if there are more. */
async function search({ schema, view }, level, sought) {
  const client = newClient(view.cube);
  if (sought) await new Promise((resolve) => setTimeout(resolve, TYPING_MILLISECONDS));
  // The range must be at a grain that the cube keeps with this level.
  const scope = await Scope.fetch(client, schema, { ...filtered(view, level, [null]), compares: false });
  const others = scope.with({ filters: filtered(view, level, []).filters });
  return (await client.query(searchQuery(others, level, sought, LISTED_MEMBERS + 1))).rows;
}

class FilterEditor {
  #listed = [];
  #remark = "";
  #modes = element("div");
  #list = element("div", { class: "list members", role: "group", "aria-label": "Members" });
  #status = element("span", { class: "faint", role: "status" });

  constructor(page, level) {
    const filter = page.view.filters.find((one) => one.level === level);
    Object.assign(this, { page, level, chosen: new Set(filter?.values) });
    this.#setMode(filter?.excludes ? "exclude" : "include");
  }

  open(anchor) {
    const { page, level, chosen } = this;
    const box = element("input", { type: "search", placeholder: "Search", "aria-label": "Search", autofocus: true });
    box.oninput = () => this.#find(box.value);
    box.onkeydown = (event) => {
      if (event.key === "Enter" && chosen.size === 0) event.preventDefault(); // There is nothing to apply yet.
    };
    const actions = [
      button(
        { class: "link", onclick: () => this.#choose([...chosen, ...this.#listed.map(([one]) => one)]) },
        "Select listed",
      ),
      button({ class: "link", onclick: () => this.#choose([]) }, "Clear"),
    ];
    const apply = () => page.go((now) => filtered(now, level, [...chosen], this.mode === "exclude"));
    const summary = element("div", { class: "bar" }, this.#status, actions);
    openPopup(anchor, `Filter on ${level.label}`, popupForm(apply, this.#modes, box, this.#list, summary));
    this.#find("");
  }

  #setMode(mode) {
    this.mode = mode;
    render(this.#modes, segments("Kind of filter", MODES, mode, (other) => this.#setMode(other)));
  }

  #choose(members) {
    this.chosen.clear();
    for (const member of members) this.chosen.add(member);
    this.#showList();
  }

  /** Without a search, the list starts with the chosen members that it would otherwise lack. */
  async #find(sought) {
    this.#list.ariaBusy = "true";
    try {
      const found = await search(this.page, this.level, sought);
      const listed = found.slice(0, LISTED_MEMBERS);
      const unlisted = sought ? [] : [...this.chosen].filter((member) => !listed.some(([one]) => one === member));
      this.#listed = [...unlisted.map((member) => [member, null]), ...listed];
      const more = found.length > listed.length ? "There are more members. Search to find them." : "";
      this.#remark = found.length === 0 ? "Nothing matches." : more;
    } catch (error) {
      if (error.name === "AbortError") return;
      [this.#listed, this.#remark] = [[], error.message];
    }
    this.#showList();
    Object.assign(this.#list, { scrollTop: 0, ariaBusy: "false" });
  }

  #entry([member, count]) {
    const onchange = ({ target }) => {
      if (target.checked) this.chosen.add(member);
      else this.chosen.delete(member);
      this.#showCount();
    };
    const text = memberText(this.level, member);
    return element(
      "label",
      { class: "item", title: text },
      element("input", { type: "checkbox", checked: this.chosen.has(member), onchange }),
      element("span", { class: memberClass(member) }, wrappable(shortened(text))),
      element("span", { class: "faint" }, count && countText(count)),
    );
  }

  #showList() {
    const entries = this.#listed.map((pair) => this.#entry(pair));
    this.#list.replaceChildren(...entries, element("p", { class: "faint" }, this.#remark));
    this.#showCount();
  }

  #showCount() {
    this.#status.textContent = `${countText(this.chosen.size)} selected`;
  }
}

export function editFilter(anchor, page, level) {
  new FilterEditor(page, level).open(anchor);
}
