<!-- @component Text in which backticks mark code. -->
<script lang="ts">
  const { text = '' }: { text?: string } = $props();
</script>

{#each text.split('`') as part, index (index)}{#if index % 2}<code class="text-xs text-ink">
      {part}
    </code>{:else}{part}{/if}{/each}
