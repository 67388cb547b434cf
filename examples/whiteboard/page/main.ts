import { Bus } from "mirrorbus";
import { draw } from "./draw.js";
import { showEdits } from "./edits.js";
import { addMutators } from "./mutators.js";
import { addTools } from "./tools.js";
import { Enter, Point, Shape, Visitor } from "./whiteboard_mirrorbus.js";

/** start.mjs fills this in. */
declare const BROKER_URL: string;

const animals = ["Otter", "Heron", "Lynx", "Marten", "Puffin", "Ibex", "Gecko", "Wren"];
const link = new URLSearchParams(location.hash.slice(1));
const secret = link.get("secret") ?? "";
const name = (
  link.get("name") ??
  sessionStorage.getItem("name") ??
  animals[Math.floor(Math.random() * animals.length)]
).slice(0, 24);
sessionStorage.setItem("name", name);

const bus = Bus.viaBroker(BROKER_URL);
const board = bus.subscribe("whiteboard", {
  types: [Shape, Visitor],
  join: true,
  credential: secret,
  // A tab sends what closed tabs left in its store, so a guest's must not be an editor's.
  localStore: secret ? "whiteboard-editor" : "whiteboard-guest",
});
addMutators(board);
draw(board);
showEdits(board);
addTools(board);

// The authority lists only those who are here, so a visitor enters again after each long absence.
let entered = 0;
board.onCommit(() => {
  if (board.inputsIncluded >= entered && !board.collection(Visitor).get(board.clientId ?? 0n))
    entered = board.send(Enter, { name }, { latest: "enter" });
});

addEventListener("pointermove", ({ x, y }) => {
  if (board.state === "verified") board.send(Point, { x, y }, { latest: "cursor" });
});

addEventListener("hashchange", () => {
  location.reload();
});
addEventListener("pagehide", ({ persisted }) => {
  if (!persisted) void bus.close({ linger: 0 });
});
