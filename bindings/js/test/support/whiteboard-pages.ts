// examples/whiteboard, started as a user would, and what a user does in its pages.
import { join } from "node:path";
import type { Browser, BrowserContext, Page } from "playwright-core";
import { bin, eventually, Program, source } from "./programs.js";
import type { Scope } from "./programs.js";
import { LinkProxy } from "./proxy.js";

/** What any page has thrown and not caught. */
export const pageErrors: Error[] = [];

export async function startWhiteboard(scope: Scope, browser: Browser, ...args: string[]) {
  // The pages close before the ports that they dial are freed.
  scope.after(() => Promise.all(browser.contexts().map((context) => context.close())));
  const command = new Program(scope, process.execPath, [
    join(source, "examples/whiteboard/start.mjs"),
    ...["--bin", bin, "--port", "0", ...args],
  ]);
  const editors = `${await command.says(/Editors: +(.+)\n/)}&`;
  const guests = `${await command.says(/Guests: +(.+)\n/)}#`;
  const brokerUrl = `ws://${await command.says(/Inspector: http:\/\/(.+)\/\n/)}`;

  /** A browser profile of its own, whose pages reach a broker through `link`. */
  async function newDevice(link: LinkProxy) {
    const context = await browser.newContext({ viewport: { width: 1100, height: 640 } });
    context.on("weberror", (error) => pageErrors.push(error.error()));
    await context.route("**/main.js", async (route) => {
      const response = await route.fetch();
      await route.fulfill({ response, body: (await response.text()).replace(brokerUrl, link.url) });
    });
    return context;
  }

  async function open(context: BrowserContext, role: "editor" | "guest", name: string) {
    const page = await context.newPage();
    await page.goto(`${role === "editor" ? editors : guests}name=${name}`);
    return page;
  }

  /** A page on a new device, once it has entered. */
  async function visit(role: "editor" | "guest", name: string, proxy?: LinkProxy) {
    const link = proxy ?? (await new LinkProxy().start(scope, brokerUrl));
    const context = await newDevice(link);
    const page = await open(context, role, name);
    await page.locator("#visitors li", { hasText: "you" }).waitFor();
    return { link, context, page };
  }
  return { command, open, visit };
}

export const shapesOn = (page: Page) =>
  page.locator(".shape").evaluateAll((all) =>
    all
      .map((shape) => `${shape.textContent} ${shape.style.cssText}`)
      .sort()
      .join("\n"),
  );

export const reach = (page: Page, state: string) =>
  page.locator(`#status[data-state="${state}"]`).waitFor();

export const converge = (count: number, a: Page, b: Page) =>
  eventually(
    "the pages to agree",
    async () =>
      (await b.locator(".shape").count()) === count && (await shapesOn(a)) === (await shapesOn(b)),
  );

export async function drag(page: Page, text: string, x: number, y: number): Promise<void> {
  await page.locator(".shape", { hasText: text }).hover();
  await page.mouse.down();
  await page.mouse.move(x, y, { steps: 3 });
  await page.mouse.up();
}

export async function add(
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
