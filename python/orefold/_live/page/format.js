const LETTERS_OF_GRAIN = { year: 4, month: 7, week: 10, day: 10, hour: 16, minute: 16, second: 19 };

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const large = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });

export const compactText = (number) => compact.format(number);

export function memberText(level, member) {
  if (member === null) return "NULL";
  if (member === "") return "(empty)";
  if (level.grain === "quarter") return `${member.slice(0, 4)} Q${Math.ceil(Number(member.slice(5, 7)) / 3)}`;
  return level.grain ? member.slice(0, LETTERS_OF_GRAIN[level.grain]) : String(member);
}

export function valueText(value) {
  if (/^-?\d+$/.test(value)) return BigInt(value).toLocaleString("en");
  if (typeof value !== "string" || !Number.isFinite(Number(value))) return String(value ?? "");
  return (Math.abs(value) < 1 && Number(value) !== 0 ? small : large).format(value);
}
