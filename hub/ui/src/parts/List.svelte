<!-- @component A listing as a table, a page at a time. -->
<script lang="ts" generics="P extends Page<unknown>, Filter extends object">
  import type { Snippet } from 'svelte';
  import type { Listing, Page } from '../state/resource.svelte';
  import Empty from './Empty.svelte';
  import Loaded from './Loaded.svelte';
  import Pager from './Pager.svelte';
  import Table from './Table.svelte';

  type Item = P['items'][number];

  interface Props {
    listing: Listing<P, Filter>;
    columns: string[];
    key: (item: Item) => string | number;
    row: Snippet<[Item]>;
    empty: string;
    hint?: string;
  }

  const { listing, columns, key, row, empty, hint }: Props = $props();
</script>

<Loaded resource={listing.page}>
  {#snippet children({ items, next })}
    {#if items.length}
      <Table {columns}>
        {#each items as item (key(item))}<tr>{@render row(item)}</tr>{/each}
      </Table>
    {:else}
      <Empty title={empty}>{hint}</Empty>
    {/if}
    <Pager bind:trail={() => listing.trail, (trail) => listing.turnTo(trail)} {next} />
  {/snippet}
</Loaded>
