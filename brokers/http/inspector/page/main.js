// Follows the broker's report, and the topic that the address names.
import { getJson, hasToken, Repeater, request, setToken } from "./api.js";
import { byId, element, setText, showList, showPill } from "./dom.js";
import { Entities } from "./entities.js";
import { byteRate, bytes, count, duration, plural, roundTrip } from "./format.js";
import { History } from "./history.js";
import { showSubscribers } from "./subscribers.js";
import { linkTo, showOverview, showTopics } from "./topics.js";

const PERIOD_MS = 500;

const past = new History();
const entities = new Entities();
const reports = new Repeater(PERIOD_MS, refresh, fail);
let topics = [];

const chosenName = () => new URLSearchParams(location.hash.slice(1)).get("topic") ?? "";

function showUpstream(line, { endpoint, connected, link }) {
  const state = connected
    ? `round trip ${roundTrip(link)} · link rate ${byteRate(link.receive_rate)}`
    : "not connected";
  setText(line, `Upstream ${endpoint}: ${state} · ${bytes(link.bytes_received)} received`);
}

function showBroker(report) {
  showList(byId("upstreams"), report.upstreams, () => element("p", "note"), showUpstream);
  byId("broker").title =
    `${bytes(report.bytes_received)} received, ${bytes(report.bytes_sent)} sent`;
  const facts = [plural(report.topic_count, "topic"), plural(report.connections, "connection")];
  setText(byId("broker"), [...facts, `up ${duration(report.uptime_seconds)}`].join(" · "));
  const refusals = Object.entries(report.refusals).filter(([, times]) => times > 0);
  const total = refusals.reduce((sum, [, times]) => sum + times, 0);
  setText(byId("refusals"), total === 0 ? "" : `· ${plural(total, "refusal")}`);
  byId("refusals").title = refusals
    .map(([reason, times]) => `${reason}: ${count(times)}`)
    .join("\n");
}

function showChosen(name) {
  const topic = topics.find((candidate) => candidate.topic === name);
  if (entities.topic !== topic?.topic) entities.open(topic?.topic);
  document.querySelector("main").hidden = !topic;
  const absence = name
    ? `There is no topic “${name}” that you may see.`
    : "No topics yet. They appear here as they are published.";
  setText(byId("nothing"), topic ? "" : absence);
  if (!topic) return;
  showOverview(topic, past);
  showSubscribers(topic);
}

async function refresh(signal) {
  const name = chosenName();
  const report = await getJson("api/report", { topic: name }, signal);
  past.add(report);
  topics = report.topics;
  byId("login").hidden = true;
  document.body.classList.remove("offline");
  showBroker(report);
  if (name === "" && topics.length > 0) return location.replace(linkTo(topics[0].topic));
  showTopics(topics, past, name);
  showChosen(name);
  const health = await request("healthz", {}, signal);
  const cause = (await health.text()).trim();
  showPill(byId("health"), health.ok ? "healthy" : cause, health.ok ? "good" : "bad");
}

function fail(error) {
  if (error.status !== 401) {
    document.body.classList.add("offline");
    return showPill(
      byId("health"),
      error.status === undefined ? "no answer" : error.message,
      "bad",
    );
  }
  reports.stop();
  entities.open(undefined);
  showPill(byId("health"), "locked");
  const usual = !hasToken() && error.message === "this broker needs a token";
  setText(
    byId("login-cause"),
    usual ? "It is kept in this tab only." : `Refused: ${error.message}.`,
  );
  byId("login").hidden = false;
  byId("token").focus();
}

byId("login").onsubmit = (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  byId("token").value = "";
  reports.restart();
};
byId("topic-search").oninput = () => showTopics(topics, past, chosenName());
addEventListener("hashchange", () => reports.restart());
reports.restart();
