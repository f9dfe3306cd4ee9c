<!-- @component Finds apps, tenants and clusters by name. -->
<script lang="ts">
  import { api, ok } from '../api/client';
  import { toApp, toCluster, toTenant } from '../links';
  import Empty from '../parts/Empty.svelte';
  import Icon from '../parts/Icon.svelte';
  import Loaded from '../parts/Loaded.svelte';
  import { Resource } from '../state/resource.svelte';
  import { route } from '../state/route.svelte';
  import { session } from '../state/session.svelte';

  const { chosen }: { chosen: () => void } = $props();

  let name = $state('');
  let selected = $state(0);

  async function search() {
    const params = { query: { name: name.trim(), limit: 4 } };
    const [apps, tenants, clusters] = await Promise.all([
      ok(api.GET('/api/v1/apps', { params })),
      ok(api.GET('/api/v1/tenants', { params })),
      session.may('viewer') ? ok(api.GET('/api/v1/fleet', { params })) : { items: [] },
    ]);
    return [
      ...apps.items.map((it) => ['apps', it.name, `${it.tenant} / ${it.env}`, toApp(it)] as const),
      ...tenants.items.map((it) => ['tenants', it.name, it.domain, toTenant(it.name)] as const),
      ...clusters.items.map((it) => ['fleet', it.name, it.state, toCluster(it.name)] as const),
    ];
  }
  const found = new Resource(search, 'once');

  function onkeydown(event: KeyboardEvent) {
    const matches = found.value ?? [];
    const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
    const match = matches[selected];
    if (!match || (step === undefined && event.key !== 'Enter')) return;
    event.preventDefault();
    if (step === undefined) {
      route.go(match[3]);
      chosen();
    } else {
      selected = (selected + step) % matches.length;
    }
  }
</script>

<input
  class="w-full border-b px-4 py-3 outline-none"
  role="combobox"
  aria-label="Name"
  aria-expanded="true"
  aria-controls="matches"
  aria-activedescendant="match-{selected}"
  placeholder="An app, a tenant or a cluster"
  bind:value={name}
  oninput={() => (selected = 0)}
  {onkeydown}
/>
<div id="matches" role="listbox" class="p-2">
  <Loaded resource={found}>
    {#snippet children(matches)}
      {#each matches as [icon, title, detail, href], index (href)}
        <a
          id="match-{index}"
          class="flex items-center gap-2.5 rounded-md px-2 py-2 hover:bg-well aria-selected:bg-accent/10"
          role="option"
          aria-selected={index === selected}
          {href}
          onclick={chosen}
        >
          <Icon name={icon} /><span class="grow font-medium">{title}</span>
          <span class="text-muted">{detail}</span>
        </a>
      {:else}
        <Empty title="Nothing has that name" />
      {/each}
    {/snippet}
  </Loaded>
</div>
