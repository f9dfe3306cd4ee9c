/** The hub's event stream. An event only says "look again", so a lost one costs nothing. */

import { api, lines, ok } from '../api/client';

const RECONNECT_MS = 2000;

export const live = $state({ connected: false });

const changes = new EventTarget();

export function announceChange() {
  changes.dispatchEvent(new Event('change'));
}

export function onChange(listener: () => void, signal: AbortSignal) {
  changes.addEventListener('change', listener, { signal });
}

/** `EventSource` cannot send a key, so this reads the stream itself. */
export async function followEvents(signal: AbortSignal) {
  const headers = { Accept: 'text/event-stream' };
  while (!signal.aborted) {
    try {
      const stream = await ok(api.GET('/api/v1/events', { headers, parseAs: 'stream', signal }));
      live.connected = true;
      announceChange();
      for await (const batch of lines(stream)) {
        if (batch.some((line) => line.startsWith('data:'))) announceChange();
      }
    } catch {
      // The shell shows that the stream is down, and each view says why its own request failed.
    }
    if (signal.aborted) return;
    live.connected = false;
    await new Promise((wake) => setTimeout(wake, RECONNECT_MS));
  }
}
