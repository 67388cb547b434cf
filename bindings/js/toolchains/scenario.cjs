// What each tool runs. It reads a topic, writes to a map, and returns what it saw.
module.exports = async function scenario({ Bus, idOf }, url, wrap = (value) => value) {
  const { bus } = wrap({ bus: Bus.viaBroker(url) });
  try {
    const { mirror } = wrap({ mirror: bus.subscribe("mobs") });
    await mirror.waitVerified({ timeout: 20000 });
    const { mobs } = wrap({ mobs: mirror.collection(mirror.types[0]) });
    const [mob] = wrap([...mobs]);
    const { map } = wrap({ map: bus.subscribe("room", { maps: true }).map("é") });
    const { fate } = await map.set("k", new Uint8Array([1, 2]));
    return `${mobs.find(idOf(mob)).id} ${fate} ${map.get("k").join()}`;
  } finally {
    await bus.close();
  }
};
