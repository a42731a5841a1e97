import { setTimeout as sleep } from 'node:timers/promises';

/** The first answer that is truthy. An error counts as "not yet", since the store may be down. */
export async function until(ask, limitMs = 100_000) {
  const deadline = performance.now() + limitMs;
  for (let cause; ; await sleep(20)) {
    try {
      const answer = await ask();
      if (answer) return answer;
    } catch (error) {
      cause = error;
    }
    if (performance.now() > deadline) throw new Error(`This never came to hold: ${ask}`, { cause });
  }
}
