<!-- @component The fleet by cloud and region. Each region narrows the list of clusters. -->
<script lang="ts">
  import { type Schemas } from '../../api/client';
  import { count, plural } from '../../format';
  import Shares from '../../parts/Shares.svelte';
  import { route } from '../../state/route.svelte';

  type Region = Schemas['RegionSummary'];

  const { regions }: { regions: Region[] } = $props();
  const clouds = $derived(Map.groupBy(regions, (it) => it.cloud));

  const term = (key: string, value?: string | null) =>
    value == null ? `!${key}` : `${key}=${value}`;
  const selector = (it: Region) => `${term('cloud', it.cloud)},${term('region', it.region)}`;
</script>

<div class="grid grid-cols-[repeat(auto-fit,minmax(15rem,1fr))] gap-3">
  {#each clouds as [cloud, places] (cloud)}
    <section class="card p-2">
      <h2 class="flex justify-between gap-2 px-2 py-1">
        <span class="truncate font-semibold">{cloud ?? 'No cloud label'}</span>
        <span class="shrink-0 text-muted">
          {plural(
            places.reduce((sum, it) => sum + it.total.clusters, 0),
            'cluster',
          )}
        </span>
      </h2>
      <div class="max-h-44 overflow-y-auto">
        {#each places as place (place.region)}
          {const { clusters, online, degraded, offline, pending } = $derived(place.total)}
          {const isChosen = $derived(route.get('label') === selector(place))}
          <button
            class="grid w-full grid-cols-[1fr_5rem_auto] items-center gap-3 rounded px-2 py-1.5 text-left -outline-offset-2 hover:bg-well aria-pressed:bg-accent/10"
            aria-pressed={isChosen}
            onclick={() => route.set({ label: isChosen ? '' : selector(place) })}
          >
            <span class="truncate">{place.region ?? 'No region label'}</span>
            <Shares counts={{ online, degraded, offline, pending }} />
            <span class="text-xs text-muted tabular-nums">{count(online)}/{count(clusters)}</span>
          </button>
        {/each}
      </div>
    </section>
  {/each}
</div>
