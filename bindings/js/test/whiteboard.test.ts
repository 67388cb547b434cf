// examples/whiteboard, started as a user would, in two pages of headless Chromium.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";
import type { Page } from "playwright-core";
import { bin, eventually, Program, source } from "./programs.js";

const executablePath =
  process.env.CHROMIUM ??
  (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find((path) => existsSync(path));

const shapesOn = (page: Page) =>
  page.locator(".shape").evaluateAll((all) =>
    all
      .map((shape) => `${shape.textContent} ${shape.style.cssText}`)
      .sort()
      .join("\n"),
  );

async function drag(page: Page, text: string, x: number, y: number): Promise<void> {
  await page.locator(".shape", { hasText: text }).hover();
  await page.mouse.down();
  await page.mouse.move(x, y, { steps: 3 });
  await page.mouse.up();
}

async function add(
  page: Page,
  form: string,
  hue: string,
  text: string,
  x: number,
  y: number,
): Promise<void> {
  await page.getByRole("button", { name: form }).click();
  await page.getByRole("button", { name: hue }).click();
  await page.getByLabel("Text").fill(text);
  await drag(page, text, x, y);
}

await test("two pages share a whiteboard", async (t) => {
  const board = new Program(t, process.execPath, [
    join(source, "examples/whiteboard/start.mjs"),
    "--bin",
    bin,
    "--port",
    "0",
  ]);
  const args = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ];
  const browser = await chromium.launch({ executablePath, args });
  t.after(() => browser.close());
  const errors: Error[] = [];
  const open = async (url: string) => {
    const page = await browser.newPage({ viewport: { width: 1100, height: 640 } });
    await page.on("pageerror", (error) => errors.push(error)).goto(url);
    await page.locator("#visitors li", { hasText: "you" }).waitFor();
    return page;
  };
  const editor = await open(`${await board.says(/Editors: +(.+)\n/)}&name=Otter`);
  const guest = await open(`${await board.says(/Guests: +(.+)\n/)}#name=Heron`);
  const broker = Number(await board.says(/Broker: +process (\d+)/));
  const converged = (count: number) =>
    eventually(
      "the pages to agree",
      async () =>
        (await guest.locator(".shape").count()) === count &&
        (await shapesOn(editor)) === (await shapesOn(guest)),
    );
  const whileFrozen = async (act: () => Promise<void>) => {
    process.kill(broker, "SIGSTOP");
    await act().finally(() => process.kill(broker, "SIGCONT"));
  };

  await t.test("an edit shows at once, with no answer from the broker", () =>
    whileFrozen(async () => {
      await editor.getByRole("button", { name: "Note" }).click();
      assert.deepEqual(
        [await editor.locator(".shape").count(), await guest.locator(".shape").count()],
        [1, 0],
      );
    }),
  );

  await t.test("both pages converge, cursors included, and text stays text", async () => {
    await editor.getByLabel("Text").fill("Ship <b>it</b>");
    await drag(editor, "Ship", 190, 250);
    await add(editor, "Box", "Blue", "Authority", 900, 200);
    await converged(2);
    assert.match(await shapesOn(guest), /Ship <b>it<\/b> left: 190px; top: 250px/);
    await editor.mouse.move(600, 300);
    await guest.locator('.cursor[style*="600px 300px"]', { hasText: "Otter" }).waitFor();
  });

  await t.test("a guest's edit shows, is vetoed and reverts", async () => {
    const before = await shapesOn(guest);
    await whileFrozen(async () => {
      await drag(guest, "Ship", 500, 400);
      assert.notEqual(await shapesOn(guest), before);
    });
    await guest.getByText("Guests cannot edit").waitFor();
    await converged(2);
    assert.equal(await shapesOn(guest), before);
  });

  await t.test("an edit made while the broker is down arrives after its restart", async () => {
    // While the command is frozen, it cannot bring the broker back.
    board.child.kill("SIGSTOP");
    try {
      process.kill(broker, "SIGKILL");
      await editor.locator('#status[data-state="stale"]').waitFor();
      await add(editor, "Ellipse", "Green", "Broker", 550, 420);
    } finally {
      board.child.kill("SIGCONT");
    }
    await converged(3);
    for (const page of [editor, guest])
      await page.locator('#status[data-state="verified"]').waitFor();
    if (process.env.SCREENSHOT) await editor.screenshot({ path: process.env.SCREENSHOT });
  });
  assert.deepEqual(errors, []);
});
