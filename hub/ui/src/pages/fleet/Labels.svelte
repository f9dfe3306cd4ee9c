<script lang="ts">
  const { labels }: { labels: Record<string, string> } = $props();
</script>

<span class="flex min-w-64 flex-wrap gap-1">
  {#each Object.entries(labels) as [key, value] (key)}<span class="chip">
      {key}={value}
    </span>{:else}–{/each}
</span>
