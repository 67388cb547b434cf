// examples/whiteboard in headless Chromium.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { Browser, Page } from "playwright-core";
import { launchChromium } from "./support/browser.js";
import { eventually } from "./support/programs.js";
import {
  add,
  converge,
  drag,
  pageErrors,
  reach,
  shapesOn,
  startWhiteboard,
} from "./support/whiteboard-pages.js";
import { startBoard } from "./support/writers.js";

/** Without this, the broker drops a silent page soon, and an outage lasts only until it has. */
const outageSeconds = Number(process.env.OUTAGE_SECONDS ?? 0);

const notices = (page: Page) => page.locator("#notices li").allTextContents();
const unsent = (page: Page, text: string) => page.locator("#unsent", { hasText: text }).waitFor();

async function screenshot(page: Page, name: string): Promise<void> {
  if (process.env.SCREENSHOTS)
    await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
}

const stored = (page: Page) =>
  eventually("the page to have stored its edits", () =>
    page.evaluate(() => dispatchEvent(new Event("beforeunload", { cancelable: true }))),
  );

/** Reloads as a user would who stays on a page that asks, and tries again. */
async function reload(page: Page): Promise<void> {
  await stored(page);
  await page.reload();
}

async function sharing(t: TestContext, browser: Browser): Promise<void> {
  const { command, visit } = await startWhiteboard(t, browser);
  const { page: editor } = await visit("editor", "Otter");
  const { page: guest } = await visit("guest", "Heron");
  const broker = Number(await command.says(/Broker: +process (\d+)/));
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
    await converge(2, editor, guest);
    assert.match(await shapesOn(guest), /Ship <b>it<\/b> left: 190px; top: 250px/);
    await editor.mouse.move(600, 300);
    await guest.locator('.cursor[style*="600px 300px"]', { hasText: "Otter" }).waitFor();
  });

  await t.test("a guest's edit shows, is vetoed by name and reverts", async () => {
    const before = await shapesOn(guest);
    await whileFrozen(async () => {
      await drag(guest, "Ship", 500, 400);
      assert.notEqual(await shapesOn(guest), before);
    });
    await guest.getByText("Moving “Ship <b>it</b>” was refused: Guests cannot edit").waitFor();
    await converge(2, editor, guest);
    assert.equal(await shapesOn(guest), before);
  });

  await t.test("an edit made while the broker is down arrives after its restart", async () => {
    // While the command is frozen, it cannot bring the broker back.
    command.child.kill("SIGSTOP");
    try {
      process.kill(broker, "SIGKILL");
      await reach(editor, "stale");
      await add(editor, "Ellipse", "Green", "Broker", 550, 420);
    } finally {
      command.child.kill("SIGCONT");
    }
    await converge(3, editor, guest);
    for (const page of [editor, guest]) await reach(page, "verified");
  });
}

