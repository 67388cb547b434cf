// Each topic's recent figures, from successive reports.

const SAMPLES = 60;
const RATES = ["commits", "bytes_in", "bytes_out"];
const LEVELS = ["entities", "worst_lag", "age_us"];

export class History {
  #uptime = 0;
  #topics = new Map();

  // Counters come as rates per second.
  of(topic, figure) {
    return this.#topics.get(topic.topic).series[figure];
  }

  add(report) {
    const seconds = report.uptime_seconds - this.#uptime;
    this.#uptime = report.uptime_seconds;
    const known = seconds < 0 ? new Map() : this.#topics; // The broker has restarted.
    this.#topics = new Map();
    for (const topic of report.topics) {
      const earlier = known.get(topic.topic);
      const series =
        earlier?.series ?? Object.fromEntries([...RATES, ...LEVELS].map((name) => [name, []]));
      this.#topics.set(topic.topic, { topic, series });
      if (earlier && seconds === 0) continue;
      for (const name of LEVELS) series[name].push(topic[name]);
      for (const name of earlier ? RATES : []) {
        series[name].push(Math.max(topic[name] - earlier.topic[name], 0) / seconds);
      }
      for (const values of Object.values(series)) values.splice(0, values.length - SAMPLES);
    }
  }
}
