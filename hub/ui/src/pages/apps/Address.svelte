<script lang="ts">
  const { url }: { url: string } = $props();
  const shown = $derived(url.replace(/^https?:\/\/|\/$/g, ''));
</script>

{#if /^https?:\/\/[^*]/.test(url)}
  <a class="hover:text-accent hover:underline" href={url} target="_blank" rel="noreferrer">
    {shown} <span class="text-muted" aria-hidden="true">↗</span>
  </a>
{:else}
  {shown}
{/if}
