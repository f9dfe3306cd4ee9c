<script lang="ts">
  import { getAbortSignal, type Snippet, untrack } from 'svelte';
  import { href } from '../links';
  import logo from '../logo.svg';
  import Icon, { type IconName } from '../parts/Icon.svelte';
  import { followEvents, live } from '../state/live.svelte';
  import { route } from '../state/route.svelte';
  import { session } from '../state/session.svelte';
  import Jump from './Jump.svelte';
  import { switchTheme } from './theme';

  const { children }: { children: Snippet } = $props();

  const SECTIONS: [IconName, string][] = [
    ['fleet', 'Fleet'],
    ['apps', 'Apps'],
    ['catalog', 'Catalog'],
    ['tenants', 'Tenants'],
    ['events', 'Events'],
    ['api', 'API'],
  ];
  const sections = SECTIONS.filter(([section]) => section !== 'fleet' || session.may('viewer'));
  /** The section of each page that is not one itself. */
  const UNDER: Record<string, string> = {
    deploy: 'apps',
    resources: 'catalog',
    sources: 'catalog',
  };
  const [first = ''] = $derived(route.segments);
  const current = $derived(UNDER[first] ?? first);
  const roles = session.identity?.grants.map(
    (it) => it.role + (it.tenant ? ` of ${it.tenant}` : ''),
  );

  // Over HTTP/1.1 a browser has six connections to the hub, which six idle tabs would use up.
  let visibility = $state<DocumentVisibilityState>();
  $effect(() => {
    if (visibility === 'hidden') return;
    const signal = getAbortSignal();
    untrack(() => void followEvents(signal));
  });
</script>

<svelte:document bind:visibilityState={visibility} />

<a class="button fixed -top-10 left-2 z-20 focus:top-2" href="#main">Skip to the content</a>

<div class="lg:flex">
  <aside
    class="flex flex-wrap items-center gap-2 border-b bg-card p-3 lg:sticky lg:top-0 lg:h-dvh lg:w-52 lg:shrink-0 lg:flex-col lg:flex-nowrap lg:items-stretch lg:gap-3 lg:border-r lg:border-b-0"
  >
    <a class="flex items-center gap-2 px-1 text-base font-semibold max-lg:grow lg:py-2" href="/ui/">
      <img src={logo} alt="" class="size-6" />NomadPaaS
    </a>
    <Jump />
    <nav class="flex gap-0.5 max-lg:order-last max-lg:w-full lg:grow lg:flex-col" aria-label="Main">
      {#each sections as [section, name] (section)}
        <a
          class="flex items-center gap-2.5 rounded-md px-2.5 py-1.5 font-medium text-muted hover:bg-well aria-[current]:bg-accent/10 aria-[current]:text-accent max-sm:grow max-sm:justify-center max-sm:px-1 max-sm:*:hidden"
          href={href([section])}
          aria-current={section === current ? 'page' : undefined}
        >
          <Icon name={section} />{name}
        </a>
      {/each}
    </nav>
    <div class="px-1 max-lg:hidden">
      <p class="truncate font-medium">{session.identity?.name}</p>
      <p class="truncate text-xs text-muted" title={roles?.join(', ')}>{roles?.join(', ')}</p>
    </div>
    <div class="flex items-center gap-2 lg:border-t lg:pt-3">
      <span
        role="status"
        class="flex grow items-center gap-1.5 px-1 text-xs {live.connected
          ? 'text-good'
          : 'text-warn'}"
      >
        <span class="size-1.5 rounded-full bg-current"></span>{live.connected
          ? 'Live'
          : 'Connecting'}
      </span>
      <button
        class="button px-2"
        aria-label="Switch theme"
        title="Switch theme"
        onclick={switchTheme}
      >
        <Icon name="theme" />
      </button>
      <button
        class="button px-2"
        aria-label="Sign out"
        title="Sign out"
        onclick={() => session.signOut()}
      >
        <Icon name="leave" />
      </button>
    </div>
  </aside>
  <main id="main" class="mx-auto flex max-w-360 min-w-0 grow flex-col gap-4 p-4 lg:p-6">
    {@render children()}
  </main>
</div>
