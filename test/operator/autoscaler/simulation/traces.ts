// The loads that scalers are compared on, and what is measured of each.
import { MODEL, Plant } from './plant.ts';
import { TARGET } from './scalers.ts';

const [MINUTE, HOUR] = [60, 3600];
const BASE = 20_000;
const INTERVAL_SECONDS = 10;

/** Ten quiet minutes, and a few seconds more, so that seeds meet triggers and scrapes at any phase. */
const startOf = (seed: number) => 10 * MINUTE + ((seed * 7) % 30);

export const TRACES = {
  step: {
    title: 'Fourfold step',
    seconds: 40 * MINUTE,
    rate: (second, seed) => (second < startOf(seed) ? BASE : 4 * BASE),
  },
  ramp: {
    title: 'Tenfold ramp over an hour',
    seconds: 80 * MINUTE,
    rate: (second, seed) =>
      BASE * (1 + 9 * Math.min(1, Math.max(0, second - startOf(seed)) / HOUR)),
  },
  wave: {
    title: 'Fivefold daily wave',
    seconds: 24 * HOUR,
    rate: (second) => BASE * (3 - 2 * Math.cos((2 * Math.PI * second) / (24 * HOUR))),
  },
  spikes: {
    title: 'Two-minute spikes',
    seconds: 70 * MINUTE,
    rate: (second, seed) =>
      second >= startOf(seed) && (second - startOf(seed)) % (20 * MINUTE) < 2 * MINUTE
        ? 4 * BASE
        : BASE,
  },
};

/** The fewest executors that meet the target, for one who knows the load and starts pods at once. */
export function ideal(rowsPerSecond: number): number {
  const share = TARGET - MODEL.overheadSeconds / INTERVAL_SECONDS;
  return Math.ceil(rowsPerSecond / MODEL.rowsPerSecond / share);
}

export function simulate(trace, scalerOf, seed: number) {
  const plant = new Plant(ideal(trace.rate(0, seed)), seed);
  const scaler = scalerOf(plant);
  const sizes = [];
  let [behindSeconds, rescales, podSeconds, idealSeconds] = [0, 0, 0, 0];
  while (plant.second < trace.seconds) {
    const rate = trace.rate(plant.second, seed);
    plant.advance(rate);
    const size = scaler();
    if (size !== plant.pods && plant.second >= startOf(seed)) rescales++;
    plant.resize(size);
    if (plant.unreadRows > 2 * INTERVAL_SECONDS * rate) behindSeconds++;
    podSeconds += size;
    idealSeconds += ideal(rate);
    sizes.push(size);
  }
  return { behindSeconds, rescales, cost: podSeconds / idealSeconds, sizes };
}
