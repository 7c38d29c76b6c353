// The headline figures, and the tables of models, keys and turns.

import { cost, count, counted, dollars, duration, el, empty, modelName, share, swatch, table, tokens, withAttributes } from "./view.js";

const NEAR_CAP = 0.8;
const FIRST_TURNS = 8;
const OUTCOMES = { completed: "Completed", incomplete: "Cut short", failed: "Failed", abandoned: "Abandoned" };

const note = (text) => el("span", "note", text);

export function figures(total) {
  const figure = (title, value, detail) => el("div", "card", el("dt", "", title), el("dd", "value", value), el("dd", "muted", detail));
  const unpriced = total.unpriced ? `, ${count(total.unpriced)} unpriced` : "";
  const slowest = total.first_token_p95 === null ? "No replies yet" : `Median; 95% within ${duration(total.first_token_p95)}`;
  return [
    figure("Spend", cost(total), counted(total.turns, "turn") + unpriced),
    figure("Cache hit rate", share(total.cache_read, total.input), saving(total.cache_saving)),
    figure("Time to first token", duration(total.first_token_median), slowest),
    figure("Errors", count(total.errors), counted(total.failovers, "failover")),
  ];
}

function saving(amount) {
  if (amount === null) return "Saving unknown";
  return amount < 0 ? `Cost ${dollars(-amount)} in cache writes` : `Saved ${dollars(amount)}`;
}

export function models(rows, seriesOf) {
  if (!rows.length) return [empty("No models used", "Each model's tokens, speed and cost will show here.")];
  const name = (row) => el("span", "named", swatch(row.cost ? seriesOf(row.name).style : "none"), modelName(row.name));
  const columns = [
    { title: "Model", kind: "name", cell: name },
    { title: "Turns", kind: "number", cell: (row) => count(row.turns) },
    { title: "Input", kind: "number wide", cell: (row) => tokens(row.input) },
    { title: "Output", kind: "number wide", cell: (row) => tokens(row.output) },
    { title: "Cached", kind: "number medium", cell: (row) => share(row.cache_read, row.input) },
    { title: "First token", kind: "number medium", cell: (row) => duration(row.first_token_median) },
    { title: "Errors", kind: "number medium", cell: (row) => count(row.errors) },
    { title: "Saved", kind: "number wide", cell: (row) => dollars(row.cache_saving) },
    { title: "Cost", kind: "number strong", cell: cost },
  ];
  return [table("Use of each model in this period", columns, rows)];
}

export function keys({ keys, gateway, by_key, total }) {
  const used = new Map(by_key.map((row) => [row.name, row]));
  const live = new Set(keys.map((key) => key.name));
  const rows = [
    ...(gateway ? [{ ...gateway, name: "Whole gateway", about: "Every key together", used: total }] : []),
    ...keys.map((key) => ({ ...key, about: key.models.join(", ") || "All models", used: used.get(key.name) })),
    ...by_key.filter(({ name }) => !live.has(name)).map((row) => ({ name: row.name, about: "Revoked", used: row })),
  ];
  const columns = [
    { title: "Key", kind: "name", cell: (row) => [row.name, note(row.about)] },
    { title: "Today", kind: "cap", cell: (row) => against(row.today, row.daily_usd, `Daily cap of ${row.name}`) },
    { title: "This month", kind: "cap", cell: (row) => against(row.month, row.monthly_usd, `Monthly cap of ${row.name}`) },
    { title: "In this period", kind: "number strong medium", cell: (row) => (row.used ? cost(row.used) : dollars(0)) },
  ];
  return [table("Each key's spend against its caps", columns, rows)];
}

function against(spent, cap, label) {
  if (spent === undefined) return "–";
  if (cap === null) return [dollars(spent), note("No cap")];
  const used = spent >= cap ? 1 : spent / cap;
  const fill = el("div", used === 1 ? "full" : used >= NEAR_CAP ? "near" : "");
  fill.style.width = `${used * 100}%`;
  const meter = withAttributes(el("div", "meter", fill), { role: "meter", "aria-label": label, "aria-valuenow": Math.floor(used * 100) });
  return [dollars(spent), " ", el("span", "muted whole", `of ${dollars(cap)}`), " ", used === 1 && el("span", "chip failed", "Capped"), meter];
}

export function recent(turns) {
  if (!turns.length) return [empty("No turns yet", "Only counts and costs are recorded, never content.")];
  const columns = [
    { title: "Model", kind: "name", cell: (turn) => [turn.model || turn.requested || modelName(""), note(`${turn.key} · ${moment(turn.time)}`)] },
    { title: "Outcome", cell: outcome },
    { title: "Input", kind: "number medium", cell: (turn) => tokens(turn.usage.input) },
    { title: "Output", kind: "number wide", cell: (turn) => tokens(turn.usage.output) },
    { title: "Cached", kind: "number medium", cell: ({ usage }) => share(usage.cache_read, usage.input) },
    { title: "First token", kind: "number wide", cell: (turn) => duration(turn.first_token_ms) },
    { title: "Duration", kind: "number wide", cell: (turn) => duration(turn.duration_ms) },
    { title: "Cost", kind: "number strong", cell: cost },
  ];
  const list = el("div");
  const more = withAttributes(el("button", "more"), { type: "button" });
  let all = false;
  function draw() {
    list.replaceChildren(table("The latest turns, newest first", columns, all ? turns : turns.slice(0, FIRST_TURNS)));
    more.textContent = all ? "Show fewer" : `Show the last ${turns.length}`;
  }
  more.addEventListener("click", () => {
    all = !all;
    draw();
  });
  draw();
  return turns.length > FIRST_TURNS ? [list, more] : [list];
}

function outcome(turn) {
  const details = [turn.error?.replaceAll("_", " "), turn.failover && "failed over"].filter(Boolean);
  return [el("span", `chip ${turn.outcome}`, OUTCOMES[turn.outcome]), details.length > 0 && note(details.join(", "))];
}

function moment(seconds) {
  const style = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23", timeZoneName: "short" };
  return new Date(seconds * 1000).toLocaleString("en-US", style);
}
