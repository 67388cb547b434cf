// The controls of the table and the plot, and the question that they put to the broker.
import { getJson, Repeater } from "./api.js";
import { byId, setText, showChoices } from "./dom.js";
import { count } from "./format.js";
import { Plot } from "./plot.js";
import { Table } from "./table.js";

const PERIOD_MS = 200;
const TYPING_MS = 150;
const PAGE_ROWS = 50;

const lastPageOf = (matches) => Math.max(Math.ceil(matches / PAGE_ROWS) - 1, 0) * PAGE_ROWS;

export class Entities {
  #table = new Table();
  #plot = new Plot();
  #query = {};
  #matches = 0;
  #paused = false;
  #typing;
  #repeater = new Repeater(
    PERIOD_MS,
    (signal) => this.#refresh(signal),
    (error) => this.#fail(error),
  );

  constructor() {
    byId("type").onchange = ({ target }) => this.open(this.#query.topic, target.value);
    byId("x").onchange = ({ target }) => this.#ask({ x: target.value });
    byId("y").onchange = ({ target }) => this.#ask({ y: target.value });
    byId("filter").oninput = ({ target }) => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.#ask({ filter: target.value, first: 0 }), TYPING_MS);
    };
    byId("first").onclick = () => this.#turnTo(0);
    byId("previous").onclick = () => this.#turnTo(this.#query.first - PAGE_ROWS);
    byId("next").onclick = () => this.#turnTo(this.#query.first + PAGE_ROWS);
    byId("last").onclick = () => this.#turnTo(Infinity);
    byId("pause").onclick = () => {
      this.#setPaused(!this.#paused);
      this.#paused ? this.#repeater.stop() : this.#repeater.restart();
    };
  }

  get topic() {
    return this.#query.topic;
  }

  // With no topic it asks nothing.
  open(topic, type = "") {
    this.#query = { topic, type, filter: "", first: 0, rows: PAGE_ROWS };
    byId("filter").value = "";
    this.#setPaused(false);
    this.#clear();
    topic === undefined ? this.#repeater.stop() : this.#repeater.restart();
  }

  #setPaused(paused) {
    this.#paused = paused;
    byId("pause").ariaPressed = String(paused);
  }

  #ask(change) {
    Object.assign(this.#query, change);
    if (this.topic !== undefined) this.#repeater.restart();
  }

  #turnTo(first) {
    this.#ask({ first: Math.min(Math.max(first, 0), lastPageOf(this.#matches)) });
    byId("rows").closest(".scroll").scrollTop = 0;
  }

  #clear() {
    this.#table.clear();
    this.#plot.show(null);
    byId("entities-problem").hidden = true;
    setText(byId("range"), "");
    setText(byId("mirror-state"), "");
  }

  #fail(error) {
    if (error.status !== undefined) this.#clear();
    setText(
      byId("entities-problem"),
      error.status === undefined ? "The broker does not answer." : error.message,
    );
    byId("entities-problem").hidden = false;
  }

  async #refresh(signal) {
    const { state, commit, types, collection } = await getJson("api/entities", this.#query, signal);
    byId("entities-problem").hidden = true;
    setText(byId("mirror-state"), collection ? `${state} at commit ${count(commit)}` : state);
    showChoices(
      byId("type"),
      types.map((type) => type.name),
      collection?.type ?? "",
    );
    if (!collection) return;
    this.#matches = collection.matches;
    if (this.#query.first > lastPageOf(this.#matches)) return this.#turnTo(Infinity);
    this.#table.show(collection);
    this.#showRange(collection);
    this.#plot.show(collection.plot);
    for (const axis of ["x", "y"])
      showChoices(byId(axis), collection.numbers, collection.plot?.[axis].name ?? "");
    if (!collection.plot) setText(byId("points"), "no numeric fields");
    if (this.#paused) this.#repeater.stop();
  }

  #showRange({ rows, matches, searched, entities }) {
    const { first } = this.#query;
    let text =
      rows.length === 0
        ? "None"
        : `${count(first + 1)}–${count(first + rows.length)} of ${count(matches)}`;
    if (searched < entities) {
      text += ` in the first ${count(searched)}: name a field to search further`;
    } else if (matches < entities) {
      text += `, filtered from ${count(entities)}`;
    }
    setText(byId("range"), text);
    byId("first").disabled = byId("previous").disabled = first === 0;
    byId("last").disabled = byId("next").disabled = first + PAGE_ROWS >= matches;
  }
}
