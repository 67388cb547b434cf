// The chosen topic's subscribers.
import { byId, element, setText, showList, showPill } from "./dom.js";
import { brief, byteRate, bytes, count, delay, plural, roundTrip } from "./format.js";

const MOST_SHOWN = 200;
const TONES = {
  live: "good",
  joining: "busy",
  applying: "busy",
  stalled: "warn",
  repairing: "warn",
};

function makeRow() {
  const cell = (...children) => element("td", "", ...children);
  const number = () => element("td", "number");
  return element(
    "tr",
    "",
    cell(element("small"), element("span")),
    cell(element("span")),
    number(),
    cell(element("span", "meter", element("i")), element("small")),
    cell(),
    ...Array.from({ length: 8 }, number),
  );
}

function showRow(row, subscriber) {
  const [who, state, lag, inFlight, sees, ...counters] = row.children;
  setText(who.firstChild, `#${subscriber.id} `);
  setText(who.lastChild, subscriber.user);
  who.title = subscriber.client ? `client ${subscriber.client}` : "";
  showPill(state.firstChild, subscriber.state, TONES[subscriber.state]);
  setText(lag, count(subscriber.lag));

  const used = Math.max(
    subscriber.window_frames / subscriber.max_window_frames,
    subscriber.window_bytes / subscriber.max_window_bytes,
  );
  const bar = inFlight.querySelector("i");
  bar.style.width = `${Math.min(100 * used || 0, 100)}%`;
  bar.className = used >= 1 ? "full" : "";
  setText(
    inFlight.lastChild,
    `${subscriber.window_frames}/${subscriber.max_window_frames} · ${bytes(subscriber.window_bytes)}`,
  );

  const pace = subscriber.min_interval_us ? `, ${brief(1e6 / subscriber.min_interval_us)}/s` : "";
  setText(sees, (subscriber.cells ? plural(subscriber.cells, "cell") : "all") + pace);
  const { lag_us, link, bytes_out, conflated, repairs, baselines, divergences } = subscriber;
  [
    delay(lag_us),
    roundTrip(link),
    byteRate(link.send_rate),
    bytes(bytes_out),
    ...[conflated, repairs, baselines, divergences].map(count),
  ].forEach((text, i) => setText(counters[i], text));
}

export function showSubscribers(topic) {
  const all = topic.subscribers ?? [];
  const shown = all
    .toSorted((a, b) => b.lag - a.lag)
    .slice(0, MOST_SHOWN)
    .sort((a, b) => a.id - b.id);
  showList(byId("subscriber-rows"), shown, makeRow, showRow);
  let note = "";
  if (!topic.subscribers) note = "Only an admin of the topic sees its subscribers.";
  if (all.length > shown.length) note = `These lag the most, of ${count(all.length)}.`;
  setText(byId("subscribers-note"), note);
}
