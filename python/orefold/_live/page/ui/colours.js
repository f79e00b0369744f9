// A member keeps its colour while the page is open, whatever its rank and whichever others are shown.

const COLOURS = [...Array(10).keys()]; // The theme has these many.

const coloursByLevel = new Map(); // Each has the colours by member, from the member that was shown longest ago.

/** Returns an unused colour, or else takes that of the member that has been out of the charts for longest. */
function spareColour(colours, shown) {
  const used = [...colours.values()];
  if (used.length < COLOURS.length) return COLOURS.find((colour) => !used.includes(colour));
  const [member, colour] = [...colours].find(([one]) => !shown.includes(one));
  colours.delete(member);
  return colour;
}

/** Returns a different style for each of a level's members that are shown together. */
export function stylesOf(level, members) {
  if (!coloursByLevel.has(level.id)) coloursByLevel.set(level.id, new Map());
  const colours = coloursByLevel.get(level.id);
  return members.map((member) => {
    const colour = colours.get(member) ?? spareColour(colours, members);
    colours.delete(member);
    colours.set(member, colour);
    return `series-${colour}`;
  });
}
