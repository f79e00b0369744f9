// A value is a measure, which may be divided by another (`per`) or shown as a share. In the table it has one part, and
// three more when it is compared with the period before. Numbers are strings of digits, as the server gives them.

export const SHARES = { total: "% of total", row: "% of row", column: "% of column" };
const COMPARED_PARTS = { previous: "Previous", change: "Change", percent: "Change %" };

const PLAIN_DECIMAL = /^-?\d+(\.\d+)?$/;

/** A share makes sense only of a count or a sum. */
export const hasShares = (measure, per) => !per && Boolean(measure.adds || measure.isDistinctCount);

export function valueOf(measure, per = null, share = null) {
  const amountLabel = per ? `${measure.label} / ${per.label}` : measure.label;
  return {
    measure,
    per,
    share,
    id: [measure.id, per && `/ ${per.id}`, share && SHARES[share]].filter(Boolean).join(" "),
    label: share ? `${amountLabel}, ${SHARES[share]}` : amountLabel,
    amountLabel,
    isNumber: measure.isNumber,
    emptyIsZero: hasShares(measure, per), // A member that has appeared or vanished then has a change.
    stacks: Boolean(measure.adds) && !per && share !== "column",
  };
}

export const isCompared = (view, value) => view.compares && value.isNumber;

/** Returns what the table has under each column: every value's `part`s, with their labels. */
export function figuresOf(view) {
  return view.values.flatMap((value) => {
    const compared = Object.entries(isCompared(view, value) ? COMPARED_PARTS : {});
    return [
      { value, part: "current", label: value.label, fullLabel: value.label },
      ...compared.map(([part, label]) => ({ value, part, label, fullLabel: `${value.label}, ${label.toLowerCase()}` })),
    ];
  });
}

export function quotient(dividend, divisor) {
  return dividend === null || divisor === null || Number(divisor) === 0 ? null : String(dividend / divisor);
}

/** Integers and decimals are subtracted without rounding, however long they are. */
function difference(one, other) {
  if (!PLAIN_DECIMAL.test(one) || !PLAIN_DECIMAL.test(other)) return String(one - other);
  const parts = [one, other].map((number) => number.split("."));
  const scale = Math.max(...parts.map(([, fraction = ""]) => fraction.length));
  const [left, right] = parts.map(([whole, fraction = ""]) => BigInt(whole + fraction.padEnd(scale, "0")));
  const digits = String(left < right ? right - left : left - right).padStart(scale + 1, "0");
  const unsigned = scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits;
  return left < right ? `-${unsigned}` : unsigned;
}

/** Returns a part of a value, from `numberIn(period)`. `Scope.figure` is the same in SQL, for sorting. */
export function partOf(value, part, numberIn) {
  if (part === "current" || part === "previous") return numberIn(part);
  const [current, previous] = [numberIn("current"), numberIn("previous")];
  const known = [current, previous].filter((number) => number !== null).length;
  if (known < (value.emptyIsZero ? 1 : 2)) return null;
  const change = difference(current ?? "0", previous ?? "0");
  if (part === "change") return change;
  return current < 0 || previous < 0 ? null : quotient(change, previous); // A percentage needs positive numbers.
}
