// Says what has become of the visitor's edits: how many are unsent, and which did not go through.
import type { Mirror, PendingWrite } from "mirrorbus";
import { byId } from "./draw.js";
import { Erase, Move, Shape, Style } from "./whiteboard_mirrorbus.js";

const edits = (count: number) => (count === 1 ? "1 edit" : `${count} edits`);

/** Shows a message until it is dismissed, or replaced by one on the same subject. */
export function notify(message: string, subject = message): void {
  const list = byId("notices");
  for (const old of list.querySelectorAll("li")) if (old.dataset.subject === subject) old.remove();
  const item = list.appendChild(document.createElement("li"));
  item.dataset.subject = subject;
  item.append(message);
  const dismiss = item.appendChild(document.createElement("button"));
  dismiss.textContent = "Dismiss";
  dismiss.onclick = () => {
    item.remove();
  };
}

export function showEdits(board: Mirror): void {
  // An edit is often refused because its shape has gone, so those are kept while edits are pending.
  const shapes = board.collection(Shape);
  const gone = new Map<string, Shape>();
  shapes.onChange(({ kind, entity }) => kind === "removed" && gone.set(entity.id, entity));

  /** The steps of one drag, and the keys of one text, have the same subject. */
  function describe(write: PendingWrite): { what: string; subject: string } {
    const edit = (verb: string, id: string, text = (shapes.get(id) ?? gone.get(id))?.text) => ({
      what: text ? `${verb} “${text}”` : `${verb} a shape`,
      subject: `${verb} ${id}`,
    });
    if (write.name === "add") return edit("Adding", write.read(Shape).id);
    if (write.name === "move") return edit("Moving", write.read(Move).id);
    if (write.name === "erase") return edit("Erasing", write.read(Erase).id);
    const { id, text } = write.read(Style);
    return text === null ? edit("Colouring", id) : edit(text ? "Writing" : "Clearing", id, text);
  }

  // Unlike the promise of `mutate`, this also hears of the edits made before a reload.
  board.onSettled((write, outcome) => {
    if (!write.mutation) return;
    const { what, subject } = describe(write);
    if (outcome.fate === "unknown") notify(`${what} may have been lost`, subject);
    if (outcome.fate === "rejected" && outcome.reason.code !== "Cancelled")
      notify(`${what} was refused: ${outcome.reason.message}`, subject);
  });

  board.onPending(() => {
    const count = board.pendingMutations;
    if (count === 0) gone.clear();
    // Cursor positions alone are not worth a question.
    if (board.writesHeld && count === 0) board.resumeWrites();
    byId("unsent").hidden = count === 0;
    byId("unsent").textContent = `${edits(count)} unsent`;
    byId("held").hidden = !board.writesHeld;
    byId("held-count").textContent = edits(count);
  });
  byId("resume").onclick = () => {
    board.resumeWrites();
  };
  byId("discard").onclick = () => {
    board.discardWrites();
  };
}
