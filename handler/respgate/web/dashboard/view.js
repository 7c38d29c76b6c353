// Builds elements and words figures. Strings only ever become text nodes.

export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

export function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

export const empty = (title, ...advice) => el("div", "empty", el("b", "", title), el("p", "muted", ...advice));
export const swatch = (series) => el("span", `swatch ${series}`);
export const modelName = (name) => name || "No model reached";

const LOCALE = "en-US";
const short = new Intl.NumberFormat(LOCALE, { notation: "compact", maximumFractionDigits: 1 });

export const count = (number) => number.toLocaleString(LOCALE);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const tokens = (number) => short.format(number);
export const share = (part, whole) => (whole ? `${Math.floor((part / whole) * 100)}%` : "–");

export function duration(ms) {
  if (ms === null) return "–";
  return ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function dollars(amount, digits = amount && Math.abs(amount) < 0.01 ? 4 : 2) {
  if (amount === null) return "Unknown";
  if (amount > 0 && amount < 0.0001 && digits <= 4) return "<$0.0001";
  return amount.toLocaleString(LOCALE, { style: "currency", currency: "USD", minimumFractionDigits: digits });
}

export function cost({ cost, estimated, unpriced }) {
  return cost === null ? dollars(null) : `${estimated ? "~" : ""}${dollars(cost)}${unpriced ? "+" : ""}`;
}

export function day(iso, options = {}) {
  return new Date(iso).toLocaleDateString(LOCALE, { month: "short", day: "numeric", timeZone: "UTC", ...options });
}

// Each column is { title, cell(row), kind }. The first one heads its row.
export function table(label, columns, rows) {
  const heads = columns.map(({ title, kind }) => withAttributes(el("th", kind, title), { scope: "col" }));
  const line = (row) =>
    columns.map(({ cell, kind }, index) =>
      withAttributes(el(index ? "td" : "th", kind, ...[cell(row)].flat()), index ? {} : { scope: "row" }),
    );
  const body = el("tbody", "", ...rows.map((row) => el("tr", "", ...line(row))));
  return el("table", "", el("caption", "unseen", label), el("thead", "", el("tr", "", ...heads)), body);
}
