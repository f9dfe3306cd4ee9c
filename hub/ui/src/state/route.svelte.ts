/** The address is the only record of where the user is, so every view can be linked to. */

import { SvelteURL } from 'svelte/reactivity';
import { href } from '../links';

const url = new SvelteURL(location.href);

export const route = {
  get segments(): string[] {
    return url.pathname.split('/').filter(Boolean).slice(1);
  },

  get(name: string): string {
    return url.searchParams.get(name) ?? '';
  },

  /** Changes the query, and adds nothing to the history. */
  set(changes: Record<string, string>) {
    const query = { ...Object.fromEntries(url.searchParams), ...changes };
    route.replace(href(route.segments, query));
  },

  replace(to: string) {
    history.replaceState(null, '', to);
    route.sync();
  },

  go(to: string) {
    const from = location.pathname;
    history.pushState(null, '', to);
    route.sync();
    if (location.pathname !== from) scrollTo(0, 0);
  },

  sync() {
    url.href = location.href;
  },

  /** Follows a plain click on one of the dashboard's own links without loading the page anew. */
  intercept(event: MouseEvent) {
    const link = event.target instanceof Element ? event.target.closest('a') : null;
    const isPlain = !(event.button || event.metaKey || event.ctrlKey || event.shiftKey);
    if (isPlain && link?.getAttribute('href')?.startsWith('/ui/')) {
      event.preventDefault();
      route.go(link.href);
    }
  },
};
