// The popup is the one dialog in which menus and editors open. A refresh of the page leaves it alone.

import { button, byId, document, element } from "./dom.js";

const MARGIN = 8;
const SEARCHED_FROM = 12;
const STEPS = { ArrowDown: 1, ArrowUp: -1 };

export const NOT_KEPT = "The cube does not keep this together with the rest of the view.";

const popup = byId("popup");

export const closePopup = () => popup.close();

/** Puts the popup under its anchor, or as near as the window allows. */
function place(anchor) {
  const { left, bottom } = anchor.getBoundingClientRect();
  const within = (wanted, size, room) => `${Math.max(MARGIN, Math.min(wanted, room - size - MARGIN))}px`;
  popup.style.left = within(left, popup.offsetWidth, document.documentElement.clientWidth);
  popup.style.top = within(bottom + MARGIN / 2, popup.offsetHeight, document.documentElement.clientHeight);
}

export function openPopup(anchor, title, ...content) {
  popup.replaceChildren(element("div", {}, element("h2", { id: "popup-title" }, title), ...content));
  popup.showModal();
  place(anchor);
}

/** Returns a form that closes the popup and calls `apply` when it is submitted. */
export function popupForm(apply, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    closePopup();
    apply();
  };
  const buttons = [button({ onclick: closePopup }, "Cancel"), button({ type: "submit", class: "primary" }, "Apply")];
  return element("form", { onsubmit }, ...content, element("footer", {}, buttons));
}

export const labelled = (label, control) =>
  element("label", { class: "labelled" }, element("span", {}, label), control);

/** Returns a menu's button for a choice, which has a `label` and `choose`, and may have `note` and two flags. */
export function menuItem({ label, note, choose, isCurrent, isDisabled }) {
  const onclick = () => {
    closePopup();
    choose();
  };
  const attributes = { "aria-current": isCurrent && "true", disabled: isDisabled, title: isDisabled && NOT_KEPT };
  const details = note && element("span", { class: "faint", "aria-hidden": "true" }, note);
  return button({ class: "item", onclick, ...attributes }, element("span", {}, label), details);
}

/** Opens a menu of choices. A long one can be searched, and Enter takes the first match. */
export function openMenu(anchor, title, choices) {
  const list = element("div", { class: "list" }, choices.map(menuItem));
  const oninput = ({ target }) => {
    const matches = choices.filter(({ label }) => label.toLowerCase().includes(target.value.toLowerCase()));
    list.replaceChildren(...matches.map(menuItem));
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    list.querySelector(":enabled")?.click();
  };
  const search = element("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search",
    oninput,
    onkeydown,
  });
  const remark = element("p", { class: "faint" }, "The cube does not keep the grey ones with the rest of this view.");
  openPopup(
    anchor,
    title,
    choices.length > SEARCHED_FROM && search,
    list,
    choices.some((one) => one.isDisabled) && remark,
  );
}

/** The arrow keys move through the search box and the items of a list. */
popup.onkeydown = (event) => {
  const stops = [...popup.querySelectorAll("[type=search], .list :enabled")];
  const position = stops.indexOf(event.target);
  if (position < 0 || !(event.key in STEPS)) return;
  event.preventDefault();
  stops.at((position + STEPS[event.key]) % stops.length).focus();
};

// The dialog itself is hit only outside its content.
popup.onpointerdown = (event) => event.target === popup && closePopup();