async function offline(t: TestContext, browser: Browser): Promise<void> {
  const { open, visit } = await startWhiteboard(t, browser);
  const { page, link, context } = await visit("editor", "Otter");
  const { page: colleague } = await visit("editor", "Heron");
  await add(page, "Note", "Yellow", "Plan", 190, 250);
  await add(page, "Box", "Blue", "Budget", 900, 200);
  await converge(2, page, colleague);

  await t.test("a reload keeps the board and the edits, and a refused one is named", async () => {
    link.cut();
    await reach(page, "stale");
    await drag(page, "Budget", 900, 380);
    await add(page, "Ellipse", "Green", "Offline", 190, 450);
    await unsent(page, "5 edits unsent");
    const before = await shapesOn(page);
    await reload(page);
    await unsent(page, "5 edits unsent");
    await reach(page, "stale");
    assert.equal(await shapesOn(page), before);
    await screenshot(page, "offline");

    await colleague.locator(".shape", { hasText: "Budget" }).click();
    await colleague.getByRole("button", { name: "Erase" }).click();
    await colleague.locator("#unsent[hidden]").waitFor({ state: "attached" });
    link.mend();
    await converge(2, page, colleague);
    assert.match(await shapesOn(colleague), /Offline left: 190px; top: 450px.*--hue: 145/);
    assert.deepEqual(await notices(page), [
      "Moving “Budget” was refused: That shape was erasedDismiss",
    ]);
    await screenshot(page, "refused");
    await page.getByRole("button", { name: "Dismiss" }).click();
  });

  await t.test("10,000 queued drag steps are one unsent edit, and none is refused", async () => {
    link.cut();
    await reach(page, "stale");
    const shape = page.locator(".shape", { hasText: "Plan" });
    await shape.hover();
    await page.mouse.down();
    const heard = await shape.evaluate(async (element) => {
      const places = new Set<string>();
      for (let step = 1; step <= 10_000; step++) {
        const at = { clientX: 190 + (step % 101), clientY: 250 + Math.floor(step / 101) };
        element.dispatchEvent(new PointerEvent("pointermove", { ...at, bubbles: true }));
        await new Promise((next) => {
          if (step % 100 === 0) setTimeout(next);
          else
            queueMicrotask(() => {
              next(undefined);
            });
        });
        places.add(element.style.cssText);
      }
      element.dispatchEvent(new PointerEvent("pointerup"));
      return places.size;
    });
    await page.mouse.up();
    assert.equal(heard, 10_000);
    await unsent(page, "1 edit unsent");
    link.mend();
    await converge(2, page, colleague);
    assert.match(await shapesOn(colleague), /Plan left: 191px; top: 349px/);
    assert.deepEqual(await notices(page), []);
  });

  await t.test("edits outlast the browser's clearing of the site's data", async () => {
    link.cut();
    await reach(page, "stale");
    await drag(page, "Plan", 190, 170);
    await stored(page);
    const session = await context.newCDPSession(page);
    const { origin } = new URL(page.url());
    await session.send("Storage.clearDataForOrigin", { origin, storageTypes: "indexeddb" });
    await drag(page, "Offline", 190, 400);
    await reload(page);
    await unsent(page, "2 edits unsent");
    link.mend();
    await converge(2, page, colleague);
    assert.match(await shapesOn(colleague), /left: 190px; top: 400px[^]*left: 190px; top: 170px/);
  });

  await t.test("two tabs edit offline and close, and the next tab sends it all", async () => {
    const second = await open(context, "editor", "Lynx");
    await colleague.locator("#visitors li", { hasText: "Lynx" }).waitFor();
    await colleague.locator("#visitors li", { hasText: "Otter" }).waitFor();
    link.cut();
    for (const [tab, text, y] of [
      [page, "First tab", 200],
      [second, "Second tab", 400],
    ] as const) {
      await tab.bringToFront();
      await reach(tab, "stale");
      await add(tab, "Box", "Coral", text, 950, y);
      await reload(tab);
      await unsent(tab, "4 edits unsent");
    }
    await Promise.all([page.close(), second.close()]);
    const next = await open(context, "editor", "Otter");
    link.mend();
    await converge(4, next, colleague);
    assert.match(await shapesOn(colleague), /First tab left: 950px[^]*Second tab left: 950px/);
    assert.deepEqual(await notices(next), []);
  });
}

/** The page is the command's, but its broker and authority are ones that the test can replace. */
async function lostRecord(t: TestContext, browser: Browser): Promise<void> {
  const { command, visit } = await startWhiteboard(t, browser);
  const secret = await command.says(/secret=(.+)\n/);
  const { broker, proxy, startAuthority } = await startBoard(t);
  const authority = startAuthority(secret);
  const { page } = await visit("editor", "Otter", proxy);
  await add(page, "Note", "Yellow", "Plan", 190, 250);
  await page.locator("#unsent[hidden]").waitFor({ state: "attached" });
  proxy.silence();
  await page.getByRole("button", { name: "Erase" }).click();
  await stored(page);
  proxy.cut();
  await reach(page, "stale");
  await add(page, "Box", "Blue", "Later", 900, 200);
  await Promise.all([authority.stop(), broker.program.stop()]);
  await broker.start();
  startAuthority(secret);
  proxy.mend();

  await page.getByText("Send the 4 edits that came after them?").waitFor();
  assert.deepEqual(await notices(page), ["Erasing “Plan” may have been lostDismiss"]);
  await screenshot(page, "held");
  await page.getByRole("button", { name: "Send" }).click();
  await page.locator("#unsent[hidden]").waitFor({ state: "attached" });
  assert.match(await shapesOn(page), /^Later left: 900px; top: 200px.*$/);
}

