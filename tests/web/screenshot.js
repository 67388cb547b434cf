// node screenshot.js FILE.png: photographs the inspector on a live broker, for the docs.
import { setTimeout as sleep } from "node:timers/promises";
import { launch } from "./support/browser.js";
import { Bench, HTTP, keysOf, tokenOf } from "./support/program.js";

const DRONES = `
  namespace sky;
  enum Task : byte { Survey, Deliver, Return }
  table Drone { serial:string (key); task:Task; x:float; y:float; height:short; battery:ubyte; }
  root_type Drone;`;

// Drones fly round on the three arms of a spiral.
function drone(i, seconds) {
  const chance = (salt) => Math.abs(Math.sin(i * salt) * 43758.5453) % 1;
  const radius = 30 + 440 * chance(12.9898);
  const scatter = (chance(78.233) + chance(39.425) - 1) * 0.6;
  const angle = ((i % 3) * 2 * Math.PI) / 3 + radius / 105 + scatter + seconds / 20;
  const [x, y] = [Math.cos(angle), Math.sin(angle)].map(
    (part) => Math.round(10 * radius * part) / 10,
  );
  const height = Math.round(80 + 40 * Math.sin(i + seconds / 25));
  const serial = `D-${String(i).padStart(4, "0")}`;
  return {
    put: {
      serial,
      task: Math.floor(3 * chance(5.3)),
      x,
      y,
      height,
      battery: Math.floor(100 - 70 * chance(3.7) - seconds / 4),
    },
  };
}

const bench = new Bench({ after() {} });
const browser = await launch();
let running = true;

async function fly(topic, size, batch, rate, pace) {
  const publisher = bench.startPublisher(topic, ...keysOf("tower"));
  publisher.commit(Array.from({ length: size }, (_, i) => drone(i, 0)));
  for (let next = 0; running;) {
    const seconds = performance.now() / 1000;
    const moved = Math.ceil(batch * (1 + 0.4 * Math.sin(seconds / 2)));
    publisher.commit(
      Array.from({ length: moved }, () => drone((next = (next + 2477) % size), seconds)),
    );
    await sleep(1000 / rate / (1 + 0.35 * Math.sin(seconds / pace)));
  }
}

try {
  const viewer = { subscribe: ["*"] };
  const users = {
    tower: { publish: ["*"] },
    map: viewer,
    recorder: viewer,
    tablet: viewer,
    operator: { ...viewer, admin: ["*"] },
  };
  bench.write("game.fbs", DRONES);
  await bench.startKeyedBroker(users, ...HTTP, "--client-timeout", "60");
  await bench.publish(
    "replay/monday",
    Array.from({ length: 1200 }, (_, i) => drone(i, 0)),
    ...keysOf("tower"),
  );
  fly("fleet/city", 6000, 120, 30, 3);
  fly("fleet/harbour", 850, 10, 20, 1.2);
  fly("fleet/orchard", 240, 4, 10, 2);
  fly("hangar/1", 36, 1, 6, 0.8);
  const subscribers = ["map", "recorder", "tablet"].map((user) =>
    bench.start("sub", "fleet/city", ...keysOf(user)),
  );
  bench.start("sub", "fleet/harbour", ...keysOf("map"));

  const page = await browser.newPage({
    viewport: { width: 1280, height: 760 },
    colorScheme: "dark",
  });
  await page.goto(bench.url);
  await page.fill("#token", tokenOf("operator"));
  await page.keyboard.press("Enter");
  await sleep(30000);
  subscribers[2].process.kill("SIGSTOP");
  await sleep(4000);
  await page.screenshot({ path: process.argv[2] });
} finally {
  running = false;
  await browser.close();
  await bench.close();
}
