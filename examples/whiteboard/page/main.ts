import { Bus } from "mirrorbus";
import { draw } from "./draw.js";
import { addMutators } from "./mutators.js";
import { addTools } from "./tools.js";
import { Enter, Point, Shape, Visitor } from "./whiteboard_mirrorbus.js";

/** start.mjs fills this in. */
declare const BROKER_URL: string;

const animals = ["Otter", "Heron", "Lynx", "Marten", "Puffin", "Ibex", "Gecko", "Wren"];
const link = new URLSearchParams(location.hash.slice(1));
const name = (link.get("name") ?? animals[Math.floor(Math.random() * animals.length)]).slice(0, 24);

const bus = Bus.viaBroker(BROKER_URL);
const board = bus.subscribe("whiteboard", { types: [Shape, Visitor], join: true });
addMutators(board);
draw(board);
addTools(board);

// The authority forgets a visitor who is away for long, so this is not only for the start.
let entering = false;
function enter(): void {
  if (entering || board.collection(Visitor).get(board.clientId ?? 0n)) return;
  entering = true;
  void board
    .mutate("enter", Enter, { name, secret: link.get("secret") })
    .then(({ fate }) => (entering = fate === "rejected"));
}
enter();
board.onCommit(enter);

// Only the last position matters, so one is on its way at a time.
let pointer: Point | undefined;
let lastInput = 0;
function point(): void {
  if (!pointer || board.inputsIncluded < lastInput || board.state !== "verified") return;
  lastInput = board.send(Point, pointer);
  pointer = undefined;
}
board.onCommit(point);
addEventListener("pointermove", ({ x, y }) => {
  pointer = { x, y };
  point();
});

addEventListener("pagehide", ({ persisted }) => {
  if (!persisted) bus.close();
});