type Visit = Awaited<ReturnType<Awaited<ReturnType<typeof startWhiteboard>>["visit"]>>;

/** Each begins an outage, and returns the function that ends it. */
const outages = {
  reset: ({ link }: Visit) => {
    link.cut();
    return link.mend.bind(link);
  },
  silent: ({ link }: Visit) => {
    link.silence();
    return link.mend.bind(link);
  },
  frozen: async ({ context, page }: Visit) => {
    const session = await context.newCDPSession(page);
    // Chromium will not freeze a page that Playwright keeps visible. A pause stops the same
    // things: its scripts, timers and messages, with the socket left open.
    await session.send("Debugger.enable");
    await session.send("Debugger.pause");
    return () => session.send("Debugger.disable");
  },
};

async function longOutages(t: TestContext, browser: Browser): Promise<void> {
  const args = outageSeconds > 0 ? [] : ["--client-timeout", "3"];
  const { visit } = await startWhiteboard(t, browser, ...args);
  const { page: colleague } = await visit("guest", "Colleague");
  const editors = [];
  for (const name of ["reset", "silent", "frozen"] as const)
    editors.push({ name, ...(await visit("editor", name)) });
  // New shapes appear in the middle, so each editor's go to a row at the sides.
  const edit = (page: Page, text: string, x: number, row: number) =>
    add(page, "Box", "Blue", text, x, 150 + 150 * row);

  const ends = [];
  for (const [row, editor] of editors.entries()) {
    const { name, page, link } = editor;
    // A frozen tab cannot be edited, so its edits are on their way as it freezes.
    link.roundTrip = name === "frozen" ? 1500 : 0;
    if (name === "frozen") await edit(page, `${name} early`, 100, row);
    const end = await outages[name](editor);
    link.roundTrip = 0;
    ends.push({ end, due: sleep(1000 * outageSeconds) });
    if (name !== "frozen") await edit(page, `${name} early`, 100, row);
  }

  for (const [row, { name, page }] of editors.entries()) {
    await ends[row].due;
    await colleague.locator("#visitors li", { hasText: name }).waitFor({ state: "detached" });
    if (name !== "frozen") await edit(page, `${name} late`, 1000, row);
    await ends[row].end();
    if (name === "frozen") await edit(page, `${name} late`, 1000, row);
  }
  for (const [row, { name, page }] of editors.entries()) {
    await converge(6, page, colleague);
    for (const [when, x] of Object.entries({ early: 100, late: 1000 })) {
      const place = `${name} ${when} left: ${x}px; top: ${150 + 150 * row}px.*--hue: 208`;
      assert.match(await shapesOn(colleague), new RegExp(place));
    }
    await page.locator("#unsent[hidden]").waitFor({ state: "attached" });
    assert.deepEqual(await notices(page), []);
    // A guest's name would have "(guest)" after it.
    await colleague.getByRole("listitem").getByText(name, { exact: true }).waitFor();
  }
}

await test("the whiteboard", async (t) => {
  const browser = await launchChromium(t);
  await t.test("is shared by two pages", (t) => sharing(t, browser));
  await t.test("works offline", (t) => offline(t, browser));
  await t.test("names an edit that may be lost, and asks about later ones", (t) =>
    lostRecord(t, browser),
  );
  await t.test("keeps every edit through a reset link, a silent link and a frozen tab", (t) =>
    longOutages(t, browser),
  );
  assert.deepEqual(pageErrors, []);
});
