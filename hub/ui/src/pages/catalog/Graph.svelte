<!-- @component Components and resources, with an arrow from each to what it depends on. -->
<script lang="ts">
  import type { Schemas } from '../../api/client';
  import { words } from '../../format';
  import Status from '../../parts/Status.svelte';
  import { tone } from '../../tone';
  import Readiness from '../resources/Readiness.svelte';
  import { nameFrom, toNeed } from './entries';
  import { BOX, layOut } from './layout';

  type Entry = Schemas['CatalogEntry'];
  type Dependency = Schemas['Dependency'];

  const { tenant, env, entries }: { tenant: string; env: string; entries: Entry[] } = $props();

  const title = (it: Dependency) =>
    nameFrom({ tenant, env }, it) + (it.component ? ` · ${it.component}` : '');

  function vertex(at: Dependency, entry?: Entry, type = '', dependsOn: Dependency[] = []) {
    return { id: title(at), needs: dependsOn.map(title), href: toNeed(at), entry, type, dependsOn };
  }

  const { boxes, edges, width, height } = $derived.by(() => {
    const own = entries.flatMap((entry) =>
      entry.kind === 'app'
        ? entry.components.map(({ name, type, dependsOn }) =>
            vertex({ ...entry, component: name }, entry, type, dependsOn),
          )
        : [vertex(entry, entry, entry.class)],
    );
    const outside = own.flatMap((it) => it.dependsOn).map((need) => vertex(need));
    // Of two with one id, the later stays.
    return layOut([...new Map([...own, ...outside, ...own].map((it) => [it.id, it])).values()]);
  });

  let pointedAt = $state('');
</script>

<div class="overflow-x-auto">
  <div class="relative" style:width="{width}px" style:height="{height}px">
    <svg class="absolute fill-none" {width} {height} aria-hidden="true">
      <marker
        id="arrow"
        refX="7"
        refY="4"
        markerWidth="8"
        markerHeight="8"
        markerUnits="userSpaceOnUse"
      >
        <path class="fill-muted" d="M0 0L8 4L0 8z" />
      </marker>
      {#each edges as { ends, path } (ends.join())}
        <path
          class={ends.includes(pointedAt) ? 'stroke-accent stroke-2' : 'stroke-muted'}
          d={path}
          marker-end="url(#arrow)"
        />
      {/each}
    </svg>
    {#each boxes as { vertex: { id, href, entry, type, needs }, x, y } (id)}
      <a
        class={[
          'absolute flex flex-col justify-center gap-0.5 rounded-md border px-3 hover:border-accent',
          entry ? 'bg-well/50' : 'border-dashed',
        ]}
        style:left="{x}px"
        style:top="{y}px"
        style:width="{BOX.width}px"
        style:height="{BOX.height}px"
        {href}
        title={id}
        onpointerenter={() => (pointedAt = id)}
        onpointerleave={() => (pointedAt = '')}
        onfocus={() => (pointedAt = id)}
      >
        <span class="truncate font-semibold">{id}</span>
        {#if entry}
          <span class="flex gap-2 text-xs whitespace-nowrap text-muted">
            <span class="truncate">{type}</span>
            {#if entry.kind === 'resource'}
              <Readiness ready={entry.ready} synced={entry.synced} />
            {/if}
          </span>
          <span class="flex items-center gap-2 text-xs text-muted">
            <Status state={entry.phase} />
            {#if entry.git}
              <span>Git <span class={tone(entry.git.state)}>{words(entry.git.state)}</span></span>
            {/if}
          </span>
        {:else}
          <span class="text-xs text-muted">Not on this page</span>
        {/if}
        {#if needs.length}<span class="sr-only">needs {needs.join(', ')}</span>{/if}
      </a>
    {/each}
  </div>
</div>
