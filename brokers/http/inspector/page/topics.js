// The list of topics, and the chosen one's figures.
import { byId, element, setText, showList, showPill } from "./dom.js";
import { brief, bytes, count, delay, plural, roundTrip } from "./format.js";
import { drawSparkline, makeSparkline } from "./sparkline.js";

const MOST_LISTED = 200;

const TILES = [
  ["Entities", "entities", count],
  ["Commits", "commits", (rate) => `${brief(rate)}/s`],
  ["From the publisher", "bytes_in", (rate) => `${bytes(rate)}/s`],
  ["To subscribers", "bytes_out", (rate) => `${bytes(rate)}/s`],
  ["Worst lag", "worst_lag", (lag) => plural(lag, "commit")],
  ["Age", "age_us", (age) => (age === null ? "unknown" : delay(age))],
];

export const linkTo = (name) => `#${new URLSearchParams({ topic: name })}`;

const latest = (values, format) => (values.length === 0 ? "–" : format(values.at(-1)));

export function showTopics(topics, history, chosen) {
  const search = byId("topic-search").value.toLowerCase();
  const found = topics.filter((topic) => topic.topic.toLowerCase().includes(search));
  const make = () =>
    element("a", "", element("span", "name"), makeSparkline(), element("small"), element("small"));
  showList(byId("topics"), found.slice(0, MOST_LISTED), make, (link, topic) => {
    const [name, sparkline, size, rate] = link.children;
    const commits = history.of(topic, "commits");
    link.className = topic.publishers ? "topic" : "topic idle";
    link.href = linkTo(topic.topic);
    link.ariaCurrent = String(topic.topic === chosen);
    setText(name, (name.title = topic.topic));
    setText(
      size,
      `${brief(topic.entities)} ${topic.entities === 1 ? "entity" : "entities"} · ${plural(topic.subscriber_count, "sub")}`,
    );
    setText(
      rate,
      latest(commits, (value) => `${brief(value)}/s`),
    );
    drawSparkline(sparkline, commits);
  });
  const more = found.length - MOST_LISTED;
  setText(byId("topics-note"), more > 0 ? `${count(more)} more: narrow the search.` : "");
}

export function showOverview(topic, history) {
  setText(byId("topic-name"), topic.topic);
  const divergences = topic.divergences + topic.broker_divergences;
  const badges = [
    topic.publishers
      ? [topic.publisher ? `published by ${topic.publisher}` : "published", "good"]
      : ["no publisher", "warn"],
    topic.publisher_link && [`round trip ${roundTrip(topic.publisher_link)}`],
    topic.authority && ["authority", "busy"],
    topic.durable && ["durable", "busy"],
    divergences > 0 && [plural(divergences, "divergence"), "bad"],
    topic.transfers_dropped > 0 && [plural(topic.transfers_dropped, "dropped transfer"), "warn"],
    topic.frames_abandoned > 0 && [plural(topic.frames_abandoned, "abandoned frame"), "warn"],
    [`${bytes(topic.state_bytes + topic.history_bytes)} in memory`],
  ].filter(Boolean);
  showList(
    byId("badges"),
    badges,
    () => element("span"),
    (pill, badge) => showPill(pill, ...badge),
  );

  const make = () => element("div", "tile card", element("small"), element("b"), makeSparkline());
  showList(byId("tiles"), TILES, make, (tile, [label, figure, format]) => {
    const values = history.of(topic, figure);
    setText(tile.children[0], label);
    setText(tile.children[1], latest(values, format));
    drawSparkline(tile.children[2], values);
  });
}
