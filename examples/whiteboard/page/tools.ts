// Turns what the visitor does into mutations.
import type { EntityType, Init, Mirror } from "mirrorbus";
import { byId } from "./draw.js";
import { notify } from "./edits.js";
import { Erase, Form, Move, Shape, Style } from "./whiteboard_mirrorbus.js";

const hues = { Yellow: 48, Coral: 8, Green: 145, Blue: 208, Violet: 268 };

export function addTools(board: Mirror): void {
  const shapes = board.collection(Shape);
  const text = byId("text") as HTMLInputElement;
  const erase = byId("erase") as HTMLButtonElement;
  let selected = "";
  let hue = hues.Yellow;

  /** Of the unsent edits with one `latest` key, only the last is kept. */
  function edit<T>(name: string, type: EntityType<T>, args: Init<T>, latest?: string): void {
    try {
      void board.mutate(name, type, args, { latest });
    } catch (error) {
      notify((error as Error).message);
    }
  }

  function select(id: string): void {
    const shape = shapes.get((selected = id));
    hue = shape?.hue ?? hue;
    text.disabled = erase.disabled = !shape;
    if (text.value !== shape?.text) text.value = shape?.text ?? "";
    for (const element of document.querySelectorAll<HTMLElement>(".shape"))
      element.classList.toggle("selected", element.dataset.id === id);
    for (const button of byId("hues").querySelectorAll("button"))
      button.ariaPressed = String(button.value === String(hue));
  }
  shapes.onChange(({ entity }) => {
    if (entity.id === selected) select(selected);
  });

  for (const button of document.querySelectorAll<HTMLElement>("[data-form]")) {
    button.onclick = () => {
      const near = (middle: number) => Math.round(middle * (0.6 + 0.8 * Math.random()));
      const form = Form[button.dataset.form as keyof typeof Form];
      selected = crypto.randomUUID();
      edit("add", Shape, {
        id: selected,
        form,
        hue,
        x: near(innerWidth / 2),
        y: near(innerHeight / 2),
      });
      select(selected);
      text.focus();
    };
  }
  for (const [name, value] of Object.entries(hues)) {
    const button = byId("hues").appendChild(document.createElement("button"));
    button.ariaLabel = name;
    button.value = String(value);
    button.style.setProperty("--hue", button.value);
    button.onclick = () => {
      hue = value;
      if (shapes.get(selected)) edit("style", Style, { id: selected, hue }, `hue ${selected}`);
      select(selected);
    };
  }
  text.oninput = () => {
    edit("style", Style, { id: selected, text: text.value }, `text ${selected}`);
  };
  erase.onclick = () => {
    edit("erase", Erase, { id: selected });
  };
  document.onkeydown = ({ key, target }) => {
    if ((key === "Delete" || key === "Backspace") && target !== text) erase.click();
  };

  byId("board").onpointerdown = (down) => {
    const element = down.target as HTMLElement;
    select(element.dataset.id ?? "");
    const start = shapes.get(selected);
    if (!start) return;
    element.setPointerCapture(down.pointerId);
    element.onpointermove = ({ x, y }) => {
      const move = { id: start.id, x: start.x + x - down.x, y: start.y + y - down.y };
      edit("move", Move, move, `move ${start.id}`);
    };
    element.onpointerup = element.onpointercancel = () => (element.onpointermove = null);
  };
  select("");
}
