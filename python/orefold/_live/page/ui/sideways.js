// A table that is too wide gets a shadow and buttons, since its edge may fall between columns and look like its end.

import { byId } from "./dom.js";

const STEP = 0.8; // A button scrolls by this part of the columns in sight.

const table = byId("table");

export function showSidewaysCues() {
  const beyond = table.scrollWidth - table.clientWidth;
  const hasMore = beyond - table.scrollLeft > 1;
  byId("sideways").hidden = beyond <= 1;
  byId("columns-before").disabled = table.scrollLeft < 1;
  byId("columns-after").disabled = !hasMore;
  byId("table-frame").classList.toggle("has-more", hasMore);
}

function scroll(direction) {
  const pinned = table.querySelector("tr > .text:first-child")?.offsetWidth ?? 0;
  table.scrollBy({ left: direction * STEP * (table.clientWidth - pinned) });
}

byId("columns-before").onclick = () => scroll(-1);
byId("columns-after").onclick = () => scroll(1);
table.onscroll = showSidewaysCues;
addEventListener("resize", showSidewaysCues);
