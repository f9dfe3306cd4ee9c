<!-- @component A resource in each of its states: loading, failed, stale and current. -->
<script lang="ts" generics="T">
  import type { Snippet } from 'svelte';
  import { sentence } from '../format';
  import type { Resource } from '../state/resource.svelte';
  import Empty from './Empty.svelte';
  import Notice from './Notice.svelte';
  import Time from './Time.svelte';

  const { resource, children }: { resource: Resource<T>; children: Snippet<[T]> } = $props();
  const { value, failure } = $derived(resource);

  const TITLES: Record<number, string> = { 403: 'Not allowed', 404: 'Not found' };
</script>

{#if value !== undefined}
  {#if failure}
    <Notice tone="text-warn">Last updated <Time at={resource.readAt} />: {failure.message}.</Notice>
  {/if}
  {@render children(value)}
{:else if failure}
  <div role="alert">
    <Empty title={TITLES[failure.status] ?? 'This cannot be shown'}>
      {sentence(failure.message)}
    </Empty>
  </div>
{:else}
  <div class="grid gap-3 p-4 motion-safe:animate-pulse" role="status" aria-label="Loading">
    {#each ['w-1/3', 'w-2/3', 'w-1/2'] as width (width)}
      <div class="h-4 rounded bg-line {width}"></div>
    {/each}
  </div>
{/if}
