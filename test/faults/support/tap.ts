// Stands between an executor and its store, to watch, pause or fail chosen calls.
export class Tap {
  /** Every call so far, as its method and arguments. */
  readonly calls = [];
  readonly #rules = new Set();
  readonly #latest = new Map();
  #frozen: Promise<void> | undefined;
  #thaw = () => {};

  readonly wrapStore = (store) => {
    const open = (...args) => this.#wrap(store.open(...args));
    return new Proxy(store, {
      get: (target, name) => (name === 'open' ? open : target[name]?.bind(target)),
    });
  };

  /** `handle` stands in for each call that `when` picks. It is given the real call to make. */
  on(method: string, when, handle) {
    const rule = { method, when, handle };
    this.#rules.add(rule);
    return () => this.#rules.delete(rule);
  }

  /** Resolves when the call comes. */
  once(method: string, when, handle) {
    return new Promise((resolve) => {
      const remove = this.on(method, when, (call, ...args) => {
        remove();
        resolve(args);
        return handle(call, ...args);
      });
    });
  }

  /** Holds a call back. Resolves then, with what lets it go and waits for its outcome. */
  hold(method: string, when = () => true) {
    return new Promise((resolve) =>
      this.once(method, when, (call) => {
        let release;
        const outcome = new Promise((go) => (release = go)).then(() => call());
        resolve(() => (release(), outcome));
        return outcome;
      }),
    );
  }

  count(method: string, when = () => true) {
    return this.calls.filter(([name, ...args]) => name === method && when(...args)).length;
  }

  /** Resolves once the store has answered the latest call to each of these methods. */
  answered(...methods: string[]) {
    return Promise.allSettled(methods.map((method) => this.#latest.get(method)));
  }

  /** As if the process stood still: no new call starts, and no answer arrives. */
  freeze() {
    this.#frozen ??= new Promise((resolve) => (this.#thaw = resolve));
  }

  thaw() {
    this.#frozen = undefined;
    this.#thaw();
  }

  #wrap(object) {
    return new Proxy(object, {
      get: (target, method) => {
        const value = target[method];
        if (method === 'network') return value && this.#wrap(value);
        if (typeof value !== 'function') return value;
        if (method === 'setDurability') return value.bind(target);
        return (...args) =>
          this.#call(method, args, () =>
            this.#latest.set(method, value.apply(target, args)).get(method),
          );
      },
    });
  }

  async #call(method, args, call) {
    this.calls.push([method, ...args]);
    await this.#frozen;
    const rule = [...this.#rules].find((each) => each.method === method && each.when(...args));
    try {
      return await (rule ? rule.handle(call, ...args) : call());
    } finally {
      await this.#frozen;
    }
  }
}

export const always = () => true;
