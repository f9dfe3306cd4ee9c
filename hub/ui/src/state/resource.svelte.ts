/** Something read from the hub, and kept current for as long as its component is shown. */

import { getAbortSignal, untrack } from 'svelte';
import { Failure } from '../api/client';
import { announceChange, onChange } from './live.svelte';

/** Progress and last contact change without an event. */
const POLL_MS = 4000;

/** A storm of events causes a request no more often than this. */
const REST_MS = 700;

/** `polled` ignores events, and is for what the hub has to ask clusters for. */
type Pace = 'live' | 'polled' | 'once';

export class Resource<T> {
  /** The last answer. It outlasts a failure, and is then stale. */
  value = $state.raw<T>();
  failure = $state.raw<Failure>();
  readAt = $state(0);

  /** It starts over when any state changes that `read` uses before its first `await`. */
  constructor(read: () => Promise<T>, pace: Pace = 'live') {
    $effect(() => void this.#follow(read, pace, getAbortSignal()));
  }

  async #follow(read: () => Promise<T>, pace: Pace, signal: AbortSignal) {
    let news = Promise.withResolvers<undefined>();
    if (pace === 'live') onChange(() => news.resolve(undefined), signal);
    while (!signal.aborted) {
      const began = Date.now();
      await this.#take(read(), signal);
      if (this.failure ? this.failure.isFinal : pace === 'once') return;
      // A hub that is slow to answer is asked less often.
      await sleep(Math.max(REST_MS, Date.now() - began));
      do {
        await Promise.race([news.promise, sleep(POLL_MS)]);
        news = Promise.withResolvers();
      } while (document.hidden && !signal.aborted);
    }
  }

  async #take(reading: Promise<T>, signal: AbortSignal) {
    try {
      const value = await reading;
      if (!signal.aborted) [this.value, this.failure, this.readAt] = [value, undefined, Date.now()];
    } catch (thrown) {
      if (signal.aborted) return;
      this.failure = Failure.of(thrown);
      if (this.failure.isFinal || this.failure.status === 404) this.value = undefined;
    }
  }
}

const sleep = (ms: number) => new Promise((wake) => setTimeout(wake, ms));

export interface Page<T> {
  items: T[];
  next?: string | null;
}

type Paging = { limit: number; cursor?: string };

/** One page of a list at a time, so a fleet of any size costs the browser the same. */
export class Listing<P extends Page<unknown>, Filter extends object = object> {
  readonly page: Resource<P>;
  /** The cursors that led to this page. */
  trail = $state.raw<string[]>([]);

  constructor(
    filter: () => Filter,
    read: (query: Filter & Paging) => Promise<P>,
    { limit = 50, pace }: { limit?: number; pace?: Pace } = {},
  ) {
    const asked = $derived(JSON.stringify(filter()));
    $effect.pre(() => {
      void asked;
      this.trail = [];
    });
    this.page = new Resource(async () => {
      const query = { ...untrack(filter), limit, cursor: this.trail.at(-1) };
      let page = await read(query);
      // The hub ends a page that has taken long, even if it has found nothing yet.
      while (!page.items.length && page.next) page = await read({ ...query, cursor: page.next });
      return page;
    }, pace);
  }

  turnTo(trail: string[]) {
    this.trail = trail;
  }
}

/** A change that the user asks for. */
export class Action {
  busy = $state(false);
  failure = $state.raw<Failure>();

  /** Says whether it worked. */
  async run(change: () => Promise<unknown>): Promise<boolean> {
    if (this.busy) return false;
    [this.busy, this.failure] = [true, undefined];
    try {
      await change();
      announceChange();
    } catch (thrown) {
      this.failure = Failure.of(thrown);
    }
    this.busy = false;
    return !this.failure;
  }
}
