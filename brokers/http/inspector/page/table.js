// A page of entities, with the fields that have just changed highlighted.
import { byId, element, setText, showList } from "./dom.js";
import { bytes } from "./format.js";

// A value is null, or JSON text, or the start of a long one. Numbers stay text, and so stay exact.
function display(value, column) {
  if (value === null) return "";
  if (typeof value !== "string")
    return `(${bytes(value.bytes)}) ${value.start.replace(/["\]]$/, "")}…`;
  if (column.kind === "struct")
    return value.slice(1, -1).replaceAll('"', "").replace(/[:,]/g, "$& ");
  return value.startsWith('"') && value.length > 2
    ? value.slice(1, -1).replace(/\\(["\\])/g, "$1")
    : value;
}

const ID = { name: "id", kind: "number", type: "slot.generation", aside: true };
const CELL = { name: "cell", kind: "number", type: "The entity's cell", aside: true };

const idText = (id) => `${BigInt(id) & 0xffffffffn}.${BigInt(id) >> 32n}`;

export class Table {
  #layout = "";
  #withCells = false;
  #last = new Map(); // Each entity's values, by id.

  clear() {
    this.#layout = "";
    this.#withCells = false;
    byId("columns").replaceChildren();
    byId("rows").replaceChildren();
  }

  show({ type, columns, rows }) {
    const withId = !columns.some((column) => column.key);
    this.#withCells ||= rows.some((row) => row.cell !== "0");
    const shown = [...(withId ? [ID] : []), ...columns, ...(this.#withCells ? [CELL] : [])];
    this.#showHeadings(type, shown);

    const latest = new Map();
    showList(
      byId("rows"),
      rows,
      () => element("tr"),
      (line, row) => {
        const values = [...(withId ? [idText(row.id)] : []), ...row.values, row.cell];
        const marks = values.map((value) => value?.hash ?? value);
        const before = this.#last.get(row.id) ?? marks;
        latest.set(row.id, marks);
        showList(
          line,
          shown,
          () => element("td"),
          (cell, column, i) => {
            const text = display(values[i], column);
            setText(cell, text);
            cell.title = text.length > 40 ? text : "";
            cell.className = [
              column.kind,
              column.key && "key",
              column.aside && "aside",
              marks[i] !== before[i] && "changed",
            ]
              .filter(Boolean)
              .join(" ");
          },
        );
      },
    );
    this.#last = latest;

    // Columns only grow, so that they do not jitter as values change.
    const headings = [...byId("columns").children];
    const table = byId("columns").closest("table");
    table.style.width = "auto";
    const widths = headings.map((heading) => heading.offsetWidth);
    headings.forEach((heading, i) => (heading.style.minWidth = `${widths[i]}px`));
    table.style.width = "";
  }

  #showHeadings(type, columns) {
    const layout = JSON.stringify([type, columns]);
    if (layout === this.#layout) return;
    this.#layout = layout;
    this.#last.clear();
    byId("columns").replaceChildren(
      ...columns.map((column) =>
        Object.assign(element("th", column.kind, column.name), { title: column.type }),
      ),
    );
  }
}
