<script lang="ts">
  import type { Snippet } from 'svelte';

  const { columns, children }: { columns: string[]; children: Snippet } = $props();
</script>

<div class="overflow-x-auto">
  <table class="w-full text-left whitespace-nowrap [&_td]:px-4 [&_td]:py-2.5 [&_tr]:border-t">
    <thead class="text-xs text-muted">
      <tr class="border-t-0!">
        {#each columns as column (column)}<th class="px-4 py-2 font-medium">{column}</th>{/each}
      </tr>
    </thead>
    <tbody class="*:hover:bg-well/50">{@render children()}</tbody>
  </table>
</div>
