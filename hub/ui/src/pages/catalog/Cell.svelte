<!-- @component An app or a resource in one environment. -->
<script lang="ts">
  import type { Schemas } from '../../api/client';
  import { count, words } from '../../format';
  import { toApp } from '../../links';
  import { tone } from '../../tone';
  import Readiness from '../resources/Readiness.svelte';
  import Origin from '../sources/Origin.svelte';
  import { nameFrom, needsOf, toEntry, toNeed } from './entries';

  const { entry }: { entry: Schemas['CatalogEntry'] } = $props();

  const needs = $derived(needsOf(entry));
  const unlisted = $derived(entry.clusterCount - entry.clusters.length);
</script>

<td
  class="w-80 min-w-60 rounded-md border border-l-3 border-l-current px-3 py-2 align-top {tone(
    entry.phase,
  )}"
>
  <a class="flex justify-between gap-3 hover:underline" href={toEntry(entry)} title={entry.message}>
    <span class="font-medium">{words(entry.phase)}</span>
    <span class="text-muted">
      {entry.kind === 'app' ? 'app' : entry.class} · r{entry.revision}
    </span>
  </a>
  <dl
    class="mt-1.5 grid grid-cols-[3.5rem_1fr] items-baseline gap-x-3 gap-y-1.5 text-xs text-muted"
  >
    <dt>Clusters</dt>
    <dd class="flex flex-wrap items-baseline gap-1">
      {#each entry.clusters as { name, phase, message } (name)}
        <a
          class="tinted rounded px-1.5 py-0.5 {tone(phase)}"
          href={toApp(entry, 'instances', { cluster: name })}
          title={message}
        >
          <span class="font-medium">{name}</span>
          {words(phase)}
        </a>
      {:else}
        none
      {/each}
      {#if unlisted}and {count(unlisted)} more{/if}
    </dd>
    {#if entry.kind === 'resource'}
      <dt>Resource</dt>
      <dd><Readiness ready={entry.ready} synced={entry.synced} /></dd>
    {/if}
    {#if entry.git}
      <dt>Git</dt>
      <dd><Origin git={entry.git} /></dd>
    {/if}
    {#if needs.length}
      <dt>Needs</dt>
      <dd class="flex flex-wrap gap-x-2 wrap-anywhere">
        {#each needs as need (toNeed(need))}
          <a class="link" href={toNeed(need)}>{nameFrom(entry, need)}</a>
        {/each}
      </dd>
    {/if}
  </dl>
</td>
