// This editor picks a value's measure, its divisor and whether it shows as a share.

import { ROW_COUNT } from "../model/schema.js";
import { hasShares, SHARES, valueOf } from "../model/values.js";
import { changed, isAnswerable } from "../model/view.js";
import { element } from "./dom.js";
import { labelled, openPopup, popupForm } from "./popup.js";

function measureOptions(measures, chosen, isKept) {
  const option = (measure) =>
    element("option", { value: measure.id, selected: measure === chosen, disabled: !isKept(measure) }, measure.label);
  const groups = Map.groupBy(measures, (measure) => measure.group);
  return [...groups].map(([label, members]) => element("optgroup", { label }, members.map(option)));
}

/** Opens the editor for the value at a position, which is past the last for a new one. */
export function editValue(anchor, { schema, view, go }, position) {
  const isKept = (measure) => isAnswerable(schema, { ...view, values: [valueOf(measure)] });
  const isUnused = (measure) => isKept(measure) && !view.values.some((value) => value.measure === measure);
  const suggested = schema.measures.find((one) => isUnused(one) && /^(sum|avg)\(/.test(one.id)) ?? ROW_COUNT;
  const start = view.values[position] ?? valueOf(suggested);

  const measure = element("select", {}, measureOptions(schema.measures, start.measure, isKept));
  const divisors = measureOptions(schema.measures.filter((one) => one.isNumber), start.per, isKept);
  const per = element("select", {}, element("option", { value: "" }, "Nothing"), divisors);
  const shareOption = ([value, label]) => element("option", { value, selected: value === start.share }, label);
  const share = element("select", {}, Object.entries({ "": "Number", ...SHARES }).map(shareOption));

  const chosen = (select) => (select.disabled ? null : schema.measure(select.value));
  const enableWhatApplies = () => {
    per.disabled = !chosen(measure).isNumber;
    share.disabled = !hasShares(chosen(measure), chosen(per));
    if (share.disabled) share.value = "";
  };
  const apply = () => {
    const value = valueOf(chosen(measure), chosen(per), share.value || null);
    go((now) => changed(now, { values: now.values.toSpliced(position, 1, value) }));
  };
  const form = popupForm(apply, labelled("Measure", measure), labelled("Divided by", per), labelled("Show as", share));
  form.onchange = enableWhatApplies;
  enableWhatApplies();
  openPopup(anchor, position < view.values.length ? "Change the value" : "Add a value", form);
}
