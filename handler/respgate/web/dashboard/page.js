// Asks for the token, fetches the figures and puts them on the page.

import { chart, palette } from "./chart.js";
import * as tables from "./tables.js";
import { day } from "./view.js";

const KEPT = "respgate.token";
const PARTS = ["figures", "chart", "models", "keys", "recent", "caller"];
const WRONG = "That token is wrong, or has been revoked.";
const $ = (id) => document.getElementById(id);

let token = sessionStorage.getItem(KEPT);
let loading = new AbortController();

async function load() {
  loading.abort(); // A slow answer must not replace a newer one.
  const { signal } = (loading = new AbortController());
  $("problem").textContent = "";
  document.body.setAttribute("aria-busy", "true");
  try {
    const days = $("period").querySelector(":checked").value;
    const reply = await fetch(`/dashboard/data?days=${days}`, { headers: { authorization: `Bearer ${token}` }, signal });
    if (reply.status === 401) return signOut(WRONG);
    const body = await reply.json();
    if (reply.ok) show(body);
    else fail(body.error?.message ?? `The gateway answered with status ${reply.status}.`);
  } catch (error) {
    if (signal.aborted) return;
    console.warn(error);
    fail("The gateway could not be reached. Try again.");
  }
}

function show(data) {
  sessionStorage.setItem(KEPT, token);
  const seriesOf = palette(data.models);
  const [first, last] = [data.days[0], data.days.at(-1)].map(({ total }) => day(total.name, { year: "numeric" }));
  $("range").textContent = first === last ? last : `${first} to ${last}`;
  $("caller").textContent = data.caller;
  $("figures").replaceChildren(...tables.figures(data.total));
  $("chart").replaceChildren(...chart(data, seriesOf));
  $("models").replaceChildren(...tables.models(data.models, seriesOf));
  $("keys").replaceChildren(...tables.keys(data));
  $("recent").replaceChildren(...tables.recent(data.recent));
  $("status").textContent = `Showing ${$("range").textContent}, as of ${new Date().toLocaleTimeString()}.`;
  $("token").value = "";
  const signingIn = !$("sign-in").hidden;
  settle({ signedIn: true });
  if (signingIn) $("title").focus();
}

function fail(message) {
  $("problem").textContent = message;
  settle({ signedIn: !$("report").hidden });
}

function signOut(message) {
  loading.abort();
  token = null;
  sessionStorage.removeItem(KEPT);
  for (const id of PARTS) $(id).replaceChildren();
  $("problem").textContent = message;
  settle({ signedIn: false });
  $("token").select();
  $("token").focus();
}

function settle({ signedIn }) {
  document.body.removeAttribute("aria-busy");
  $("sign-in").hidden = signedIn;
  $("report").hidden = $("account").hidden = !signedIn;
}

$("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  token = $("token").value.trim();
  if (/^[ -~]+$/.test(token)) load();
  else signOut(WRONG); // No header could carry it.
});
$("sign-out").addEventListener("click", () => signOut(""));
$("period").addEventListener("change", load);
$("refresh").addEventListener("click", load);

if (token) load();
else signOut("");
