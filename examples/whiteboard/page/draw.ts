// Keeps the page in step with the mirror. Nothing else draws, so a veto undoes itself.
import type { Collection, Key, Mirror } from "mirrorbus";
import { Form, Shape, Visitor } from "./whiteboard_mirrorbus.js";

export function byId(id: string): HTMLElement {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** Gives each entity an element. */
function bind<T>(
  entities: Collection<T>,
  keyOf: (entity: T) => Key,
  parent: HTMLElement,
  tag: string,
  draw: (element: HTMLElement, entity: T) => void,
): void {
  const elements = new Map<Key, HTMLElement>();
  entities.onChange(({ kind, entity }) => {
    const element = elements.get(keyOf(entity)) ?? parent.appendChild(document.createElement(tag));
    if (kind === "removed") {
      element.remove();
      elements.delete(keyOf(entity));
    } else {
      elements.set(keyOf(entity), element);
      draw(element, entity);
    }
  });
}

export function draw(board: Mirror): void {
  bind(
    board.collection(Shape),
    ({ id }) => id,
    byId("board"),
    "div",
    (element, shape) => {
      const form = Object.entries(Form).find(([, value]) => value === shape.form)?.[0] ?? "Box";
      element.classList.add("shape", form);
      element.dataset.id = shape.id;
      element.textContent = shape.text;
      element.style.cssText = `left: ${shape.x}px; top: ${shape.y}px; z-index: ${shape.layer}; --hue: ${shape.hue}`;
    },
  );

  const visitors = board.collection(Visitor);
  const label = (element: HTMLElement, visitor: Visitor) => {
    const notes = [visitor.client === board.clientId && "you", !visitor.may_edit && "guest"].filter(
      Boolean,
    );
    element.textContent = notes.length > 0 ? `${visitor.name} (${notes.join(", ")})` : visitor.name;
    element.style.setProperty("--hue", String(visitor.client % 360n));
  };
  bind(visitors, ({ client }) => client, byId("visitors"), "li", label);
  bind(
    visitors,
    ({ client }) => client,
    byId("cursors"),
    "div",
    (element, visitor) => {
      label(element, visitor);
      element.className = "cursor";
      element.hidden = visitor.x === null || visitor.client === board.clientId;
      element.style.translate = `${visitor.x ?? 0}px ${visitor.y ?? 0}px`;
    },
  );

  const showState = () => {
    const state = board.state === "verified" && !board.hasPublisher ? "waiting" : board.state;
    byId("status").dataset.state = state;
    byId("status").textContent = `${state} · commit ${board.lastCommit.number}`;
    byId("cause").textContent = board.error?.message ?? "";
    byId("cursors").hidden = byId("visitors").hidden =
      board.state !== "verified" && board.state !== "repairing";
  };
  board.onState(showState);
  board.onCommit(showState);
}
